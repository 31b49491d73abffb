"""Repair and the manifold method, on drawn shapes with planted damage."""

import csv

import numpy as np
import pytest

import shapeprior as sp
from shapeprior.cli.main import main
from shapeprior.cohort.inspecting import inspect_model
from shapeprior.cohort.synthetic import photograph, worm
from shapeprior.grid.pose import Pose
from shapeprior.model.manifold_method import segment_with_shapes
from shapeprior.model.outlining import paint
from shapeprior.model.repairing import repair_mask
from shapeprior.model.shapes import LabelShape
from shapeprior.shape.metrics import dice
from shapeprior.shape.settings import PriorSettings

SIZE = 96


def egg(stretch, shift=0):
    offsets = np.moveaxis(np.indices((44, 36, 32)), 0, -1) - [22 + shift, 18, 16]
    offsets = offsets / [13 + 3 * stretch, 9, 7]
    return np.square(offsets).sum(axis=-1) < 1 + 0.3 * offsets[..., 0]


def member(ndim, value):
    return worm(value, size=SIZE) if ndim == 2 else egg(value)


def ball(shape, centre, radius):
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1) < radius


def damaged(truth):
    """A bite, a leak and an island."""
    cells = np.argwhere(truth)
    end, side = cells[cells[:, 1].argmax()], cells[cells[:, 0 if truth.ndim == 2 else 2].argmin()]
    radius = 8 if truth.ndim == 2 else 5
    island = ball(truth.shape, 3, 2.5)
    return truth & ~ball(truth.shape, end, radius) | ball(truth.shape, side, radius) | island


@pytest.fixture(scope="module")
def models():
    return {d: sp.learn([member(d, v) * 7 for v in np.linspace(0, 1, 9)]) for d in (2, 3)}


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("with_image", [False, True])
def test_damage_is_mended_and_a_sound_mask_is_left_alone(models, ndim, with_image):
    truth = member(ndim, 0.43)
    image = photograph(truth, np.random.default_rng(0)) if with_image else None
    sound = repair_mask(models[ndim], truth, image)
    np.testing.assert_array_equal(sound.mask, truth * 7)
    assert sound.labels[7].status == "unchanged"

    broken = damaged(truth)
    repair = repair_mask(models[ndim], broken, image)
    outcome, mended = repair.labels[7], repair.mask == 7
    assert 1 - dice(mended, truth) < 0.3 * (1 - dice(broken, truth))
    assert not mended[(3,) * ndim]
    assert outcome.changed == pytest.approx((mended != broken).sum() / broken.sum())
    assert outcome.novelty < outcome.novelty_before


def test_a_model_with_images_repairs_too(tiny_study):
    truth = worm(0.3, size=40)
    broken = truth | ball(truth.shape, np.argwhere(truth)[0], 5)
    image = tiny_study / "test/images/0.png"
    repair = repair_mask(sp.load_model(tiny_study / "worms"), broken, image)
    assert 1 - dice(repair.mask > 0, truth) < 0.5 * (1 - dice(broken, truth))


def test_empty_tiny_full_and_foreign_masks(models):
    model, blank = models[2], np.zeros((SIZE, SIZE), np.uint8)
    assert repair_mask(model, blank).labels[7].status == "absent"
    for odd in (ball(blank.shape, 40, 1), blank == 0):
        assert repair_mask(model, odd).labels[7].novelty is None
    mixed = member(2, 0.5) * 7 + ball(blank.shape, 5, 3) * 2
    np.testing.assert_array_equal(repair_mask(model, mixed).mask, mixed)
    with pytest.raises(sp.InputError, match=r"knows \[7\]"):
        repair_mask(model, mixed * 2)
    with pytest.raises(sp.InputError, match="is 3D"):
        repair_mask(model, egg(0))
    with pytest.raises(sp.InputError, match="same size"):
        repair_mask(model, blank, blank[1:])


def outlined(shapes, picture, **settings):
    image = sp.Image(picture)
    return paint(segment_with_shapes(shapes, image, **settings), image.grid) > 0


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("term", ["auto", "edge", "intensity", "histogram"])
@pytest.mark.parametrize("dark", [False, True])
def test_masks_alone_outline_a_moved_object_of_either_polarity(models, ndim, term, dark):
    truth = worm(0.43, Pose.at([9, -7]), SIZE) if ndim == 2 else egg(0.43, 3)
    picture = photograph(truth ^ dark, np.random.default_rng(0))
    assert dice(outlined(models[ndim].shapes, picture, term=term), truth) > 0.92


