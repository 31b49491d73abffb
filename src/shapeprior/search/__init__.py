"""Finding the object's pose in an image."""
