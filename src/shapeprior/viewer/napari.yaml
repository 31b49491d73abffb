name: shapeprior
display_name: shapeprior
categories: ["Segmentation", "Annotation"]
contributions:
  commands:
    - id: shapeprior.panel
      title: Learn, segment and review
      python_name: shapeprior.viewer.panel:Panel
    - id: shapeprior.read
      title: Read a scan with its geometry
      python_name: shapeprior.viewer.layers:reader_for
  widgets:
    - command: shapeprior.panel
      display_name: Outline
  readers:
    - command: shapeprior.read
      accepts_directories: false
      filename_patterns:
        ["*.nii", "*.nii.gz", "*.hdr", "*.mgz", "*.mgh", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm"]
