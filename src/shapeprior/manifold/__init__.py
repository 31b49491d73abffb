"""Diffusion maps and the flows on them, over any space with a distance."""
