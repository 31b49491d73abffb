import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from scipy.ndimage import binary_erosion

import shapeprior as sp
from shapeprior.appearance.evidence import Evidence
from shapeprior.cohort.synthetic import photograph, worm
from shapeprior.files.examples import load_examples
from shapeprior.grid.geometry import Grid
from shapeprior.grid.pose import Pose
from shapeprior.model.calibration import hold_out
from shapeprior.model.expectation import expected_dice
from shapeprior.model.outlining import Weights, outline_labels, paint
from shapeprior.model.preparation import prepare
from shapeprior.model.symmetry import mirror_axes
from shapeprior.shape.metrics import dice

SIDE = 56


def worms(bends, seed):
    rng = np.random.default_rng(seed)
    masks = [worm(b, Pose.at(rng.uniform(-3, 3, 2), rng.uniform(0.9, 1)), SIDE) for b in bends]
    return masks, [photograph(mask, rng) for mask in masks]


def eggs(count, seed, spacing=(1.0, 1.0, 2.5)):
    """An ellipsoid whose halves are the labels 3 and 300."""
    rng, grid = np.random.default_rng(seed), Grid.regular((30, 26, 12), spacing)
    masks, images = [], []
    for _ in range(count):
        points = grid.points() - grid.centre - rng.uniform(-2, 2, 3)
        inside = np.linalg.norm(points / rng.uniform(0.9, 1.1, 3) / [10, 6, 8], axis=-1) < 1
        labels = inside * np.where(points[..., 0] < 0, 3, 300)
        masks.append(sp.Image(labels, spacing))
        images.append(sp.Image(photograph(inside, rng) + 50.0 * (labels == 3), spacing))
    return masks, images


@pytest.fixture(scope="module")
def plain():
    return sp.learn(*worms(np.linspace(0, 1, 10), 0), network=False)


@pytest.fixture(scope="module")
def trained():
    return sp.learn(*worms(np.linspace(0, 1, 10), 0), steps=150)


@pytest.fixture(params=["plain", "trained"])
def model(request):
    return request.getfixturevalue(request.param)


def test_it_outlines_new_shapes_about_as_well_as_it_expects(model):
    masks, images = worms([0.15, 0.5, 0.85], 1)
    results = [model.segment(image) for image in images]
    score = np.mean([dice(r.mask > 0, mask) for r, mask in zip(results, masks, strict=True)])
    assert score > 0.92
    assert model.expected_dice == pytest.approx(score, abs=0.04)
    assert results[0].confidence == pytest.approx(score, abs=0.06)


def test_a_result_names_the_nearest_examples_and_doubts_the_edge(model):
    (mask,), (image,) = worms([0.95], 2)
    result = model.segment(image)
    assert result.labels[1].neighbours[0] >= 8
    wrong = (result.mask > 0) != mask
    assert result.doubt[wrong].mean() > 3 * result.doubt[~wrong].mean()


def test_noise_alone_is_not_found(model):
    image = photograph(np.zeros((SIDE, SIDE), bool), np.random.default_rng(3))
    result = model.segment(image)
    assert result.labels[1].status == "not found"
    assert not result.mask.any()
    assert model.locate(image) == []


def test_a_flat_image_is_not_found(model):
    assert not model.segment(np.full((SIDE, SIDE), 7)).mask.any()


def test_several_objects_in_a_wider_field_are_found_once_each(model):
    masks, images = worms([0.2, 0.5, 0.8], 4)
    result = model.segment(np.hstack(images), instances="all")
    assert len(result.instances) == 3
    assert dice(result.mask > 0, np.hstack(masks)) > 0.9
    assert len(model.locate(np.hstack(images), instances=2)) == 2


def test_a_picture_at_twice_the_resolution_gives_the_same_outline(model):
    (mask,), (image,) = worms([0.4], 5)
    twice = np.ones((2, 2), np.uint8)
    assert dice(model.segment(np.kron(image, twice)).mask > 0, np.kron(mask, twice) > 0) > 0.9


def test_an_object_smaller_than_any_size_sought_scores_less(trained):
    _, (image,) = worms([0.4], 6)
    looks, usual = trained.looks, trained.looks.finder.poses
    picture = looks.normalised(sp.Image(image))
    (plain,) = looks.sightings(picture, 1)
    (small,) = looks.sightings(picture, 1, allowed=replace(usual, scales=np.array([1.6, 1.7])))
    assert small.pose.scale == pytest.approx(plain.pose.scale, rel=0.05)
    assert small.score / plain.score == pytest.approx((plain.pose.scale / 1.6) ** 0.25, abs=0.04)


