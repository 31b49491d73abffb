"""Results other than masks: meshes, outlines and probability maps."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shapeprior.files.atomic import atomic_write
from shapeprior.files.headers import header_of
from shapeprior.files.listing import PathLike
from shapeprior.files.writing import write_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, bounding_box, transform_points
from shapeprior.grid.image import Image


def write_mesh(path: PathLike, mask: Image, label: int | None = None) -> None:
    """Save the closed surface of a label (all by default) as binary .stl or .ply.

    Positions are RAS millimetres, which the header says in the words that 3D Slicer reads.
    A TIFF stack, which has no orientation, gives (column, row, slice) times its spacing.
    An absent label gives a mesh with no faces.
    """
    encode = {".stl": _stl, ".ply": _ply}.get(Path(path).suffix.lower())
    if encode is None or mask.ndim != 3:
        raise InputError(
            f"{path}: a mesh needs a volume and the extension .stl or .ply. Export the outlines "
            "of a 2D mask as GeoJSON or COCO."
        )
    with atomic_write(path) as temporary:
        temporary.write_bytes(encode(*_surface(mask, label)))


def write_geojson(path: PathLike, mask: Image, labels: Sequence[int] | None = None) -> None:
    """Save a 2D mask as one polygon, with its holes, for each piece of each label.

    Positions are (x, y) in pixels from the image's top left corner, as QuPath takes them.
    """
    values = _rows_and_columns(path, mask)
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring.tolist() for ring in rings]},
            "properties": {
                "objectType": "annotation",
                "label": label,
                "classification": {"name": str(label)},
            },
        }
        for label in _labels(values, labels)
        for rings in _polygons(values == label)
    ]
    _write_json(path, {"type": "FeatureCollection", "features": features})


def write_coco(
    path: PathLike, mask: Image, file_name: str, labels: Sequence[int] | None = None
) -> None:
    """Save a 2D mask of the picture `file_name` as COCO, with one annotation for each label.

    COCO's polygons cannot have holes, so a label with a hole is saved as run lengths.
    """
    values = _rows_and_columns(path, mask)
    height, width = values.shape
    wanted = _labels(values, labels)
    annotations: list[dict[str, object]] = []
    for label in wanted:
        inside = values == label
        if not (polygons := _polygons(inside)):
            continue
        outline: object = [rings[0][:-1].ravel().tolist() for rings in polygons]
        if any(len(rings) > 1 for rings in polygons):
            changes = np.flatnonzero(np.diff(inside.ravel("F"), prepend=False))
            counts = np.diff(changes, prepend=0, append=inside.size).tolist()
            outline = {"size": [height, width], "counts": counts}
        points = np.concatenate([rings[0] for rings in polygons])
        annotations.append(
            {
                "id": len(annotations) + 1,
                "image_id": 1,
                "category_id": label,
                "segmentation": outline,
                "area": int(inside.sum()),
                "bbox": [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()],
                "iscrowd": 0,
            }
        )
    content = {
        "info": {},
        "images": [{"id": 1, "file_name": file_name, "height": height, "width": width}],
        "categories": [{"id": label, "name": str(label)} for label in wanted],
        "annotations": annotations,
    }
    _write_json(path, content)


def probability_extension(mask_extension: str) -> str:
    """Return the extension for the probability map that goes with a mask's: PNG has no floats."""
    return ".tif" if mask_extension == ".png" else mask_extension


def write_probability(path: PathLike, image: Image, probability: Array) -> None:
    """Save values from 0 to 1 as float32, on the grid of `image` and with its file's geometry."""
    if probability.shape != image.shape or not ((probability >= 0) & (probability <= 1)).all():
        raise InputError(f"{path}: the map is no probability. Give one from 0 to 1 for each pixel.")
    write_image(path, image.with_array(probability.astype(np.float32)))


def _labels(values: Array, labels: Sequence[int] | None) -> list[int]:
    return [int(label) for label in (np.unique(values[values > 0]) if labels is None else labels)]


def _padded(inside: Array) -> tuple[Array, Array]:
    """Return the object's box with a margin of background, as floats, and its first index."""
    box = bounding_box(inside)
    return np.pad(inside[box], 1).astype(np.float32), np.array([side.start - 1 for side in box])


def _surface(mask: Image, label: int | None) -> tuple[Array, Array]:
    """Return vertices (n, 3) and faces (m, 3) that run anticlockwise seen from outside."""
    from skimage.measure import marching_cubes

    inside = mask.array > 0 if label is None else mask.array == label
    if not inside.any():
        return np.zeros((0, 3)), np.zeros((0, 3), int)
    box, start = _padded(inside)
    # Just off one half, so that voxels that meet along an edge give no tie, which leaves holes.
    indices, faces = marching_cubes(box, 0.499, gradient_direction="ascent")[:2]
    affine = mask.affine[[2, 1, 0, 3]] if header_of(mask).drawn else mask.affine
    mirrored = np.linalg.det(affine[:3, :3]) < 0
    return transform_points(affine, indices + start), faces[:, ::-1] if mirrored else faces


def _stl(vertices: Array, faces: Array) -> bytes:
    corners = vertices[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    records = np.zeros(len(faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("", "<u2")])
    records["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    records["corners"] = corners
    return b"shapeprior SPACE=RAS".ljust(80) + len(faces).to_bytes(4, "little") + records.tobytes()


def _ply(vertices: Array, faces: Array) -> bytes:
    header = (
        f"ply\nformat binary_little_endian 1.0\ncomment SPACE=RAS\nelement vertex {len(vertices)}\n"
        f"property float x\nproperty float y\nproperty float z\nelement face {len(faces)}\n"
        "property list uchar int vertex_indices\nend_header\n"
    )
    records = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    records["count"], records["corners"] = 3, faces
    return header.encode() + vertices.astype("<f4").tobytes() + records.tobytes()


def _rows_and_columns(path: PathLike, mask: Image) -> Array:
    if mask.ndim != 2:
        raise InputError(f"{path}: outlines need a 2D mask. Export a volume as STL or PLY.")
    return mask.array.T if header_of(mask).x_first else mask.array


def _polygons(inside: Array) -> list[list[Array]]:
    """Return each piece's closed rings (n, 2) of (x, y): its outline, then its holes."""
    from contourpy import contour_generator

    if not inside.any():
        return []
    box, start = _padded(inside)
    points, offsets = contour_generator(z=box, fill_type="OuterOffset").filled(0.5, 2)[:2]
    return [
        np.split(np.asarray(piece) + start[::-1] + 0.5, np.asarray(ends)[1:-1])
        for piece, ends in zip(points, offsets, strict=True)
    ]


def _write_json(path: PathLike, content: object) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(json.dumps(content, separators=(",", ":")), "utf-8")
