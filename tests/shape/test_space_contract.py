"""What every space must satisfy, in 2D and 3D."""

import numpy as np
import pytest

from shapeprior.grid.geometry import Grid
from shapeprior.manifold.attraction import attract
from shapeprior.manifold.diffusion import Embedding
from shapeprior.manifold.space import VectorSpace
from shapeprior.manifold.triangulation import Triangulation
from shapeprior.shape.spaces import L2Space, SobolevSpace, shape_space

GRIDS = {"2D": Grid.regular((20, 16), (1, 1.5)), "3D": Grid.regular((10, 8, 6), (2, 3, 4))}


def ball(grid, angle):
    offset = np.array([3 * np.cos(angle), 3 * np.sin(angle), 0])[: grid.ndim]
    return np.linalg.norm(grid.points() - grid.centre - offset, axis=-1) - 5


@pytest.fixture(params=GRIDS)
def grid(request):
    return GRIDS[request.param]


@pytest.fixture(params=["vectors", "l2", "sobolev"])
def space(request, grid):
    maps = np.array([ball(grid, angle) for angle in np.linspace(0, 6, 18)])
    return (
        VectorSpace(maps) if request.param == "vectors" else shape_space(request.param, maps, grid)
    )


@pytest.fixture
def point(grid):
    return 0.9 * ball(grid, 1.2) + np.random.default_rng(0).normal(0, 0.5, grid.shape)


def test_distances_agree_with_the_inner_product(space):
    differences = space.samples - space.samples[3]
    expected = np.diag(space.inner(differences, differences))
    np.testing.assert_allclose(space.pairwise()[3], expected, atol=1e-8)
    np.testing.assert_allclose(space.squared_distances(space.samples[3]), expected, atol=1e-8)


def test_gradients_match_finite_differences(space, point):
    direction = np.random.default_rng(1).normal(size=point.shape)
    ahead, behind = (space.squared_distances(point + h * direction) for h in (1e-5, -1e-5))
    slopes = space.inner(space.gradients(point, np.eye(18)), direction[None])[:, 0]
    np.testing.assert_allclose(slopes, (ahead - behind) / 2e-5, rtol=1e-4)

    embedding = Embedding.fit(space.pairwise())
    normals = space.gradients(point, embedding.derivative(space.squared_distances(point)))
    expected = (embedding.extend(ahead) - embedding.extend(behind)) / 2e-5
    np.testing.assert_allclose(space.inner(normals, direction[None])[:, 0], expected, rtol=1e-4)


def test_reduction_keeps_the_point_and_its_distances(space, point):
    small, weights, restore = space.reduced(point)
    np.testing.assert_allclose(restore(weights), point)
    np.testing.assert_allclose(small.squared_distances(weights), space.squared_distances(point))


def test_attraction_lowers_the_energy_while_the_embedding_stays_put(space, point):
    embedding = Embedding.fit(space.pairwise())
    before = space.squared_distances(point)
    weights = Triangulation.of(embedding.coordinates).weights(embedding.extend(before))
    after = space.squared_distances(attract(space, embedding, point, weights))
    assert weights @ after < 0.5 * weights @ before
    np.testing.assert_allclose(embedding.extend(after), embedding.extend(before), atol=2e-3)


def test_a_far_point_is_attracted_too(space, point):
    embedding = Embedding.fit(space.pairwise())
    before = space.squared_distances(point + 1e3)
    weights = Triangulation.of(embedding.coordinates).weights(embedding.extend(before))
    after = space.squared_distances(attract(space, embedding, point + 1e3, weights))
    assert weights @ after < weights @ before


def test_closed_forms_for_a_ramp(grid):
    ramp, flat = 2 * grid.points()[..., 1], np.zeros((1, *grid.shape))
    mean_square, count = np.mean(ramp**2), grid.shape[1]
    assert L2Space(flat, grid).squared_distances(ramp) == pytest.approx(mean_square)
    expected = mean_square + (3 * 2) ** 2 * (count - 1) / count
    assert SobolevSpace(flat, grid, 3).squared_distances(ramp) == pytest.approx(expected)
