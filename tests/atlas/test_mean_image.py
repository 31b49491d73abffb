import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import fft, ndimage
from sklearn.decomposition import PCA

from shapeprior.atlas.clusters import cluster_images
from shapeprior.atlas.langevin import Langevin
from shapeprior.atlas.means import mean_image
from shapeprior.atlas.modes import _principal
from shapeprior.atlas.samples import Loaded
from shapeprior.atlas.shrinkage import noise_variance, shrunk
from shapeprior.atlas.update import Aligned, accumulate
from shapeprior.atlas.warps import Family, Warp
from shapeprior.deform import fields
from shapeprior.deform.optimisers import Problem
from shapeprior.deform.simulation import simulate
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Grid
from shapeprior.grid.image import Image


def ring(shape=(32, 32), centre=0.0, hole=0.15):
    """A soft ring with a dot in it, about `centre` in units of each side."""
    places = np.stack(np.meshgrid(*[(np.arange(n) + 0.5) / n - 0.5 for n in shape], indexing="ij"))
    radius = np.linalg.norm(places.T - centre, axis=-1).T
    inside = np.tanh((0.3 - radius) * 40) - np.tanh((hole - radius) * 40)
    return (inside / 2 + 0.7 * np.exp(-((radius / 0.05) ** 2))).astype(np.float32)


def pulse(shift=0.0):
    t = np.arange(160) - shift
    return np.exp(-(((t - 70) / 5) ** 2)) - 0.6 * np.exp(-(((t - 90) / 8) ** 2))


def error(image, truth):
    return float(np.sqrt(np.mean((np.asarray(image) - truth) ** 2)))


def test_a_planted_template_has_half_the_squared_error_and_less_with_more_images():
    truth = ring()
    images, _ = simulate(truth, 30, amplitude=0.15, noise=0.1)
    many, few = mean_image(images, jobs=1), mean_image(images[:4], jobs=1)
    np.testing.assert_allclose(many.pixel_mean, images.mean(axis=0), atol=1e-5)
    assert error(many, truth) ** 2 < 0.5 * error(many.pixel_mean, truth) ** 2
    assert error(many, truth) < 0.7 * error(few, truth)
    assert (np.diff(many.contrast) < 0).all()
    assert many.contrast[-1] < 0.4 * many.contrast[0]


def test_noisy_images_get_the_penalty_unless_it_is_turned_off():
    curves = pulse() + np.random.default_rng(0).normal(0, 0.15, (4, 160))
    usual, plain = (mean_image(curves, transform="translation", basis=b) for b in (None, "none"))
    assert error(usual, pulse()) < 0.7 * error(plain, pulse())


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"transform": "translation"},
        {"transform": "small"},
        {"method": "stochastic-em", "transform": "translation"},
        {"method": "stochastic-em"},
        {"method": "annealing", "transform": "translation"},
        {"basis": "wavelet"},
        {"basis": "cosine"},
    ],
    ids=str,
)
def test_shifted_noisy_curves_give_back_their_shape(settings):
    rng = np.random.default_rng(0)
    curves = [pulse(shift) + rng.normal(0, 0.08, 160) for shift in np.linspace(-35, 35, 8)]
    mean = mean_image(curves, jobs=1, **settings)
    assert error(mean, pulse()) < 0.25 * error(mean.pixel_mean, pulse())


def test_the_modes_are_the_planted_shift_and_the_planted_change_of_intensity():
    shifts, bump = np.linspace(-6, 6, 14), np.exp(-(((np.arange(160) - 130) / 4) ** 2))
    heights = np.resize([0.2, -0.2], 14)
    curves = [pulse(s) + h * ndimage.shift(bump, s) for s, h in zip(shifts, heights, strict=True)]
    mean = mean_image(curves, modes=2, transform="translation", jobs=1)
    moves, changes = mean.deformation_modes, mean.intensity_modes
    assert moves.shares[0] > 0.99 and changes.shares[0] > 0.9
    np.testing.assert_allclose(np.abs(moves.patterns[0]), shifts.std(ddof=1), rtol=0.03)
    assert error(np.abs(changes.patterns[0, :, 0]), 0.2 * bump) < 0.01
    step = float(moves.patterns[0].mean())
    assert error(moves.moved(mean.image, 0, 2)[:, 0], pulse(2 * step)) < 0.02


