"""LabelMe and COCO files as masks. Positions are (x, y) in pixels from the top left corner."""

import base64
import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import PIL.Image

from shapeprior.files.headers import Header, check_size
from shapeprior.files.names import class_labels, folded, listed
from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image

_NO_CLASS = ("__ignore__", "_background_")
_NO_AREA = ("point", "points", "line", "linestrip")


@dataclass(frozen=True)
class _Sheet:
    """One picture's shape, and its outlines with their class names in the order of painting."""

    shape: tuple[int, int]
    outlines: list[tuple[str, Any]]


@dataclass(frozen=True)
class _Contents:
    """A file's sheets by picture name; a LabelMe file has one, under None."""

    sheets: dict[str | None, _Sheet]
    classes: list[str]


def read(path: Path, options: ReadOptions, as_mask: bool, picture: str | None = None) -> Image:
    """Paint the chosen classes; a pixel is inside if its centre is."""
    contents = _contents(path)
    if contents is None or not as_mask:
        raise InputError("A JSON file must hold LabelMe or COCO outlines. Give those as masks.")
    if picture is None and len(contents.sheets) != 1:
        raise InputError(
            f"It outlines {len(contents.sheets)} pictures. Give it where a folder of masks goes."
        )
    sheet = contents.sheets[picture] if picture else next(iter(contents.sheets.values()))
    check_size(sheet.shape, options)
    wanted = _wanted(contents, options)
    labels = class_labels(contents.classes, wanted)
    values = np.zeros(sheet.shape, np.min_scalar_type(len(wanted)))
    labelme = None in contents.sheets
    for name, outline in sheet.outlines:
        if label := labels.get(folded(name)):
            values[(_labelme if labelme else _coco)(outline, sheet.shape)] = label
    header = Header(upright=labelme, names=dict(enumerate(wanted, 1)))
    return Image(values, (1, 1), unit="px", header=header)


def pictures_in(path: Path, options: ReadOptions) -> list[str | None]:
    """Return the pictures of a COCO file that show a chosen class, or [None] for one mask.

    Any other JSON file gives nothing.
    """
    try:
        contents = _contents(path)
    except OSError, ValueError, KeyError, TypeError:  # reading it will give the cause
        return [None]
    if contents is None:
        return []
    wanted = set(map(folded, options.classes or contents.classes))
    sheets = contents.sheets.items()
    shown = [name for name, s in sheets if any(folded(kind) in wanted for kind, _ in s.outlines)]
    return shown or list(contents.sheets)


def _wanted(contents: _Contents, options: ReadOptions) -> tuple[str, ...]:
    used = {folded(name): name for sheet in contents.sheets.values() for name, _ in sheet.outlines}
    if not options.classes and len(used) > 1:
        raise InputError(f"It has the classes {listed(used.values(), 20)}. Choose with --class.")
    return options.classes or tuple(used.values() or contents.classes[:1])


def _contents(path: Path) -> _Contents | None:
    status = path.stat()
    return _parsed(path.absolute(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=2)  # one COCO file serves many cases
def _parsed(path: Path, *version: int) -> _Contents | None:
    data = json.loads(path.read_bytes())
    if isinstance(data, dict) and {"shapes", "imageHeight", "imageWidth"} <= data.keys():
        outlines = [
            (shape["label"].strip(), shape)
            for shape in data["shapes"]
            if shape["label"] not in _NO_CLASS and shape.get("shape_type") not in _NO_AREA
        ]
        sheet = _Sheet((data["imageHeight"], data["imageWidth"]), outlines)
        return _Contents({None: sheet}, [name for name, _ in outlines])
    if not (isinstance(data, dict) and {"images", "annotations", "categories"} <= data.keys()):
        return None
    names = {category["id"]: category["name"] for category in data["categories"]}
    sheets = {item["id"]: _Sheet((item["height"], item["width"]), []) for item in data["images"]}
    for item in sorted(data["annotations"], key=lambda item: -item.get("area", 0)):
        sheets[item["image_id"]].outlines.append((names[item["category_id"]], item))
    files = [PureWindowsPath(item["file_name"]) for item in data["images"]]
    repeated = len({file.name for file in files}) < len(files)
    keys = [_below(file) if repeated else file.name for file in files]
    return _Contents(dict(zip(keys, sheets.values(), strict=True)), list(names.values()))


def _below(file: PureWindowsPath) -> str:
    """Return a path that cannot lead out of a folder, as it becomes the name of a result."""
    return "/".join(part for part in file.parts if part not in ("..", file.anchor))


def _labelme(shape: dict[str, Any], sides: tuple[int, int]) -> Array:
    points, kind = np.array(shape["points"], float), shape.get("shape_type") or "polygon"
    if kind == "mask":
        with PIL.Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as patch:
            canvas = PIL.Image.new("L", sides[::-1])
            canvas.paste(patch.convert("L"), (int(points[0, 0]), int(points[0, 1])))
        return np.array(canvas) > 0
    if kind == "circle":
        rows, columns = np.ogrid[: sides[0], : sides[1]]
        x, y = points[0] - 0.5
        return np.hypot(columns - x, rows - y) <= np.linalg.norm(points[1] - points[0])
    if kind == "rectangle" and len(points) == 2:
        points = np.stack([points[[0, 1, 1, 0], 0], points[[0, 0, 1, 1], 1]], axis=1)
    return _filled([points], sides)


def _coco(annotation: dict[str, Any], sides: tuple[int, int]) -> Array:
    outline = annotation.get("segmentation")
    if not outline:
        raise InputError("One annotation is a box with no outline. Export the segmentations.")
    if isinstance(outline, list):
        return _filled((np.reshape(polygon, (-1, 2)) for polygon in outline), sides)
    counts = outline["counts"]
    counts = _unpacked(counts) if isinstance(counts, str) else counts
    if tuple(outline["size"]) != sides or sum(counts) != sides[0] * sides[1]:
        raise InputError("One annotation is not of its picture's size. Export the file again.")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(sides, order="F")


def _unpacked(text: str) -> list[int]:
    """Decode COCO's text: signed numbers in groups of five bits, low group first.

    From the fourth on, a number is its run's difference from the last run of the same value.
    """
    runs: list[int] = []
    number = bits = 0
    for code in (ord(letter) - ord("0") for letter in text):
        number, bits = number + (code % 32 << bits), bits + 5
        if code < 32:
            number -= (code >= 16) << bits
            runs.append(number + (runs[-2] if len(runs) >= 3 else 0))
            number = bits = 0
    return runs


def _filled(polygons: Iterable[Array], sides: tuple[int, int]) -> Array:
    """Return the pixels whose centres lie in any polygon (n, 2), by counting crossings."""
    inside = np.zeros(sides, bool)
    for points in polygons:
        (x, y), (next_x, next_y) = points.T - 0.5, np.roll(points, -1, axis=0).T - 0.5
        top, bottom = np.clip(np.ceil([y.min(), y.max()]), 0, sides[0]).astype(int)
        rows = np.arange(top, bottom)[:, None]
        row, edge = np.nonzero((y <= rows) != (next_y <= rows))
        along = (row + top - y[edge]) / (next_y - y)[edge]
        columns = np.clip(np.ceil(x[edge] + along * (next_x - x)[edge]), 0, sides[1]).astype(int)
        crossings = np.zeros((len(rows), sides[1] + 1), bool)
        np.logical_xor.at(crossings, (row, columns), True)
        inside[top:bottom] |= np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
    return inside
