"""Telling when two names mean one case."""

import re
import unicodedata

_ROLES = (
    "masks?|segs?|segmentations?|gt|labels?|labelmap|annotations?|truth|pred|prediction"
    "|images?|img|0000"
)
_SUFFIX = re.compile(rf"(?<=[^/])([-_. ]+({_ROLES}))+$")
_PREFIX = re.compile(rf"(?<![^/])({_ROLES.removesuffix('|0000')})([-_. ]+|(?=\d))(?=[^/]+$)")


def folded(name: str) -> str:
    """Return `name` without letter case, with accents encoded one way (macOS uses another)."""
    return unicodedata.normalize("NFC", name).casefold()


def without_suffix(name: str) -> str:
    """Return a folded name less the endings that give a file's role, such as `_mask`."""
    return _SUFFIX.sub("", name)


def without_role(name: str) -> str:
    """Return a folded name less its role at either end: `mask_07` and `img07` are both `07`."""
    return _PREFIX.sub("", without_suffix(name))