def test_streamed_modes_agree_with_one_analysis_of_all_rows():
    rng = np.random.default_rng(0)
    rows = 5 + (rng.normal(size=(40, 6)) * [9, 5, 3, 1, 1, 1]) @ rng.normal(size=(6, 30))
    rows[20:] += 4  # later batches have another mean
    modes, oracle = _principal(Grid.regular((30,)), iter(rows), 3), PCA(3).fit(rows)
    np.testing.assert_allclose(modes.shares, oracle.explained_variance_ratio_, rtol=1e-6)
    patterns = oracle.components_ * np.sqrt(oracle.explained_variance_[:, None])
    np.testing.assert_allclose(modes.patterns[..., 0], patterns, atol=1e-4)


def test_volumes_are_averaged_in_physical_space_whatever_their_storage_and_scale():
    truth = ring((16, 18, 14), (0.1, 0, -0.08))
    plain = Image(100 * truth, spacing=(1, 1, 2))
    turned = np.array([[0, -1, 0, 40], [1, 0, 0, 7], [0, 0, 2, -3], [0, 0, 0, 1]])
    stored = Image(5e5 * truth[::-1].swapaxes(0, 1), affine=turned)
    padded = Image(np.pad(100 * truth, [(9, 0), (0, 0), (0, 3)]), spacing=(1, 1, 2))
    mean = mean_image([plain, stored, padded], jobs=1)
    assert mean.image.grid.matches(plain.grid)
    assert error(mean, 100 * truth) < 4
    carried = mean.deformation(1).warp_labels(stored.with_array(stored.array > 2.5e5))
    assert np.mean(carried.array != (truth > 0.5)) < 0.01


def test_colour_pictures_of_any_size_keep_their_levels_at_the_median_resolution():
    tint = np.array([200, 120, 40])
    mean = mean_image([ring((n, n))[..., None] * tint + 20 for n in (60, 230, 300)], iterations=1)
    assert mean.family.grid.shape == (230, 230)
    assert error(mean, ring((230, 230))[..., None] * tint + 20) < 4


def test_an_image_of_something_else_is_left_out():
    images = [*simulate(ring(), 6, noise=0.02)[0], np.random.default_rng(0).random((32, 32))]
    mean = mean_image(images, jobs=1)
    assert mean.statuses == ("ok",) * 6 + ("diverged",)
    assert np.asarray(mean)[:2].max() < 0.06


def test_any_jobs_or_executor_gives_the_same_bytes():
    images, _ = simulate(pulse(), 5, noise=0.1)
    with ThreadPoolExecutor(3) as pool:
        first, second = (
            np.asarray(mean_image(images, method="stochastic-em", **how)).tobytes()
            for how in ({"jobs": 1}, {"executor": pool})
        )
    assert first == second


