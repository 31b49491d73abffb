"""Alignment and the prior, on drawn shapes with planted poses."""

import numpy as np
import pytest

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Grid, homogeneous
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose, rotation_matrix
from shapeprior.grid.sampling import resample
from shapeprior.shape.alignment import align, turn_angle
from shapeprior.shape.distance import signed_distance
from shapeprior.shape.prior import ShapePrior
from shapeprior.shape.settings import PriorSettings


def grid_of(ndim):
    return Grid.covering([[-30] * ndim, [30] * ndim], 0.6 if ndim == 2 else (1, 1, 1.5))


def turned(ndim, degrees, shift=0.0, scale=1.0):
    axis = np.array([1.0] if ndim == 2 else [0.36, 0.48, 0.8])
    return Pose.at(np.full(ndim, shift), scale, np.radians(degrees) * axis)


def club(grid, pose=None, bend=0.5):
    """A bent, flattened rod with a knob at one end."""
    points = (grid.moved(pose.inverse().matrix) if pose else grid).points()
    x, rest = points[..., 0], points[..., 1:] * [1, 1.5][: grid.ndim - 1]
    rest[..., 0] -= bend * (x**2 - 100) / 40
    across = np.square(rest).sum(axis=-1)
    inside = ((x / 19) ** 2 + across / 25 < 1) | ((x - 12) ** 2 + across < 50)
    return Image(inside, affine=grid.affine)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="module", params=[2, 3])
def prior(request):
    grid, degrees = grid_of(request.param), [-20, 10, 0, 20, -10, 5, -5]
    bends = np.linspace(0, 1.2, 7)
    return ShapePrior.learn(
        [club(grid, turned(grid.ndim, d), b) for d, b in zip(degrees, bends, strict=True)]
    )


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("degrees", [(-6, 0, 2, 4), (-30, -10, 15, 25), (-100, 0, 70, 160)])
def test_align_recovers_planted_poses_on_any_grid(ndim, degrees):
    mirrored = homogeneous(np.diag([-1, 1, 1][:ndim]), 0)
    oblique = homogeneous(rotation_matrix([0.5] if ndim == 2 else [0.5, 0.2, 0]), 0)
    grids = [grid_of(ndim).moved(m) for m in (np.eye(ndim + 1), mirrored, oblique, mirrored)]
    planted = [turned(ndim, d, i - 1, 0.9 + 0.1 * i) for i, d in enumerate(degrees)]
    found = align([club(grid, pose) for grid, pose in zip(grids, planted, strict=True)])
    common = [truth.inverse() @ pose for truth, pose in zip(planted, found, strict=True)]
    for pose in common[1:]:
        np.testing.assert_allclose(pose.position, common[0].position, atol=0.4)
        assert pose.scale == pytest.approx(common[0].scale, rel=0.03)
        assert np.degrees(turn_angle(pose.rotation @ common[0].rotation.T)) < (
            2 if ndim == 2 else 7
        )
    assert np.prod([pose.scale for pose in found]) == pytest.approx(1)
    mean = np.mean([pose.rotation for pose in found], axis=0)
    np.testing.assert_allclose(mean, mean.T, atol=1e-9)


def test_round_objects_are_not_turned():
    points, random = grid_of(2).points(), np.random.default_rng(0)
    discs = [np.linalg.norm(points - random.normal(size=2), axis=-1) < r for r in range(8, 16)]
    assert max(abs(pose.angles[0]) for pose in align([Image(d) for d in discs])) < np.radians(3)


