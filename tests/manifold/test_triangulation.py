import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.spatial import Delaunay

from shapeprior.manifold.triangulation import Triangulation


@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_weights_give_the_nearest_point_of_the_hull(dimension):
    random = np.random.default_rng(dimension)
    points = random.normal(size=(25, dimension))
    triangulation = Triangulation.of(points)
    for query in 1.5 * random.normal(size=(20, dimension)):
        weights = triangulation.weights(query)
        expected = nnls(np.vstack([points.T, np.full(25, 1e4)]), np.append(query, 1e4))[0]
        np.testing.assert_allclose(weights @ points, expected @ points, atol=1e-5)
        assert weights.min() >= 0
        assert np.count_nonzero(weights) <= dimension + 1


def test_neighbours_are_the_corners_of_the_delaunay_simplex():
    points = np.random.default_rng(0).normal(size=(30, 3))
    delaunay, triangulation = Delaunay(points), Triangulation.of(points)
    for corners in delaunay.simplices[::7]:
        weights = triangulation.weights(points[corners].mean(axis=0))
        np.testing.assert_allclose(weights[corners], 0.25)


@pytest.mark.parametrize(
    ("points", "nearest"),
    [
        ([[1, 1]], [1, 1]),
        ([[1, 1], [1, 1]], [1, 1]),
        ([[0, 0], [2, 2], [1, 1], [2, 2]], [0.5, 0.5]),
        ([[0, 0], [2, 0], [0, 2], [0, 0]], [1, 0]),
        ([[0, 0], [2, 0], [0, 2], [2, 2]], [1, 0]),
    ],
)
def test_flat_repeated_and_tiny_sets(points, nearest):
    points = np.array(points, float)
    np.testing.assert_allclose(
        Triangulation.of(points).weights(np.array([1.0, 0])) @ points, nearest, atol=1e-9
    )
