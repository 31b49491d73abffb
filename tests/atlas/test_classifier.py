import numpy as np
import pytest
from scipy import ndimage
from sklearn.utils.estimator_checks import parametrize_with_checks

from shapeprior.atlas import voting
from shapeprior.atlas.classifier import TemplateClassifier
from shapeprior.deform.simulation import simulate
from shapeprior.grid.errors import InputError


def glyphs(ndim=2, side=20):
    """A cross, a frame and a block."""
    away = np.abs(np.indices((side,) * ndim) - (side - 1) / 2) / side
    block = away.max(axis=0) < 0.3
    shapes = block & (away.min(axis=0) < 0.08), block & (away.max(axis=0) > 0.17), block
    return [ndimage.gaussian_filter(shape.astype(float), 0.6) for shape in shapes]


def draw(templates, count, seed):
    rng = np.random.default_rng(seed)
    images = [simulate(template, count, noise=0.05, seed=rng)[0] for template in templates]
    return np.concatenate(images), np.repeat(list("abcd")[: len(templates)], count)


@parametrize_with_checks([TemplateClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("settings", "ndim", "side"),
    [
        ({}, 1, 60),
        ({}, 2, 20),
        ({}, 3, 12),
        ({"means": 1}, 2, 20),
        ({"means": 1, "deformed": "image"}, 2, 20),
    ],
    ids=str,
)
def test_deformed_shapes_get_their_class(settings, ndim, side):
    model = TemplateClassifier(**settings).fit(*draw(glyphs(ndim, side), 3, 0))
    assert model.score(*draw(glyphs(ndim, side), 5, 1)) == 1


def test_cross_validation_splits_a_class_of_two_kinds():
    cross, frame, block = glyphs(side=16)
    images, kinds = draw([cross, frame, block], 3, 0)
    model = TemplateClassifier("auto").fit(images, kinds == "c")
    assert np.count_nonzero(model.model_.labels == 0) >= 2
    images, kinds = draw([cross, frame, block], 3, 1)
    assert model.score(images, kinds == "c") == 1


def test_size_intensity_scale_and_flattening_do_not_matter():
    (images, classes), (tests, truth) = draw(glyphs(), 3, 0), draw(glyphs(), 3, 1)
    model = TemplateClassifier().fit(images, classes)
    others = [500 + 1e4 * ndimage.zoom(test, 1 + i / 2, order=1) for i, test in enumerate(tests)]
    assert model.score(others, truth) == 1
    flat = TemplateClassifier(image_shape=(20, 20), n_jobs=2).fit(images.reshape(9, -1), classes)
    np.testing.assert_allclose(flat.class_scores(tests.reshape(9, -1)), model.class_scores(tests))


@pytest.mark.parametrize("tints", [[(1, 0.2, 0.2), (0.2, 1, 0.2)], [(1, 1, 1), (0.8, 0.8, 0.8)]])
def test_colour_or_brightness_decides_where_nothing_else_does(tints):
    templates = [(glyphs()[2][..., None] + 1) * tint for tint in tints]
    assert TemplateClassifier().fit(*draw(templates, 5, 0)).score(*draw(templates, 8, 1)) == 1


def test_many_examples_share_fewer_templates(monkeypatch):
    monkeypatch.setattr(voting, "_MOST_TEMPLATES", 40)
    model = TemplateClassifier().fit(*draw(glyphs(), 3, 0))
    assert len(model.model_.templates) == 20
    assert model.score(*draw(glyphs(), 5, 1)) == 1


def test_bad_input_is_named():
    images, classes = draw(glyphs(), 1, 0)
    with pytest.raises(InputError, match="means=0"):
        TemplateClassifier(0).fit(images, classes)
    with pytest.raises(InputError, match="one class"):
        TemplateClassifier().fit(images, [1, 1, 1])
    with pytest.raises(InputError, match="Image 0 is 3D"):
        TemplateClassifier().fit(images, classes).predict([np.zeros((5, 5, 5))])


def test_digits_from_twenty_examples_each(real_data):
    data = np.load(real_data / "digits.npz")
    labels = data["train_labels"]
    chosen = np.concatenate([np.flatnonzero(labels == digit)[:20] for digit in range(10)])
    model = TemplateClassifier().fit(data["train_images"][chosen], labels[chosen])
    assert model.score(data["train_images"][-500:], labels[-500:]) > 0.95
