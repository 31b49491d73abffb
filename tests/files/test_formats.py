import csv

import nibabel
import numpy as np
import PIL.Image
import pytest
from scipy.spatial.transform import Rotation

import shapeprior as sp
from shapeprior.files.atomic import atomic_write
from shapeprior.files.reading import as_image, as_mask
from shapeprior.files.writing import write_csv

OBLIQUE = np.eye(4)
OBLIQUE[:3, :3] = Rotation.from_rotvec([0.2, -0.3, 0.1]).as_matrix() @ np.diag([-0.5, 2, 3])
OBLIQUE[:3, 3] = 40, -70, 9


def noise(shape, top=255, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, top + 1, shape).astype(dtype)


@pytest.mark.parametrize(
    "values", [noise((5, 7)), noise((5, 7, 3)), noise((5, 7), 65535, np.uint16)], ids=np.shape
)
def test_a_png_keeps_every_value(values, tmp_path):
    sp.write_image(tmp_path / "a.png", sp.Image(values))
    np.testing.assert_array_equal(PIL.Image.open(tmp_path / "a.png"), values)
    image = sp.read_image(tmp_path / "a.png")
    np.testing.assert_array_equal(image.array, values)
    assert (image.shape, image.unit) == ((5, 7), "px")


@pytest.mark.parametrize("values", [np.full((4, 5), 0.5), np.full((4, 5), 70000), noise((4, 5, 6))])
def test_a_png_refuses_what_it_would_change(values, tmp_path):
    with pytest.raises(sp.InputError, match=r"a\.png"):
        sp.write_image(tmp_path / "a.png", sp.Image(values))
    assert not list(tmp_path.iterdir())


def test_a_photo_is_read_upright(tmp_path):
    upright = np.zeros((32, 16), np.uint8)
    upright[:8, :8] = 255
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(upright)).save(tmp_path / "a.JPG", exif=exif)
    np.testing.assert_allclose(sp.read_image(tmp_path / "a.JPG").array, upright, atol=8)
    np.testing.assert_array_equal(sp.read_mask(tmp_path / "a.JPG").array, upright)


def test_a_palette_gives_a_mask_its_indices_and_an_image_its_colours(tmp_path):
    indices, palette = noise((5, 7), 2), np.array([[9, 9, 9], [128, 0, 0], [0, 128, 0]], np.uint8)
    picture = PIL.Image.fromarray(indices)
    picture.putpalette(palette.tobytes())
    picture.save(tmp_path / "a.png")
    np.testing.assert_array_equal(sp.read_mask(tmp_path / "a.png").array, indices)
    np.testing.assert_array_equal(sp.read_image(tmp_path / "a.png").array, palette[indices])


def test_a_transparent_pixel_is_background(tmp_path):
    inside = noise((5, 7), 1) * 255
    PIL.Image.fromarray(np.dstack([np.full((5, 7, 3), 255, np.uint8), inside])).save(
        tmp_path / "a.png"
    )
    np.testing.assert_array_equal(sp.read_mask(tmp_path / "a.png").array, inside)


