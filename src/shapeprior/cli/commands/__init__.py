"""One module a command, holding the function of the same name."""
