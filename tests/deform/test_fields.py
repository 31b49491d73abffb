import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.interpolate import BSpline
from scipy.ndimage import map_coordinates

from shapeprior.deform import fields
from shapeprior.deform.aligner import Aligner, judge
from shapeprior.deform.optimisers import Annealing, Descent
from shapeprior.deform.simulation import random_field, simulate
from shapeprior.deform.splines import contract, expand, spline_basis
from shapeprior.deform.transforms import Flow, Linear, Spline
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Grid, homogeneous

every_shape = pytest.mark.parametrize("shape", [(900,), (31, 27), (9, 12, 11), (1, 8, 7), (5, 1)])


def random_case(shape):
    rng, ndim = np.random.default_rng(0), len(shape)
    other = tuple(n + 2 * (n > 1) for n in shape)
    matrix = homogeneous(np.eye(ndim) + rng.normal(0, 0.05, (ndim, ndim)), rng.normal(0, 1, ndim))
    return rng.random((*other, 2)), rng.normal(0, 2, (ndim, *shape)).astype(np.float32), matrix


@every_shape
def test_warp_matches_scipy(shape):
    values, field, matrix = random_case(shape)
    places = np.tensordot(matrix[:-1, :-1], np.indices(shape) + field, 1)
    places += matrix[:-1, -1].reshape(-1, *(1,) * len(shape))
    expected = map_coordinates(values[..., 1], places, order=1, mode="nearest")
    np.testing.assert_allclose(fields.warp(values, field, matrix)[..., 1], expected, atol=3e-4)


@every_shape
def test_splat_is_the_adjoint_of_warp(shape):
    values, field, matrix = random_case(shape)
    other = np.random.default_rng(1).normal(size=(*shape, 2))
    spread = fields.splat(other, field, values.shape[:-1], matrix)
    warped = fields.warp(values, field, matrix)
    assert np.vdot(spread, values) == pytest.approx(np.vdot(warped, other), abs=1e-4)


@pytest.mark.parametrize("shape", [(20,), (12, 14), (7, 8, 9)])
def test_jacobian_of_a_linear_map_is_its_determinant(shape):
    linear = np.eye(len(shape)) + np.random.default_rng(2).normal(0, 0.3, (len(shape),) * 2)
    field = np.tensordot(linear - np.eye(len(shape)), np.indices(shape), 1)
    np.testing.assert_allclose(fields.jacobian(field), np.linalg.det(linear))


def test_labels_are_not_blended_into_other_labels():
    labels = np.array([9, 9, 1, 1, 5], np.uint8)
    assert fields.warp_labels(labels, np.full((1, 5), 0.6, np.float32)).tolist() == [9, 1, 1, 5, 0]


@pytest.mark.parametrize("count", [1, 2, 7, 150])
def test_splines_vanish_on_the_border_or_sum_to_one(count):
    places, ones = np.linspace(0, 1, 201), np.ones((1, count), np.float32)
    np.testing.assert_allclose(expand(ones, [spline_basis(places, count)]), 1, atol=1e-6)
    pinned = spline_basis(places, count, pinned=True)
    border = np.isin(np.arange(201), [0, 200])[None].astype(np.float32)
    assert np.abs(contract(border, [pinned])).max() < 1e-6 < expand(ones, [pinned])[0, 1:-1].min()


def test_flow_solves_its_differential_equation():
    coefficients, length = np.array([0, 9.0, -6, 12, 0]), 120
    knots = np.arange(-3, 10) * length / 6
    velocity = BSpline(knots, np.pad(coefficients, 2), 3)
    start = np.arange(length) + 0.5
    end = solve_ivp(lambda _, x: velocity(x), (0, 1), start, rtol=1e-8).y[:, -1]
    field = Flow((length,), 5).displacement(coefficients)[0]
    assert np.abs(end - start - velocity(start)).max() > 1
    # Sixteen Euler steps miss by at most about |v| |v'| / 32.
    reach = np.abs(velocity(start)).max() * np.abs(velocity(start, 1)).max() / 32
    np.testing.assert_allclose(field, end - start, atol=1.5 * reach)


def test_a_flow_stays_invertible_where_the_same_splines_fold():
    coefficients = np.random.default_rng(3).uniform(-30, 30, 32)
    assert judge(Spline((60, 60), 4).displacement(coefficients)) == "folded"
    assert judge(Flow((60, 60), 4).displacement(coefficients)) == "ok"


def test_leaving_the_image_is_divergence():
    assert judge(np.full((2, 10, 10), 8, np.float32)) == "diverged"
    assert judge(np.full((2, 10, 10), np.nan, np.float32)) == "diverged"


@pytest.mark.parametrize("kind", ["rigid", "similarity"])
def test_angles_are_kept_in_physical_space(kind):
    grid = Grid.regular((10, 20, 30), (3, 1, 0.5))
    linear = Linear(grid, kind)
    matrix = linear.matrix(np.random.default_rng(4).normal(0, 2, linear.size))
    stretches = np.linalg.svd((grid.affine @ matrix @ np.linalg.inv(grid.affine))[:3, :3])[1]
    np.testing.assert_allclose(stretches, 1 if kind == "rigid" else stretches[0])


def bump(centre):
    return np.exp(-(((np.arange(100) - centre) / 3) ** 2)).astype(np.float32)


def test_bounds_and_the_penalty_hold_the_parameters_back():
    def largest(**settings):
        fit = Aligner(Flow((100,), 3), **settings).fit(bump(50), bump(53))
        return np.abs(fit.parameters).max()

    assert largest() > 3
    assert largest(bound=1.0) == 1
    assert largest(penalty=100.0) < 1


def test_annealing_leaves_a_local_minimum_that_holds_descent():
    def shift(optimiser):
        aligner = Aligner(Linear((100,), "translation"), optimiser=optimiser, bound=20.0)
        return aligner.fit(bump(50), 0.5 * bump(51) + bump(62)).parameters[0]

    assert shift(Descent()) == pytest.approx(1, abs=0.5)
    assert shift(Annealing(reach=8)) == pytest.approx(12, abs=0.5)


@pytest.mark.parametrize("shape", [(200,), (64, 48), (24, 30, 20)])
@pytest.mark.parametrize("amplitude", [0.1, 0.5])
def test_random_fields_never_fold_and_grow_with_the_amplitude(shape, amplitude):
    rng = np.random.default_rng(5)
    draws = [random_field(shape, rng, amplitude) for _ in range(8)]
    assert min(fields.jacobian(field).min() for field in draws) > 0
    assert 0.3 * amplitude < max(np.abs(field[0]).max() for field in draws) / shape[0] < amplitude


def test_simulation_moves_labels_with_the_image_and_adds_noise():
    square = np.pad(np.ones((20, 20), np.uint8), 10)
    images, labels = simulate(square, 6, labels=square, amplitude=0.2, noise=0.1)
    assert np.mean((images > 0.5) == labels) > 0.99 > np.mean(labels == square)
    assert images[:, :3].std() == pytest.approx(0.1, rel=0.1)
    with pytest.raises(InputError, match="one grid"):
        simulate(square, 2, labels=square[1:])