def test_memory_does_not_grow_by_an_image_for_each_image():
    image = ring((128, 128))

    def peak(count):
        tracemalloc.start()
        mean_image([image] * count, transform="translation", iterations=1, jobs=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    mean_image([image] * 2, transform="translation", jobs=1)  # imports and compiles
    assert peak(7) - peak(3) < 4 * image.nbytes / 3


def test_the_update_weighs_by_the_jacobian_and_sharpening_reaches_least_squares():
    family, rng = Family(Grid.regular((40,))), np.random.default_rng(0)
    warps = [
        Warp(np.float32([shift, stretch]), rng.normal(0, 0.5, family.spline.size).astype("f4"))
        for shift, stretch in [(0.3, 5), (-0.4, -4), (0.5, 0), (0, 0.5)]
    ]
    samples = [Loaded.whole(np.full((40, 1), level, np.float32)) for level in (3, -1, 0, 1)]
    rows, values = [], []
    for sample, warp in zip(samples, warps, strict=True):
        places = fields.positions(*family.forward(warp))[0]
        places = places[np.abs(places - 19.5) <= 20]
        rows.append(np.array([np.interp(places, range(40), unit) for unit in np.eye(40)]).T)
        values.append(sample.values[: len(places), 0])
    exact = np.linalg.lstsq(np.vstack(rows), np.concatenate(values))[0]
    aligned = Aligned(family, samples, list(enumerate(warps)))
    average = aligned.average()
    # Equal weights would give 0.75.
    assert exact[14:26].mean() < 0.45
    assert average.values[14:26].mean() == pytest.approx(exact[14:26].mean(), abs=0.06)
    np.testing.assert_allclose(aligned.sharpened(average, 40)[:, 0], exact, atol=2e-3)


def test_what_lies_beyond_a_view_has_no_weight():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(1e4, 1, (6, 9, 1)).astype("f4"), rng.random((6, 9), "f4")
    values[0], weights[0] = 1e4 + 5, 0
    found = accumulate(zip(values, weights, strict=True))
    mean = np.average(values[..., 0].astype(float), 0, weights)
    np.testing.assert_allclose(found.values[:, 0], mean, atol=5e-3)
    variance = np.average((values[..., 0] - mean) ** 2, 0, weights)
    np.testing.assert_allclose(found.variance, variance, atol=0.01)


@pytest.mark.parametrize("basis", ["wavelet", "cosine"])
@pytest.mark.parametrize("shape", [(301,), (65, 48), (32, 33, 32)], ids=str)
def test_the_penalty_removes_noise_and_keeps_the_image(basis, shape):
    truth = ring(shape)[..., None]
    noisy = truth + np.random.default_rng(0).normal(0, 0.2, truth.shape)
    assert noise_variance(noisy) == pytest.approx(0.04, rel=0.3)
    assert error(shrunk(noisy, basis, 0.04), truth) < 0.7 * error(noisy, truth)
    assert error(shrunk(noisy, basis, 1e-12), noisy) < 1e-5


def test_the_cosine_penalty_is_a_soft_threshold():
    values = np.random.default_rng(0).normal(0, 1, (64, 1))
    before, after = (
        fft.dct(v[:, 0], norm="ortho")[46:] for v in (values, shrunk(values, "cosine", 0.3))
    )
    threshold = 0.3 / np.sqrt(np.mean(before**2) - 0.3)
    np.testing.assert_allclose(after, before - np.clip(before, -threshold, threshold), atol=1e-5)


def test_the_chain_draws_from_its_density():
    stiffness = np.float32([1, 4] * 10)

    def objective(x):
        return float(stiffness @ (x - 1) ** 2) / 2, lambda: stiffness * (x - 1)

    problem = Problem(objective, lambda g: g * np.float32([1.3, 0.7] * 10), None, 1)
    draws = np.array(
        [Langevin(0.5, (seed,)).minimise(problem, np.zeros(20, "f4"), 40)[0] for seed in range(60)]
    ).reshape(-1, 2)
    np.testing.assert_allclose(draws.mean(axis=0), 1, atol=0.08)
    np.testing.assert_allclose(draws.var(axis=0), [0.5, 0.125], rtol=0.2)


def test_clusters_find_the_planted_kinds_and_their_number():
    kinds = ring((20, 20)), ring((20, 20), hole=-1)
    images = [*simulate(kinds[1], 4, noise=0.05)[0], *simulate(kinds[0], 6, noise=0.05, seed=1)[0]]
    found = cluster_images(images, "auto", iterations=1, jobs=1)
    assert found.labels.tolist() == [1] * 4 + [0] * 6
    for mean, own, other in zip(found.means, kinds, kinds[::-1], strict=True):
        assert error(mean, own) < 0.6 * error(mean, other)


def test_images_of_one_kind_stay_one_cluster():
    curves = simulate(pulse(), 8, noise=0.05)[0]
    assert len(cluster_images(curves, transform="affine", jobs=1).means) == 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: mean_image([]), "No image"),
        (lambda: mean_image([ring(), ring((8, 8, 8))]), "Image 0 is 2D and Image 1 is 3D"),
        (lambda: mean_image([ring(), np.ones((32, 32))]), "Image 1 is constant"),
        (lambda: mean_image([ring(), np.stack([ring()] * 4, -1)]), "same channels"),
        (lambda: mean_image([ring()], transform="elastic"), "elastic"),
        (lambda: mean_image([ring()], stiffness=0), "stiffness=0"),
        (lambda: cluster_images([ring()], 2), "the only image"),
        (lambda: cluster_images([ring()] * 2, 3), "from 1 to 2"),
        (lambda: cluster_images([pulse()] * 3, 2), "Too few of the images differ"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()