def test_locating_gives_the_centroid_and_the_box(model):
    (mask,), (image,) = worms([0.4], 6)
    (found,) = model.locate(image)
    where = np.argwhere(mask)
    np.testing.assert_allclose(found.pose.position, where.mean(axis=0), atol=1)
    np.testing.assert_allclose([side.start for side in found.box], where.min(axis=0), atol=2)
    np.testing.assert_allclose([side.stop for side in found.box], where.max(axis=0) + 1, atol=2)


def test_a_saved_model_gives_the_same_mask(model, tmp_path):
    model.save(tmp_path / "model")
    _, (image,) = worms([0.3], 7)
    loaded = sp.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.segment(image).mask, model.segment(image).mask)


@pytest.mark.parametrize("kind", ["picture", "volume"])
def test_a_model_of_the_first_format_opens_whole_and_still_outlines(kind, tmp_path):
    released = Path(__file__).parent / "released" / f"format-1-{kind}.model"
    model = sp.load_model(released)
    model.save(tmp_path / "again")
    before, after = (
        {array.tobytes() for array in safetensors.numpy.load_file(path).values()}
        for path in (released, tmp_path / "again")
    )
    assert before <= after
    if kind == "picture":
        truth = worm(0.4, size=40)
        image = photograph(truth, np.random.default_rng(1))
    else:
        (labels,), (image,) = eggs(1, 1)
        truth = labels.array > 0
    assert len(model.looks.networks) == 2
    assert dice(model.segment(image).mask > 0, truth) > 0.9


