"""Images with physical geometry, poses, sampling, filters and an ordered parallel map."""
