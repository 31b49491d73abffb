from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import ndimage

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Grid
from shapeprior.levelset.engine import StopReason, evolve_contour
from shapeprior.levelset.term import Force
from shapeprior.levelset.terms import Curvature, Region

GRIDS = {
    "2d": Grid.regular((48, 48)),
    "2d-anisotropic": Grid.regular((80, 36), (0.6, 1.3)),
    "3d": Grid.regular((44, 44, 44)),
    "3d-anisotropic": Grid.regular((56, 44, 24), (0.8, 1, 2)),
    "3d-thick-slices": Grid.regular((88, 88, 16), (0.5, 0.5, 3.08)),
}
PLANE = GRIDS["2d"]
every_grid = pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)


@dataclass
class Given:
    """Returns its forces in turn, and the last one from then on."""

    forces: list[Force]
    interval: int = 0
    everywhere: bool = False
    seen: list = field(default_factory=list)

    def force(self, phi, grid):
        self.seen.append(phi.copy())
        return self.forces[min(len(self.seen), len(self.forces)) - 1]


def radii(grid):
    return np.linalg.norm(grid.points() - grid.centre - 0.13, axis=-1)


def radius_of(result, grid):
    near = np.abs(result.phi) < 0.6 * grid.spacing.min()
    return (radii(grid) - result.phi)[near].mean()


def slack(grid):
    return 0.1 if grid.spacing.max() > 3 * grid.spacing.min() else 0.04


@every_grid
def test_a_ball_shrinks_at_the_known_rate(grid):
    start, terms = radii(grid) - 18, [Curvature(0.7)]
    rate = 2 * (grid.ndim - 1) * 0.7
    step = evolve_contour(start, grid, terms, max_steps=1).time
    result = evolve_contour(start, grid, terms, max_steps=int(100 / rate / step), tolerance=0)
    measured = (18**2 - radius_of(result, grid) ** 2) / result.time
    assert measured == pytest.approx(rate, rel=slack(grid))


@every_grid
@pytest.mark.parametrize(("first", "speed"), [(12, 3.0), (18, -0.2)])
def test_a_constant_speed_covers_speed_times_time(grid, first, speed):
    result = evolve_contour(radii(grid) - first, grid, [Given([Force(speed)])], max_steps=10)
    assert result.reason is StopReason.STEP_LIMIT
    assert result.steps == 10
    assert (radius_of(result, grid) - first) / result.time == pytest.approx(speed, rel=slack(grid))


@every_grid
def test_advection_carries_a_ball_along(grid):
    velocity = np.array([0.5, -1.0, 0.4])[: grid.ndim]
    carry = Force(advection=np.broadcast_to(velocity, (*grid.shape, grid.ndim)))
    start = radii(grid) - 14
    result = evolve_contour(start, grid, [Given([carry])], max_steps=10)
    shift = grid.points()[result.mask].mean(0) - grid.points()[start < 0].mean(0)
    assert shift == pytest.approx(velocity * result.time, abs=0.4)


@every_grid
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_level_set_of_any_scale_keeps_its_contour_and_becomes_a_distance(grid, scale):
    distance = radii(grid) - 15.3
    result = evolve_contour(distance * scale, grid, [])
    near = np.abs(distance) < 2.5 * grid.spacing.min()
    assert result.phi.dtype == np.float32
    assert np.array_equal(result.mask, distance < 0)
    assert np.abs(result.phi - distance)[near].mean() < 0.04 * grid.spacing.max()
    assert result.phi.max() == -result.phi.min() >= 1.99 * grid.spacing.max()


@every_grid
def test_a_region_settles_on_its_zero_crossing_between_samples(grid):
    odds = 16.4 - radii(grid)
    result = evolve_contour(radii(grid) < 14, grid, [Region(odds)])
    assert result.reason is StopReason.CONVERGED
    assert result.steps <= 24 / grid.spacing.min()
    assert np.array_equal(result.mask, odds > 0)
    assert radius_of(result, grid) == pytest.approx(16.4, abs=0.02)


@every_grid
def test_speed_and_curvature_balance_where_theory_says(grid):
    result = evolve_contour(radii(grid) < 15, grid, [Region(16 - radii(grid)), Curvature(4)])
    expected = 8 + np.sqrt(64 - 4 * (grid.ndim - 1))  # 16 - r = 4 (d - 1) / r
    assert radius_of(result, grid) == pytest.approx(expected, abs=0.07 * grid.spacing.max())


