"""Distance maps, alignment, shape spaces, priors and overlap metrics."""
