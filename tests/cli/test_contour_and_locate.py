import csv

import numpy as np
import PIL.Image
import pytest

import shapeprior as sp
from shapeprior.cli.main import main

DISC = np.hypot(*np.indices((40, 50)) - np.array([18, 27])[:, None, None]) < 10


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pictures = {"in/disc": 200 - 90 * DISC, "in/blank": 0 * DISC, "starts/disc": 255 * DISC}
    for name, array in pictures.items():
        sp.write_image(f"{name}.png", sp.Image(array.astype(np.uint8)))

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments), "-o", "out"])
        table = tmp_path / "out/results.csv"
        rows = list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []
        return stop.value.code, {row["case"]: row for row in rows}, capsys.readouterr().err

    return command


def test_contour_writes_masks_statuses_and_animations(run):
    code, rows, _ = run("contour", "in", "--box", "5:35,5:45", "--animate")
    assert code == 0
    assert np.array_equal(sp.read_mask("out/disc.png").array, 255 * DISC)
    assert (rows["disc"]["status"], float(rows["disc"]["area"])) == ("ok", DISC.sum())
    assert rows["blank"]["status"] == "vanished"
    assert not sp.read_image("out/blank.png").array.any()
    assert (
        run("contour", "in/disc.png", "--box", "4:34,12:42", "--term", "edge", "--animate")[0] == 0
    )
    with PIL.Image.open("out/animations/disc.gif") as film:
        assert film.n_frames > 3


def test_contour_pairs_a_folder_of_starts_by_name(run):
    code, rows, error = run("contour", "in", "--init", "starts", "--term", "threshold")
    assert (code, rows["disc"]["status"], rows["blank"]["status"]) == (1, "ok", "failed")
    assert "No start is named 'blank'" in error


def test_contour_takes_a_template_and_redoes_changed_settings(run):
    assert run("contour", "in/disc.png", "--max-steps", 1)[1]["disc"]["status"] == "step limit"
    assert (
        run("contour", "in/disc.png", "--template", "starts/disc.png")[1]["disc"]["status"] == "ok"
    )
    assert np.count_nonzero((sp.read_mask("out/disc.png").array > 0) != DISC) < 8


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--term snake", "Choose from"),
        ("--box 9:3,1:5", "range an axis"),
        ("--box 1:9,1:9 --init starts", "two starts"),
        ("--sigma nan", "not usable"),
        ("--template missing.png", "missing.png"),
    ],
)
def test_contour_refuses_bad_settings_before_it_starts(run, flags, words):
    code, rows, error = run("contour", "in", *flags.split())
    assert (code, rows) == (2, {})
    assert words in error


def test_locate_gives_a_pose_and_a_box(run, tiny_study, tmp_path):
    image = tiny_study / "test/images/0.png"
    code, rows, _ = run("locate", tiny_study / "worms", image, "--scales", 0.8, 1.2)
    cells = np.argwhere(sp.read_mask(tiny_study / "test/masks/0.png").array)
    found = {name: float(rows["0"][name]) for name in list(rows["0"])[1:-3]}
    assert code == 0
    assert np.allclose([found["row"], found["column"]], cells.mean(axis=0), atol=2)
    assert np.allclose([found["start_0"], found["start_1"]], cells.min(axis=0), atol=3)
    assert np.allclose([found["stop_0"], found["stop_1"]], cells.max(axis=0) + 1, atol=3)
    assert (tmp_path / "out/overlays/0.jpg").is_file()


def test_locate_takes_not_found_for_a_result(run, tiny_study, monkeypatch):
    monkeypatch.setattr(sp.Model, "locate", lambda *arguments, **settings: [])
    code, rows, _ = run("locate", tiny_study / "worms", "in/blank.png")
    assert (code, rows["blank"]["status"], rows["blank"]["score"]) == (0, "not found", "")


@pytest.mark.parametrize("flags", ["--instances many", "--instances 0", "--angles 30 -30"])
def test_locate_refuses_bad_settings(run, tiny_study, flags):
    code, _, error = run("locate", tiny_study / "worms", "in", *flags.split())
    assert code == 2
    assert "not usable" in error


def test_locate_refuses_a_model_of_masks_before_it_starts(run):
    sp.learn([DISC]).save("model")
    code, rows, error = run("locate", "model", "in")
    assert (code, rows) == (2, {})
    assert "--images" in error
