"""Making several masks mean the same by each label."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from shapeprior.files.edges import tally
from shapeprior.files.headers import header_of, with_header
from shapeprior.files.labels import label_of
from shapeprior.files.names import folded
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image

_ON = {1, 255, 65535}  # the ways of writing "inside"


def reconcile(
    masks: Sequence[Image], origins: Sequence[str], labels: Sequence[int] | None = None
) -> list[Image]:
    """Return the masks with one convention for their labels, or refuse a set that has two.

    `origins` name the masks in errors. With `labels`, the user has said which values count, so
    masks that share no label are not refused.
    """
    _check_polarity(masks, origins)
    masks = _by_colour(_by_name(masks, origins, strict=labels is None))
    present = [labels_in(mask) for mask in masks]
    used = set().union(*present)
    chosen = _ON & set(labels or ())
    if used <= _ON and max(map(len, present)) == 1 and len(used) > 1 and len(chosen) < 2:
        counts = Counter(label for found in present for label in found)
        on = chosen.pop() if chosen else max(used, key=lambda label: (counts[label], label))
        return [_renumbered(mask, dict.fromkeys(used, on)) for mask in masks]
    if labels is None:
        _check_linked(present, origins)
    return masks


def reconcile_pair(predicted: Image, truth: Image) -> Image:
    """Return `predicted` in the convention of `truth`: by name, by colour, or 1 for 255."""
    ours, theirs = labels_in(predicted), labels_in(truth)
    if len(ours) == len(theirs) == 1 and ours | theirs <= _ON:
        names = [header_of(m).names.get(min(k)) for m, k in ((predicted, ours), (truth, theirs))]
        if not all(names) or len({folded(str(name)) for name in names}) == 1:
            return _renumbered(predicted, {min(ours): min(theirs)})
    mine, other = header_of(predicted), header_of(truth)
    for own, known in (mine.names, other.names), (mine.colours, other.colours):
        table = {folded(str(key)): label for label, key in known.items() if label}
        changes = {k: table[folded(str(own[k]))] for k in own if k and folded(str(own[k])) in table}
        if changes:
            spare = iter(range(max(ours | theirs | set(known)) + 1, 2**32))
            taken = {label: next(spare) for label in ours - changes.keys() if label in known}
            return _renumbered(predicted, changes | taken)
    return predicted


def labels_in(mask: Image) -> set[int]:
    return set(tally(mask.array)[0].tolist()) - {0}


def _renumbered(mask: Image, changes: Mapping[int, int]) -> Image:
    if all(old == new for old, new in changes.items()):
        return mask
    top = max(int(mask.array.max()), *changes.values())
    values = mask.array.astype(np.min_scalar_type(top))
    for old, new in changes.items():
        values[mask.array == old] = new
    names = {changes.get(label, label): name for label, name in header_of(mask).names.items()}
    return with_header(mask, values, names=names, colours={})


def _check_polarity(masks: Sequence[Image], origins: Sequence[str]) -> None:
    """Among masks that are dark on white, one whose object covers most of the border hides."""
    shares = [header_of(mask).light_border for mask in masks]
    doubtful = [origin for origin, share in zip(origins, shares, strict=True) if 0.2 < share <= 0.5]
    if doubtful and max(shares) > 0.5:
        raise InputError(
            f"{origins[int(np.argmax(shares))]} is dark on white, and {doubtful[0]} may be. Give "
            "--invert if all the masks are, and --no-invert if none is."
        )


def _by_name(masks: Sequence[Image], origins: Sequence[str], strict: bool) -> list[Image]:
    """Give a segment or class one value in every file: the first one that it has."""
    legends = [{k: folded(name) for k, name in header_of(mask).names.items()} for mask in masks]
    pairs = list(dict.fromkeys(pair for legend in legends for pair in legend.items()))
    if len({name for _, name in pairs}) == len(pairs):
        meanings = dict(reversed(pairs))
        for legend, origin in zip(legends, origins, strict=True):
            for label, name in legend.items():
                if strict and meanings[label] != name:
                    raise InputError(
                        f"{origin}: The label {label} is '{name}' here and '{meanings[label]}' in "
                        "another mask. Name the classes with --class, or give --labels if they "
                        "are one."
                    )
        return list(masks)
    numbers: dict[str, int] = {}
    for label, name in pairs:
        numbers.setdefault(name, max(numbers.values()) + 1 if label in numbers.values() else label)
    for mask, legend, origin in zip(masks, legends, origins, strict=True):
        if labels_in(mask) - legend.keys():
            raise InputError(
                f"{origin}: It has unnamed labels, and the other masks number their classes in "
                "different ways. Name the classes with --class."
            )
    return [
        _renumbered(mask, {label: numbers[name] for label, name in legend.items()})
        for mask, legend in zip(masks, legends, strict=True)
    ]


def _by_colour(masks: Sequence[Image]) -> list[Image]:
    """Give a colour one value in every file: its palette index, if the palettes agree on it."""
    legends = [{k: c for k, c in header_of(mask).colours.items() if k} for mask in masks]
    # A palette that repeats a colour cannot mean anything by it.
    legends = [legend if len(set(legend.values())) == len(legend) else {} for legend in legends]
    pairs = {(c, k) for legend in legends for k, c in legend.items() if k != label_of(c)}
    table = dict(pairs)
    numbered = [{table.get(c, label_of(c)) for c in legend.values()} for legend in legends]
    if len(table) < len(pairs) or list(map(len, numbered)) != list(map(len, legends)):
        table = {}
    return [
        _renumbered(mask, {k: table.get(c) or label_of(c) or 255 for k, c in legend.items()})
        for mask, legend in zip(masks, legends, strict=True)
    ]


def _check_linked(present: Sequence[set[int]], origins: Sequence[str]) -> None:
    """Refuse masks that fall into families with no label in common."""
    first = next((n for n, found in enumerate(present) if found), 0)
    linked = set(present[first])
    while more := [found for found in present if found & linked and not found <= linked]:
        linked.update(*more)
    for found, origin in zip(present, origins, strict=True):
        if found and not found & linked:
            raise InputError(
                f"{origin}: Its labels {sorted(found)[:8]} share none with {sorted(linked)[:8]}, "
                f"as in {origins[first]}. List them all with --labels if they are different "
                "objects, or give --mask-threshold 0 if all are one."
            )
