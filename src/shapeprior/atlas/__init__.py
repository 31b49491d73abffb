"""Sharp mean images, their modes, clusters and classes."""