def test_tracker_follows_a_planted_pose(prior):
    grid = grid_of(prior.frame.ndim)
    tracker, poses = prior.track(grid), []
    planted = [turned(grid.ndim, 0), turned(grid.ndim, 4, 0.5), turned(grid.ndim, -18, 4, 1.15)]
    for truth in planted:
        mask = club(grid, truth, 0.45).array
        assert dice(tracker.target(signed_distance(mask, grid.spacing)) < 0, mask) > 0.93
        assert tracker.neighbours[0] in (2, 3)
        assert tracker.novelty < 1.5
        poses.append(truth.inverse() @ tracker.pose)
    for pose in poses[1:]:
        np.testing.assert_allclose(pose.position, poses[0].position, atol=0.5)
        assert pose.scale == pytest.approx(poses[0].scale, rel=0.04)
        assert np.degrees(turn_angle(pose.rotation @ poses[0].rotation.T)) < 6


def test_a_hidden_end_is_completed_whatever_lies_under_the_cover(prior):
    grid = grid_of(prior.frame.ndim)
    mask = club(grid, turned(grid.ndim, 8, 1, 1.1)).array
    hidden = grid.points()[..., 0] < -8
    bitten, leaked = (
        prior.track(grid, ~hidden).target(signed_distance(guess, grid.spacing)) < 0
        for guess in (mask & ~hidden, mask | hidden)
    )
    assert dice(bitten & hidden, mask & hidden) > 0.8
    assert dice(bitten, leaked) > 0.98


def test_the_completion_follows_a_shape_bent_more_than_any_example(prior):
    grid = grid_of(prior.frame.ndim)
    mask, hidden = club(grid, bend=1.8).array, np.abs(grid.points()[..., 0] + 6) < 4
    tracker = prior.track(grid, ~hidden)
    found = tracker.target(signed_distance(mask & ~hidden, grid.spacing)) < 0
    frame = prior.frame.moved(tracker.pose.matrix)
    rigid = [dice((resample(m, frame, grid) < 0) & hidden, mask & hidden) for m in prior.maps]
    assert dice(found & hidden, mask & hidden) > max(0.85, *rigid)


def test_an_alien_shape_is_novel(prior):
    grid = grid_of(prior.frame.ndim)
    tracker = prior.track(grid)
    assert np.isfinite(tracker.target(np.abs(grid.points()).max(axis=-1) - 15)).all()
    assert tracker.novelty > 2


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("bends", [[0.5], [0.5, 0.5], [0.3, 0.7], [0.3, 0.3, 0.7], [0, 0.4, 1]])
def test_few_and_repeated_examples(ndim, bends):
    grid = grid_of(ndim)
    prior = ShapePrior.learn(
        [club(grid, bend=bend) for bend in bends], PriorSettings(distance="l2")
    )
    mask, hidden = club(grid).array, np.abs(grid.points()[..., 0]) < 4
    tracker = prior.track(grid, ~hidden)
    assert dice(tracker.target(signed_distance(mask & ~hidden, grid.spacing)) < 0, mask) > 0.9
    assert len(tracker.coordinates) < len(set(bends))
    assert np.isfinite(tracker.novelty)


def test_without_a_trusted_outline_the_contour_comes_back(prior):
    grid = grid_of(prior.frame.ndim)
    phi = signed_distance(club(grid).array, grid.spacing)
    for trust, contour in ((np.zeros(grid.shape), phi), (None, np.abs(phi))):
        tracker = prior.track(grid, trust)
        np.testing.assert_array_equal(tracker.target(contour), contour)
        assert len(tracker.neighbours) == 0


def test_bad_input_is_named(prior):
    grid = grid_of(prior.frame.ndim)
    with pytest.raises(InputError, match="Mask 2 is empty"):
        ShapePrior.learn([club(grid), Image(np.zeros(grid.shape), affine=grid.affine)])
    with pytest.raises(InputError, match="no masks"):
        ShapePrior.learn([])
    with pytest.raises(InputError, match="all 2D or all 3D"):
        ShapePrior.learn([club(grid_of(2)), club(grid_of(3))])
    with pytest.raises(InputError, match="'l3'"):
        PriorSettings(distance="l3")
    with pytest.raises(InputError, match="cannot outline"):
        prior.track(grid_of(5 - grid.ndim))
    with pytest.raises(InputError, match="does not fit"):
        prior.track(grid, np.ones((3, 3)))
