"""Masks as paint programs save them. The truth is the drawing that each file is made from."""

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

import shapeprior as sp
from shapeprior.files.examples import load_examples
from shapeprior.files.options import ReadOptions
from shapeprior.files.pairing import comparable, read_prediction
from shapeprior.files.reading import as_mask


def drawing(zoom=1):
    rows, columns = (np.indices((80 * zoom, 120 * zoom)) + 0.5) / zoom
    labels = (np.hypot(rows - 30, (columns - 40) / 1.4) < 18).astype(np.uint8)
    labels[np.hypot(rows - 48, columns - 70) < 17] = 2
    return labels


TWO = drawing()
ONE = TWO > 0
WHITE = ONE * np.uint8(255)
RED_GREEN = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0]], np.uint8)


def save(path, values, palette=None, **settings):
    path.parent.mkdir(exist_ok=True)
    picture = PIL.Image.fromarray(np.ascontiguousarray(values))
    if palette is not None:
        picture.putpalette(np.asarray(palette, np.uint8).tobytes())
    picture.save(path, **settings)
    return path


def smooth(table):
    """Paint `TWO` in the shades of `table` with anti-aliased edges."""
    fine = np.asarray(table, float)[drawing(4)]
    return np.rint(fine.reshape(80, 4, 120, 4, *fine.shape[2:]).mean(axis=(1, 3))).astype(np.uint8)


def with_alpha(colour, alpha):
    return np.dstack([np.broadcast_to(colour, (80, 120, 3)), alpha]).astype(np.uint8)


