import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

import shapeprior as sp
from shapeprior.appearance.augmentation import retinted, without_object
from shapeprior.appearance.evidence import Evidence, soft_dice
from shapeprior.appearance.intensity import Normalised, distinct_channels
from shapeprior.appearance.probe import Probe
from shapeprior.appearance.views import View, jittered
from shapeprior.grid.geometry import Grid


def ball_view(shape, channels=1):
    grid = Grid.regular(shape)
    radius = min(shape) / 4
    inside = (np.linalg.norm(grid.points() - grid.centre, axis=-1) < radius).astype(np.float32)
    values = np.repeat(2 * inside[..., None] - 1, channels, axis=-1)
    return View(grid, values, inside[..., None], 0 * inside + 1, 0 * inside, radius)


@given(st.floats(1e-3, 1e6), st.floats(-100, 100))
def test_a_scanners_scale_does_not_matter(gain, offset):
    values = np.random.default_rng(0).gamma(2, size=(30, 40))
    plain, scaled = sp.Image(values), sp.Image((values + offset) * gain)
    one, other = (Normalised.of(i, 1, i.grid).on(i.grid) for i in (plain, scaled))
    np.testing.assert_allclose(one, other, atol=1e-3)


def test_grey_saved_as_colour_is_grey():
    grey = np.random.default_rng(0).integers(0, 255, (30, 40), np.uint8)
    plain, colour = sp.Image(grey), sp.Image(np.dstack([grey] * 3))
    assert distinct_channels(colour) == 1
    one, other = (Normalised.of(i, 1, i.grid).on(i.grid) for i in (plain, colour))
    np.testing.assert_allclose(one, other, atol=1e-4)


@pytest.mark.parametrize("shape", [(60, 70), (24, 28, 20)])
@given(seed=st.integers(0, 1000))
def test_a_cover_is_marked_wherever_it_replaces_the_picture(shape, seed):
    view = ball_view(shape, 3)
    covered = view.with_cover(view, np.random.default_rng(seed))
    assert np.isfinite(covered.values).all()
    assert covered.labels is view.labels
    if covered.covered.any():  # a shadow changes pixels without hiding them
        np.testing.assert_array_equal(
            covered.values[covered.covered == 0], view.values[covered.covered == 0]
        )


@given(st.integers(0, 1000))
def test_thick_slices_stay_whole(seed):
    grid = Grid.regular((20, 20, 8), (1, 1, 6))
    slices = grid.to_index(jittered(grid, 0.2, np.random.default_rng(seed)).points())[..., 2]
    np.testing.assert_allclose(slices, np.round(slices), atol=1e-9)


def test_a_displacement_moves_picture_and_labels_alike():
    view = ball_view((40, 40))
    moved = view.on(view.grid, np.full((40, 40, 2), [3, 0], np.float32))
    np.testing.assert_array_equal(moved.labels[:-3], view.labels[3:])
    np.testing.assert_array_equal(moved.values, 2 * moved.labels - 1)
    assert not moved.seen[-3:].any()


def test_a_third_of_a_turn_swaps_the_colours():
    np.testing.assert_allclose(
        retinted(np.eye(3), 2 * np.pi / 3, 1), np.roll(np.eye(3), 1, 0), atol=1e-6
    )


def test_painting_out_leaves_only_background():
    assert (without_object(ball_view((50, 60)), np.random.default_rng(0)) == -1).all()


def test_log_odds_are_against_the_strongest_rival():
    evidence = Evidence(np.float32([[0.5, 0.4], [0.2, 0.1]]), np.zeros(2))
    np.testing.assert_allclose(evidence.log_odds(0), np.log([0.5 / 0.4, 0.3 / 0.7]), atol=1e-3)
    assert soft_dice(np.array([0.5, 0.5, 1]), np.array([True, False, True])) == pytest.approx(0.75)


def test_a_probe_reads_parts_of_a_cell_from_its_features():
    view = ball_view((36, 36))
    features = view.labels.reshape(12, 3, 12, 3).swapaxes(1, 2).reshape(12, 12, 9)
    mixed = features @ np.linalg.qr(np.random.default_rng(0).normal(size=(9, 9)))[0]
    probes = [Probe.fit("unused", [(view, mixed)], 200, np.random.default_rng(n)) for n in (0, 1)]
    first, second, both = (
        (probe.with_hints(view.values, mixed)[..., 1] + 1) / 4
        for probe in (*probes, Probe.mean(probes))
    )
    np.testing.assert_array_equal(first > 0.5, view.anything > 0)
    np.testing.assert_allclose(both, expit((logit(first) + logit(second)) / 2), atol=1e-3)
