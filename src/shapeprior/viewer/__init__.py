"""The napari plugin: learn, segment, correct with strokes, and review a cohort."""
