name: napari-pamreg
display_name: PAMReg
