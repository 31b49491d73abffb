"""Registering the first 8 training scans of `hippocampus` onto its first 8 test scans.

Each side runs an affine and then a diffeomorphic stage, and warps the labels. Accuracy is the
mean Dice of those labels, with the smallest Jacobian and the mean error of forward then inverse
for shapeprior. greedy gets intensities scaled to 0 to 1 and the centres joined.
"""

import io
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from shapeprior.deform.registration import register
from shapeprior.files.reading import read_image, read_mask
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from speed_rows import Comparison, Timing, best_time

PAIRS = 8


def comparisons(data: Path | None) -> Iterator[Comparison]:
    if data is None:
        return
    cases = [
        [
            (read_image(path), read_mask(path.parents[1] / "masks" / path.name))
            for path in sorted((data / "hippocampus" / split / "images").iterdir())[:PAIRS]
        ]
        for split in ("test", "train")
    ]
    pairs = list(zip(*cases, strict=True))

    def timing(carry: Callable[[Image, Image, Image], Array], note: str = "") -> Timing:
        seconds, scores = [], []
        for (fixed, truth), (moving, labels) in pairs:
            took, found = best_time(lambda f=fixed, m=moving, k=labels: carry(f, m, k))
            seconds.append(took)
            for a, b in ((found == label, truth.array == label) for label in (1, 2)):
                scores.append(2 * (a & b).sum() / (a.sum() + b.sum()))
        return Timing(float(np.mean(seconds)), f"Dice {np.mean(scores):.3f}{note}")

    def ours() -> Timing:
        jacobians, misses = [], []
        for (fixed, _), (moving, _) in pairs:
            found, points = register(fixed, moving), fixed.grid.points()
            there = found.forward.map_points(points)
            inside = (
                np.abs(moving.grid.to_index(there) * 2 + 1 - moving.shape) < moving.shape
            ).all(-1)
            misses.append(np.linalg.norm(found.warp_points(there) - points, axis=-1)[inside].mean())
            jacobians.append(found.forward.jacobian().min())
        note = f"; Jacobian ≥ {min(jacobians):.2f}; inverse within {np.mean(misses):.3f} mm"
        return timing(lambda f, m, labels: register(f, m).warp_labels(labels).array, note)

    yield Comparison("Registering a hippocampus pair", ours, {"greedy": lambda: timing(greedy)})


def greedy(fixed: Image, moving: Image, labels: Image) -> Array:
    import SimpleITK as sitk
    from picsl_greedy import GreedyFloat3D

    def centred(values: Array) -> "sitk.Image":
        image = sitk.GetImageFromArray(values.astype(np.float32).T)
        image.SetOrigin([-(n - 1) / 2 for n in values.shape])
        return image

    f, m = (centred(np.clip(i.array / np.percentile(i.array, 99), 0, 1)) for i in (fixed, moving))
    tool, common = GreedyFloat3D(), "-threads 1 -V 0 -m NCC 2x2x2 -i f m"
    tool.execute(
        f"{common} -a -dof 12 -ia-identity -n 40x0 -o A", f=f, m=m, A=None, out=io.StringIO()
    )
    tool.execute(f"{common} -it A -n 40x20 -s 2vox 0.7vox -e 0.5 -o W", W=None, out=io.StringIO())
    flip = np.diag([-1, -1, 1, 1])
    affine = flip @ tool["A"] @ flip
    transform = sitk.CompositeTransform(
        [
            sitk.AffineTransform(affine[:3, :3].ravel(), affine[:3, 3]),
            sitk.DisplacementFieldTransform(sitk.Cast(tool["W"], sitk.sitkVectorFloat64)),
        ]
    )
    warped = sitk.Resample(centred(labels.array), f, transform, sitk.sitkNearestNeighbor)
    return sitk.GetArrayFromImage(warped).T
