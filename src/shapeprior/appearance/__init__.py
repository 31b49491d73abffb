"""Pixel evidence for each label."""
