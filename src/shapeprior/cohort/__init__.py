"""Each command as one Python call over many cases."""
