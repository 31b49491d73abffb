"""The same scan, stored another way, gives the same outline in physical space.

The files are written and the results read back by nibabel, SimpleITK and pydicom alone.
"""

from functools import cache

import nibabel
import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK
import tifffile
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from nibabel.affines import apply_affine
from scipy.spatial.transform import Rotation

import shapeprior as sp
from shapeprior.cohort.synthetic import photograph, worm
from shapeprior.files.listing import list_cases

SHAPE, SPACING = (40, 36, 14), (1.0, 1.0, 2.5)
AFFINE = np.diag([*SPACING, 1])
FLIP = np.diag([-1, -1, 1, 1])


def pair(seed, affine=AFFINE):
    """Two organs that look alike: 1 on the left, and 2, bent towards it, on the right."""
    rng = np.random.default_rng(seed)
    points = apply_affine(affine, np.moveaxis(np.indices(SHAPE), 0, -1))
    points -= points.mean(axis=(0, 1, 2)) + rng.uniform(-1.5, 1.5, 3)
    x, y, z = np.moveaxis(points / rng.uniform(0.93, 1.05, 3), -1, 0)
    mask = (((x + 9) / 6) ** 2 + (y / 9) ** 2 + ((z - 2) / 9) ** 2 < 1).astype(np.uint8)
    mask[((x - 10 + y**2 / 40) / 5.5) ** 2 + (y / 12) ** 2 + (z / 11) ** 2 < 1] = 2
    return mask, photograph(mask > 0, rng)


def dice(ours, theirs):
    labels = np.unique(theirs[theirs > 0])
    shared = [2 * np.sum((ours == k) & (theirs == k)) for k in labels]
    return min(shared / np.array([np.sum(ours == k) + np.sum(theirs == k) for k in labels]))


@cache
def volume_model(scale=1.0):
    masks, images = zip(*map(pair, range(6)), strict=True)
    placed = ([sp.Image(a, np.multiply(SPACING, scale)) for a in part] for part in (masks, images))
    return sp.learn(*placed, network=False, jobs=1)


@cache
def reference():
    truth, values = pair(99)
    found = volume_model().segment(sp.Image(values, SPACING)).mask
    assert dice(found, truth) > 0.85
    return values, found


def save_nifti(folder, values, affine, form="sform", unit="mm", trailing=False):
    image = nibabel.Nifti1Image(values[..., None] if trailing else values, None)
    stated = np.diag([*[{"mm": 1, "micron": 1000, "meter": 1e-3}[unit]] * 3, 1]) @ affine
    getattr(image, f"set_{form}")(stated, code=1)
    image.header.set_zooms([*np.linalg.norm(stated[:3, :3], axis=0), 1][: image.ndim])
    image.header.set_xyzt_units(unit)
    image.to_filename(folder / "a.nii.gz")


def save_itk(path, values, affine):
    lps, image = (FLIP @ affine)[:3], SimpleITK.GetImageFromArray(values.T)
    spacing = np.linalg.norm(lps[:, :3], axis=0)
    image.SetSpacing(spacing), image.SetOrigin(lps[:, 3])
    image.SetDirection((lps[:, :3] / spacing).ravel())
    SimpleITK.WriteImage(image, path)


def save_dicom(folder, values, affine):
    lps, slope = (FLIP @ affine)[:3], float(f"{np.ptp(values) / 60000:.4g}")
    spacing, low = np.linalg.norm(lps[:, :2], axis=0), float(f"{values.min() - 99 * slope:.7g}")
    for index, plane in enumerate(values.T):
        dataset = pydicom.Dataset()
        dataset.SOPClassUID, dataset.SeriesInstanceUID = pydicom.uid.MRImageStorage, "1.2"
        dataset.ImagePositionPatient = (lps @ (0, 0, index, 1)).round(5).tolist()
        dataset.ImageOrientationPatient = (lps[:, :2] / spacing).T.ravel().round(7).tolist()
        dataset.PixelSpacing = spacing[::-1].round(7).tolist()
        dataset.RescaleSlope, dataset.RescaleIntercept = slope, low
        dataset.set_pixel_data(np.rint((plane - low) / slope).astype("u2"), "MONOCHROME2", 16)
        dataset.save_as(folder / f"{index}.dcm", enforce_file_format=True)


SAVERS = {
    "sform": save_nifti,
    "qform": lambda *data: save_nifti(*data, form="qform"),
    "micrometres": lambda *data: save_nifti(*data, unit="micron"),
    "metres, one time point": lambda *data: save_nifti(*data, unit="meter", trailing=True),
    "mgz": lambda to, v, a: nibabel.MGHImage(v.astype("f4"), a).to_filename(to / "a.mgz"),
    "nrrd": lambda to, *data: save_itk(to / "a.nrrd", *data),
    "metaimage": lambda to, *data: save_itk(to / "a.mhd", *data),
    "dicom": save_dicom,
}
DEPTHS = [
    lambda values: values,
    lambda values: values * np.uint16(257),
    lambda values: values.astype(np.int16) * 4 - 1000,
    lambda values: values * np.float32(1e-5),
    lambda values: values * 1e6,
]


