"""Files that other programs wrote."""

import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import SimpleITK

import shapeprior as sp
from shapeprior.files.examples import load_examples
from shapeprior.files.options import ReadOptions


@pytest.fixture(autouse=True)
def _in_the_folder(real_data, monkeypatch):
    monkeypatch.chdir(real_data / "formats")


@pytest.mark.parametrize(
    ("path", "shape", "spacing", "least_shades"),
    [
        ("cmyk/pil_sample_cmyk.jpg", (100, 100, 3), None, 50),
        ("alpha/pil123rgba.png", (150, 162, 3), None, 100),
        ("1bit/capitol.tif", (378, 504), None, 2),
        ("16bit/tiff_16bit_RGB.tiff", (40, 100, 3), None, 257),
        ("stacks/zcyx.tiff", (25, 50, 50, 2), (5.4455e-5, 4.3564e-4, 4.3564e-4), 100),
        (
            "stacks/xyz_8bit__mitotic_plate_calibrated.tiff",
            (6, 263, 263),
            (3e-3, 8.52e-5, 8.52e-5),
            100,
        ),
        ("nifti/nibabel_anatomical.nii", (33, 41, 25), (2, 2, 2), 257),
        ("nifti/nibabel_example4d.nii.gz", (128, 96, 24), (2, 2, 2.2), 257),
        ("nifti/nibabel_someones_epi.nii.gz", (53, 61, 33), (3, 3, 3), 100),
        ("analyze/avg152T1.img.gz", (91, 109, 91), (2, 2, 2), 100),
        ("mgz/brain.mgz", (256, 256, 256), (1, 1, 1), 100),
        ("dicom/mr_hippocampus_series", (32, 51, 35), (1, 1, 1), 100),
        ("dicom/multiframe_emri_small.dcm", (10, 64, 64), None, 257),
    ],
)
def test_an_image_has_its_shape_spacing_and_depth(path, shape, spacing, least_shades):
    image = sp.read_image(path, ReadOptions(time=0))
    assert (image.array.shape, image.unit) == (shape, "mm" if spacing else "px")
    np.testing.assert_allclose(image.spacing, spacing or 1, rtol=1e-3)
    assert len(np.unique(image.array[::2])) >= least_shades


@pytest.mark.parametrize("folder", ["dicom/ct_3slice", "dicom/mr_hippocampus_series"])
def test_a_series_equals_what_itk_reads(folder):
    theirs = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
    ours = sp.read_image(folder)
    np.testing.assert_array_equal(ours.array, SimpleITK.GetArrayFromImage(theirs))
    expected = np.multiply(theirs.TransformIndexToPhysicalPoint((9, 5, 2)), (-1, -1, 1))
    np.testing.assert_allclose(ours.grid.to_physical((2, 5, 9)), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("mask", "image", "label", "low", "high"),
    [
        ("dicom/ct_3slice_liver_seg.nrrd", "dicom/ct_3slice", 1, 0, 200),
        ("nrrd/Segmentation.seg.nrrd", "nrrd/CTChest4.nrrd", 5, -1000, -500),
        (*(f"metaimage/3DCT_lung_baseline_{end}.mha" for end in ("mask", "small")), 1, -1024, -500),
    ],
)
def test_an_organ_has_its_hounsfield_values(mask, image, label, low, high):
    (example,) = load_examples(mask, image)
    fits, inside = (low <= example.image.array) & (example.image.array <= high), example.mask.array
    shares = [fits[np.flip(inside, axes) == label].mean() for axes in ((), 1, 2)]
    assert shares[0] > max(0.8, *shares[1:])


@pytest.mark.parametrize(
    ("mask", "image"), [("16bit/mask2d", "16bit/img2d"), ("stacks/mask3d", "stacks/img3d")]
)
def test_nuclei_are_brighter_than_their_background(mask, image):
    (example,) = load_examples(f"{mask}.tif", f"{image}.tif")
    inside, values = example.mask.array > 0, example.image.array
    assert len(np.unique(example.mask.array)) > 50
    assert np.mean(values[inside] > np.median(values[~inside])) > 0.9


def test_a_jpeg_mask_and_a_dark_mask_give_one_object_clear_of_the_corners():
    hand = "inverted_bmp_mask/1_P_hgr1_id01_1"
    for mask, image in ("jpeg_mask", "jpeg_mask"), (f"{hand}.bmp", f"{hand}.jpg"):
        values = load_examples(mask, image)[0].mask.array
        assert np.unique(values).tolist() == [0, 255] and 0.1 < np.mean(values > 0) < 0.4
        assert not values[0, 0] and not values[-1, -1]


def test_polygons_agree_with_the_palette_mask_made_from_them():
    path = "voc/SegmentationClass/2011_000003.png"
    indices = sp.read_mask(path).array
    np.testing.assert_array_equal(indices, PIL.Image.open(path))
    (example,) = load_examples("labelme", "labelme", options=ReadOptions(classes=("person",)))
    ours, theirs = example.mask.array == 1, indices == 15
    assert 2 * np.sum(ours & theirs) / (ours.sum() + theirs.sum()) > 0.98


def test_run_lengths_have_the_area_that_the_file_states():
    path = next(Path("coco_rle").glob("*.json"))
    stated = [
        a["area"] for a in json.loads(path.read_text())["annotations"] if a["category_id"] == 1
    ]
    examples = load_examples(path, "coco_rle", options=ReadOptions(classes=("person",)))
    assert sum(int(example.mask.array.sum()) for example in examples) == sum(stated)
