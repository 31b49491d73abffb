"""From the values in a mask file to labels."""

from dataclasses import replace

import numpy as np

from shapeprior.files.edges import flat_share, is_blended, sharpened, tally
from shapeprior.files.headers import chosen, header_of, with_header
from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image

Colour = tuple[int, ...]

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
_PURE = {(1, 0, 0): 1, (0, 1, 0): 2, (0, 0, 1): 3, (1, 1, 0): 4, (0, 1, 1): 5, (1, 0, 1): 6}
_MOST_OF_THE_BORDER = 0.8


def labels_of(mask: Image, options: ReadOptions, from_file: bool) -> Image:
    """Return finite values as unsigned labels on a background of 0, or refuse them."""
    header = header_of(mask)
    values = mask.array.reshape(*mask.shape, mask.channels)
    drawn, alpha, palette = from_file and header.drawn, header.alpha, header.palette
    colours = dict(header.colours)
    if palette is not None:
        colours = _indexed_colours(values[..., 0], palette)
        if not colours or options.threshold is not None:
            values, alpha, palette, colours = palette[values[..., 0]], True, None, {}
    if alpha:
        values, cut_out = _flattened(values, options)
        options = replace(options, invert=False) if cut_out else options
    if options.layer is not None and not (header.drawn and values.shape[-1] == 3):
        values = values[..., [chosen(values.shape[-1], options.layer, "channels", "--layer")]]
    if values.shape[-1] > 1 and (values == values[..., :1]).all():
        values = values[..., :1]

    light = header.light_border
    if values.shape[-1] > 1 and options.threshold is None:
        if values.shape[-1] != 3 or values.dtype.kind == "b" or header.world is not None:
            raise InputError(
                f"The mask has {values.shape[-1]} channels that differ. Save it with one value a "
                "label, choose a channel with --layer, or name a TIFF's axes with --axes."
            )
        labels, colours = _from_colours(values, header.lossy, options)
    else:
        levels = values[..., 0] if values.shape[-1] == 1 else values.max(axis=-1)
        labels = _from_levels(levels, drawn and palette is None, header.lossy, options)
        if from_file and (drawn or options.invert):
            labels, light = _dark_background(labels, options.invert)
            colours = {} if options.invert or light > 0.5 else colours
    labels = np.ascontiguousarray(labels, np.min_scalar_type(int(labels.max())))
    if mask.header is None and not colours:
        return mask.with_array(labels)
    return with_header(
        mask, labels, alpha=False, lossy=False, palette=None, colours=colours, light_border=light
    )


