"""Stacks and scans, against the libraries that people overlay them with."""

import struct
import subprocess
import sys
import zlib

import imagecodecs
import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from scipy.spatial.transform import Rotation

import shapeprior as sp
from shapeprior.files.examples import load_examples
from shapeprior.files.listing import list_cases
from shapeprior.files.options import ReadOptions
from shapeprior.files.pairing import comparable

VALUES = np.random.default_rng(0).integers(0, 60, (6, 7, 8)).astype(np.uint8)  # (z, y, x)
INSIDE = np.pad(np.triu(np.ones((3, 4, 4), np.uint8)), ((1, 2), (1, 2), (1, 3)))


def scan(values=VALUES, vector=False):
    image = SimpleITK.GetImageFromArray(values, vector)
    image.SetSpacing((0.5, 0.8, 3))
    image.SetOrigin((400, -70, 9))
    image.SetDirection(Rotation.from_rotvec([0.2, -0.3, 0.1]).as_matrix().ravel())
    return image


def itk_save(path, image, **fields):
    for key, value in fields.items():
        image.SetMetaData(key, str(value))
    SimpleITK.WriteImage(image, path)
    return path


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.nii.gz", "a.hdr"])
def test_a_scan_is_in_ras_and_its_result_overlays_it(name, tmp_path):
    source = scan()
    itk_save(tmp_path / name, source)
    (case,) = list_cases(tmp_path)
    assert set(case.files) == set(tmp_path.iterdir())
    image = sp.read_image(case)
    for index in (0, 0, 0), (7, 2, 1), (3, 6, 5):
        ras = np.multiply(source.TransformIndexToPhysicalPoint(index), (-1, -1, 1))
        found = image.grid.to_index(ras)
        np.testing.assert_allclose(found, np.rint(found), atol=1e-3)
        assert image.array[tuple(np.rint(found).astype(int))] == source[index]
    for extension in case.result_extension, ".nii", ".mha":
        sp.write_image(tmp_path / f"out{extension}", image)
        saved = SimpleITK.ReadImage(tmp_path / f"out{extension}")
        np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(saved), VALUES)
        for getter in "GetOrigin", "GetSpacing", "GetDirection":
            np.testing.assert_allclose(getattr(saved, getter)(), getattr(source, getter)(), 1e-5)


def test_an_mgz_keeps_its_affine_and_large_labels(tmp_path):
    affine = np.array([[-1, 0, 0, 9], [0, 0, 2, -5], [0, -3, 0, 7], [0, 0, 0, 1.0]])
    nibabel.MGHImage(VALUES, affine).to_filename(tmp_path / "a.mgz")
    sp.write_image(
        tmp_path / "b.mgz", sp.read_image(tmp_path / "a.mgz").with_array(INSIDE * np.uint16(40000))
    )
    saved = nibabel.load(tmp_path / "b.mgz")
    np.testing.assert_allclose(saved.affine, affine, atol=1e-5)
    np.testing.assert_array_equal(saved.dataobj, INSIDE * np.uint16(40000))


def test_an_nrrd_in_ras_micrometres(tmp_path):
    header = (
        "NRRD0004\ntype: uint8\ndimension: 3\nspace: right-anterior-superior\nsizes: 8 7 6\n"
        'space directions: (2,0,0) (0,3,0) (0,0,4)\nspace units: "um" "um" "um"\nencoding: raw\n'
        "space origin: (10,20,30)\n\n"
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + VALUES.tobytes())
    image = sp.read_image(tmp_path / "a.nrrd")
    np.testing.assert_allclose(image.grid.to_physical((1, 0, 2)), [0.014, 0.02, 0.034])
    sp.write_image(tmp_path / "b.nrrd", image)
    np.testing.assert_allclose(sp.read_image(tmp_path / "b.nrrd").affine, image.affine)
    assert SimpleITK.ReadImage(tmp_path / "b.nrrd").GetSpacing() == pytest.approx((2, 3, 4))


@pytest.mark.parametrize("name", ["a.nii", "a.mha"])
def test_time_points_need_a_choice(name, tmp_path):
    path = itk_save(tmp_path / name, SimpleITK.JoinSeries(scan(), scan(INSIDE)))
    with pytest.raises(sp.InputError, match=r"2 time points.*--time"):
        sp.read_image(path)
    assert sp.read_image(path, ReadOptions(time=1)).array.sum() == INSIDE.sum()
    both = sp.read_image(path, ReadOptions(axes="XYZC"))
    assert both.array.sum(axis=(0, 1, 2)).tolist() == [VALUES.sum(), INSIDE.sum()]


def test_a_nifti_whose_forms_mirror_each_other_needs_a_choice(tmp_path):
    source = nibabel.Nifti1Image(VALUES, np.diag([2, 2, 2, 1]))
    source.set_qform(np.diag([-2, 2, 2, 1]), 1, update_affine=False)
    source.to_filename(tmp_path / "a.nii")
    with pytest.raises(sp.InputError, match=r"left and right.*--nifti-form"):
        sp.read_image(tmp_path / "a.nii")
    for form, step in ("sform", 2), ("qform", -2):
        assert sp.read_image(tmp_path / "a.nii", ReadOptions(nifti_form=form)).affine[0, 0] == step


