"""Learning a model, segmenting with it, and its file."""