def test_the_model_does_not_depend_on_the_number_of_threads(tmp_path):
    for jobs in (1, 2):
        sp.learn(*worms([0, 0.3, 0.6, 1], 0), steps=5, jobs=jobs).save(tmp_path / str(jobs))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_without_the_network_pytorch_is_never_imported(tiny_study):
    script = (
        "import sys, shapeprior as sp;"
        "model = sp.learn('train/masks', 'train/images', network=False);"
        "assert model.segment('test/images/0.png').mask.any() and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tiny_study, check=True)


@pytest.mark.parametrize("settings", [{"network": False}, {"steps": 100}])
def test_touching_labels_in_thick_slices_leave_no_gap(settings):
    model = sp.learn(*eggs(6, 0), **settings)
    (truth,), (image,) = eggs(1, 1)
    result = model.segment(image)
    mask = result.mask
    assert set(np.unique(mask)) == {0, 3, 300}
    assert min(dice(mask == value, truth.array == value) for value in (3, 300)) > 0.85
    gaps = (mask[:-2] == 3) & (mask[1:-1] == 0) & (mask[2:] == 300)
    # On the outer rim, a voxel that may be background can be left out.
    is_object = binary_erosion(truth.array) | (
        result.probability(3) + result.probability(300) > 0.8
    )
    assert not (gaps & is_object[1:-1]).any()


def test_a_network_that_sees_nothing_does_not_hide_what_the_fused_examples_show():
    looks = sp.load_model(Path(__file__).parent / "released/format-1-volume.model").looks
    (network, _), (_, (image,)) = looks.networks, eggs(1, 1)
    background = np.zeros_like(network.biases[-1])
    background[: np.prod(network.levels[0].stride)] = 50
    blind = replace(network, biases=(*network.biases[:-1], background))
    alone = replace(looks, networks=()).sight(image, 2)
    assert replace(looks, networks=(blind,)).sight(image, 2).score == alone.score > 0.7


def test_sure_evidence_for_an_odd_shape_earns_less_confidence(tiny_study):
    shapes, grid = sp.load_model(tiny_study / "worms").shapes, Grid.regular((40, 40))

    def error(mask):
        chances = 0.9 * mask[..., None].astype(np.float32)
        evidence = Evidence(chances, np.zeros(grid.shape, np.float32))
        (label,) = outline_labels(evidence, grid, shapes, Weights()).values()
        return 1 - label.confidence

    assert error(np.pad(np.ones((20, 20)), 10)) > 1.4 * error(worm(0.5, size=40))


def test_labels_with_a_side_are_never_mirrored():
    looks, lessons = prepare(load_examples(*eggs(12, 0)), (3, 300), jobs=1)
    axes = mirror_axes(lessons, looks.frame)
    assert 0 not in axes
    assert 1 in axes


def test_a_subjects_cases_are_held_out_together():
    examples = load_examples(worms(np.linspace(0, 1, 12), 0)[0])
    subjects = [str(n // 3) for n in range(12)]
    for briefly, count in (False, 1), (True, 2):
        held_out = hold_out(examples, subjects, briefly)
        assert len(set(held_out)) == 3 * len({n // 3 for n in held_out}) == 3 * count


@pytest.mark.parametrize("count", [1, 2])
def test_too_few_examples_to_hold_out_promise_nothing(count):
    masks, images = worms(np.linspace(0.4, 0.6, count), 0)
    model = sp.learn(masks, images, network=False)
    assert model.expected_dice is None
    assert dice(model.segment(images[0]).mask > 0, masks[0]) > 0.85


@pytest.mark.parametrize(
    ("image", "settings", "message"),
    [
        (np.zeros((9, 9, 9)), {}, "3D, and the model is 2D"),
        (sp.Image(np.zeros((9, 9, 2)), (1, 1)), {}, "2 channel"),
        (np.zeros((9, 9)), {"prior_weight": -1}, "prior weight"),
        (np.zeros((9, 9)), {"instances": 0}, "instances"),
        (np.zeros((9, 9)), {"scales": (2, 1)}, "scales"),
    ],
)
def test_bad_input_names_the_cause(plain, image, settings, message):
    with pytest.raises(sp.InputError, match=message):
        plain.segment(image, **settings)


def test_a_backbone_from_a_folder_advises_the_network(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2)
    transformers.set_seed(0)
    transformers.Dinov2Model(config).save_pretrained(tmp_path / "backbone")
    model = sp.learn(
        *worms(np.linspace(0, 1, 6), 0), steps=100, backbone=str(tmp_path / "backbone")
    )
    (mask,), (image,) = worms([0.4], 1)
    assert dice(model.segment(image).mask > 0, mask) > 0.85
    assert len(model.looks.probe.hidden) == 2 * 32 + 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_models_probe_still_reads_its_backbone(version, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.chdir(Path(__file__).parent / "released")  # the models name the folder "backbone"
    model, truth = sp.load_model(f"format-{version}-backbone.model"), worm(0.4, size=40)
    image = sp.Image(photograph(truth, np.random.default_rng(1)))
    assert dice(model.segment(image).mask > 0, truth) > 0.9
    hints = model.looks.probe.with_hints(model.looks.normalised(image).on(image.grid))
    assert dice(hints[..., 1] > 1, truth) > 0.75


def test_the_expected_dice_allows_for_holding_out_the_hardest_examples():
    masks, images = worms(np.linspace(0, 1, 8), 0)
    looks, lessons = prepare(load_examples(masks, images, None), (1,), 1)

    class Looks:
        networks, fusion, frame = [object()], None, looks.frame

        def glimpse(self, values, visible, grid, number):
            """Have a Dice of 0.6 on the first two examples, and of 0.9 on the others."""
            found = lessons[number].detail.on(grid).labels > 0.5
            inside, wanted = np.flatnonzero(found), 0.6 if number < 2 else 0.9
            found.flat[inside[round(len(inside) * wanted / (2 - wanted)) :]] = False
            return found

    # Every example's true error is half that of its glimpse.
    on_six = np.mean([0.2] * 2 + [0.05] * 6)
    for held_out, dices in ([0, 1], [0.8, 0.8]), ([4, 5], [0.95, 0.95]):
        expected = expected_dice(np.array(dices), held_out, Looks(), lessons, 1)
        assert 1 - expected == pytest.approx(on_six * (6 / 8) ** 0.1, abs=0.001)


def test_a_label_that_seems_almost_wholly_covered_keeps_its_evidence(tiny_study):
    shapes, grid = sp.load_model(tiny_study / "worms").shapes, Grid.regular((40, 40))
    square = np.pad(np.ones((20, 20), np.float32), 10)  # unlike any worm

    def overlap(first_covered):
        covered = np.zeros(grid.shape, np.float32)
        covered[:, first_covered:] = 1
        evidence = Evidence(0.9 * square[..., None], covered)
        return dice(paint(outline_labels(evidence, grid, shapes, Weights()), grid) > 0, square > 0)

    assert overlap(14) > 0.97 > overlap(20)


def test_a_cover_is_filled_only_if_the_evidence_puts_some_of_the_object_under_it(tiny_study):
    shapes, grid = sp.load_model(tiny_study / "worms").shapes, Grid.regular((40, 40))
    whole = worm(0.5, size=40)
    along = np.indices(grid.shape)[np.ptp(np.argwhere(whole), axis=0).argmax()]
    edge = int(np.quantile(along[whole], 0.7))

    def added(guessed):
        start = whole & (along < edge + guessed)
        evidence = Evidence(np.float32(0.9) * start[..., None], np.float32(along >= edge))
        found = paint(outline_labels(evidence, grid, shapes, Weights()), grid) > 0
        return np.sum(found & ~start & whole) / np.sum(whole & ~start)

    assert added(0) < 0.05
    assert added(3) > 0.5


def test_a_missing_backbone_is_named(tmp_path):
    pytest.importorskip("transformers")
    with pytest.raises(sp.InputError, match=r"backbone .* cannot be loaded"):
        sp.learn(*worms([0, 1], 0), backbone=str(tmp_path))