def segments(*described):
    keys = ("Name", "Layer", "LabelValue")
    rows = enumerate(described)
    return {f"Segment{n}_{k}": v for n, row in rows for k, v in zip(keys, row, strict=True)}


def test_slicer_layers_merge_unless_they_overlap(tmp_path):
    names = segments(("liver", 0, 1), ("cyst", 1, 1))
    apart = scan(np.stack([INSIDE, 1 - INSIDE], -1), True)
    path = itk_save(tmp_path / "a.seg.nrrd", apart, **names)
    np.testing.assert_array_equal(sp.read_mask(path).array, 2 - INSIDE)
    itk_save(path, scan(np.stack([INSIDE, INSIDE[::-1]], -1), True), **names)
    with pytest.raises(sp.InputError, match=r"'liver' and 'cyst' overlap.*--layer"):
        sp.read_mask(path)
    for options in ReadOptions(layer=1), ReadOptions(classes=("Cyst",)):
        np.testing.assert_array_equal(sp.read_mask(path, options).array, INSIDE[::-1])


def test_a_segment_keeps_its_label_when_files_number_it_differently(tmp_path):
    both = segments(("left", 0, 1), ("right", 0, 2)), segments(("Right", 0, 1), ("left", 0, 2))
    values = INSIDE * (1 + (VALUES > 30)).astype(np.uint8)
    itk_save(tmp_path / "a.seg.nrrd", scan(values), **both[0])
    itk_save(tmp_path / "b.seg.nrrd", scan((3 - values) * INSIDE), **both[1])
    first, second = load_examples(tmp_path)
    np.testing.assert_array_equal([first.mask.array, second.mask.array], [values, values])
    ours, _ = comparable(*(sp.read_mask(tmp_path / f"{n}.seg.nrrd") for n in "ba"))
    np.testing.assert_array_equal(ours.array, values)


def test_a_cropped_mask_in_another_format_lands_where_it_was_drawn(tmp_path):
    mask = itk_save(tmp_path / "mask.nii", scan(INSIDE)[1:6, 1:5, 1:4])
    image = itk_save(tmp_path / "image.nrrd", scan())
    np.testing.assert_array_equal(load_examples(mask, image)[0].mask.array, INSIDE)
    too_much = sp.read_image(image).with_array(np.ones_like(INSIDE))
    ours, theirs = comparable(too_much, sp.read_mask(mask))
    assert (ours.array.sum(), theirs.array.sum()) == (INSIDE.size, INSIDE.sum())


def test_a_mask_that_lost_its_geometry_is_not_shifted(tmp_path):
    source = SimpleITK.GetImageFromArray(VALUES)
    source.SetOrigin((-1, 0, 0))
    image = itk_save(tmp_path / "image.nii", source)
    mask = itk_save(tmp_path / "mask.mha", SimpleITK.GetImageFromArray(INSIDE))
    with pytest.raises(sp.InputError, match=r"another origin.*--mask-grid"):
        load_examples(mask, image)
    for how, expected in ("index", INSIDE), ("position", np.roll(INSIDE, 1, 2)):
        (example,) = load_examples(mask, image, options=ReadOptions(mask_grid=how))
        np.testing.assert_array_equal(example.mask.array.T, expected)


def test_a_nifti_mask_of_a_square_picture_is_not_transposed(tmp_path):
    inside, picture, mask = INSIDE[2, :, :7], tmp_path / "a.png", tmp_path / "a.nii"
    sp.write_image(picture, sp.Image(VALUES[0, :, :7]))
    itk_save(mask, SimpleITK.GetImageFromArray(inside[None]))
    np.testing.assert_array_equal(load_examples(mask, picture)[0].mask.array, inside)
    nibabel.Nifti1Image(inside, np.eye(4)).to_filename(mask)
    np.testing.assert_array_equal(load_examples(mask, picture)[0].mask.array, inside)
    nibabel.Nifti1Image(inside, np.diag([1, -1, 1, 1])).to_filename(mask)
    with pytest.raises(sp.InputError, match="either order"):
        load_examples(mask, picture)


