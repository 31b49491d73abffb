"""What every transform and every similarity must do, in 1, 2 and 3 dimensions."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from shapeprior.deform.aligner import Aligner, judge
from shapeprior.deform.fields import compose, warp
from shapeprior.deform.similarities import LocalCorrelation, MutualInformation, SquaredDifference
from shapeprior.deform.transforms import LINEAR_KINDS, Flow, Linear, Spline
from shapeprior.grid.geometry import Grid, homogeneous

GRIDS = {
    "1D": Grid.regular((400,), 0.5),
    "2D": Grid.regular((44, 52), (1.2, 1.0)),
    "3D": Grid.regular((20, 24, 22), (1.5, 1.0, 1.1)),
}
TRANSFORMS = {kind: lambda grid, kind=kind: Linear(grid, kind) for kind in LINEAR_KINDS} | {
    "spline": lambda grid: Spline(grid, 3),
    "flow": lambda grid: Flow(grid, 3),
    "free flow": lambda grid: Flow(grid, 3, pinned=False),
}
SIMILARITIES = [SquaredDifference(), LocalCorrelation(), MutualInformation()]
every_similarity = pytest.mark.parametrize(
    "similarity", SIMILARITIES, ids=lambda s: type(s).__name__
)


@pytest.fixture(params=GRIDS)
def grid(request):
    return GRIDS[request.param]


@pytest.fixture(params=TRANSFORMS)
def transform(request, grid):
    return TRANSFORMS[request.param](grid)


def texture(shape, seed, channels=2):
    noise = np.random.default_rng(seed).standard_normal((*shape, channels))
    smooth = gaussian_filter(noise, (3,) * len(shape) + (0,), mode="wrap")
    return (0.1 + 0.8 * (smooth - smooth.min()) / np.ptp(smooth)).astype(np.float32)


def draw(transform, seed, size=1.0):
    return np.random.default_rng(seed).uniform(-size, size, transform.size).astype(np.float32)


def interior(field):
    return field[(slice(None), *(slice(n // 4, -n // 4) for n in field.shape[1:]))]


def assert_gradient(function, gradient, at, step):
    """Compare with central differences along the gradient and along random directions."""
    rng = np.random.default_rng(0)
    for direction in (gradient, *rng.standard_normal((3, *at.shape))):
        unit = (direction / np.linalg.norm(direction)).astype(np.float32)
        measured = (function(at + step * unit) - function(at - step * unit)) / (2 * step)
        assert measured == pytest.approx(
            np.vdot(gradient, unit), abs=0.02 * float(np.linalg.norm(gradient))
        )


@every_similarity
@pytest.mark.parametrize("factor", [1, 2])
def test_cost_gradient_matches_finite_differences(transform, similarity, factor):
    shape, rng = transform.grid.shape, np.random.default_rng(1)
    moving = texture(tuple(n + 3 for n in shape), 2)
    matrix = homogeneous(np.eye(len(shape)) + rng.uniform(-0.004, 0.004, (len(shape),) * 2), 1.3)
    matrix[:-1, :-1] *= 1 - 2 / max(shape)
    fixed = warp(moving, np.zeros((len(shape), *shape), np.float32), matrix)
    at = draw(transform, 3, 1.5)
    aligner = Aligner(transform, similarity, penalty=0.01, overlap_only=True)
    objective = aligner.objective(fixed, moving, at, rng.uniform(0.2, 1, shape), matrix, factor)
    assert_gradient(lambda p: objective(p)[0], objective(at)[1](), at, 0.01)


@every_similarity
def test_similarity_gradient_matches_finite_differences(grid, similarity):
    fixed, other = (np.moveaxis(texture(grid.shape, seed), -1, 0) for seed in (0, 1))
    mismatch = similarity.against(fixed, np.random.default_rng(2).random(grid.shape, np.float32))
    at = (fixed + other) / 2
    assert_gradient(lambda values: mismatch(values)[0], mismatch(at)[1], at, 0.02)


def test_pullback_matches_finite_differences_far_from_the_identity(transform):
    deform = transform.deformer(transform.grid.shape)
    at = draw(transform, 4, 5.0)
    field, pullback = deform(at)
    pull = np.moveaxis(texture(transform.grid.shape, 5, len(field)), -1, 0) - 0.4
    assert_gradient(lambda p: np.sum(deform(p)[0] * pull, dtype=float), pullback(pull), at, 0.02)


@pytest.mark.parametrize("pinned", [True, False])
def test_roughness_gradient_matches_finite_differences(grid, pinned):
    spline = Spline(grid, 4, pinned)
    at = draw(spline, 6)
    assert_gradient(lambda p: spline.roughness(p)[0], spline.roughness(at)[1], at, 0.1)


def test_zero_is_the_identity(transform):
    assert not transform.displacement(np.zeros(transform.size)).any()


def test_inverse_undoes_the_map(transform):
    parameters = draw(transform, 7, 1.5)
    field = transform.displacement(parameters)
    assert judge(field) == "ok"
    assert np.abs(interior(compose(field, transform.inverse(parameters)))).max() < 0.1


def test_coarse_levels_describe_the_same_map(transform):
    parameters, shape = draw(transform, 8), transform.grid.shape
    coarse = transform.displacement(parameters, tuple(n // 2 for n in shape))
    blocks = transform.displacement(parameters).reshape(-1, *np.ravel([(n // 2, 2) for n in shape]))
    fine = blocks.mean(axis=tuple(range(2, blocks.ndim, 2)))
    assert np.abs(2 * coarse - fine).mean() < 0.15 * np.abs(fine).mean()


@every_similarity
def test_planted_map_is_recovered(transform, similarity):
    moving = texture(transform.grid.shape, 9)
    truth = transform.displacement(
        draw(transform, 10, 4.0 if isinstance(transform, Spline) else 1.5)
    )
    aligner = Aligner(transform, similarity, schedule=((2, 20), (1, 30)))
    found = transform.displacement(aligner.fit(warp(moving, truth), moving).parameters)
    assert np.abs(interior(found - truth)).mean() < 0.25 * np.abs(interior(truth)).mean()


@every_similarity
def test_samples_without_weight_do_not_count(grid, similarity):
    fixed, warped = (np.moveaxis(texture(grid.shape, seed), -1, 0) for seed in (0, 1))
    weights = np.ones(grid.shape, np.float32)
    weights[:8] = 0
    cost, pull = similarity.against(fixed, weights)(warped)
    fixed[:, :8] = 1
    assert similarity.against(fixed, weights)(warped)[0] == pytest.approx(cost)
    assert not pull[:, :8].any()
