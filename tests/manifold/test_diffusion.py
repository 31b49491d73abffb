import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist

from shapeprior.grid.errors import InputError
from shapeprior.manifold.diffusion import Embedding
from shapeprior.manifold.settings import MapSettings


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
    settings = MapSettings(dimension=19, bandwidth=1.5, time=time)
    embedding = Embedding.fit(squared(cloud, cloud), settings)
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
    embedding = Embedding.fit(squared(cloud, cloud), MapSettings(time=time))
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


@pytest.mark.parametrize("setting", [{"dimension": 0}, {"bandwidth": 0.0}, {"graph": "star"}])
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        MapSettings(**setting)


KINDS = ["diffusion", "unnormalised", "normalised", "random-walk"]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_eigenmaps_solve_their_laplacian(cloud, kind):
    settings = MapSettings(embedding=kind, bandwidth=1.5, dimension=1)
    embedding = Embedding.fit(squared(cloud, cloud), settings)
    weights = np.exp(-squared(cloud, cloud) / 4.5)
    degree = weights.sum(axis=1)
    scale = {"normalised": np.sqrt(np.outer(degree, degree)), "random-walk": degree[:, None]}
    laplacian = (np.diag(degree) - weights) / scale.get(kind, degree.min())
    value = np.sort(linalg.eigvals(laplacian).real)[1]
    assert 1 - embedding.eigenvalues[0] == pytest.approx(value)
    vector = embedding.coordinates
    np.testing.assert_allclose(laplacian @ vector, value * vector, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("graph", ["full", "knn", "ball"])
def test_every_graph_and_kind_extends_to_its_samples_and_to_far_points(cloud, kind, graph):
    embedding = Embedding.fit(squared(cloud, cloud), MapSettings(embedding=kind, graph=graph))
    extended = embedding.extend(squared(cloud, cloud))
    np.testing.assert_allclose(extended, embedding.coordinates, atol=1e-8)
    assert np.isfinite(embedding.extend(squared(cloud + 1e6, cloud))).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("extension", ["nystrom", "regression"])
def test_the_derivative_matches_finite_differences(cloud, kind, extension):
    settings = MapSettings(embedding=kind, extension=extension)
    embedding = Embedding.fit(squared(cloud, cloud), settings)
    at, steps = squared(0.5 * cloud[:1], cloud)[0], 1e-5 * np.eye(len(cloud))
    expected = (embedding.extend(at + steps) - embedding.extend(at - steps)).T / 2e-5
    np.testing.assert_allclose(embedding.derivative(at), expected, atol=1e-7)


def test_regression_weighs_the_steps_to_and_from_a_point(cloud):
    settings = MapSettings(extension="regression", bandwidth=1.5)
    embedding = Embedding.fit(squared(cloud, cloud), settings)
    between = np.exp(-squared(cloud, cloud) / 4.5)
    at = squared(0.5 * cloud[:1], cloud)[0]
    own, density = np.exp(-at / 4.5), between.sum(axis=1)
    steps = own / density / (own / density).sum() + own / own.sum() / (between / density).sum(1)
    np.testing.assert_allclose(embedding.extend(at), steps @ embedding.coordinates / steps.sum())


def test_groups_choose_the_dimension_that_separates_them():
    along, across = np.meshgrid(np.linspace(0, 2.5, 16), np.linspace(0, 1, 8))
    strip = np.column_stack([along.ravel(), across.ravel()])
    by_length, by_width = (
        Embedding.fit(squared(strip, strip), groups=side > side.mean()) for side in strip.T
    )
    assert by_length.dimension == 1
    assert by_width.dimension == 3  # after the two longest waves along the strip
    with pytest.raises(InputError, match="one group"):
        Embedding.fit(squared(strip, strip), groups=["a"] * len(strip))
