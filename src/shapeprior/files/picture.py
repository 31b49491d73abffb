"""PNG, JPEG and other pictures, through Pillow. The axes are (row, column), in pixels."""

from pathlib import Path

import numpy as np
import PIL.ExifTags
import PIL.Image
import PIL.PngImagePlugin

from shapeprior.files.headers import Header, check_size, chosen, header_of, native_order, turned
from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image

_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM")
_PHOTO_TURN = "Photo orientation"  # a text key, in results for photos that were turned


def read(path: Path, options: ReadOptions, as_mask: bool) -> Image:
    """Read grey or RGB values, upright. Only a mask keeps its alpha and its palette."""
    try:
        picture = PIL.Image.open(path, formats=_DECODERS)
    except PIL.Image.DecompressionBombError as error:
        raise InputError(
            f"It has more pixels than the limit of {2 * (PIL.Image.MAX_IMAGE_PIXELS or 0):,} for "
            "this format. Crop or shrink it, or save it as TIFF."
        ) from error
    with picture:
        check_size((*picture.size, len(picture.getbands())), options)
        lossy = picture.format in ("JPEG", "MPO")
        if not lossy:  # a camera's further frames are previews and depth maps
            picture.seek(chosen(getattr(picture, "n_frames", 1), options.time, "frames", "--time"))
        palette = _palette(picture) if as_mask and picture.mode == "P" else None
        values = _values(picture, path) if palette is None else np.array(picture)[..., None]
        turn = picture.getexif().get(PIL.ExifTags.Base.Orientation, 1)
        turn = turn if turn in range(1, 9) else 1
        photo_turn = int(picture.info.get(_PHOTO_TURN, 1))
        if palette is not None and picture.format == "GIF":  # its writers renumber the colours
            values, palette = palette[values[..., 0]], None
    alpha = values.shape[-1] in (2, 4)
    values = values[..., :-1] if alpha and not as_mask else values
    header = Header(
        turn=turn,
        upright=photo_turn != 1,
        photo_turn=photo_turn,
        drawn=True,
        lossy=lossy,
        alpha=alpha and as_mask,
        palette=palette,
    )
    return Image(native_order(turned(values, turn)), (1, 1), unit="px", header=header)


def write(path: Path, image: Image) -> None:
    """Save whole numbers with 8 bits where they fit, and with 16 bits in a PNG otherwise."""
    header, is_png = header_of(image), path.suffix.lower() == ".png"
    values = image.array.reshape(image.shape) if image.channels == 1 else image.array
    with np.errstate(invalid="ignore"):
        stored = values.astype(np.uint16 if is_png and values.max() > 255 else np.uint8)
    if image.ndim != 2 or image.channels not in (1, 3) or not np.array_equal(stored, values):
        raise InputError(f"A picture cannot hold {image} exactly. Save it as .tif or .nii.gz.")
    stored = np.ascontiguousarray(stored.swapaxes(0, 1) if header.x_first else stored)
    if stored.ndim == 3 and stored.dtype == np.uint16:
        from imagecodecs import png_encode

        path.write_bytes(png_encode(stored))
    elif is_png:
        notes = PIL.PngImagePlugin.PngInfo()
        if header.turn != 1:
            notes.add_text(_PHOTO_TURN, str(header.turn))
        PIL.Image.fromarray(stored).save(path, pnginfo=notes)
    else:
        PIL.Image.fromarray(stored).save(path, quality=90, subsampling=0)


def _values(picture: PIL.Image.Image, path: Path) -> Array:
    """Return (rows, columns, channels): grey or RGB, then alpha if there is any."""
    if picture.format == "PNG" and picture.mode in ("RGB", "RGBA", "LA"):
        with path.open("rb") as file:
            bits = file.read(25)[24]
        if bits == 16:  # Pillow keeps only the high byte of several channels
            from imagecodecs import png_decode

            return png_decode(path.read_bytes())
    if not picture.mode.startswith(("I", "F")):
        mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
        mode += "A" * picture.has_transparency_data
        picture = picture if picture.mode == mode else picture.convert(mode)
    return np.atleast_3d(np.array(picture))


def _palette(picture: PIL.Image.Image) -> Array:
    strip = picture.crop((0, 0, 256, 1))  # keeps the palette and its transparency
    strip.frombytes(bytes(range(256)))
    return np.array(strip.convert("RGBA"))[0]
