import numpy as np
import pytest
from scipy import ndimage

from shapeprior.grid.geometry import Grid
from shapeprior.shape.metrics import dice, surface_distances


def test_dice_of_shifted_runs():
    assert dice(np.array([1, 1, 1, 0, 0]), np.array([0, 1, 1, 1, 1])) == pytest.approx(4 / 7)


@pytest.mark.parametrize("spacing", [(0.5, 2), (1, 3, 0.7)])
def test_surface_distances_agree_with_scipy(spacing):
    shape = (20, 17, 14)[: len(spacing)]
    rng = np.random.default_rng(0)
    masks = [ndimage.gaussian_filter(rng.normal(size=shape), 2) > 0 for _ in range(2)]
    rims = [mask & ~ndimage.binary_erosion(mask) for mask in masks]
    both = [ndimage.distance_transform_edt(~a, spacing)[b] for a, b in (rims, rims[::-1])]
    expected = max(np.percentile(d, 95) for d in both), np.concatenate(both).mean()
    assert surface_distances(*masks, Grid.regular(shape, spacing)) == pytest.approx(expected)


def test_a_blank_mask_is_a_diagonal_away():
    full, grid = np.ones((3, 8), bool), Grid.regular((3, 8), (1, 0.5))
    assert surface_distances(~full, full, grid) == (5, 5)
