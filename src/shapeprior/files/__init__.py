"""File formats, and the pairing of images with masks."""
