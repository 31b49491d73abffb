"""Pairing two sets of cases by name."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from shapeprior.files.formats import extension_of
from shapeprior.files.listing import Entry, Paths, check_names, find_cases
from shapeprior.files.names import folded, is_mask_name, listed, without_role, without_suffix
from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError

_log = logging.getLogger("shapeprior")


@dataclass(frozen=True)
class Matches:
    """The `pairs` in the order of the first set, and what is left of each set."""

    pairs: list[tuple[Entry, Entry]]
    only_first: list[Entry]
    only_second: list[Entry]


def match_cases(first: Sequence[Entry], second: Sequence[Entry]) -> Matches:
    """Pair cases by name, and then by ever looser forms of it wherever those are unique."""
    partner: dict[int, int] = {}
    for keys in _KEYS:
        holders: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, taken in enumerate([set(partner), set(partner.values())]):
            for number, entry in enumerate((first, second)[side]):
                if number not in taken and (key := keys[side](_plain(entry.name))):
                    holders[key][side].append(number)
        partner |= {a[0]: b[0] for a, b in holders.values() if len(a) == len(b) == 1}
    taken = set(partner.values())
    return Matches(
        [(entry, second[partner[n]]) for n, entry in enumerate(first) if n in partner],
        [entry for n, entry in enumerate(first) if n not in partner],
        [entry for n, entry in enumerate(second) if n not in taken],
    )


def pair_by_name(
    masks: Paths, images: Paths, recursive: bool, options: ReadOptions
) -> list[tuple[Entry, Entry]]:
    """Return each mask with its image. Both may be in one folder, if the names tell them apart.

    A mask without an image is refused, and images without a mask are named in a warning.
    """
    outlines = find_cases(masks, recursive, options, True)
    pictures = find_cases(images, recursive, options, False)
    if shared := set(outlines) & set(pictures):
        named = {e for e in outlines if e.is_annotation or is_mask_name(folded(e.name))}
        if named and set(pictures) - named:
            outlines = [entry for entry in outlines if entry in named or entry not in shared]
            pictures = [entry for entry in pictures if entry not in named]
    check_names(outlines)
    check_names(pictures)
    found = match_cases(outlines, pictures)
    # One COCO file often covers more pictures than are at hand.
    if alone := [entry for entry in found.only_first if not (entry.picture and found.pairs)]:
        raise InputError(
            f"{alone[0]} has no image of its name in {pictures[0].path.parent} ({len(alone)} of "
            f"{len(outlines)} masks have none: {listed(entry.name for entry in alone)}). Name each "
            "mask as its image."
        )
    for entries, lacking in (found.only_first, "image"), (found.only_second, "mask"):
        if entries:
            _log.warning("Left out, with no %s: %s.", lacking, listed(e.name for e in entries))
    return found.pairs


def _plain(name: str) -> str:
    """Fold a name, and drop the picture's extension from a mask called `a.jpg.png`."""
    return folded(name[: len(name) - len(extension_of(Path(name)) or "")])


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def _role_folder(name: str) -> str:
    """Return the folder of a file such as `p1/mask`, whose name says only what it is."""
    folder, _, last = name.rpartition("/")
    return folder if without_suffix(f"case_{last}") == "case" else ""


_Key = Callable[[str], str]
_KEYS: tuple[tuple[_Key, _Key], ...] = (
    (str, str),
    (without_suffix, without_suffix),
    (without_role, without_role),
    (_role_folder, _folder),
    (_folder, _role_folder),
    (without_role, _folder),
    (_role_folder, without_role),
)
