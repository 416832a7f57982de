name: napari-pamreg
display_name: PAMReg
categories: ["Image Processing", "Transformations", "Measurement"]
contributions:
  commands:
    - id: napari-pamreg.correct_lines
      title: Correct lines
      python_name: napari_pamreg.widgets.docks:CorrectLines
    - id: napari-pamreg.vessel_continuity
      title: Vessel continuity
      python_name: napari_pamreg.widgets.docks:VesselContinuity
    - id: napari-pamreg.split_slides
      title: Split slides
      python_name: napari_pamreg.widgets.docks:SplitSlides
    - id: napari-pamreg.align_sections
      title: Align sections
      python_name: napari_pamreg.widgets.docks:AlignSections
    - id: napari-pamreg.batch
      title: Batch
      python_name: napari_pamreg.widgets.docks:Batch
    - id: napari-pamreg.open_raw
      title: Open raw file
      python_name: napari_pamreg.widgets.docks:OpenRaw
    - id: napari-pamreg.lines_sample
      title: Generate a bidirectional scan
      python_name: napari_pamreg.viewer.samples:lines_sample
    - id: napari-pamreg.volume_sample
      title: Generate a volume of A-lines
      python_name: napari_pamreg.viewer.samples:volume_sample
    - id: napari-pamreg.sections_sample
      title: Generate serial sections
      python_name: napari_pamreg.viewer.samples:sections_sample
    - id: napari-pamreg.read
      title: Read with axes and pixel size
      python_name: napari_pamreg.viewer.reader:get_reader
    - id: napari-pamreg.open_fit
      title: Open a fit with its source
      python_name: napari_pamreg.widgets.reopening:get_reader
  widgets:
    - {command: napari-pamreg.correct_lines, display_name: Correct lines, tabify: true}
    - {command: napari-pamreg.vessel_continuity, display_name: Vessel continuity, tabify: true}
    - {command: napari-pamreg.split_slides, display_name: Split slides, tabify: true}
    - {command: napari-pamreg.align_sections, display_name: Align sections, tabify: true}
    - {command: napari-pamreg.batch, display_name: Batch, tabify: true}
    - {command: napari-pamreg.open_raw, display_name: Open raw file, tabify: true}
  sample_data:
    - {command: napari-pamreg.lines_sample, key: lines, display_name: Bidirectional scan of vessels}
    - {command: napari-pamreg.volume_sample, key: volume, display_name: Volume of A-lines}
    - {command: napari-pamreg.sections_sample, key: sections, display_name: Serial sections}
  readers:
    - command: napari-pamreg.read
      accepts_directories: true
      filename_patterns:
        ["*.tif", "*.tiff", "*.btf", "*.zarr", "*.nii", "*.nii.gz", "*.h5", "*.hdf5", "*.mat", "*.tdms",
         "*.svs", "*.ndpi", "*.mrxs", "*.scn", "*.bif", "*.vms", "*.vmu", "*.svslide",
         "*.czi", "*.nd2", "*.lif", "*.mrc", "*.mrcs", "*.map", "*.st", "*.rec", "*.ali",
         "*.dv", "*.r3d", "*.oir", "*.oib", "*.oif", "*.vsi", "*.lsm", "*.zvi", "*.ims", "*.dm3", "*.dm4"]
    - command: napari-pamreg.open_fit
      filename_patterns: ["*.pamreg"]
  menus:
    napari/layers/register:
      - command: napari-pamreg.correct_lines
      - command: napari-pamreg.align_sections
    napari/layers/measure:
      - command: napari-pamreg.vessel_continuity
    napari/file/io_utilities:
      - command: napari-pamreg.open_raw
