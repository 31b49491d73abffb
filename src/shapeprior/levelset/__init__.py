"""The contour engine and its terms."""
