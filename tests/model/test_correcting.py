from dataclasses import replace

import numpy as np
import pytest

import shapeprior as sp
from shapeprior.cohort.synthetic import photograph, worm
from shapeprior.grid.geometry import Grid
from shapeprior.model.outlining import paint
from shapeprior.model.result import Instance, LabelResult
from shapeprior.shape.metrics import dice

ROWS, COLUMNS = np.indices((90, 120))


def oval(length=36, row=45, column=60, height=22):
    return ((ROWS - row) / height) ** 2 + ((COLUMNS - column) / length) ** 2 < 1


def disc(row, column, radius):
    return oval(radius, row, column, radius)


def line(rows, columns):
    stroke = np.zeros(ROWS.shape, bool)
    stroke[rows, columns] = True
    return stroke


def photo(mask):
    return photograph(mask, np.random.default_rng(0))


def given(model, mask, image):
    """A result with no evidence and no level sets, as if the mask came from a file."""
    labels = {value: LabelResult("ok", 0.5) for value in model.labels}
    image = image if isinstance(image, sp.Image) else sp.Image(image)
    return sp.Result(image, mask.astype(np.uint16), (Instance(labels),))


@pytest.fixture(scope="module")
def ovals():
    return sp.learn([oval(length) for length in range(30, 43, 3)])


@pytest.fixture(scope="module")
def worms(tiny_study):
    return sp.load_model(tiny_study / "worms")


BITE, LEAK = disc(45, 96, 22), disc(20, 35, 15)
FLAWED = (oval() & ~BITE) | LEAK
IN_BITE, IN_LEAK = line(slice(38, 52), 85), line(16, slice(28, 40))


@pytest.mark.parametrize(
    ("strokes", "mended", "other"),
    [({"inside": IN_BITE}, BITE, LEAK), ({"outside": IN_LEAK}, LEAK, BITE)],
)
def test_a_stroke_mends_its_whole_mistake_and_no_other(ovals, strokes, mended, other):
    before = given(ovals, FLAWED, photo(oval()))
    after = ovals.correct(before, **strokes)
    wrong, was_wrong = (after.mask > 0) != oval(), oval() != FLAWED
    assert wrong[mended].sum() < 0.12 * was_wrong[mended].sum()
    assert np.array_equal(after.mask[other], before.mask[other])
    assert (wrong & ~was_wrong).sum() < 0.12 * was_wrong[mended].sum()
    assert np.array_equal(before.mask, FLAWED)
    assert dice(paint(after.labels, after.image.grid), after.mask) > 0.995


def test_the_prior_shapes_a_part_that_the_image_does_not_show(ovals):
    blank = np.zeros(ROWS.shape)
    after = ovals.correct(given(ovals, oval() & ~BITE, blank), IN_BITE)
    assert dice(after.mask, oval()) > 0.97 > dice(oval() & ~BITE, oval()) + 0.08


def test_the_image_shapes_a_part_that_the_prior_does_not_know(ovals):
    truth = oval() | line(slice(60, 88), slice(55, 64))
    after = ovals.correct(given(ovals, oval(), photo(truth)), line(slice(70, 86), 59))
    assert dice(after.mask[68:], truth[68:]) > 0.85


def test_earlier_strokes_hold_and_the_latest_wins(ovals):
    dot = line(45, 90)
    first = ovals.correct(given(ovals, FLAWED, photo(oval())), outside=dot)
    second = ovals.correct(first, IN_BITE)
    assert second.mask[45, 80] and not second.mask[45, 90]
    assert ovals.correct(second, dot).mask[45, 90]


def test_strokes_that_agree_with_the_mask_change_nothing(ovals):
    before = given(ovals, FLAWED, photo(oval()))
    assert np.array_equal(ovals.correct(before).mask, FLAWED)
    assert np.array_equal(ovals.correct(before, line(45, 50), line(80, 5)).mask, FLAWED)


def test_a_cut_takes_the_severed_piece_along(ovals):
    tail = line(slice(60, 80), slice(58, 62)) | disc(82, 60, 5)
    after = ovals.correct(given(ovals, oval() | tail, photo(oval() | tail)), outside=line(70, ...))
    assert not after.mask[70:].any()
    assert after.mask[oval()].all()


def test_a_label_that_is_erased_is_not_found(ovals):
    after = ovals.correct(given(ovals, oval(), photo(oval())), outside=oval())
    assert after.labels[1].status == "not found"
    assert not after.mask.any()


