"""Registering the first 8 training scans of `hippocampus` onto its first 8 test scans.

Each side runs an affine and then a diffeomorphic stage, and warps the labels. Accuracy is the
mean Dice of those labels, with the smallest Jacobian and the mean error of forward then inverse
for shapeprior. greedy gets intensities scaled to 0 to 1 and the centres joined.
"""

import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shapeprior.deform.registration import register
from shapeprior.files.reading import read_image, read_mask
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from speed_rows import Comparison, Setup, Timing, best_time

PAIRS = 8


def comparisons(setup: Setup) -> Iterator[Comparison]:
    if not setup.has("hippocampus"):
        return
    cases = [
        [
            (read_image(path), read_mask(path.parents[1] / "masks" / path.name))
            for path in setup.files("hippocampus", split)[:PAIRS]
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

    f, m = (centred(i, scaled(i)) for i in (fixed, moving))
    warp = greedy_transform(f, m, "40x0", "40x20")
    warped = sitk.Resample(centred(labels, labels.array), f, warp, sitk.sitkNearestNeighbor)
    return sitk.GetArrayFromImage(warped).T


def scaled(image: Image) -> Array:
    return np.clip(image.array / np.percentile(image.array, 99), 0, 1)


def centred(like: Image, values: Array) -> Any:
    """Return a SimpleITK image with the spacing of `like` and its centre at the origin."""
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(values.astype(np.float32).T)
    image.SetSpacing(like.spacing.tolist())
    image.SetOrigin((like.spacing * (1 - np.array(values.shape)) / 2).tolist())
    return image


def greedy_transform(fixed: Any, moving: Any, affine_steps: str, steps: str) -> Any:
    """Register two SimpleITK images, with greedy's steps for each level of its two stages."""
    import SimpleITK as sitk
    from picsl_greedy import GreedyFloat3D

    tool, common, out = GreedyFloat3D(), "-threads 1 -V 0 -m NCC 2x2x2 -i f m", io.StringIO()
    linear = f"{common} -a -dof 12 -ia-identity -n {affine_steps} -o A"
    tool.execute(linear, f=fixed, m=moving, A=None, out=out)
    tool.execute(f"{common} -it A -n {steps} -s 2vox 0.7vox -e 0.5 -o W", W=None, out=out)
    flip = np.diag([-1, -1, 1, 1])
    affine = flip @ tool["A"] @ flip
    return sitk.CompositeTransform(
        [
            sitk.AffineTransform(affine[:3, :3].ravel(), affine[:3, 3]),
            sitk.DisplacementFieldTransform(sitk.Cast(tool["W"], sitk.sitkVectorFloat64)),
        ]
    )
