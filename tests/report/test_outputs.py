"""A report as one of a command's files, and its pictures."""

import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest

import shapeprior as sp
from shapeprior.grid.overlay import COLOURS
from shapeprior.report.charts import Axis
from shapeprior.report.pictures import outlined


def test_a_resumed_run_has_the_report_of_an_unbroken_one(tiny_study, tmp_path):
    model, images = tiny_study / "worms", tiny_study / "test/images"
    unbroken = sp.segment_files(model, images, tmp_path / "unbroken", jobs=1)
    sp.segment_files(model, images / "1.png", tmp_path / "resumed")
    resumed = sp.segment_files(model, images, tmp_path / "resumed", jobs=2)
    assert resumed.reused == 1 and resumed.report.read_bytes() == unbroken.report.read_bytes()
    sp.write_image(tmp_path / "resumed/0.png", sp.read_mask(tiny_study / "test/masks/1.png"))
    report = sp.segment_files(model, images, tmp_path / "resumed").report
    assert "corrected (1)" in report.read_text(encoding="utf-8")


@pytest.mark.parametrize("command", ["segment", "repair", "mean", "inspect", "evaluate"])
def test_a_report_that_is_not_ours_stops_the_run(command, tiny_study, tmp_path):
    model, images, masks = (tiny_study / name for name in ("worms", "test/images", "test/masks"))
    run = {
        "segment": lambda: sp.segment_files(model, images, tmp_path),
        "repair": lambda: sp.repair_files(model, masks, tmp_path),
        "mean": lambda: sp.mean_files(images, tmp_path),
        "inspect": lambda: sp.inspect_model(model, tmp_path),
        "evaluate": lambda: sp.evaluate(masks, masks, output=tmp_path),
    }[command]
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(sp.InputError, match=r"report\.html .* --overwrite"):
        run()
    assert [(p.name, p.read_text()) for p in tmp_path.glob("[!.]*")] == [("report.html", "mine")]


def test_evaluate_draws_over_the_images_and_skips_its_own_pictures(tiny_study, tmp_path):
    truth = shutil.copytree(tiny_study / "test/masks", tmp_path / "truth")
    found, out = tiny_study / "test/masks", truth / "scores"
    out.mkdir()
    (out / "report.html").write_text("mine")
    for images, overwrite in (None, True), (tiny_study / "test/images", False):
        settings = {"images": images, "overwrite": overwrite, "recursive": True}
        assert sp.evaluate(found, truth, output=out, **settings).by_case() == {"0": 1, "1": 1}
        corner = sp.read_image(out / "overlays/0.jpg").array[:40, :40]
        assert (corner.mean() > 50) == (images is not None)
    with pytest.raises(sp.InputError, match="No image is named as the mask '1'"):
        sp.evaluate(found, found, output=out, images=tiny_study / "test/images/0.png")
    with pytest.raises(sp.InputError, match="output folder"):
        sp.evaluate(found, found, images=tiny_study / "test/images")
    assert sp.evaluate(np.eye(4), np.eye(4), output=tmp_path / "arrays").report.exists()


def test_segmenting_imports_no_matplotlib(tiny_study, tmp_path):
    code = "import sys, shapeprior; shapeprior.segment_files(*sys.argv[1:]); print(*sys.modules)"
    line = [sys.executable, "-c", code, tiny_study / "worms", tiny_study / "test/images", tmp_path]
    assert "matplotlib" not in subprocess.check_output(line, text=True).split()
    assert (tmp_path / "report.html").exists()


def test_sides_are_marked_where_the_file_puts_them(tmp_path, monkeypatch):
    """The spot lies at a high x, y and z of the file's space: right, anterior and superior."""
    spot = np.zeros((10, 10, 10), np.uint8)
    spot[2, 2, 7] = 1
    affine = np.array([[0, -1, 0, 9], [0, 0, 1, 0], [-1, 0, 0, 9], [0, 0, 0, 1]], float)
    nibabel.save(nibabel.Nifti1Image(0 * spot, affine), tmp_path / "scan.nii")
    image = sp.read_image(tmp_path / "scan.nii")
    assert not outlined(sp.Image(image.array, (1, 1, 1)), 0 * spot, []).array.any()
    assert outlined(image, 0 * spot, []).array.any()
    written = []
    monkeypatch.setattr("PIL.ImageDraw.ImageDraw.text", lambda _, *a, **k: written.append(a[:2]))
    picture = outlined(image, spot, [1]).array
    for plane, expected in enumerate(["RA", "RS", "AS"]):
        drawn = (picture[:, 388 * plane : 388 * plane + 384] == COLOURS[0]).all(axis=-1)
        middle = np.argwhere(drawn).mean(axis=0)[::-1]
        marks = sorted(written[4 * plane :][:4], key=lambda mark: np.linalg.norm(mark[0] - middle))
        assert {initial for _, initial in marks[:2]} == set(expected)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.1, 0.3], ["0.1", "0.15", "0.2", "0.25", "0.3"]),
        ([-2100, 2100], ["-2k", "-1k", "0", "1k", "2k"]),
        ([0, 0], ["-1", "-0.5", "0", "0.5", "1"]),
        ([1e6, 3e6], ["1000k", "1500k", "2000k", "2500k", "3000k"]),
    ],
)
def test_ticks_are_round(values, texts):
    assert [text for _, text in Axis.around(values).ticks] == texts