def test_a_large_image_keeps_a_thin_stroke_and_its_own_fine_outline(ovals):
    large = [np.kron(array, np.ones((6, 6), np.uint8)) for array in (FLAWED, photo(oval()))]
    stroke = np.zeros(large[0].shape, bool)
    stroke[230:310, 511] = True
    after = ovals.correct(given(ovals, *large), stroke)
    assert np.array_equal(after.mask[:, :400], large[0][:, :400])
    assert dice(after.mask[3::6, 3::6][:, 70:], oval()[:, 70:]) > 0.93


def test_the_callback_sees_each_step(ovals):
    seen = []
    after = ovals.correct(
        given(ovals, FLAWED, photo(oval())), IN_BITE, callback=lambda *step: seen.append(step)
    )
    assert [label for label, _ in seen] == [1] * after.labels[1].steps
    last = paint({1: LabelResult("ok", 0, seen[-1][1])}, after.image.grid)
    assert dice(last, after.mask) > 0.98


def test_a_stroke_finds_an_object_that_was_not_found(ovals):
    nothing = given(ovals, np.zeros(ROWS.shape), photo(oval()))
    after = ovals.correct(nothing, line(45, slice(40, 80)))
    assert after.labels[1].status == "ok"
    assert dice(after.mask, oval()) > 0.9


def test_a_stroke_beyond_the_evidence_adds_an_object_and_another_removes_one(worms):
    scene = replace(worms.looks.scene, relative=False)  # a wider image holds no larger a worm
    worms, one = replace(worms, looks=replace(worms.looks, scene=scene)), worm(0.5, size=40)
    truth = np.hstack([one, np.zeros((40, 40), bool), one])
    first = worms.segment(photo(truth))
    own = slice(0, 40) if first.mask[:, :40].any() else slice(80, 120)
    stroke = truth & (np.arange(40)[:, None] == 20)
    stroke[:, own] = False
    both = worms.correct(first, stroke)
    assert len(both.instances) == 2
    assert dice(both.mask, truth) > 0.85
    assert np.array_equal(both.mask[:, own], first.mask[:, own])
    other = worms.correct(both, outside=first.mask)
    assert len(other.instances) == 1
    assert np.array_equal(other.mask, both.mask - first.mask)


def test_a_stroke_mends_a_result_that_has_evidence(worms):
    truth = worm(0.4, size=40)
    result = worms.segment(photo(truth))
    cut = replace(result, mask=result.mask * (np.arange(40) < 24).astype(np.uint8))
    after = worms.correct(cut, truth & (np.arange(40) == 29))
    assert dice(after.mask, truth) > 0.9 > dice(cut.mask, truth) + 0.1
    assert after.confidence == result.confidence


def test_a_stroke_in_one_slice_mends_a_volume_of_two_labels():
    spacing = (2.0, 1.0, 1.0)
    grid = Grid.regular((18, 36, 52), spacing)
    points = grid.points() - grid.centre

    def egg(length):
        inside = np.linalg.norm(points / [12, 12, length], axis=-1) < 1
        return inside * np.where(points[..., 2] < 0, 3, 300)

    model, truth = sp.learn([sp.Image(egg(n), spacing) for n in (18, 20, 22)]), egg(20)
    image = sp.Image(photo(truth > 0) + 90.0 * (truth == 3), spacing)
    flawed = np.where((truth == 300) & (points[..., 2] < 8), 3, truth) * (points[..., 2] > -12)
    strokes = np.zeros_like(truth)
    strokes[9, 12:24, 30], strokes[9, 14:22, 10] = 300, 3
    after = model.correct(given(model, flawed, image), strokes)
    assert (after.mask != truth).sum() < 0.5 * (flawed != truth).sum()
    assert after.mask[(flawed > 0)].all()
    with pytest.raises(sp.InputError, match="its label's value"):
        model.correct(after, strokes > 0)


@pytest.mark.parametrize(
    ("strokes", "complaint"),
    [
        ({"inside": IN_BITE.T}, "mask's shape"),
        ({"outside": IN_BITE * 0.5}, "booleans or integers"),
        ({"inside": IN_BITE, "outside": IN_BITE}, "both inside and outside"),
    ],
)
def test_unusable_strokes_are_refused(ovals, strokes, complaint):
    with pytest.raises(sp.InputError, match=complaint):
        ovals.correct(given(ovals, FLAWED, photo(oval())), **strokes)


def test_another_models_result_is_refused(ovals, worms):
    with pytest.raises(sp.InputError, match="the model that made it"):
        worms.correct(given(ovals, FLAWED, photo(oval())), IN_BITE)
