"""Level sets without a model, against planted truth."""

import numpy as np
import pytest
from scipy import ndimage

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Grid
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.levelset.contours import TERMS, evolve
from shapeprior.levelset.engine import StopReason, evolve_contour
from shapeprior.levelset.fitting import ChanVese, LocalBinaryFitting
from shapeprior.levelset.intensities import Window
from shapeprior.levelset.template import Template, nudged
from shapeprior.levelset.terms import Curvature, Regulariser
from shapeprior.shape.alignment import turn_angle
from shapeprior.shape.metrics import dice

Y, X = np.indices((100, 130))
RADII = np.hypot(Y - 50, X - 64)
DISC, RING = RADII < 25, (RADII < 40) & (RADII > 24)
VESSELS = (np.abs(Y - 30 - 12 * np.sin(X / 14)) < 2) | (np.abs(Y - 85 + 0.2 * X) < 1.5)
VESSELS |= (np.abs(X - 40 - 0.3 * Y) < 1.5) & (Y > 25)
BOX = [(30, 70), (35, 95)]
LIGHTS = {
    "multiplied": lambda inside: (0.55 + 0.4 * inside) * (0.2 + 0.8 * X / 130),
    "added": lambda inside: 0.05 + 0.2 * inside + 0.7 * X / 130,
    "dark": lambda inside: (0.95 - 0.4 * inside) * (0.2 + 0.4 * X / 130 + 0.4 * Y / 100),
}


def noisy(values, level=0.01):
    return values + np.random.default_rng(0).normal(0, level, values.shape)


@pytest.mark.parametrize("light", LIGHTS)
@pytest.mark.parametrize("truth", [RING, VESSELS], ids=["ring", "vessels"])
def test_lbf_outlines_under_a_ramp_where_chan_vese_fails(truth, light):
    values = noisy(LIGHTS[light](truth))
    for dtype in (np.uint8, np.uint16):
        image = (np.clip(values, 0, 1) * np.iinfo(dtype).max).astype(dtype)
        for box in (None, BOX):
            result = evolve(image, box=box)
            assert result.reason is StopReason.CONVERGED
            assert dice(result.mask, truth) > 0.97, (dtype, box)
    assert dice(evolve(image, term="chan-vese").mask, truth) < 0.8


def test_lbf_opens_a_hollow_ball_in_thick_slices():
    grid = Grid.regular((14, 44, 44), (3, 1, 1))
    radii = np.linalg.norm(grid.points() - grid.centre, axis=-1)
    truth = (radii < 17) & (radii > 9)
    image = Image(noisy(0.3 * truth + np.linspace(0, 1, 44)), grid.spacing)
    for box in (None, [(3, 11), (8, 36), (8, 36)]):
        assert dice(evolve(image, box=box).mask, truth) > 0.97


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("scale", [1e-7, -3e8])
def test_each_term_finds_a_disc_from_any_start_at_any_scale(term, scale):
    image = scale * noisy(5.0 + DISC, 0.1)
    for start in ({}, {"init": RADII < 15}, {"box": [(19, 81), (33, 95)]}):
        assert dice(evolve(image, term=term, **start).mask, DISC) > 0.95, list(start)


def test_a_few_samples_that_swing_for_ever_do_not_prevent_rest():
    ball = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0) < 11
    values = ndimage.gaussian_filter(ball * 1.0, 0.7)
    values += np.random.default_rng(1).normal(0, 0.5, ball.shape)
    result = evolve(values, term="chan-vese")
    assert result.reason is StopReason.CONVERGED and dice(result.mask, ball) > 0.9


def test_colour_alone_is_enough():
    image = noisy(DISC[..., None] * [0.2, -0.2, 0] + X[..., None] / 130)
    assert dice(evolve(image).mask, DISC) > 0.99


def test_the_object_is_the_side_that_touches_the_frame_less_even_if_larger():
    large = (np.abs(Y - 50) < 45) & (np.abs(X - 64) < 58)
    assert dice(evolve(noisy(1.0 - large)).mask, large) > 0.99


def test_a_local_contour_leaves_other_objects_alone():
    other = np.hypot(Y - 20, X - 110) < 10
    image = noisy(1.0 * (DISC | other))
    assert dice(evolve(image, init=RADII < 21, local=True).mask, DISC) > 0.99
    assert evolve(image, init=RADII < 21).mask[other].mean() > 0.95


def test_a_very_wide_window_gives_chan_vese():
    grid, image = Grid.regular(DISC.shape), noisy(DISC + X / 200, 0.2)
    terms, phi = [ChanVese(image), LocalBinaryFitting(image, 1e6)], np.float32(RADII - 35)
    plain, wide = (term.force(phi, grid).speed for term in terms)
    assert np.allclose(plain, wide, atol=0.02)
    assert dice(*(evolve_contour(phi, grid, [t, Curvature(1)]).mask for t in terms)) > 0.998


def test_lbf_is_the_difference_of_the_fitting_errors():
    image, inside = noisy(LIGHTS["added"](DISC), 0.05), RADII < 27

    def blurred(values):
        return ndimage.gaussian_filter(1.0 * values, 2.5, mode="constant")

    errors = []
    for side in (~inside, inside):
        fit = blurred(side * image) / (blurred(side) + 1e-12)
        errors.append(image**2 * blurred(X >= 0) - 2 * image * blurred(fit) + blurred(fit**2))
    speed = LocalBinaryFitting(image, 2.5).force(RADII - 27, Grid.regular(DISC.shape)).speed
    near = np.abs(RADII - 27) < 1
    assert np.mean(np.sign(speed[near]) == np.sign(errors[0] - errors[1])[near]) > 0.97


