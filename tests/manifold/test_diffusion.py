import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist

from shapeprior.grid.errors import InputError
from shapeprior.manifold.diffusion import Embedding


def squared(first, second):
    return cdist(first, second, "sqeuclidean")


def markov_matrix(points, bandwidth):
    weights = np.exp(-squared(points, points) / (2 * bandwidth**2))
    weights /= np.outer(weights.sum(1), weights.sum(1))
    return weights / weights.sum(1, keepdims=True), weights.sum(1) / weights.sum()


@pytest.fixture
def cloud():
    return np.random.default_rng(0).normal(size=(20, 6))


@pytest.mark.parametrize("time", [1, 3])
def test_embedded_distance_equals_diffusion_distance(cloud, time):
    embedding = Embedding.fit(squared(cloud, cloud), dimension=19, bandwidth=1.5, time=time)
    steps, stationary = markov_matrix(cloud, 1.5)
    rows = np.linalg.matrix_power(steps, time) / np.sqrt(stationary)
    np.testing.assert_allclose(
        cdist(embedding.coordinates, embedding.coordinates), cdist(rows, rows), atol=1e-9
    )


def test_eigenvalues_agree_with_scipy(cloud):
    embedding = Embedding.fit(squared(cloud, cloud))
    expected = np.sort(linalg.eigvals(markov_matrix(cloud, embedding.bandwidth)[0]).real)[::-1]
    np.testing.assert_allclose(embedding.eigenvalues, expected[1:], atol=1e-10)


@pytest.mark.parametrize("time", [1, 2])
def test_nystrom_returns_the_samples_own_coordinates(cloud, time):
    embedding = Embedding.fit(squared(cloud, cloud), time=time)
    extended = embedding.extend(squared(cloud, cloud))
    np.testing.assert_allclose(extended, embedding.coordinates, atol=1e-10)


def test_a_far_query_lands_with_its_nearest_sample(cloud):
    embedding = Embedding.fit(squared(cloud, cloud))
    far = squared(np.full((1, 6), 1e6), cloud)[0]
    np.testing.assert_allclose(embedding.extend(far), embedding.eigenvectors[far.argmin()])


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_line_and_a_loop_get_their_dimension_in_any_unit(unit):
    angles = np.linspace(0, 2 * np.pi, 80, endpoint=False)
    angles += 0.3 * np.sin(angles)
    loop = unit * np.column_stack([np.cos(angles), np.sin(angles)])
    assert Embedding.fit(squared(loop[:40], loop[:40])).dimension == 1
    embedding = Embedding.fit(squared(loop, loop))
    assert embedding.dimension == 2
    radii = np.linalg.norm(embedding.coordinates, axis=1)
    assert radii.std() < 0.1 * radii.mean()


def test_a_graph_in_two_pieces_is_split_by_the_first_coordinate(cloud):
    cloud[10:] += 1000
    first = Embedding.fit(squared(cloud, cloud)).coordinates[:, 0]
    assert (np.outer(first[:10], first[10:]) < 0).all()


@pytest.mark.parametrize("setting", [{"dimension": 0}, {"bandwidth": 0.0}])
def test_bad_settings_are_named(cloud, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Embedding.fit(squared(cloud, cloud), **setting)
