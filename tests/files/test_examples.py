import numpy as np
import pytest

import shapeprior as sp
from shapeprior.files.examples import load_examples

MASK = np.zeros((6, 8), np.uint8)
MASK[1:3, 1:4], MASK[4, 5] = 1, 7


def save(folder, **files):
    for name, values in files.items():
        sp.write_image(folder / f"{name}.png", sp.Image(values))
    return folder


def test_folders_pair_by_name_and_skip_what_is_no_example(tmp_path):
    masks = save(tmp_path / "masks", **{"b.1": MASK, "c": MASK})
    images = save(tmp_path / "images", **{"a": MASK, "b.1": MASK + 2, "c": MASK + 3})
    (masks / "._c.png").write_text("")
    (masks / "notes.txt").write_text("")
    examples = load_examples(masks, images)
    assert [(e.name, e.image.array[0, 0]) for e in examples] == [("b.1", 2), ("c", 3)]


def test_several_folders_may_repeat_a_name(tmp_path):
    masks = [save(tmp_path / f"masks{n}", a=MASK) for n in (1, 2)]
    images = [save(tmp_path / f"images{n}", a=MASK + n) for n in (1, 2)]
    assert [e.image.array[0, 0] for e in load_examples(masks, images)] == [1, 2]


def test_a_bare_array_takes_the_geometry_of_its_counterpart():
    volume = np.ones((6, 8, 3))
    placed = sp.Image(volume, spacing=(1, 2, 5))
    for mask, image in [(volume, placed), (placed, volume)]:
        (example,) = load_examples([mask], [image])
        assert example.mask.spacing.tolist() == example.image.spacing.tolist() == [1, 2, 5]
    (example,) = load_examples([MASK], [np.ones((6, 8, 5))])
    assert (example.image.channels, example.image.unit) == (5, "px")


def test_a_mask_in_another_storage_order_follows_its_image():
    flipped = sp.Image(MASK[::-1], affine=[[-1, 0, 5], [0, 1, 0], [0, 0, 1]])
    (example,) = load_examples([flipped], [sp.Image(MASK, spacing=(1, 1))])
    np.testing.assert_array_equal(example.mask.array, MASK)


def test_only_the_labels_asked_for_stay():
    (example,) = load_examples([MASK], labels=[7])
    assert example.mask.array.sum() == 7 and MASK.sum() == 13


FAR = sp.Image(MASK, affine=[[1, 0, 99], [0, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("masks", "images", "labels", "cause"),
    [
        ([], None, None, "No masks"),
        ([MASK, MASK * 0], None, None, "Example 2: The mask is empty"),
        ([MASK, np.ones((5, 5, 5))], None, None, "Example 2: The mask is 3D"),
        ([MASK], [MASK * np.nan], None, "Example 1: .*NaN"),
        ([MASK], [MASK.T], None, "shape"),
        ([MASK], [MASK, MASK], None, "1 masks and 2 images"),
        ([FAR], [sp.Image(MASK, (1, 1))], None, "outside"),
        ([MASK], None, [2], r"only \[1, 7\]"),
        ([MASK], None, [1, 2], "No mask has the label 2"),
    ],
)
def test_bad_examples_are_refused(masks, images, labels, cause):
    with pytest.raises(sp.InputError, match=cause):
        load_examples(masks, images, labels)


def test_errors_name_the_file(tmp_path):
    masks, images = save(tmp_path / "masks", a=MASK * 0), save(tmp_path / "images", b=MASK)
    with pytest.raises(sp.InputError, match=r"a\.png has no image"):
        load_examples(masks, images)
    with pytest.raises(sp.InputError, match=r"a\.png: The mask is empty"):
        load_examples(masks)
