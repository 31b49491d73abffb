"""Telling when two names mean one case or one class."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from shapeprior.grid.errors import InputError

_MASKS = "masks?|segs?|segmentations?|gt|labels?|labelmap|annotations?|truth|pred|prediction"
_ROLES = f"{_MASKS}|images?|img|volume"
_SUFFIX = re.compile(rf"(?<=[^/])([-_. ]+({_ROLES}|0000))+$")
_PREFIX = re.compile(rf"(?<![^/])({_ROLES})([-_. ]+|(?=\d))(?=[^/]+$)")
_MASK = re.compile(rf"(?<![a-z])({_MASKS})(?![a-z])[^/]*$")


def folded(name: str) -> str:
    """Return `name` without letter case, with accents encoded one way (macOS uses another)."""
    return unicodedata.normalize("NFC", name).casefold()


def without_suffix(name: str) -> str:
    """Return a folded name less the endings that give a file's role, such as `_mask`."""
    return _SUFFIX.sub("", name)


def without_role(name: str) -> str:
    """Return a folded name less its role at either end: `mask_07` and `img07` are both `07`."""
    return _PREFIX.sub("", without_suffix(name))


def is_mask_name(name: str) -> bool:
    """Say whether a folded name calls its file a mask."""
    return bool(_MASK.search(name))


def class_labels(present: Iterable[str], wanted: Sequence[str]) -> dict[str, int]:
    """Return the label of each `wanted` class by folded name, and refuse a file that has none."""
    labels = {folded(name): label for label, name in enumerate(wanted, 1)}
    present = list(dict.fromkeys(present))
    if present and not labels.keys() & set(map(folded, present)):
        raise InputError(
            f"It has no class {listed(wanted)}, only {listed(present)}. Change --class."
        )
    return labels


def listed(names: Iterable[object], most: int = 8) -> str:
    """Return the first names in quotes, and how many more there are."""
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:most]) + f" and {len(quoted) - most} more" * (len(quoted) > most)
