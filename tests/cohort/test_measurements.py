import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.special import ellipe

from shapeprior import Image
from shapeprior.cohort.measurements import measure
from shapeprior.grid.pose import Pose


def drawn(spacing, turn, inside, reach=45):
    image = Image(np.zeros([int(2 * reach / step) for step in spacing], np.uint8), spacing)
    points = image.grid.points() - image.grid.centre - 0.123
    rotation = Pose.at(np.zeros(len(spacing)), 1, turn).rotation
    return measure(image, inside(points @ rotation) * 7, 7)


def ellipsoid(*radii):
    return lambda points: np.linalg.norm(points / radii, axis=-1) < 1


@pytest.mark.parametrize("spacing", [(0.5, 0.5), (0.2, 0.7)])
@pytest.mark.parametrize("turn", [0, 0.3, np.pi / 4])
def test_an_ellipse_and_a_rectangle(spacing, turn):
    row = drawn(spacing, turn, ellipsoid(40, 20))
    assert row["area"] == pytest.approx(np.pi * 800, rel=0.005)
    assert row["perimeter"] == pytest.approx(160 * ellipe(0.75), rel=0.01)
    assert row["diameter"] == pytest.approx(80, abs=max(spacing))
    assert (row["label"], row["unit"]) == (7, "mm")
    row = drawn(spacing, turn, lambda points: (np.abs(points) < (35, 21)).all(axis=-1))
    assert row["perimeter"] == pytest.approx(224, rel=0.03)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 0.8, 0.8)])
def test_a_ball_and_a_spheroid(spacing):
    row = drawn(spacing, [0, 0, 0], ellipsoid(40, 40, 40))
    assert row["volume"] == pytest.approx(4 / 3 * np.pi * 40**3, rel=0.005)
    assert row["surface"] == pytest.approx(4 * np.pi * 40**2, rel=0.01)
    assert row["diameter"] == pytest.approx(80, abs=max(spacing))
    row, e = drawn(spacing, [0.3, 0.5, 0.1], ellipsoid(40, 20, 20)), np.sqrt(0.75)
    assert row["surface"] == pytest.approx(800 * np.pi * (1 + 2 * np.arcsin(e) / e), rel=0.02)


def test_a_hole_counts_as_boundary():
    row = drawn((0.5, 0.5), 0, lambda p: ellipsoid(40, 40)(p) & ~ellipsoid(15, 15)(p))
    assert row["perimeter"] == pytest.approx(2 * np.pi * 55, rel=0.01)


@given(st.lists(st.integers(1, 7), min_size=2, max_size=3), st.integers(0, 99))
def test_the_diameter_is_the_longest_of_all_distances(shape, seed):
    rng, ndim = np.random.default_rng(seed), len(shape)
    mask = rng.random(shape) < 0.4
    mask.flat[rng.integers(mask.size)] = True
    image = Image(mask, affine=np.diag([*rng.uniform(0.3, 3, ndim), 1]))
    faces = np.vstack([np.argwhere(mask) + step / 2 for step in (*np.eye(ndim), *-np.eye(ndim))])
    row = measure(image, mask, 1)
    assert row["diameter"] == pytest.approx(pdist(faces * image.spacing).max())
    assert row["surface" if ndim == 3 else "perimeter"] > 0
    stored = measure(Image(mask[::-1].T, image.spacing[::-1]), mask[::-1].T, 1)
    assert stored.pop("unit") == row.pop("unit") and stored == pytest.approx(row, rel=0.01)


def test_an_absent_label_measures_nothing():
    row = measure(Image(np.zeros((4, 5))), np.zeros((4, 5), int), 3)
    assert row == {"label": 3, "area": 0, "perimeter": 0, "diameter": 0, "unit": "px"}