def test_a_stack_keeps_its_spacing_and_channels(tmp_path):
    both = np.stack([VALUES, INSIDE], axis=1)
    imagej = {"axes": "ZCYX", "unit": "micron", "spacing": 3}
    tifffile.imwrite(tmp_path / "a.tif", both, imagej=True, resolution=(4, 2), metadata=imagej)
    ome = {"axes": "CZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 3}
    tifffile.imwrite(tmp_path / "b.ome.tif", both.swapaxes(0, 1), metadata=ome)
    for case in list_cases(tmp_path):
        image = sp.read_image(case)
        np.testing.assert_array_equal(image.array, np.moveaxis(both, 1, -1))
        sp.write_image(tmp_path / f"out{case.result_extension}", image.with_array(INSIDE))
        saved = sp.read_mask(tmp_path / "out.tif")
        np.testing.assert_array_equal(saved.array, INSIDE)
        np.testing.assert_allclose([image.spacing, saved.spacing], [[3e-3, 5e-4, 2.5e-4]] * 2)
        np.testing.assert_array_equal(sp.read_image(case, ReadOptions(channel=1)).array, INSIDE)


def test_pages_are_slices_unless_they_are_marked_otherwise(tmp_path):
    path = tmp_path / "a.tif"
    for plane in VALUES:
        tifffile.imwrite(path, plane, append=True)
    np.testing.assert_array_equal(sp.read_image(path).array, VALUES)
    for axes in "TYX", "CYX":
        tifffile.imwrite(path, VALUES, imagej=True, metadata={"axes": axes})
        with pytest.raises(sp.InputError, match="--axes ZYX"):
            sp.read_image(path)
        assert sp.read_image(path, ReadOptions(axes="zyx")).shape == VALUES.shape


def test_dpi_is_no_spacing_and_given_spacing_fills_only_a_gap(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VALUES[0], resolution=(300, 300), resolutionunit="INCH")
    assert sp.read_image(tmp_path / "a.tif").unit == "px"
    assert list_cases(tmp_path)[0].result_extension == ".png"
    (tmp_path / "sizes.csv").write_text("Case;X;Y\nA.tif;0,5;2\n")
    for given in ReadOptions((2000, 500), "µm"), ReadOptions(tmp_path / "sizes.csv"):
        image = sp.read_image(tmp_path / "a.tif", given)
        assert (image.spacing.tolist(), image.unit) == ([2, 0.5], "mm")
        sized = sp.read_image(itk_save(tmp_path / "b.mha", scan()), given)
        np.testing.assert_allclose(sized.spacing, [3, 0.8, 0.5])


@pytest.mark.parametrize("channels", [3, 4])
def test_colour_keeps_sixteen_bits(channels, tmp_path):
    values = np.random.default_rng(0).integers(0, 65536, (5, 7, channels), np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", compression="lzw")
    for name in "a.png", "a.tif":
        np.testing.assert_array_equal(sp.read_image(tmp_path / name).array, values[..., :3])


def test_cmyk_becomes_rgb(tmp_path):
    inks = np.array([[[0, 255, 255, 0], [0, 0, 0, 255]]] * 2, np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", inks, photometric="separated")
    assert sp.read_image(tmp_path / "a.tif").array[0].tolist() == [[255, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("name", ["a.tif", "pages.tif", "a.nrrd", "a.mha", "a.mgz"])
@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_a_cut_off_volume_is_refused(name, share, tmp_path):
    path, values = tmp_path / name, np.random.default_rng(0).integers(0, 255, (9, 40, 50), np.uint8)
    if name == "pages.tif":
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(values), path)
    else:
        sp.write_image(path, sp.Image(values))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(sp.InputError, match=rf"{name} cannot be read [^\n]*again\.$"):
        sp.read_image(path)


def test_an_enormous_image_is_refused_from_its_header(tmp_path):
    """None of these files holds its pixels, so any attempt to read them gives another error."""
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    (tmp_path / "b.nrrd").write_text(
        "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\n"
    )
    sp.write_image(tmp_path / "c.png", sp.Image(VALUES[0]))
    data = (tmp_path / "c.png").read_bytes()
    chunk = b"IHDR" + struct.pack(">II", 90000, 90000) + data[24:29]
    (tmp_path / "c.png").write_bytes(data[:12] + chunk + zlib.crc32(chunk).to_bytes(4) + data[33:])
    tifffile.imwrite(tmp_path / "d.tif", VALUES[0], metadata=None)
    with tifffile.TiffFile(tmp_path / "d.tif", mode="r+") as file:
        for tag in "ImageWidth", "ImageLength", "RowsPerStrip":
            file.pages[0].tags[tag].overwrite(60000)
    (tmp_path / "e.json").write_text('{"shapes": [], "imageHeight": 99999, "imageWidth": 99999}')
    for case in list_cases(tmp_path, masks=True):
        with pytest.raises(sp.InputError, match="limit"):
            sp.read_mask(case)


@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e300])
def test_a_pixel_that_is_no_number_needs_a_replacement(bad, tmp_path):
    path = itk_save(tmp_path / "a.nrrd", scan(np.where(INSIDE, bad, 5.0)))
    with pytest.raises(sp.InputError, match=rf"{INSIDE.sum()} value.*--nan"):
        sp.read_image(path)
    np.testing.assert_array_equal(sp.read_image(path, ReadOptions(nan=4)).array, 5 - INSIDE)


def test_a_png_loads_no_other_reader(tmp_path):
    sp.write_image(tmp_path / "a.png", sp.Image(INSIDE[2] * np.uint8(255)))
    heavy = {"SimpleITK", "tifffile", "nibabel", "pydicom", "imagecodecs", "scipy", "numba"}
    code = (
        "import sys; from shapeprior.files import examples, exports, writing;"
        f"examples.load_examples('.', '.'); print(*{heavy} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b""