PHOTO = np.random.default_rng(0).integers(0, 256, (80, 120, 3), np.uint8)
FEATHERED = np.rint(gaussian_filter(WHITE.astype(float), 1.5)).astype(np.uint8)
SAVED = {
    "one bit.png": (ONE, {}, WHITE),
    "one bit.tif": (~ONE, {"compression": "group4"}, WHITE),
    "lzw.tif": (TWO, {"compression": "tiff_lzw"}, TWO),
    "dark.bmp": (255 - WHITE, {}, WHITE),
    "dark.gif": (255 - WHITE, {}, WHITE),
    "greys.gif": (TWO * 51, {}, TWO * 51),
    "dark.jpg": (255 - WHITE, {"quality": 40}, WHITE),
    "noisy.jpg": (WHITE, {"quality": 25}, WHITE),
    "grey as rgb.jpg": (np.dstack([WHITE] * 3), {}, WHITE),
    "red.jpg": (RED_GREEN[ONE * 1], {}, ONE),
    "colours.jpg": (RED_GREEN[TWO], {"quality": 90}, TWO),
    "smooth.png": (smooth([0, 255, 255]), {}, WHITE),
    "smooth dark.png": (smooth([255, 0, 0]), {}, WHITE),
    "smooth greys.png": (smooth([0, 255, 128]), {}, np.array([0, 255, 128])[TWO]),
    "smooth colours.png": (smooth(RED_GREEN), {}, TWO),
    "smooth palette.png": (
        smooth([0, 15, 15]),
        {"palette": np.outer(np.arange(16), [17, 0, 0])},
        ONE,
    ),
    "feathered.png": (FEATHERED, {}, WHITE),
    "feathered deep.png": (FEATHERED * np.uint16(257), {}, ONE * 65535),
    "colours.png": (RED_GREEN[TWO], {}, TWO),
    "colours on white.png": (np.where(ONE[..., None], RED_GREEN[TWO], np.uint8(255)), {}, TWO),
    "black layer.png": (with_alpha(0, smooth([0, 255, 255])), {}, WHITE),
    "faint layer.png": (with_alpha((255, 0, 0), ONE * 90), {}, ONE),
    "colour layer.png": (with_alpha(RED_GREEN[TWO], WHITE), {}, TWO),
    "cut out.png": (with_alpha(PHOTO, WHITE), {}, WHITE),
    "selection.tif": (with_alpha(PHOTO, WHITE), {}, WHITE),
    "unused alpha.png": (with_alpha(WHITE[..., None], WHITE * 0), {}, WHITE),
    "white first.png": ((~ONE).astype(np.uint8), {"palette": [[255] * 3, [0] * 3]}, WHITE),
    "black last.png": (2 - TWO, {"palette": RED_GREEN[::-1]}, TWO),
    "palette.png": (TWO, {"palette": [[0, 0, 0], [9, 99, 9], [99, 9, 9]], "transparency": 0}, TWO),
    "inverting table.png": (WHITE, {"palette": np.repeat(np.arange(255, -1, -1), 3)}, WHITE),
    "specks.png": (WHITE - (ONE & (PHOTO[..., 0] < 4)), {}, WHITE),
    "deep.png": (TWO * np.uint16(300), {}, TWO * np.uint16(300)),
    "floats.tif": (TWO * np.float32(0.9999), {}, TWO),
    "soft floats.tif": (FEATHERED / np.float32(255), {}, ONE),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_mask_gives_back_the_drawing(name, tmp_path):
    values, settings, expected = SAVED[name]
    found = sp.read_mask(save(tmp_path / name, values, **settings)).array
    assert set(np.unique(found)) == set(np.unique(expected))
    blurred = any(word in name for word in ("jpg", "smooth", "feathered", "soft", "black layer"))
    assert np.count_nonzero(found != expected) <= (0.02 * ONE.sum() if blurred else 0)


def test_thin_and_many_labels_are_not_taken_for_soft_edges(tmp_path):
    thin = WHITE.copy()
    thin[70, 5:50], thin[73, 5:50], thin[76, 5:50], thin[2, 2] = 1, 2, 128, 200
    many = np.pad(np.kron(np.arange(1, 201).reshape(10, 20), np.ones((4, 4))), 2).astype(np.uint8)
    close = np.array([0, 200, 201], np.uint8)[TWO]
    for values in thin, many, close:
        np.testing.assert_array_equal(sp.read_mask(save(tmp_path / "a.png", values)).array, values)


HALF_WHITE = np.where(np.indices((80, 120))[1] < 90, 255, 0).astype(np.uint8)
FRAMED = np.pad(WHITE[1:-1, 1:-1], 1, constant_values=255)


@pytest.mark.parametrize(
    ("name", "values", "flag", "choice", "expected"),
    [
        ("a.png", HALF_WHITE, "--invert", {"invert": True}, HALF_WHITE == 0),
        ("a.png", FRAMED, "--no-invert", {"invert": False}, FRAMED > 0),
        ("a.png", with_alpha(0, 255 - WHITE), "--invert", {"invert": True}, ONE),
        ("a.png", PHOTO[..., 0], "--mask-threshold", {"threshold": 199}, PHOTO[..., 0] > 199),
        ("a.jpg", TWO * 127, "--mask-threshold", {"threshold": 60}, ONE),
        ("a.png", smooth([0, 200, 201]), "--mask-threshold", {"threshold": 100}, ONE),
        ("a.tif", TWO * np.float32(0.5), "--mask-threshold", {"threshold": 0.2}, ONE),
        ("a.tif", ONE / np.float32(255), "--mask-threshold", {"threshold": 0}, ONE),
        ("a.tif", np.where(ONE, 1, np.nan).astype("f4"), "--nan", {"nan": 0}, ONE),
    ],
)
def test_a_doubtful_mask_is_refused_with_the_flag_that_settles_it(
    name, values, flag, choice, expected, tmp_path
):
    path = save(tmp_path / name, values)
    with pytest.raises(sp.InputError, match=f"{name}: .*{flag}"):
        sp.read_mask(path)
    found = sp.read_mask(path, ReadOptions(**choice)).array > 0
    assert np.count_nonzero(found != expected) <= 0.02 * ONE.sum()


def test_an_imagej_binary_is_its_values_whatever_its_table(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", WHITE, imagej=True, photometric="miniswhite")
    np.testing.assert_array_equal(sp.read_mask(tmp_path / "a.tif").array, WHITE)


def test_an_array_is_never_inverted():
    np.testing.assert_array_equal(as_mask(255 - WHITE).array, 255 - WHITE)


def learned_from(folder, **settings):
    return [example.mask.array for example in load_examples(folder, **settings)]


def test_every_way_of_writing_inside_becomes_one_label(tmp_path):
    for name, values in enumerate([ONE.astype(np.uint8), WHITE, 255 - WHITE, RED_GREEN[ONE * 1]]):
        save(tmp_path / f"{name}.png", values)
    np.testing.assert_array_equal(learned_from(tmp_path), [WHITE] * 4)
    np.testing.assert_array_equal(learned_from(tmp_path, labels=[1]), [ONE] * 4)


def test_a_colour_is_one_label_in_every_file(tmp_path):
    colours = np.array([[0, 0, 0], [200, 90, 30], [30, 90, 200]], np.uint8)
    save(tmp_path / "a.png", colours[TWO])
    save(tmp_path / "b.png", colours[TWO * (TWO == 2)])
    save(tmp_path / "c.png", TWO, colours)
    np.testing.assert_array_equal(learned_from(tmp_path), [TWO, TWO * (TWO == 2), TWO])
    save(tmp_path / "d.png", np.array([0, 2, 1], np.uint8)[TWO], colours[[0, 2, 1]])
    first, _, *others = learned_from(tmp_path)
    assert len(np.unique(first)) == 3
    np.testing.assert_array_equal(others, [first, first])


def test_palettes_that_disagree_never_merge_two_labels(tmp_path):
    save(tmp_path / "a.png", TWO, RED_GREEN)
    save(tmp_path / "b.png", ONE * np.uint8(2), RED_GREEN[[0, 2, 1]])
    np.testing.assert_array_equal(learned_from(tmp_path), [TWO, ONE])


@pytest.mark.parametrize("other", [WHITE, TWO * 127])
def test_masks_that_share_no_label_are_refused(other, tmp_path):
    save(tmp_path / "a.png", TWO), save(tmp_path / "b.png", other)
    with pytest.raises(sp.InputError, match=r"b\.png.*share none.*--labels"):
        load_examples(tmp_path)
    merged = learned_from(tmp_path, options=ReadOptions(threshold=0))
    np.testing.assert_array_equal(merged, [WHITE, WHITE])


def test_a_dark_object_on_most_of_the_border_is_not_missed_among_others(tmp_path):
    save(tmp_path / "a.png", 255 - WHITE), save(tmp_path / "b.png", 255 - HALF_WHITE)
    with pytest.raises(sp.InputError, match="--invert"):
        load_examples(tmp_path)


@pytest.mark.parametrize(
    ("predicted", "true", "palette"),
    [
        (ONE.astype(np.uint8), WHITE, None),
        (WHITE, 255 - WHITE, None),
        (RED_GREEN[[0, 2, 1]][TWO], TWO, RED_GREEN[[0, 2, 1]]),
    ],
)
def test_a_prediction_takes_the_convention_of_its_truth(predicted, true, palette, tmp_path):
    truth = sp.read_mask(save(tmp_path / "true.png", true, palette))
    ours, theirs = comparable(read_prediction(save(tmp_path / "a.png", predicted), truth), truth)
    np.testing.assert_array_equal(ours.array, theirs.array)
    np.testing.assert_array_equal(ours.array > 0, ONE)


def test_a_wrong_prediction_stays_wrong(tmp_path):
    truth = sp.read_mask(save(tmp_path / "true.png", WHITE))
    for wrong in 255 - WHITE, ONE * np.uint8(2):
        ours, _ = comparable(read_prediction(save(tmp_path / "a.png", wrong), truth), truth)
        np.testing.assert_array_equal(ours.array, wrong)


def photo_with_orientation(path, stored, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    return save(path, stored, exif=exif)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_drawn_before_or_after_the_exif_rotation(orientation, tmp_path):
    photo = photo_with_orientation(tmp_path / "photo.png", WHITE, orientation)
    upright = np.array(PIL.ImageOps.exif_transpose(PIL.Image.open(photo)))
    np.testing.assert_array_equal(sp.read_image(photo).array, upright)
    for how, values in ("stored", WHITE), ("upright", upright):
        mask, options = save(tmp_path / "mask.png", values), None
        if orientation < 5:
            with pytest.raises(sp.InputError, match=r"EXIF.*--mask-grid"):
                load_examples(mask, photo)
            options = ReadOptions(mask_grid=how)
        (example,) = load_examples(mask, photo, options=options)
        np.testing.assert_array_equal(example.mask.array, upright)

    sp.write_image(tmp_path / "result.png", sp.read_image(photo).with_array(upright))
    (example,) = load_examples(tmp_path / "result.png", photo)
    np.testing.assert_array_equal(example.mask.array, upright)
    truth = sp.read_mask(save(tmp_path / "mask.png", WHITE))
    result = read_prediction(tmp_path / "result.png", truth)
    ours, theirs = comparable(result, truth, ReadOptions(mask_grid="stored"))
    np.testing.assert_array_equal(ours.array, theirs.array)


def test_a_mask_may_be_a_copy_of_the_frame_but_not_a_crop(tmp_path):
    photo = save(tmp_path / "photo.png", drawing(3))
    (example,) = load_examples(save(tmp_path / "mask.png", TWO), photo)
    np.testing.assert_array_equal(example.mask.array, np.kron(TWO, np.ones((3, 3))))
    with pytest.raises(sp.InputError, match="proportions"):
        load_examples(save(tmp_path / "mask.png", TWO[:, :110]), photo)
