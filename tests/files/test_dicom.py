import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom.dataset import Dataset
from scipy.spatial.transform import Rotation

import shapeprior as sp
from shapeprior.files.examples import load_examples
from shapeprior.files.listing import list_cases
from shapeprior.files.options import ReadOptions

VALUES = np.random.default_rng(0).integers(0, 4000, (5, 6, 7)).astype(np.uint16)
ACROSS, DOWN, NORMAL = Rotation.from_rotvec([0.3, -0.2, 0.4]).as_matrix().T.round(7)
ORIGIN = np.array([-120, 80, 1500.0])


def item(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return dataset


def save(path, pixels, shown="MONOCHROME2", **fields):
    dataset = item(**{"SOPClassUID": pydicom.uid.CTImageStorage, "Modality": "CT", **fields})
    dataset.set_pixel_data(pixels, shown, 16)
    path.parent.mkdir(exist_ok=True, parents=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def save_series(folder, values=VALUES, step=2.5 * NORMAL, number=1, tag="", order=1, **fields):
    """Name the files out of order and with no extension, as scanners do."""
    return [
        save(
            folder / f"IM{number}{tag}.{index * 3 % 5}",
            plane,
            SeriesInstanceUID=f"1.2.{number}",
            SeriesNumber=number,
            InstanceNumber=10 + order * index,
            ImagePositionPatient=(ORIGIN + index * step).round(5).tolist(),
            ImageOrientationPatient=[*ACROSS, *DOWN],
            PixelSpacing=[0.8, 0.5],
            SliceThickness=9,
            **fields,
        )
        for index, plane in enumerate(values)
    ]


def corner(step):
    """The RAS position of the index (4, 5, 6)."""
    return (ORIGIN + 4 * step + 5 * 0.8 * DOWN + 6 * 0.5 * ACROSS) * (-1, -1, 1)


@pytest.mark.parametrize("step", [2.5 * NORMAL, 2.5 * NORMAL + 0.7 * DOWN], ids=["plain", "tilted"])
def test_a_series_is_one_volume_by_position_and_its_result_overlays_it(step, tmp_path):
    files = save_series(tmp_path / "p.1", step=step, order=-1, RescaleSlope=2, RescaleIntercept=-9)
    (tmp_path / "p.1" / "copy").write_bytes(files[2].read_bytes())
    (case,) = list_cases(tmp_path)
    assert (case.name, case.result_extension) == ("p.1", ".nii.gz")
    image = sp.read_image(case)
    np.testing.assert_array_equal(image.array, 2.0 * VALUES - 9)
    np.testing.assert_allclose(image.grid.to_physical((4, 5, 6)), corner(step), atol=1e-3)

    sp.write_image(tmp_path / "out.nii.gz", image)
    saved = nibabel.load(tmp_path / "out.nii.gz")
    np.testing.assert_allclose((saved.affine @ (6, 5, 4, 1))[:3], corner(step), atol=1e-3)
    ours, theirs = SimpleITK.ReadImage(tmp_path / "out.nii.gz"), SimpleITK.ReadImage(files)
    np.testing.assert_array_equal(*map(SimpleITK.GetArrayFromImage, (ours, theirs)))
    ends = (each.TransformIndexToPhysicalPoint((6, 5, 4)) for each in (ours, theirs))
    np.testing.assert_allclose(*ends, atol=1e-2)


def test_several_series_need_a_choice(tmp_path):
    save_series(tmp_path, SeriesDescription="T1")
    save_series(tmp_path, VALUES + 1, number=7, SeriesDescription="T2 Flair")
    with pytest.raises(sp.InputError, match=r"2 DICOM series.*7 T2 Flair.*--series"):
        sp.read_image(tmp_path)
    for name in "7", "t2 flair", "1.2.7":
        image = sp.read_image(tmp_path, ReadOptions(series=name))
        np.testing.assert_array_equal(image.array, VALUES + 1)


def test_repeated_positions_are_time_points(tmp_path):
    save_series(tmp_path, VALUES + 1, tag="a", TemporalPositionIdentifier=2)
    save_series(tmp_path, tag="b", TemporalPositionIdentifier=1)
    with pytest.raises(sp.InputError, match="--time"):
        sp.read_image(tmp_path)
    np.testing.assert_array_equal(sp.read_image(tmp_path, ReadOptions(time=1)).array, VALUES + 1)


def test_a_missing_or_cut_off_slice_is_refused(tmp_path):
    files = save_series(tmp_path)
    files[1].unlink()
    with pytest.raises(sp.InputError, match=r"slice is missing.*2\.5 mm to 5 mm"):
        sp.read_image(tmp_path)
    files[0].write_bytes(files[0].read_bytes()[:400])
    with pytest.raises(sp.InputError, match="cannot be read"):
        sp.read_image(tmp_path)


def test_the_frames_of_one_file_are_ordered_by_position(tmp_path):
    order = [3, 0, 4, 1, 2]
    places = [(ORIGIN + 2 * n * NORMAL).round(5).tolist() for n in order]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[*ACROSS, *DOWN])],
        PixelMeasuresSequence=[item(PixelSpacing=[0.8, 0.5])],
    )
    each = [item(PlanePositionSequence=[item(ImagePositionPatient=place)]) for place in places]
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": each}
    image = sp.read_image(save(tmp_path / "a.dcm", VALUES[order], **groups))
    np.testing.assert_array_equal(image.array, VALUES)
    np.testing.assert_allclose(image.grid.to_physical((4, 5, 6)), corner(2 * NORMAL), atol=1e-3)


def test_radiographs_are_pictures_each_as_a_viewer_shows_it(tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.dcm", VALUES[0], "MONOCHROME1", ImagerPixelSpacing=[0.2, 0.1])
    cases = list_cases(tmp_path)
    assert [case.name + case.result_extension for case in cases] == ["a.png", "b.png"]
    image = sp.read_image(cases[0])
    np.testing.assert_allclose(image.affine, np.diag([0.2, 0.1, 1]))
    assert np.corrcoef(image.array.ravel(), VALUES[0].ravel())[0, 1] == pytest.approx(-1)


def test_a_stack_drawn_on_slices_numbered_downwards_is_not_flipped(tmp_path):
    save_series(tmp_path / "scan", order=-1)
    inside = (VALUES > 3000).astype(np.uint8)
    sp.write_image(tmp_path / "mask.tif", sp.Image(inside[::-1]))
    with pytest.raises(sp.InputError, match="--mask-grid stored"):
        load_examples(tmp_path / "mask.tif", tmp_path / "scan")
    options = ReadOptions(mask_grid="stored")
    (example,) = load_examples(tmp_path / "mask.tif", tmp_path / "scan", options=options)
    np.testing.assert_array_equal(example.mask.array, inside)
