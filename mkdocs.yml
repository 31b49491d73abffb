site_name: shapeprior
site_description: Learn an object's shapes from a few outlined examples, then outline it in 2D and 3D images.
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false # it would load from another host

extra_css:
  - style.css

nav:
  - A first result: index.md
  - Outlining a study:
      - Segmenting: segmenting.md
      - Formats: formats.md
      - Studies: studies.md
      - Reports: reports.md
      - Reviewing: reviewing.md
      - napari: napari.md
      - Clusters: clusters.md
  - Other commands:
      - Repair: repair.md
      - Locating: locating.md
      - Contours: contours.md
      - Registration: registration.md
      - Mean images: means.md
      - Classifying: classifying.md
      - Manifolds: manifolds.md
  - Reference:
      - Accuracy: accuracy.md
      - Performance: performance.md
      - Methods: methods.md
      - API: api.md
      - Extending: extending.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
