"""Transforms, similarities and the one loop that registers images with them."""