@pytest.mark.parametrize("shape", [(30, 30), (30, 16, 16)])
@pytest.mark.parametrize("width", [1, 2])
def test_a_thin_rod_survives_and_grows_to_its_end(shape, width):
    rod = np.zeros(shape, bool)
    rod[(slice(3, 27),) + (slice(7, 7 + width),) * (len(shape) - 1)] = True
    start = rod.copy()
    start[12:] = False
    terms = [Region(np.where(rod, 3.0, -3.0)), Curvature(0.3)]
    result = evolve_contour(start, Grid.regular(shape), terms)
    assert result.reason is StopReason.CONVERGED
    assert np.array_equal(result.mask, rod)


def test_a_noisy_region_with_curvature_comes_to_rest():
    grid = GRIDS["3d"]
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=grid.shape), 1)
    terms = [Region(2 * (16 - radii(grid)) + 10 * noise), Curvature(1)]
    result = evolve_contour(radii(grid) < 15, grid, terms, max_steps=100)
    assert result.reason is StopReason.CONVERGED


def test_one_extreme_sample_does_not_shorten_the_steps():
    odds = np.clip(18 - radii(PLANE), -4, 4)
    spiked = odds.copy()
    spiked[24, 30] = 1e9
    plain, other = (evolve_contour(radii(PLANE) < 6, PLANE, [Region(f)]) for f in (odds, spiked))
    assert np.array_equal(plain.mask, other.mask)
    assert other.steps <= plain.steps + 4


@pytest.mark.parametrize("shape", [(20, 24), (12, 10, 14), (1, 9), (5, 1, 6)])
@pytest.mark.parametrize(("speed", "reason"), [(-1, StopReason.VANISHED), (1, StopReason.FILLED)])
def test_a_contour_that_disappears_says_how(shape, speed, reason):
    grid = Grid.regular(shape)
    result = evolve_contour(radii(grid) < 2, grid, [Given([Force(speed)])])
    assert result.reason is reason
    assert (result.mask == (speed > 0)).all()
    again = evolve_contour(result.mask, grid, [Curvature()])
    assert (again.reason, again.steps) == (reason, 0)


@every_grid
def test_the_frame_is_no_boundary(grid):
    half = np.indices(grid.shape)[0] < 10
    result = evolve_contour(half, grid, [Curvature(5)])
    assert result.reason is StopReason.CONVERGED
    assert np.array_equal(result.mask, half)


def test_no_convergence_while_a_refreshing_term_moves_the_contour():
    term = Given([Force(r - radii(PLANE)) for r in (10.5, 11, 11.5, 12)], interval=20)
    result = evolve_contour(radii(PLANE) - 10, PLANE, [term])
    assert (result.reason, result.steps, len(term.seen)) == (StopReason.CONVERGED, 100, 5)
    assert radius_of(result, PLANE) == pytest.approx(12, abs=0.02)
    assert np.array_equal(term.seen[2] < 0, radii(PLANE) < 11)


@pytest.mark.parametrize("grid", [PLANE, GRIDS["3d"]], ids=["2d", "3d"])
def test_only_a_term_that_acts_everywhere_opens_a_hole(grid):
    ring = Force(4 - np.abs(radii(grid) - 12))
    for everywhere, truth in ((True, ring.speed > 0), (False, radii(grid) < 16)):
        result = evolve_contour(radii(grid) < 18, grid, [Given([ring], everywhere=everywhere)])
        assert result.reason is StopReason.CONVERGED
        assert np.array_equal(result.mask, truth)


def test_the_callback_sees_every_step_and_the_start_is_untouched():
    start, areas = (radii(PLANE) - 8).astype(np.float32), {}
    result = evolve_contour(
        start,
        PLANE,
        [Given([Force(1)])],
        max_steps=6,
        callback=lambda step, phi: areas.update({step: (phi < 0).sum()}),
    )
    assert list(areas) == [1, 2, 3, 4, 5, 6]
    assert areas[1] < areas[6] == result.mask.sum()
    assert np.array_equal(start, (radii(PLANE) - 8).astype(np.float32))


@pytest.mark.parametrize(
    ("start", "term", "words"),
    [
        (np.ones((3, 3), bool), Curvature(), "shape"),
        (np.ones(PLANE.shape, int), Curvature(), "boolean"),
        (np.full(PLANE.shape, np.nan), Curvature(), "finite"),
        (radii(PLANE) < 9, Curvature(-1), "negative"),
        (radii(PLANE) < 9, Region(np.ones((3, 3))), "Region.*shape"),
        (radii(PLANE) < 9, Region(np.full(PLANE.shape, np.nan)), "Region.*finite"),
    ],
)
def test_bad_input_is_named(start, term, words):
    with pytest.raises(InputError, match=words):
        evolve_contour(start, PLANE, [term])
