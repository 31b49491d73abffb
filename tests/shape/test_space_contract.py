"""What every space must satisfy, in 2D and 3D."""

import numpy as np
import pytest
from scipy.spatial.distance import directed_hausdorff

from shapeprior.grid.geometry import Grid
from shapeprior.manifold.diffusion import Embedding
from shapeprior.manifold.manifold import Manifold
from shapeprior.manifold.settings import MapSettings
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


@pytest.fixture(params=["vectors", "l2", "sobolev", "overlap", "hausdorff"])
def space(request, grid):
    maps = np.array([ball(grid, angle) for angle in np.linspace(0, 6, 18)])
    return (
        VectorSpace(maps) if request.param == "vectors" else shape_space(request.param, maps, grid)
    )


@pytest.fixture
def point(grid):
    return 0.9 * ball(grid, 1.2) + np.random.default_rng(0).normal(0, 0.5, grid.shape)


def manifold_of(space, **settings):
    embedding = Embedding.fit(space.pairwise(), MapSettings(**settings))
    return Manifold(space, embedding, Triangulation.of(embedding.extend(space.pairwise())))


def test_pairs_agree_with_single_distances(space):
    expected = space.squared_distances(space.samples[3])
    np.testing.assert_allclose(space.pairwise()[3], expected, atol=1e-8)
    np.testing.assert_allclose(space.pairwise()[:, 3], expected, atol=1e-8)
    assert expected[3] == 0
    if isinstance(space, VectorSpace):
        differences = space.samples - space.samples[3]
        np.testing.assert_allclose(np.diag(space.inner(differences, differences)), expected)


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
    rows = np.array([1, 4, 5, 11])
    squared = space.squared_distances(point)[rows]
    small, start, restore = space.reduced(point, rows, squared)
    np.testing.assert_allclose(restore(start), point)
    between = (start + small.samples[2]) / 2
    np.testing.assert_allclose(
        small.squared_distances(between), space.squared_distances(restore(between))[rows]
    )


def attracted(manifold, point):
    before = manifold.space.squared_distances(point)
    weights = manifold.triangulation.weights(manifold.embedding.extend(before))
    moved = manifold.attracted(point, before, weights)
    # The neighbours differ among themselves, so even their mean has some energy.
    mean = manifold.space.combine(weights)
    start, end, least = (
        weights @ manifold.space.squared_distances(p) for p in (point, moved, mean)
    )
    return moved, (end - least) / (start - least)


@pytest.mark.parametrize("extension", ["nystrom", "regression"])
def test_attraction_lowers_the_energy_while_the_embedding_stays_put(space, point, extension):
    manifold = manifold_of(space, extension=extension)
    moved, energy = attracted(manifold, point)
    assert energy < (0.01 if isinstance(space, VectorSpace) else 0.5)
    np.testing.assert_allclose(manifold.embed(moved), manifold.embed(point), atol=2e-3)


def test_a_far_point_is_attracted_too(space, point):
    assert attracted(manifold_of(space), point + 30)[1] < 1


def test_projection_recovers_a_noisy_member_at_the_same_coordinates(space, grid):
    manifold, truth = manifold_of(space), ball(grid, 1.2)
    point = truth + np.random.default_rng(0).normal(0, 0.3, grid.shape)
    projected = manifold.project(point)
    np.testing.assert_allclose(manifold.embed(projected), manifold.embed(point), atol=0.02)
    assert np.std(projected - truth) < 0.6 * np.std(point - truth)


def test_the_pre_image_moves_continuously_along_an_edge(space):
    manifold = manifold_of(space)
    start, end = manifold.triangulation.points[[6, 7]]
    path = np.array([manifold.pre_image(start + t * (end - start)) for t in np.linspace(0, 1, 11)])
    np.testing.assert_allclose(path[[0, -1]], space.samples[[6, 7]], atol=1e-6)
    strides = np.linalg.norm(np.diff(path.reshape(11, -1), axis=0), axis=1)
    assert strides.max() < 0.2 * np.linalg.norm(path[-1] - path[0])


def test_smooth_forms_come_near_the_true_area_and_hausdorff_distance():
    fine = Grid.regular((200, 200), 0.1)
    points = fine.points() - fine.centre
    maps = np.array([np.linalg.norm(points - [s, 0], axis=-1) - r for s, r in ((0, 4), (3, 6))])
    area = ((maps[0] < 0) != (maps[1] < 0)).sum() * fine.cell_volume
    overlap = shape_space("overlap", maps, fine).pairwise()[0, 1] ** 0.5
    assert 20 * overlap == pytest.approx(area / 2, rel=0.1)
    farthest = directed_hausdorff(points[maps[1] < 0], points[maps[0] < 0])[0]
    hausdorff = shape_space("hausdorff", maps, fine).pairwise()[0, 1] ** 0.5
    assert hausdorff == pytest.approx(np.mean((maps[0] - maps[1]) ** 16) ** (1 / 16))
    assert 0.8 * farthest < hausdorff < farthest


def test_closed_forms_for_a_ramp(grid):
    ramp, flat = 2 * grid.points()[..., 1], np.zeros((1, *grid.shape))
    mean_square, count = np.mean(ramp**2), grid.shape[1]
    assert L2Space(flat, grid).squared_distances(ramp) == pytest.approx(mean_square)
    expected = mean_square + (3 * 2) ** 2 * (count - 1) / count
    assert SobolevSpace(flat, grid, 3).squared_distances(ramp) == pytest.approx(expected)
