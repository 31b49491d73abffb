"""Telling a mask's flat regions from the blends along their edges and from JPEG noise."""

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array

_MOST_CLASSES = 32
_FEW_BLENDS = 6  # up to here, shades with no flat part may as well be thin labels
_NOISE = 48  # levels of 255 that compression moves a value by


def tally(codes: Array) -> tuple[Array, Array]:
    """Return the distinct values of unsigned `codes`, ascending, and how often each occurs."""
    if codes.itemsize > 2:
        return np.unique(codes, return_counts=True)
    counts = np.zeros(256**codes.itemsize, int)
    for part in np.array_split(codes.ravel(), codes.size // 2**20 + 1):  # bincount widens its input
        counts += np.bincount(part, minlength=len(counts))
    return np.flatnonzero(counts), counts[counts > 0]


def flat_share(values: Array, where: Array) -> float:
    """Return the share of the pixels `where` whose values (..., channels) equal the next one's."""
    same = (values[..., 1:, :] == values[..., :-1, :]).all(axis=-1)
    pairs = where[..., 1:] & where[..., :-1]
    return float(same[pairs].mean()) if pairs.any() else 1.0


def sharpened(values: Array, lossy: bool, table: Array | None = None) -> tuple[Array, Array]:
    """Return each pixel's class and the classes' shades (n, channels), for uint8 (..., channels).

    Every shade is a class unless many occur only along edges. The classes are then the flat
    regions' shades, or `table`, and each other pixel joins the nearest of the regions around it.
    """
    codes = values[..., 0] if values.shape[-1] == 1 else _packed(values)
    shades = tally(codes)[0]
    index = np.searchsorted(shades.astype(codes.dtype), codes).astype(
        np.min_scalar_type(len(shades))
    )
    shades = (shades[:, None] >> np.array([16, 8, 0])[-values.shape[-1] :] & 255).astype(np.int16)
    if len(shades) <= 2 and table is None:
        return index, shades
    flat = _flat(index)
    areas = _solid_areas(index, flat)
    blends = _blends(areas, len(shades))
    if not (lossy or blends):
        return index, shades
    few = blends <= _FEW_BLENDS and not lossy
    table = _anchors(shades, areas, lossy, few) if table is None else table
    classes = None if table is None else _assigned(index, flat, shades, table, few)
    if classes is not None and table is not None:
        return classes, table
    if few and (areas.any() or shades.shape[1] == 1):
        return index, shades
    raise InputError(
        f"The mask's channels hold {len(shades)} shades or fractional values that are neither flat "
        "regions nor their edges. Check that it is a mask, and give --mask-threshold."
    )


def is_blended(indices: Array) -> bool:
    """Say whether most of many palette indices occur only along edges."""
    used = len(tally(indices)[0])
    return used > _FEW_BLENDS and _blends(_solid_areas(indices, _flat(indices)), used) > _FEW_BLENDS


def _solid_areas(index: Array, flat: Array) -> Array:
    """Return each shade's number of flat pixels, or 0 where those are under a tenth of it."""
    counts = np.bincount(index.ravel())
    areas = np.bincount(index[flat], minlength=len(counts))
    return areas * (10 * areas >= counts)


def _blends(areas: Array, shades: int) -> int:
    """Count the shades with no solid area, if they are too many to be small objects."""
    solid = int(np.count_nonzero(areas))
    return shades - solid if shades - solid >= max(3, solid - 1) else 0


def _packed(values: Array) -> Array:
    red, green, blue = (values[..., channel].astype(np.uint32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _flat(values: Array) -> Array:
    """Return which pixels equal both their neighbours along at least two axes."""
    count = np.zeros(values.shape, np.uint8)
    for axis in range(values.ndim):
        lines = np.moveaxis(values, axis, 0)
        same = np.ones((len(lines) + 1, *lines.shape[1:]), bool)
        same[1:-1] = lines[1:] == lines[:-1]
        np.moveaxis(count, axis, 0)[...] += same[1:] & same[:-1]
    return count >= min(2, values.ndim)


def _distances(shades: Array, others: Array) -> Array:
    return np.abs(shades[:, None].astype(np.int16) - others).max(axis=-1)


def _anchors(shades: Array, areas: Array, lossy: bool, few: bool) -> Array | None:
    """Return the shades of the flat regions, or None if there are none or two are too alike."""
    kept: list[int] = []
    absorbed, least = 0, 1 if few else max(4, areas.sum() // 20_000)
    for shade in np.argsort(-areas, kind="stable")[: np.count_nonzero(areas >= least)]:
        if kept and _distances(shades[[shade]], shades[kept]).min() <= _NOISE // (
            1 if lossy else 3
        ):
            absorbed = max(absorbed, areas[shade])
        elif len(kept) == _MOST_CLASSES:
            return None
        else:
            kept.append(int(shade))
    if not kept:
        return None
    if len(kept) == 1:  # an object too thin or too noisy to have a flat part
        gaps = _distances(shades, shades[kept])[:, 0]
        kept += [int(gaps.argmax())] * bool(gaps.max() > _NOISE)
    elif not lossy and absorbed > areas[kept].min() / 4:
        return None
    return shades[sorted(kept)]


def _assigned(index: Array, flat: Array, shades: Array, table: Array, few: bool) -> Array | None:
    """Return each pixel's class, or None if shades unlike any class lie away from the edges."""
    from scipy.ndimage import maximum_filter

    gaps = _distances(shades, table)
    classes = gaps.argmin(axis=1).astype(np.uint8)[index]
    reach = 2 if few else max(4, max(index.shape) // 50)
    if len(table) > 2:  # a blend of two classes may look like a third
        exact = (gaps.min(axis=1) <= (0 if few else _NOISE // 3))[index]
        cores, best = exact & _flat(classes), np.full(index.shape, 256, np.int16)
        nearest, classes = classes, classes.copy()
        for number in range(len(table)):
            gap = gaps[:, number][index]
            closer = maximum_filter(cores & (nearest == number), 9) & (gap < best)
            classes[closer], best[closer] = number, gap[closer]
    contrast = np.sort(_distances(table, table), axis=1)[:, -1].max()
    tolerance = 0 if few else contrast / 4 if len(table) == 2 else _NOISE
    unlike = (gaps > tolerance)[index, classes]
    edges = maximum_filter(classes, 3) != classes
    astray = np.count_nonzero(unlike & ~maximum_filter(edges, 2 * reach + 1))
    astray += np.count_nonzero(unlike & flat) if few else 0
    smaller = classes.size - np.bincount(classes.ravel()).max()
    if astray > (0 if few else 0.02 * smaller) or np.count_nonzero(unlike) > 0.3 * classes.size:
        return None
    return classes
