"""The error that users can act on."""

from collections.abc import Collection


class InputError(ValueError):
    """Bad input. The message is one line that names the file or value and the remedy."""


def check_choice(kind: str, name: object, known: Collection[str]) -> None:
    """Refuse a `name` that is none of the `known` ones of its `kind`."""
    if name not in known:
        raise InputError(f"There is no {kind} {name!r}. Choose from {', '.join(known)}.")