def label_of(colour: Colour) -> int:
    """Return the label of an 8-bit RGB colour, which is the same in every file.

    A grey is its level. Red, green, blue, yellow, cyan and magenta are 1 to 6, as in ITK-SNAP,
    and any other colour is 256 plus its 15-bit code.
    """
    red, green, blue = colour
    if red == green == blue:
        return red
    if all(min(part, 255 - part) < 32 for part in colour):
        lit = red // 128, green // 128, blue // 128
        return _PURE.get(lit, 255 * lit[0])
    return 256 + (red // 8 << 10 | green // 8 << 5 | blue // 8)


def _border(values: Array, inset: float = 0) -> Array:
    """Return the values around the last two axes, `inset` of the way in from the edge."""
    down, across = (int(inset * side) for side in values.shape[-2:])
    inner = values[..., down : values.shape[-2] - down, across : values.shape[-1] - across]
    return np.concatenate([inner[..., [0, -1], :].ravel(), inner[..., [0, -1]].ravel()])


def _indexed_colours(indices: Array, palette: Array) -> dict[int, Colour]:
    """Return each index's colour, or nothing if the indices are only a way to store colours."""
    used = tally(indices)[0]
    shown = {int(index): tuple(palette[index, :3].tolist()) for index in used}
    greys = [colour[0] for colour in shown.values() if len(set(colour)) == 1]
    if (palette[used[used > 0], 3] < 255).any() or is_blended(indices):
        return {}
    if all(colour == (255 - index,) * 3 for index, colour in shown.items()):
        return shown  # ImageJ's inverting table
    if len(greys) == len(used):
        ordered = greys == sorted(greys) and (used[0] == 0) == (greys[0] == 0)
        light = np.mean(palette[_border(indices), 0] == 255) > 0.5
        return shown if ordered and not light else {}
    around, counts = tally(_border(indices))
    commonest = int(around[counts.argmax()])
    if commonest not in (0, 255) and shown[commonest] in (BLACK, WHITE) and shown.get(0) != BLACK:
        return {}
    return shown


def _flattened(values: Array, options: ReadOptions) -> tuple[Array, bool]:
    """Return the values on black without their alpha, and whether any pixel was transparent."""
    paint, alpha = values[..., :-1], values[..., -1]
    painted = alpha > alpha.max() / 2
    if painted.all() or not painted.any():
        return paint, False
    used, top = paint[painted], 255 if values.dtype == np.uint8 else alpha.max()
    plain = np.ptp(used.astype(float), axis=0).max() <= top / 32
    if plain or flat_share(paint, painted) < 0.3:  # one colour, or cut out of a photo
        if options.invert is None and _border(painted).mean() > 0.95:
            raise InputError(
                "The mask is opaque all round a transparent part. Give --invert if that part is "
                "the object, and --no-invert otherwise."
            )
        colour = np.median(used, axis=0) if plain and used.max() > top / 32 else top
        return (painted != bool(options.invert))[..., None] * np.asarray(colour, paint.dtype), True
    return paint * painted[..., None], True


def _from_colours(
    values: Array, lossy: bool, options: ReadOptions
) -> tuple[Array, dict[int, Colour]]:
    top = float(values.max())
    scale = 255 if values.dtype.kind == "f" and top <= 1 else 1 / 257 if top > 255 else 1
    values = values if values.dtype == np.uint8 else np.rint(values * scale).astype(np.uint8)
    classes, table = sharpened(values, lossy)
    colours: list[Colour] = [tuple(colour) for colour in table.tolist()]
    labels = [label_of(colour) for colour in colours]
    if lossy:
        labels = [0 if max(c) < 48 else 255 if min(c) > 207 else label_of(c) for c in colours]
    shares = np.bincount(_border(classes), minlength=len(table)) / len(_border(classes))
    white = sum(share for label, share in zip(labels, shares, strict=True) if label == 255)
    if options.invert is None and 0 in labels and 0.5 < white < _MOST_OF_THE_BORDER:
        raise _polarity_in_doubt(white)
    if options.invert or (white > 0.5 and options.invert is None):
        labels = [{0: 255, 255: 0}.get(label, label) for label in labels]
    elif 0 not in labels and len(labels) > 1:
        if shares.max() < _MOST_OF_THE_BORDER:
            raise InputError(
                "No colour of the mask is clearly its background. Make the background black."
            )
        labels[shares.argmax()] = 0
    if lossy and len(labels) == 2:
        labels = [255 if label > 6 else label for label in labels]
    if len(set(labels)) < len(labels) or (lossy and any(6 < label != 255 for label in labels)):
        raise InputError(
            "The mask's channels hold colours too alike, or too compressed, to number. Save it as "
            "PNG with distinct colours, or merge them with --mask-threshold."
        )
    legend = {label: colour for label, colour in zip(labels, colours, strict=True) if label}
    return np.array(labels, np.uint16)[classes], legend


def _from_levels(values: Array, painted: bool, lossy: bool, options: ReadOptions) -> Array:
    values = values.astype(np.uint8) if values.dtype == bool else values
    low, top = values.min().item(), values.max().item()
    if options.threshold is not None:
        # A mask of two values needs no threshold, so one may be given for a mixed set.
        binary = low == 0 < top and not ((values > 0) & (values < top)).any()
        inside = values > (0 if binary else options.threshold)
        return inside * np.uint8(255 if painted or values.ndim == 2 else 1)
    if values.dtype.kind == "f":
        rounded = np.rint(values)
        if np.abs(values - rounded).max() > 0.02 or 1e-3 < top < 0.5:
            return _from_fractions(values, low, top)
        values, low, top = rounded, round(low), round(top)
    if low < 0 or top >= 2**32:
        raise InputError(
            f"The mask's values run from {low} to {top}. Use 0 for the background and small "
            "positive labels, or give --mask-threshold."
        )
    if lossy and 0 < top < 64:
        raise InputError(
            f"JPEG has blurred the mask's values, which reach only {top}. Save it as PNG, or give "
            "--mask-threshold."
        )
    if not painted or not (64 <= top <= 255 or top == 65535):
        return values
    scale = 257 if top > 255 else 1
    shades, counts = tally(values.astype(np.uint16))
    if not lossy and len(shades) <= 4:
        near_ends = top == 255 and np.abs(shades - 127.5).min() > 122
        specks = near_ends and shades[-2:][0] > 250 and counts[1:-1].sum() < counts[-1] / 20
        return (values > 127) * np.uint8(255) if specks else values
    classes, table = sharpened((values // scale).astype(np.uint8)[..., None], lossy)
    levels = table[:, 0].astype(np.uint16)
    if lossy and len(levels) > 2:
        raise InputError(
            "JPEG keeps no exact values for several labels. Save the mask as PNG, or merge them "
            "with --mask-threshold."
        )
    if lossy:
        levels = np.where(levels > (levels.mean() if len(levels) == 2 else 127), 255, 0)
    elif len(levels) == len(shades) and scale > 1:
        return values
    return (levels * scale)[classes]


def _from_fractions(values: Array, low: float, top: float) -> Array:
    """Cut one object with soft edges at half its height."""
    height = 255 if top > 200 else 1
    if low > -0.3 * height and 0.9 * height <= top < 1.3 * height:
        levels = np.rint(np.clip(values / height, 0, 1) * 255).astype(np.uint8)[..., None]
        classes = sharpened(levels, True, np.array([[0], [255]], np.uint8))[0]
        return classes * np.uint8(height)
    raise InputError(
        f"The mask has fractional values, from {low:.3g} to {top:.3g}. Give --mask-threshold, or "
        "resample label maps by nearest neighbour."
    )


def _dark_background(labels: Array, invert: bool | None) -> tuple[Array, float]:
    """Swap black and white if the background is white; also return the border's white share."""
    white, share = int(labels.max()), 0.0
    if invert is None and white in (255, 65535):
        share = float(np.mean(_border(labels) == white))
        inner = np.mean(_border(labels, 0.04) == white)  # a thin frame is not a background
        others = ((labels > 0) & (labels < white)).any()
        if labels.min() == white:
            return labels, 0.0
        invert = share >= _MOST_OF_THE_BORDER and inner > 0.5 and not (others and labels.min() == 0)
        if share > 0.5 and not invert:
            raise _polarity_in_doubt(share)
    if not invert:
        return labels, share
    return np.where(labels == 0, white or 255, np.where(labels == white, 0, labels)), share


def _polarity_in_doubt(share: float) -> InputError:
    return InputError(
        f"The mask is white along {share:.0%} of its border, so the object may be the dark part. "
        "Give --invert if it is, and --no-invert otherwise."
    )