def load_result(path):
    if path.suffix in (".nrrd", ".mha"):
        SimpleITK.WriteImage(SimpleITK.ReadImage(path), path := path.with_suffix(".nii"))
    saved = nibabel.load(path)
    unit = "mm" if path.suffix == ".mgz" else saved.header.get_xyzt_units()[0]
    scale = {"mm": 1, "micron": 1e-3, "meter": 1e3}[unit]
    return np.asarray(saved.dataobj), np.diag([*[scale] * 3, 1]) @ saved.affine


@pytest.mark.parametrize("saver", SAVERS)
@settings(max_examples=4, phases=[Phase.generate])
@given(st.integers(0, 10_000))
def test_a_volume_stored_another_way(saver, tmp_path_factory, seed):
    (values, expected), rng = reference(), np.random.default_rng([seed, len(saver)])
    affine = AFFINE.copy()
    affine[:3, 3] = rng.uniform(-1, 1, 3) * rng.choice([1, 100, 5000])
    if saver == "sform":
        affine[:3, :3] += rng.uniform(-2e-3, 2e-3, (3, 3))
    order = np.stack([rng.permutation(3), rng.choice([-1, 1], 3)], axis=1)
    stored = nibabel.orientations.apply_orientation(DEPTHS[rng.integers(5)](values), order)
    folder = tmp_path_factory.mktemp("scan")
    SAVERS[saver](folder, stored, affine @ nibabel.orientations.inv_ornt_aff(order, SHAPE))

    (case,) = list_cases(folder)
    result, path = volume_model().segment(case), folder / f"out{case.result_extension}"
    sp.write_image(path, result.image.with_array(result.mask))
    found, found_affine = load_result(path)
    indices = apply_affine(np.linalg.solve(found_affine, affine), np.indices(SHAPE).T).T
    np.testing.assert_allclose(indices, np.rint(indices), atol=0.01)
    found = found[tuple(np.rint(indices).astype(int))]
    # Registration magnifies rounding into a few voxels, which is up to 1% of the smaller label.
    assert np.mean([dice(found == label, expected == label) for label in (1, 2)]) >= 0.99
    assert dice(found, expected) >= 0.985


def test_a_model_of_a_microscopic_object_is_as_accurate():
    # Training magnifies rounding, so two models are compared by their errors, not their masks.
    (values, expected), truth = reference(), pair(99)[0]
    found = volume_model(1e-4).segment(sp.Image(values, np.multiply(SPACING, 1e-4))).mask
    assert dice(found, truth) > dice(expected, truth) - 0.02


@pytest.mark.parametrize("turn", [(0.2, 0, 0), (0.1, -0.15, 0.2)])
def test_an_oblique_scan_of_thick_slices_keeps_left_and_right(turn):
    affine = np.diag([-1.0, 1, 3.5, 1])
    affine[:3, :3] = Rotation.from_rotvec(turn).as_matrix() @ affine[:3, :3]
    truth, values = pair(99, affine)
    assert dice(volume_model().segment(sp.Image(values, affine=affine)).mask, truth) > 0.85


@cache
def picture_case():
    rng = np.random.default_rng(0)
    *masks, truth = (worm(bend, size=64) for bend in (0, 0.2, 0.4, 0.6, 0.8, 1, 0.5))
    model = sp.learn(masks, [photograph(mask, rng) for mask in masks], network=False, jobs=1)
    values = photograph(truth, rng)
    found = model.segment(values).mask
    assert dice(found, truth) > 0.85
    return model, values, found


def save_turned(path, values):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(values)).save(path, exif=exif)


PICTURES = {
    "rgb.png": lambda path, v: PIL.Image.fromarray(v).convert("RGB").save(path),
    "rgba.tif": lambda path, v: PIL.Image.fromarray(v).convert("RGBA").save(path),
    "palette.gif": lambda path, v: PIL.Image.fromarray(v).save(path),
    "deep.png": lambda path, v: PIL.Image.fromarray(v * np.uint16(257)).save(path),
    "float.tif": lambda path, v: tifffile.imwrite(path, v / np.float32(255)),
    "white is zero.tif": lambda path, v: tifffile.imwrite(path, ~v, photometric="miniswhite"),
    "turned.png": save_turned,
}


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_stored_another_way(name, tmp_path):
    model, values, expected = picture_case()
    PICTURES[name](tmp_path / name, values)
    assert dice(model.segment(tmp_path / name).mask, expected) >= 0.99


@settings(max_examples=12)
@given(st.booleans(), st.tuples(*[st.sampled_from([-1, 1])] * 2), st.floats(-5000, 5000))
def test_one_slice_stored_another_way(tmp_path_factory, swapped, signs, origin):
    model, values, expected = picture_case()
    order = np.array([[int(swapped), signs[0]], [int(not swapped), signs[1]], [2, 1]])
    affine = nibabel.orientations.inv_ornt_aff(order, (*values.shape, 1))
    affine[:3, 3] += origin
    stored, wanted = (
        nibabel.orientations.apply_orientation(a[..., None], order) for a in (values, expected)
    )
    folder = tmp_path_factory.mktemp("slice")
    save_nifti(folder, stored, affine)
    assert dice(model.segment(folder / "a.nii.gz").mask, wanted[..., 0]) >= 0.99
