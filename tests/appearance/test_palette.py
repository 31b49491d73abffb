import numpy as np

from shapeprior.appearance.evidence import Evidence
from shapeprior.appearance.palette import sharpened
from shapeprior.grid.filters import gaussian
from shapeprior.shape.metrics import dice

ROWS, COLUMNS = np.indices((80, 90))
DISC = np.hypot(ROWS - 40, COLUMNS - 40) < 20
EVERYWHERE = np.ones(DISC.shape, bool)


def picture(*regions):
    values = np.random.default_rng(0).normal(0, 0.1, (*DISC.shape, 3)).astype(np.float32)
    for region, colour in regions:
        values[region] += colour
    return values


def vague(mask, covered=0 * DISC):
    return Evidence(gaussian(mask, [4, 4])[..., None], np.float32(covered))


def test_the_objects_own_colour_corrects_a_misplaced_outline():
    rough = vague(np.roll(DISC, 4, axis=1))
    sharp = sharpened(rough, picture((DISC, [1, -1, 0])), EVERYWHERE, 2.5)
    assert dice(rough.anything > 0.5, DISC) < 0.9
    assert dice(sharp.anything > 0.5, DISC) > 0.99


def test_colours_that_explain_nothing_change_nothing():
    sharp = sharpened(vague(DISC), picture(), EVERYWHERE, 2.5)
    assert dice(sharp.anything > 0.5, vague(DISC).anything > 0.5) > 0.99


def test_a_half_noticed_cover_spreads_and_keeps_the_guess_beneath():
    cover = (abs(ROWS - 40) < 14) & (abs(COLUMNS - 60) < 14)
    values = picture((DISC & ~cover, [1, -1, 0]), (cover, [-1, 0, 2]))
    sharp = sharpened(vague(DISC, cover * np.where(ROWS < 43, 0.8, 0.1)), values, EVERYWHERE, 2.5)
    assert dice(sharp.covered > 0.5, cover) > 0.95
    assert dice(sharp.anything > 0.5, DISC) > 0.97
