import csv

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from shapeprior.cli.main import main
from shapeprior.cohort.registering import register_files
from shapeprior.deform.simulation import simulate
from shapeprior.grid.errors import InputError
from shapeprior.grid.pose import rotation_matrix


def save_pair(folder, shape, fixed_name, moving_name):
    """Write a fixed and a moving image, which differ in size and geometry, and `labels`."""
    noise = gaussian_filter(np.random.default_rng(0).standard_normal(shape), 2.5).squeeze()
    moving = np.interp(noise, (noise.min(), noise.max()), (0, 255))
    fixed = simulate(moving, 1)[0][0].reshape(shape)[..., 2:-1]
    moving = moving.reshape(shape)
    labels = "labels" + moving_name[moving_name.index(".") :]
    for name, values in {
        fixed_name: fixed,
        moving_name: moving,
        labels: 7 * (moving > 128),
    }.items():
        image, own = sitk.GetImageFromArray(values.astype(np.uint8)), name == fixed_name
        if not name.endswith(".png"):
            angles = [0.1 * own] if len(shape) == 2 else [0, 0.05 * own * (shape[0] > 1), 0.1]
            image.SetDirection(rotation_matrix(angles).ravel().tolist())
            image.SetSpacing((1.1, 0.9, 1.5)[: len(shape)])
            image.SetOrigin((30.0 * own, -4.0, 7.0)[: len(shape)])
        sitk.WriteImage(image, folder / name)
    return folder / fixed_name, folder / moving_name, folder / labels


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["register", *map(str, arguments)])
    return stop.value.code


def resampled(moving, fixed, field, interpolator=sitk.sitkLinear):
    transform = sitk.DisplacementFieldTransform(sitk.ReadImage(field))
    images = sitk.ReadImage(moving), sitk.ReadImage(fixed)
    return sitk.GetArrayFromImage(
        sitk.Resample(*images, transform, interpolator, 0, sitk.sitkFloat32)
    )


@pytest.mark.parametrize(
    ("shape", "fixed_name", "moving_name"),
    [
        ((40, 50), "f.png", "m.png"),
        ((40, 50), "f.nii.gz", "m.mha"),
        ((1, 40, 50), "f.nii.gz", "m.nii.gz"),
        ((18, 22, 26), "f.nii.gz", "m.nii.gz"),
        ((18, 22, 26), "f.nrrd", "m.nii.gz"),
    ],
)
def test_simpleitk_applies_the_saved_fields_alike(tmp_path, shape, fixed_name, moving_name):
    fixed, moving, labels = save_pair(tmp_path, shape, fixed_name, moving_name)
    out = tmp_path / "out"
    assert run(fixed, moving, "-o", out, "--moving-labels", labels) == 0

    def read(path):
        return sitk.GetArrayFromImage(sitk.ReadImage(path))

    warped, field = read(next(out.glob("warped.*"))), out / "displacement.mha"
    tolerance = 0.51 if fixed.suffix == ".png" else 0.02
    np.testing.assert_allclose(resampled(moving, fixed, field), warped, atol=tolerance)
    assert np.median(np.abs(warped - read(fixed).astype(float))) < 2
    carried = resampled(labels, fixed, field, sitk.sitkNearestNeighbor)
    assert np.mean(carried == read(next(out.glob("warped_labels.*")))) > 0.97
    back = resampled(fixed, moving, out / "inverse_displacement.mha")
    assert np.median(np.abs(back - read(moving))) < 3


def test_points_keep_their_names(tmp_path):
    fixed, moving, _ = save_pair(tmp_path, (40, 50), "f.png", "m.png")
    points = tmp_path / "points.csv"
    points.write_text("name,row,column\ntip,20,25\n")
    found = register_files(fixed, moving, tmp_path, moving_points=points)
    (row,) = csv.DictReader((tmp_path / "warped_points.csv").read_text().splitlines())
    back = found.forward.map_points([float(row["row"]), float(row["column"])])
    assert row["name"] == "tip" and back == pytest.approx([20, 25], abs=0.1)
    for text in ("", "1,2\n3,4\n", "a,b\n1\n", "a,b\n1,x\n"):
        points.write_text(text)
        with pytest.raises(InputError, match="points"):
            register_files(fixed, moving, tmp_path, moving_points=points)


def test_inputs_and_strangers_are_kept_and_stale_results_are_not(tmp_path):
    fixed, moving, labels = save_pair(tmp_path, (40, 50), "f.png", "m.png")
    (tmp_path / "warped.png").write_bytes(moving.read_bytes())
    assert run(fixed, tmp_path / "warped.png", "-o", tmp_path, "--overwrite") == 2
    assert run(fixed, moving, "-o", tmp_path) == 2
    assert (tmp_path / "warped.png").read_bytes() == moving.read_bytes()
    assert run(fixed, moving, "-o", tmp_path, "--overwrite", "--moving-labels", labels) == 0
    assert run(fixed, moving, "-o", tmp_path) == 0
    assert not (tmp_path / "warped_labels.png").exists()
    (tmp_path / "warped.png").write_bytes(labels.read_bytes())
    assert run(fixed, moving, "-o", tmp_path) == 2
    assert (tmp_path / "warped.png").read_bytes() == labels.read_bytes()


def test_a_diverged_registration_says_so(tmp_path, capsys):
    for number, noise in enumerate(np.random.default_rng(0).integers(256, size=(2, 64, 64))):
        sitk.WriteImage(sitk.GetImageFromArray(noise.astype(np.uint8)), tmp_path / f"{number}.png")
    assert run(tmp_path / "0.png", tmp_path / "1.png", "-o", tmp_path / "out") == 1
    assert "diverged" in capsys.readouterr().err
    assert "diverged" in (tmp_path / "out/registration.csv").read_text()