@pytest.mark.parametrize("form", ["qform", "sform"])
@pytest.mark.parametrize(
    ("stored", "shape", "spacing", "channels"),
    [
        ((4, 5, 3), (4, 5, 3), (0.5, 2, 3), 1),
        ((4, 5, 6, 1), (4, 5, 6), (0.5, 2, 3), 1),
        ((4, 5, 6, 1, 2), (4, 5, 6), (0.5, 2, 3), 2),
        ((4, 5, 1, 1, 3), (4, 5), (0.5, 2), 3),
        ((4, 5, 1), (4, 5), (0.5, 2), 1),
        ((4, 1, 6), (4, 6), (0.5, 3), 1),
        ((4, 5), (4, 5), (0.5, 2), 1),
    ],
)
def test_a_nifti_result_overlays_its_source(stored, shape, spacing, channels, form, tmp_path):
    source = nibabel.Nifti1Image(noise(stored, dtype=np.int16), None)
    getattr(source, f"set_{form}")(OBLIQUE, code=1)
    source.header["descrip"] = b"a patient"
    source.to_filename(tmp_path / "in.nii")
    image = sp.read_image(tmp_path / "in.nii")
    assert (image.shape, image.channels, image.unit) == (shape, channels, "mm")
    np.testing.assert_allclose(image.spacing, spacing, rtol=1e-5)
    np.testing.assert_array_equal(image.array.ravel(), noise(stored).ravel())

    sp.write_image(tmp_path / "out.nii.gz", image.with_array(noise(shape, 3)))
    saved = nibabel.load(tmp_path / "out.nii.gz")
    np.testing.assert_allclose(saved.affine, OBLIQUE, atol=1e-5)
    np.testing.assert_array_equal(saved.dataobj, noise(shape, 3).reshape(stored[:3]))
    assert saved.header[f"{form}_code"] == 1 and saved.header["descrip"] == b""


def test_micrometres_become_millimetres_and_go_back(tmp_path):
    source = nibabel.Nifti1Image(noise((4, 5, 6)), np.diag([500, 500, 2000, 1]))
    source.header.set_xyzt_units("micron")
    source.to_filename(tmp_path / "in.nii")
    image = sp.read_image(tmp_path / "in.nii")
    np.testing.assert_allclose(image.spacing, [0.5, 0.5, 2])
    sp.write_image(tmp_path / "out.nii", image)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "out.nii").affine, source.affine)


@pytest.mark.parametrize("spacing", [(2, 3), (2, 3, 4)])
def test_an_array_is_saved_as_nifti_with_its_spacing(spacing, tmp_path):
    image = sp.Image(noise((4, 5, 6)), spacing)
    sp.write_image(tmp_path / "a.nii.gz", image)
    back = sp.read_image(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(back.array, image.array)
    np.testing.assert_allclose(back.affine, image.affine, atol=1e-9)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.nii", "a.nii.gz"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_cut_off_file_gets_one_line_that_names_it(name, share, tmp_path):
    path = tmp_path / name
    sp.write_image(path, sp.Image(noise((60, 70))))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(sp.InputError, match=rf"{name} cannot be read.*again\.$"):
        sp.read_image(path)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.full((4, 5), 0.5), "fractional"),
        (np.full((4, 5), -1), "from -1"),
        (np.full((4, 5), np.nan), "NaN"),
        (noise((4, 5, 3)), "channels"),
    ],
)
def test_what_is_no_mask_is_refused(values, cause):
    with pytest.raises(sp.InputError, match=cause):
        as_mask(values)


def test_labels_survive_floats_and_large_values():
    assert as_mask(np.array([[0, 0.9999, 300.0001]])).array.tolist() == [[0, 1, 300]]
    with pytest.raises(sp.InputError, match="infinite"):
        as_image(np.array([[0, np.inf]]))


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def test_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    rows = [{"case": "=1+1", "value": -2.5}, {"case": "\t@a", "value": -1}, {"case": 'é, "b"'}]
    write_csv(tmp_path / "a.csv", ["case", "value"], rows)
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1", "-2.5"], ["'\t@a", "-1"], ['é, "b"', ""]]


def test_real_files_in_two_storage_orders_agree(real_data):
    folder = real_data / "formats"
    one, other = (sp.read_image(folder / f"exif/Landscape_{n}.jpg").as_float() for n in (1, 6))
    assert np.abs(one - other).mean() < 10
    one, other = (sp.read_image(folder / f"nifti/mni{n}.nii.gz") for n in ("LR", "RL"))
    index = np.array([30, 50, 40])
    twin = np.rint(other.grid.to_index(one.grid.to_physical(index))).astype(int)
    assert (twin != index).any() and one.array[tuple(index)] == other.array[tuple(twin)]
