"""ScanImage's TIFFs. Each page is one channel of one frame, and a header says what the frames are."""

from napari_pamreg.io.filetypes.tiff.scanimage.reading import files_of, read

__all__ = ["files_of", "read"]
