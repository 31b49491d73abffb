"""The error that users can act on."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file or value and the remedy."""
