"""Bringing masks into one frame by their moments, with rotations settled by overlap."""

import itertools
from collections.abc import Sequence

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Array, Grid, bounding_box, homogeneous
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose, rotation_matrix
from shapeprior.grid.sampling import downsample, resample, sample

# Ranges of turns in degrees, each with the share of the masks' disagreement under the narrower
# ranges that it must get below to be believed.
_TURN_RANGES = ((12, 1.0), (80, 0.88), (180, 0.6))
_REACH = 2.4  # of the grid on which masks are compared, in radii
_SIDES = {2: 64, 3: 36}


def align(masks: Sequence[Image]) -> list[Pose]:
    """Return, for each mask, the pose from a common object frame to its physical space.

    The frame's origin is the object's centroid. The scales have geometric mean 1 and the mean
    rotation is the identity. Large rotations are found only where they make the masks agree.
    """
    objects = _cropped_objects(masks)
    centres, covariances = zip(
        *(centre_and_covariance(o.array, o.grid) for o in objects), strict=True
    )
    radii = np.sqrt([np.trace(covariance) for covariance in covariances])
    ndim = objects[0].ndim
    frame = Grid.covering([[-_REACH] * ndim, [_REACH] * ndim], 2 * _REACH / _SIDES[ndim])
    silhouettes = []
    for item, centre, radius in zip(objects, centres, radii, strict=True):
        place = frame.moved(Pose.at(centre, radius).matrix)
        cover = downsample(item.array, item.grid, place, fill=0)
        silhouettes.append(gaussian(cover, [0.7] * ndim))
    rotations = _rotations(silhouettes, frame, list(covariances))
    scales = radii / np.exp(np.log(radii).mean())
    return [
        Pose(centre, float(scale), rotation)
        for centre, scale, rotation in zip(centres, scales, rotations, strict=True)
    ]


def crop_to_object(mask: Image, margin: int = 2) -> Image:
    """Return the box around a mask that is not empty, padded with `margin` empty samples."""
    box = bounding_box(mask.array)
    affine = mask.grid.cropped(box).affine @ homogeneous(np.eye(mask.ndim), -margin)
    return Image(np.pad(mask.array[box] != 0, margin), affine=affine)


def centre_and_covariance(inside: Array, grid: Grid) -> tuple[Array, Array]:
    """Return the physical centroid (d,) and covariance (d, d) of the cells that are `inside`."""
    indices = np.array(np.unravel_index(np.flatnonzero(inside), grid.shape), float)
    linear = grid.affine[:-1, :-1]
    covariance = np.cov(indices, bias=True) + np.eye(grid.ndim) / 12
    return grid.to_physical(indices.mean(axis=1)), linear @ covariance @ linear.T


def moments(inside: Array, grid: Grid) -> tuple[Array, float]:
    """Return an object's physical centroid and its root mean square distance from it."""
    centre, covariance = centre_and_covariance(inside, grid)
    return centre, float(np.sqrt(np.trace(covariance)))


def nearest_rotation(matrices: Array) -> Array:
    """Return the proper rotation nearest to each of `matrices` (..., d, d)."""
    left, _, right = np.linalg.svd(matrices)
    left[..., -1] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def turn_angle(rotations: Array) -> Array:
    """Return the unsigned angle of each of `rotations` (..., d, d), in radians."""
    trace = np.trace(rotations, axis1=-2, axis2=-1)
    return np.arccos(np.clip((trace - rotations.shape[-1] + 2) / 2, -1, 1))


def _cropped_objects(masks: Sequence[Image]) -> list[Image]:
    if not masks:
        raise InputError("There are no masks to align. Give at least one.")
    for number, mask in enumerate(masks, start=1):
        if mask.ndim == 1 or mask.array.ndim != mask.ndim or mask.ndim != masks[0].ndim:
            raise InputError(
                f"Mask {number} has shape {mask.array.shape}. Give masks of one channel that "
                "are all 2D or all 3D."
            )
        if not mask.array.any():
            raise InputError(f"Mask {number} is empty. Outline the object or leave the mask out.")
    return [crop_to_object(mask) for mask in masks]


def _rotations(silhouettes: list[Array], frame: Grid, covariances: list[Array]) -> Array:
    """Try each range of turns, from the narrowest, and keep the one that the overlap justifies."""
    ndim = frame.ndim
    spreads, axes = np.linalg.eigh(covariances)
    spreads /= spreads.sum(axis=1, keepdims=True)
    typical = np.abs(spreads - np.median(spreads, axis=0)).sum(axis=1).argmin()
    # Near-equal axes may be swapped, so every way to pair and sign them is a start.
    pairings = np.array(
        [
            np.eye(ndim)[list(order)] * signs
            for order in itertools.permutations(range(ndim))
            for signs in itertools.product((1, -1), repeat=ndim)
        ]
    )
    matches = [own @ pairings @ axes[typical].T for own in axes]
    starts = [np.concatenate([[np.eye(ndim)], m[np.linalg.det(m) > 0]]) for m in matches]
    cells = frame.points()
    clouds = []
    for silhouette in silhouettes:
        solid = silhouette > 0.1 * silhouette.max()
        clouds.append((cells[solid], silhouette[solid]))

    best, least = np.array([np.eye(ndim)] * len(clouds)), np.inf
    for limit, share in _TURN_RANGES:
        # The mean of widely turned masks is a blur, so those start from one typical mask.
        template = np.mean(silhouettes, axis=0) if np.isinf(least) else silhouettes[typical]
        options = starts
        for finest in np.radians([4, 0.5]):
            rotations = np.array(
                [
                    _best_turn(*cloud, template, frame, turns, np.radians(limit), finest)
                    for cloud, turns in zip(clouds, options, strict=True)
                ]
            )
            rotations = rotations @ nearest_rotation(rotations.mean(axis=0)).T
            turned = np.array(
                [
                    resample(silhouette, frame, frame.moved(homogeneous(rotation, 0)), fill=0)
                    for silhouette, rotation in zip(silhouettes, rotations, strict=True)
                ]
            )
            template = turned.mean(axis=0)
            options = [np.array([np.eye(ndim), rotation]) for rotation in rotations]
        # The second term stands for sampling noise, which no rotation should be fitted to.
        disagreement = turned.var(axis=0).sum() + 0.002 * template.sum()
        if disagreement < share * least:
            best, least = rotations, disagreement
    return best


def _best_turn(
    points: Array,
    masses: Array,
    template: Array,
    frame: Grid,
    starts: Array,
    limit: float,
    finest: float,
) -> Array:
    """Climb from the best of `starts` to the rotation that lays most mass on the template."""
    step, middle = frame.spacing[0], (frame.shape[0] - 1) / 2

    def best_of(rotations: Array) -> int:
        angles = turn_angle(rotations)
        overlaps = sample(template, points @ (rotations / step) + middle, fill=0) @ masses
        # Among equal overlaps, as for a round or symmetric object, the least turn wins.
        return int(np.where(angles <= limit, overlaps * (1 - 0.01 * angles), -1).argmax())

    rotation = starts[best_of(starts)]
    axes = np.eye(1 if frame.ndim == 2 else 3)
    for angle in finest * np.array([4, 2, 1]):
        nudges = np.array([rotation_matrix(a * angle) for a in (0 * axes[0], *axes, *-axes)])
        for _ in range(8):
            choice = best_of(rotation @ nudges)
            if choice == 0:
                break
            rotation = rotation @ nudges[choice]
    return rotation
