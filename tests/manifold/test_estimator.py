import numpy as np
import pytest
from scipy import linalg, stats
from scipy.spatial.distance import cdist
from sklearn.datasets import make_swiss_roll
from sklearn.utils.estimator_checks import check_estimator

from shapeprior.grid.errors import InputError
from shapeprior.manifold.estimator import DiffusionMap

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")


@pytest.mark.parametrize(
    "settings", [{}, {"n_components": 2, "graph": "knn"}, {"metric": "precomputed"}]
)
def test_scikit_learn_checks(settings):
    check_estimator(DiffusionMap(**settings))


@pytest.mark.parametrize("features", [2, 7, 20])
@pytest.mark.parametrize("graph", ["knn", "ball"])
def test_sparse_graphs_agree_with_a_dense_solution(features, graph):
    points = np.random.default_rng(0).uniform(size=(600, features))
    distances = cdist(points, points)
    radius = np.quantile(distances, 0.05)
    model = DiffusionMap(4, graph=graph, n_neighbors=12, radius=radius).fit(points)
    reach = np.sort(distances)[:, 12] if graph == "knn" else np.full(600, radius)
    linked = distances**2 <= np.maximum.outer(reach, reach) ** 2 * (1 + 1e-4)
    weights = linked * np.exp(-(distances**2) / (2 * model.bandwidth_**2))
    weights /= np.outer(weights.sum(1), weights.sum(1))
    expected = linalg.eigh(weights, np.diag(weights.sum(1)), eigvals_only=True)[-2:-6:-1]
    np.testing.assert_allclose(model.eigenvalues_, expected, atol=1e-7)
    np.testing.assert_allclose(model.transform(points), model.embedding_, atol=1e-4)


def test_many_points_are_placed_as_they_are_one_by_one():
    roll, along = make_swiss_roll(3000, random_state=0)
    model = DiffusionMap(2).fit(roll[:2000])
    together = model.transform(roll[1800:])
    np.testing.assert_allclose(together[::20], model.transform(roll[1800::20]), atol=1e-9)
    assert abs(stats.spearmanr(together[:, 0], along[1800:])[0]) > 0.99


@pytest.mark.parametrize("embedding", ["diffusion", "unnormalised"])
@pytest.mark.parametrize("count", [30, 250])
def test_a_graph_in_three_pieces_keeps_them_apart(count, embedding):
    pieces = np.repeat(np.arange(3), count)
    points = np.random.default_rng(0).normal(size=(3 * count, 2)) + 1000 * pieces[:, None]
    model = DiffusionMap(embedding=embedding).fit(points)
    np.testing.assert_allclose(model.eigenvalues_[:2], 1)
    assert model.n_components_ > 2
    apart = cdist(model.embedding_[:, :2], model.embedding_[:, :2])
    np.testing.assert_array_equal(apart < 1e-4, pieces[:, None] == pieces)
    assert np.abs(model.project(points[::count]) - points[::count]).max() < 3


@pytest.mark.parametrize("rows", [[0], [0, 0, 0], [0, 1, 2], [0, 1, 1, 2], [0, 1, 2] * 200])
def test_few_and_repeated_samples_come_back(rows):
    points = np.array([[0.0, 0, 0], [1, 0, 0], [0, 2, 0]])[rows]
    model = DiffusionMap(3).fit(points)
    np.testing.assert_allclose(model.inverse_transform(model.embedding_[:3]), points[:3], atol=1e-6)
    assert np.isfinite(model.denoise(1)).all()


def test_precomputed_distances_give_the_same_coordinates():
    points, others = np.random.default_rng(0).normal(size=(2, 40, 3))
    model = DiffusionMap(metric="precomputed").fit(cdist(points, points))
    expected = DiffusionMap().fit(points).transform(others)
    np.testing.assert_allclose(model.transform(cdist(others, points)), expected, atol=1e-9)
    with pytest.raises(InputError, match="no way back"):
        model.inverse_transform(expected)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_a_loop_comes_back_in_any_unit_and_a_far_point_is_novel(unit):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 420)
    angles += 0.6 * np.sin(angles)
    loop = unit * np.column_stack([np.cos(angles), np.sin(angles)])
    model = DiffusionMap().fit(loop[20:])
    radii = np.linalg.norm(model.embedding_, axis=1)
    assert np.ptp(radii) < 0.1 * radii.mean()
    back = model.inverse_transform(model.transform(loop[:20]))
    assert np.linalg.norm(back - loop[:20], axis=1).max() < 0.05 * unit
    assert np.isfinite(model.project(1e4 * loop[:1])).all()
    assert model.novelty(1e4 * loop[:1]) > 1000 * model.novelty(loop[:20]).max()


def test_denoising_and_projection_bring_points_to_a_paraboloid():
    random = np.random.default_rng(0)
    plane = random.uniform(-1, 1, (330, 2))
    points = np.column_stack([plane, np.square(plane).sum(axis=1) / 2])
    points += random.normal(0, 0.08, points.shape)

    def error(cloud):
        radial = np.square(cloud[:, :2]).sum(axis=1)
        return np.mean(np.abs(cloud[:, 2] - radial / 2) / np.sqrt(1 + radial))

    model = DiffusionMap(2).fit(points[30:])
    cleaned, projected = model.denoise(), model.project(points[:30])
    assert error(cleaned) < 0.5 * error(points[30:])
    assert (cleaned.std(axis=0) > 0.9 * points[30:].std(axis=0)).all()
    assert error(projected) < error(points[:30])
    np.testing.assert_allclose(model.transform(projected), model.transform(points[:30]), atol=0.02)


def test_wide_samples_keep_their_digits_far_from_the_origin():
    random = np.random.default_rng(0)
    points = random.normal(size=(30, 3))
    wide = points @ np.linalg.qr(random.normal(size=(5000, 3)))[0].T + 1e6
    model = DiffusionMap(2).fit(wide)
    np.testing.assert_allclose(
        model.transform(wide), DiffusionMap(2).fit(points).embedding_, 0, 1e-4
    )