def test_a_window_is_a_gaussian_confined_to_the_frame():
    window, values = Window(Grid.regular(DISC.shape), 12), 1.0 * (X < 30)
    blurred = [ndimage.gaussian_filter(v, 12, mode="constant") for v in (values, 1 + 0 * values)]
    ours = window.spread(window.mean(values[..., None]))[..., 0]
    assert np.allclose(ours, blurred[0] / blurred[1], atol=0.03)


def test_the_regulariser_keeps_the_slope_near_one():
    def slope(weight):
        seen, terms = [], [LocalBinaryFitting(noisy(1.0 * DISC), 5), Regulariser(weight)]
        grid, keep = Grid.regular(DISC.shape), lambda step, phi: seen.append(phi.copy())
        result = evolve_contour(RADII - 25, grid, terms, max_steps=80, tolerance=0, callback=keep)
        assert dice(result.mask, DISC) > 0.98
        return np.hypot(*np.gradient(seen[-1]))[np.abs(RADII - 25) < 1].mean()

    assert slope(1e-4) > 2.5
    assert 0.9 < slope(2) < 1.5


def test_the_callback_sees_every_step_once():
    steps = []
    result = evolve(noisy(1.0 * RING), box=BOX, callback=lambda step, phi: steps.append(step))
    assert steps == list(range(1, result.steps + 1))


def ell(ndim):
    mask = np.zeros((30,) * ndim, bool)
    mask[(slice(4, 26), slice(4, 12), slice(8, 18))[:ndim]] = True
    mask[(slice(18, 26), slice(4, 22), slice(8, 22))[:ndim]] = True
    return mask


@pytest.fixture(params=[2, 3])
def planted(request):
    ndim = request.param
    grid = Grid.regular((56, 70, 34)[:ndim], (1, 0.8, 1.3)[:ndim])
    pose = Pose.at(grid.centre + 0.3, 1.2, [0.4] if ndim == 2 else [0.2, -0.1, 0.3])
    template = Template.of(Image(ell(ndim), np.ones(ndim)))
    return template, grid, pose, np.array([2, -1.5, 1][:ndim] + [0.1] * (2 * ndim - 2))


def test_pose_gradients_match_finite_differences(planted):
    template, grid, pose, offset = planted
    phi, start = template.on(grid, pose), nudged(pose, offset)
    steps = np.diag(np.where(np.arange(len(offset)) < grid.ndim, 0.1, 0.005))
    energies = [[template.mismatch(phi, grid, nudged(start, s))[0] for s in (h, -h)] for h in steps]
    differences = np.array(energies) @ [1, -1] / (2 * np.diag(steps))
    assert np.allclose(template.mismatch(phi, grid, start)[1], differences, rtol=0.02)


def test_the_descent_recovers_a_pose(planted):
    template, grid, pose, offset = planted
    found, _ = template.descend(template.on(grid, pose), grid, nudged(pose, 2 * offset), 30)
    assert np.linalg.norm(found.position - pose.position) < 0.1
    assert abs(found.scale / pose.scale - 1) < 0.005
    assert np.degrees(turn_angle(found.rotation @ pose.rotation.T)) < 0.5


@pytest.mark.parametrize("box", [None, [(15, 85), (25, 95)]])
def test_a_turned_template_restores_a_hidden_part_and_ignores_clutter(box):
    shape = ell(2).repeat(2, 0).repeat(2, 1)
    truth = Template.of(Image(shape)).on(Grid.regular(DISC.shape), Pose.at((50, 60), 1.2, 2)) < 0
    image = noisy(1.0 * (truth & (np.abs(X - 62) > 4) | (np.hypot(Y - 20, X - 115) < 9)), 0.05)
    assert dice(evolve(image, box=box).mask, truth) < 0.88
    assert dice(evolve(image, box=box, template=shape).mask, truth) > 0.94


@pytest.mark.parametrize("term", TERMS)
def test_a_blank_image_has_no_object(term):
    result = evolve(np.full((30, 30), 0.1), term=term)
    assert result.reason is StopReason.VANISHED
    assert not result.mask.any()


def test_a_contour_that_fills_the_frame_says_so():
    result = evolve(np.zeros((30, 30)), term="edge", box=[(5, 25), (5, 25)], balloon=1)
    assert result.reason is StopReason.FILLED


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"init": 0 * DISC}, "empty"),
        ({"box": [(200, 300), (0, 5)]}, "empty"),
        ({"init": X >= 0}, "fills"),
        ({"init": DISC[:50]}, "image's size"),
        ({"box": [(1, 5)]}, "one each"),
        ({"template": DISC.repeat(3, 0).repeat(3, 1)}, "larger than the image"),
        ({"template": 0 * DISC}, "empty"),
        ({"template": ell(3)}, "3D"),
        ({"smoothing": -1}, "not usable"),
    ],
)
def test_bad_input_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        evolve(DISC, **options)