def test_the_prior_restores_a_bite_from_an_ellipsoid(models):
    truth = egg(0.43)
    picture = photograph(truth & ~ball(truth.shape, (22, 27, 16), 8), np.random.default_rng(0))
    off, on = (
        dice(outlined(models[3].shapes, picture, prior_weight=w, start="ellipse"), truth)
        for w in (0, 1)
    )
    assert 1 - on < 0.6 * (1 - off)


def test_a_blank_image_holds_nothing(models):
    assert not outlined(models[2].shapes, np.zeros((SIZE, SIZE))).any()
    with pytest.raises(sp.InputError, match="no term 'lbf'"):
        models[2].segment(np.zeros((SIZE, SIZE)), term="lbf")


@pytest.mark.parametrize(
    "settings",
    [
        {"distance": "l2", "graph": "knn", "neighbours": 3, "embedding": "normalised"},
        {"distance": "overlap", "graph": "ball", "embedding": "unnormalised"},
        {"distance": "hausdorff", "embedding": "random-walk"},
        {"extension": "regression", "denoise": 1},
        {"prior": "pca", "bending": False},
        {"prior": "mean"},
    ],
)
def test_every_kind_of_prior_resembles_a_new_member_and_segments(settings):
    masks = [sp.Image(member(2, v)) for v in np.linspace(0, 1, 9)]
    shape = LabelShape.learn(1, masks, PriorSettings(**settings), ["open"] * 5 + ["closed"] * 4)
    truth = member(2, 0.43)
    tracker = shape.prior.track(masks[0].grid)
    assert dice(tracker.target(0.5 - truth) < 0, truth) > 0.9
    assert tracker.neighbours[0] in (3, 4)
    assert dice(outlined([shape], photograph(truth, np.random.default_rng(0))), truth) > 0.93


def test_an_example_cut_by_its_frame_is_completed():
    masks = [sp.Image(egg(v)) for v in (0, 0.3, 0.7, 1)] + [sp.Image(egg(0.5)[:29])]
    prior = LabelShape.learn(1, masks).prior
    volume = (prior.maps[-1] < 0).sum() * prior.frame.cell_volume * prior.scales[-1] ** 3
    assert masks[-1].array.sum() < 0.85 * egg(0.5).sum()
    assert volume == pytest.approx(egg(0.5).sum(), rel=0.06)


def test_among_many_examples_the_right_neighbours_are_found():
    masks = [sp.Image(worm(v, size=48)) for v in np.linspace(0, 1, 140)]
    prior, truth = LabelShape.learn(1, masks).prior, masks[100].array
    tracker = prior.track(masks[0].grid)
    assert dice(tracker.target(0.5 - truth) < 0, truth) > 0.9
    assert abs(tracker.neighbours[0] - 100) < 6


def test_inspect_points_at_a_mislabelled_example(tmp_path):
    masks = [member(2, v) for v in np.linspace(0, 1, 12)]
    masks[4] = masks[4] | ball(masks[4].shape, np.argwhere(masks[4])[0], 10)
    inspection = inspect_model(sp.learn(masks), tmp_path)
    assert "check example(s) 5" in inspection.summary
    assert all(path.stat().st_size for path in inspection.files)
    rows = list(csv.DictReader((tmp_path / "coordinates.csv").read_text().splitlines()))
    first = [float(row["coordinate_1"]) for row in rows]
    assert abs(np.corrcoef(first, range(12))[0, 1]) > 0.9


@pytest.mark.parametrize("masks", [[egg(0)], [egg(0), egg(0)], [egg(0), egg(1)]])
def test_inspect_draws_the_smallest_models(masks, tmp_path):
    assert len(inspect_model(sp.learn(masks), tmp_path).files) == 5


def test_the_commands(models, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, "".join(capsys.readouterr())

    truth, model, out = member(2, 0.43), tmp_path / "model", tmp_path / "out"
    models[2].save(model)
    for name, mask in {"a": damaged(truth), "b": truth}.items():
        sp.write_image(tmp_path / f"masks/{name}.png", sp.Image(mask * np.uint8(255)))
    status, text = run("repair", model, tmp_path / "masks", "-o", out)
    assert (status, text[:24]) == (0, "1 mask(s) needed repair.")
    assert dice(sp.read_mask(out / "a.png").array == 7, truth) > 0.97

    picture = photograph(truth, np.random.default_rng(0))
    sp.write_image(tmp_path / "images/a.png", sp.Image(picture))
    status, text = run(
        "repair", model, tmp_path / "masks", "--images", tmp_path / "images", "-o", out
    )
    assert status == 1
    assert "b.png: No image has this mask's name" in text
    assert run("repair", model, tmp_path / "masks", "-o", tmp_path / "masks")[0] == 2
    assert "9 examples" in run("inspect", model)[1]
