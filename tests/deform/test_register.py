import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from shapeprior.deform.fields import warp
from shapeprior.deform.registration import register
from shapeprior.deform.simulation import random_field
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import transform_points
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import resample


def scene(shape, seed=0):
    noise = np.random.default_rng(seed).standard_normal(shape)
    values = gaussian_filter(noise, 2) + 2 * gaussian_filter(noise, 5)
    return (values - values.mean()) / values.std()


def inner_points(image):
    return image.grid.points()[tuple(slice(n // 4, -n // 4) for n in image.shape)]


def bent_pair(shape):
    moving, field = scene(shape), random_field(shape, np.random.default_rng(1), 0.08, 3)
    truth = np.moveaxis(np.indices(shape) + field, 0, -1)
    return Image(warp(moving, field)), moving, truth[tuple(slice(n // 4, -n // 4) for n in shape)]


@pytest.mark.parametrize("transform", ["small", "diffeomorphic"])
@pytest.mark.parametrize("shape", [(200,), (80, 96), (28, 32, 30)])
def test_a_planted_deformation_is_recovered_at_any_intensity_scale(shape, transform):
    fixed, moving, truth = bent_pair(shape)
    found, points = register(fixed, 1e6 * moving - 3e7, transform=transform), inner_points(fixed)
    there = found.forward.map_points(points)
    assert found.ok and found.forward.jacobian().min() > 0
    assert np.abs(there - truth).mean() < 0.25 * np.abs(points - truth).mean()
    assert np.linalg.norm(found.warp_points(there) - points, axis=-1).mean() < 0.1


def test_mutual_information_matches_across_modalities():
    fixed, moving, truth = bent_pair((80, 96))
    other, points = np.cos(1.5 * moving), inner_points(fixed)
    there = register(fixed, other, similarity="mutual").forward.map_points(points)
    assert np.abs(there - truth).mean() < 0.25 * np.abs(points - truth).mean()


@pytest.mark.parametrize("similarity", ["correlation", "squared", "mutual"])
@pytest.mark.parametrize("swapped", [False, True])
def test_a_crop_is_found_far_from_the_centre(similarity, swapped):
    whole = scene((160, 200))
    pair, shift = (whole[100:156, 10:80], whole), np.array([100, 10])
    found = register(*pair[:: -1 if swapped else 1], transform="rigid", similarity=similarity)
    carry = found.warp_points if swapped else found.forward.map_points
    np.testing.assert_allclose(carry([20, 30]), np.add(shift, [20, 30]), atol=0.3)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_picture_is_matched_to_a_smaller_copy(swapped):
    small = Image(scene((50, 60)))
    large = resample(small.array, small.grid, small.grid.resized((200, 240)))
    found = register(*(small, large)[:: -1 if swapped else 1])
    assert found.ok and found.correlation > 0.98


def test_a_rigid_move_is_recovered_between_other_grids():
    moving = Image(scene((40, 44, 36)), (1.0, 1.0, 1.5))
    affine = np.array([[0, -1.2, 0, 500], [1.2, 0, 0, -70], [0, 0, 3, 10], [0, 0, 0, 1]])
    grid = Image(np.zeros((30, 28, 14)), affine=affine).grid
    truth = Pose.at(moving.grid.centre + 2, 1, [0.1, -0.1, 0.15]) @ Pose.at(-grid.centre)
    fixed = Image(resample(moving.array, moving.grid, grid.moved(truth.matrix)), affine=affine)
    found, points = register(fixed, moving, transform="rigid"), inner_points(fixed)
    expected = transform_points(truth.matrix, points)
    np.testing.assert_allclose(found.forward.map_points(points), expected, atol=0.3)
    np.testing.assert_allclose(found.warp_points(expected), points, atol=0.3)
    np.testing.assert_allclose(found.forward.jacobian(), 1, atol=1e-4)


def test_annealing_finds_a_turn_that_descent_misses():
    moving = Image(scene((90, 90)))
    centre = moving.grid.centre
    truth = Pose.at(centre, 1, 1.0) @ Pose.at(-centre)
    fixed = resample(moving.array, moving.grid, moving.grid.moved(truth.matrix))
    assert register(fixed, moving, transform="rigid").correlation < 0.8
    assert register(fixed, moving, transform="rigid", optimiser="annealing").correlation > 0.99


def test_composition_applies_one_map_after_the_other():
    fixed, moving, _ = bent_pair((80, 96))
    middle = Image(moving, (2.0, 1.9))
    first = register(Image(fixed.array, (2.1, 2.0)), middle).forward
    second = register(middle, Image(np.roll(fixed.array, 3, 0)[::2], (4.0, 2.0))).forward
    points = inner_points(first.like)
    expected = second.map_points(first.map_points(points))
    np.testing.assert_allclose(first.then(second).map_points(points), expected, atol=1e-3)


def test_unrelated_images_are_reported():
    noise = np.random.default_rng(0).random((2, 64, 64))
    assert register(*noise).status == "diverged"


def test_the_bound_limits_the_splines():
    fixed, moving, _ = bent_pair((80, 96))
    found = register(Image(fixed.array, 2.0), Image(moving, 2.0), bound=1.0)
    assert np.abs(found.parameters).max() == 0.5


@pytest.mark.parametrize(
    ("moving", "settings", "message"),
    [
        (np.ones((20, 20)), {}, "moving image is constant"),
        (np.full((20, 20), np.nan), {}, "NaN"),
        (np.arange(20.0), {}, "same number of axes"),
        (np.eye(20), {"transform": "elastic"}, "diffeomorphic"),
        (np.eye(20), {"knot_spacing": -1}, "above zero"),
    ],
)
def test_bad_input_is_refused(moving, settings, message):
    with pytest.raises(InputError, match=message):
        register(np.eye(20), moving, **settings)


@pytest.mark.parametrize("shape", [(3,), (2, 2), (1, 30), (2, 20, 20)])
def test_tiny_images_do_not_crash(shape):
    values = np.random.default_rng(0).random(shape)
    assert register(values, values).correlation > 0.9
