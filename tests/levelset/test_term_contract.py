"""What every term must do. To cover another, add a line to TERMS."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from shapeprior.grid.geometry import Grid
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.levelset.engine import StopReason, evolve_contour
from shapeprior.levelset.fitting import ChanVese, LocalBinaryFitting, Threshold
from shapeprior.levelset.prior import PriorPull
from shapeprior.levelset.strokes import Strokes
from shapeprior.levelset.template import PosedTemplate, Template
from shapeprior.levelset.terms import Curvature, Edges, Region, Regulariser
from shapeprior.shape.prior import ShapePrior

GRIDS = {
    "2d": Grid.regular((48, 56), (1, 0.8)),
    "3d": Grid.regular((40, 40, 30), (1, 1, 1.4)),
    "3d-thick-slices": Grid.regular((72, 72, 14), (0.5, 0.5, 3.08)),
}


@dataclass
class Scene:
    """A bright ball in noise, and a smaller ball to start from."""

    grid: Grid

    def __post_init__(self):
        radii = np.linalg.norm(self.grid.points() - self.grid.centre - 0.2, axis=-1)
        self.truth, self.start = radii < 13, (radii - 9).astype(np.float32)
        noise = np.random.default_rng(0).normal(0, 0.05, (*self.grid.shape, 3))
        self.grey = self.truth + noise[..., 0]
        self.colour = self.truth[..., None] * [1, -1, 0] + noise  # no edge in brightness


def brick(ndim, length=16):
    return Image(np.pad(np.ones((length, 8, 8)[:ndim], bool), 2), np.ones(ndim))


@cache
def bricks(ndim):
    return ShapePrior.learn([brick(ndim, length) for length in (14, 16, 18, 20)])


def posed_template(scene):
    return PosedTemplate(Template.of(brick(scene.grid.ndim)), Pose.at(scene.grid.centre))


# name: (the term for a scene, whether it finds the ball by itself)
TERMS = {
    "curvature": (lambda scene: Curvature(0.5), False),
    "region": (lambda scene: Region(4 * scene.grey - 2), True),
    "edges": (lambda scene: Edges(scene.grey), True),
    "edges-colour": (lambda scene: Edges(scene.colour), True),
    "edges-without-attraction": (lambda scene: Edges(scene.grey, attraction=0), False),
    "chan-vese": (lambda scene: ChanVese(scene.grey), True),
    "chan-vese-colour": (lambda scene: ChanVese(scene.colour), True),
    "lbf": (lambda scene: LocalBinaryFitting(scene.grey, 5), True),
    "lbf-colour": (lambda scene: LocalBinaryFitting(scene.colour, 5), True),
    "threshold": (lambda scene: Threshold(scene.grey, 5), True),
    "threshold-dark": (lambda scene: Threshold(-scene.grey, 5, bright=False), True),
    "strokes": (lambda scene: Strokes(scene.truth, ~scene.truth), True),
    "template": (posed_template, False),
    "prior": (lambda scene: PriorPull(bricks(scene.grid.ndim).track(scene.grid), 1, 2), False),
}


@pytest.fixture(params=GRIDS, scope="module")
def scene(request):
    return Scene(GRIDS[request.param])


@pytest.fixture(params=TERMS)
def make(request):
    return TERMS[request.param][0]


def test_a_force_fits_the_grid_and_leaves_phi_alone(scene, make):
    term, phi, grid = make(scene), scene.start.copy(), scene.grid
    force = term.force(phi, grid)
    assert term.interval >= 0
    assert isinstance(term.everywhere, bool)
    assert np.array_equal(phi, scene.start)
    for values in (force.speed, force.curvature):
        assert np.isscalar(values) or (values.shape, values.dtype) == (grid.shape, np.float32)
    assert force.advection is None or force.advection.shape == (*grid.shape, grid.ndim)


def test_a_term_moves_the_contour_the_same_way_each_time(scene, make):
    first, second = (
        evolve_contour(scene.start, scene.grid, [make(scene)], max_steps=12) for _ in range(2)
    )
    assert np.isfinite(first.phi).all()
    assert np.array_equal(first.phi, second.phi)
    assert not np.array_equal(first.mask, scene.start < 0)


@pytest.mark.parametrize("name", [name for name, (_, finds) in TERMS.items() if finds])
def test_an_image_term_finds_the_ball(scene, name):
    result = evolve_contour(scene.start, scene.grid, [TERMS[name][0](scene)])
    assert result.reason is StopReason.CONVERGED
    assert (result.mask & scene.truth).sum() / (result.mask | scene.truth).sum() > 0.9


@pytest.mark.parametrize("name", ["region", "edges", "lbf"])
def test_the_whole_level_set_finds_the_ball_under_the_regulariser(scene, name):
    terms = [TERMS[name][0](scene), Regulariser(0.1)]
    result = evolve_contour(scene.start * 0.5 - 1, scene.grid, terms, max_steps=60)
    assert (result.mask & scene.truth).sum() / (result.mask | scene.truth).sum() > 0.8


def test_strokes_open_a_hole_and_start_an_island_and_move_nothing_else(scene):
    offsets = scene.grid.points() - scene.grid.centre
    hole, island = (np.linalg.norm(offsets - at, axis=-1) < 3.5 for at in (0, 13))
    result = evolve_contour(scene.start, scene.grid, [Strokes(island, hole)])
    assert result.mask[island].mean() > 0.9
    assert result.mask[hole].mean() < 0.1
    apart = ~ndimage.binary_dilation(hole | island, iterations=2)
    assert np.array_equal(result.mask[apart], scene.start[apart] < 0)


def test_edges_ignore_the_intensity_scale(scene):
    plain = Edges(scene.grey).stopping(scene.grid)
    for other in (scene.grey * 1e-9, 7e5 - 6e4 * scene.grey):
        assert np.allclose(Edges(other).stopping(scene.grid), plain, atol=1e-3)


def test_a_flat_image_has_no_edges(scene):
    assert (Edges(np.full(scene.grid.shape, 7, np.uint8)).stopping(scene.grid) == 1).all()
