import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import fields

import numpy as np
import pytest
import typer

import shapeprior as sp
from shapeprior.cli.main import app, main
from shapeprior.cli.shared import _FLAGS
from shapeprior.cohort.options import RunOptions
from shapeprior.files.options import ReadOptions


@pytest.fixture
def shapeprior(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def model(tiny_study):
    return tiny_study / "worms"


def rows_of(table):
    return list(csv.DictReader(table.read_text().splitlines()))


@pytest.mark.parametrize(
    "command", [[], *([name] for name in typer.main.get_command(app).commands)]
)
def test_every_help_has_an_example(shapeprior, command):
    status, out, _ = shapeprior(*command, "--help")
    assert status == 0 and " ".join(["shapeprior", *command]) in out.partition("Example")[2]


def test_the_version_is_shown(shapeprior):
    assert shapeprior("--version") == (0, f"shapeprior {sp.__version__}\n", "")


def test_starting_imports_nothing_heavy():
    code = "import sys, shapeprior.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "sklearn", "scipy"} & set(loaded)


def test_segment_and_evaluate(shapeprior, tiny_study, model, tmp_path):
    for jobs in (1, 2):
        out = tmp_path / str(jobs)
        status, _, err = shapeprior(
            "segment", model, tiny_study / "test/images", "-o", out, "--jobs", jobs
        )
        assert (status, err) == (0, "")
    for name in ("0.png", "1.png", "results.csv"):
        assert (tmp_path / "1" / name).read_bytes() == (out / name).read_bytes()
    row = rows_of(out / "results.csv")[0]
    assert (row["label"], row["status"], row["unit"]) == ("255", "ok", "px")
    assert float(row["area"]) == (sp.read_mask(out / "0.png").array == 255).sum()
    status, text, _ = shapeprior("evaluate", out, tiny_study / "test/masks", "--json")
    dice = json.loads(text)["dice"]
    assert status == 0 and dice > 0.9
    assert f"{dice:.4f}" in shapeprior("evaluate", out, tiny_study / "test/masks")[1]


@pytest.mark.parametrize(
    ("line", "stage"),
    [
        ("segment worms test/images", "Segmenting"),
        ("repair worms test/masks", "Repairing"),
        ("evaluate test/masks test/masks --images test/images", "Scoring"),
        ("register test/images/0.png test/images/1.png --transform rigid", "Registering"),
    ],
)
def test_progress_shows_on_a_terminal_only(shapeprior, model, tmp_path, monkeypatch, line, stage):
    monkeypatch.chdir(model.parent)
    monkeypatch.setenv("TERM", "xterm")
    status, out, err = shapeprior(*line.split(), "-o", tmp_path)
    assert (status, err) == (0, "") and "\x1b" not in out and str(tmp_path) in out
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert stage in shapeprior(*line.split(), "-o", tmp_path)[2]


def test_a_bad_case_exits_with_1_and_the_rest_finish(shapeprior, tiny_study, model, tmp_path):
    volume, out = tmp_path / "volume.nii", tmp_path / "out"
    sp.write_image(volume, sp.Image(np.ones((8, 8, 8))))
    status, _, err = shapeprior(
        "segment", model, volume, tiny_study / "test/images/0.png", "-o", out
    )
    assert status == 1 and err.count("\n") == 1 and "volume.nii" in err and "2D" in err
    assert (out / "0.png").exists() and not (out / "volume.nii.gz").exists()


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("learn --masks train/masks --images test/images -o new", "2.png"),
        ("learn --masks train/masks -o train/masks/0.png", "replace the input"),
        ("learn --masks train/masks -o train", "train is a folder"),
        ("learn --masks train/masks -o new --labels 1;2", "1;2"),
        ("segment train/masks/0.png test/images -o new", "0.png"),
        ("segment worms absent -o new", "absent"),
        ("segment worms test/images -o test/images", "replace the input"),
        ("segment worms test/images -o new --prior-weight nan", "nan"),
        ("segment worms test/images -o new --spacing 1,x", "1,x"),
        ("segment worms test/images -o new --spacing 0", "above zero"),
        ("segment worms test/images -o new --export obj", "obj"),
        ("segment worms test/images -o new --export stl", "not for 2D"),
        ("evaluate absent test/masks", "absent"),
    ],
)
def test_what_cannot_start_gets_one_line_and_status_2(shapeprior, model, monkeypatch, line, named):
    monkeypatch.chdir(model.parent)
    status, out, err = shapeprior(*line.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and named in err
    assert not (model.parent / "new").exists()


def test_the_demo_shows_what_the_prior_adds(shapeprior, tmp_path):
    status, out, err = shapeprior("demo", "-o", tmp_path)
    without, with_prior = (float(line.split()[-1]) for line in out.splitlines()[:2])
    assert (status, err) == (0, "") and with_prior > max(0.9, without + 0.02)
    assert sp.read_image(tmp_path / "comparison.png").channels == 3


def test_every_option_has_a_flag():
    names = {field.name for kind in (RunOptions, ReadOptions) for field in fields(kind)}
    assert set(_FLAGS) == names - {"reading", "processes"}


def test_exports_come_on_request_and_follow_a_correction(shapeprior, tiny_study, model, tmp_path):
    line = ["segment", model, tiny_study / "test/images/0.png", "-o", tmp_path]
    assert shapeprior(*line, "--export", "coco,probability", "--export", "geojson")[0] == 0
    mask = sp.read_mask(tmp_path / "0.png").array > 0
    chance = sp.read_image(tmp_path / "probabilities/0-255.tif").array
    assert chance[mask].mean() > 0.8 and chance[~mask].mean() < 0.2
    assert json.loads((tmp_path / "outlines/0.geojson").read_text())["features"]
    mask[20:] = False
    sp.write_image(tmp_path / "0.png", sp.Image(mask * 255))
    assert "1 label(s) corrected" in shapeprior(*line, "--export", "coco")[1]
    outlines = json.loads((tmp_path / "outlines/0.json").read_text())
    assert outlines["annotations"][0]["area"] == mask.sum()
    assert not (tmp_path / "outlines/0.geojson").exists()


def test_a_tree_is_mirrored_and_measured_by_a_table(shapeprior, tiny_study, model, tmp_path):
    for patient in ("=1+1", "b"):
        shutil.copytree(tiny_study / "test/images", tmp_path / patient)
    table, out = tmp_path / "sizes.csv", tmp_path / "results"  # the output lies inside the input
    line = ["segment", model, tmp_path, "-o", out, "--recursive", "--spacing", table]
    for size, summary in (1.1, "4 of 4 case(s) done."), (0.9, "(3 by an earlier run)"):
        table.write_text(f"case,spacing\n=1+1/0,1\n=1+1/1,1\nb/0,1\nb/1,{size}\n")
        assert summary in shapeprior(*line)[1]
        rows = rows_of(out / "results.csv")
        assert [row["case"] for row in rows] == ["'=1+1/0", "'=1+1/1", "b/0", "b/1"]
        pixels = np.count_nonzero(sp.read_mask(out / "b/1.png").array)
        assert pixels and float(rows[3]["area"]) == pytest.approx(pixels * size**2)
        assert rows[3]["unit"] == "mm" and (out / "overlays/b/1.jpg").exists()


def test_nan_pixels_fail_their_case_unless_a_value_is_given(
    shapeprior, tiny_study, model, tmp_path
):
    values = sp.read_image(tiny_study / "test/images/0.png").array.astype(np.float32)
    values[0, :2] = np.nan, np.inf
    sp.write_image(tmp_path / "a.nii", sp.Image(values))
    line = ["segment", model, tmp_path / "a.nii", "-o", tmp_path / "out"]
    status, _, err = shapeprior(*line)
    assert status == 1 and "NaN" in err and not (tmp_path / "out/a.nii.gz").exists()
    assert shapeprior(*line, "--nan", 85)[0] == 0


def test_learn_keeps_names_out_of_the_model_and_in_its_key(shapeprior, tiny_study, tmp_path):
    for kind in ("masks", "images"):
        for number, name in enumerate(["=Lovelace", "Noether", "Somerville"]):
            array = sp.read_image(tiny_study / "train" / kind / f"{number}.png").array
            sp.write_image(tmp_path / "Hospital" / kind / f"{name}.png", sp.Image(array))
    masks, images, output = (
        tmp_path / "Hospital/masks",
        tmp_path / "Hospital/images",
        tmp_path / "m",
    )
    sp.learn_files(masks, images, output, network=False)
    for word in (b"Lovelace", b"Noether", b"Somerville", b"Hospital", b".png"):
        assert word not in output.read_bytes()
    key = rows_of(tmp_path / "m.examples.csv")
    named = [(row["example"], row["case"]) for row in key]
    assert named == [("1", "'=Lovelace"), ("2", "Noether"), ("3", "Somerville")]
    assert key[1]["image"] == str(images / "Noether.png")
    assert shapeprior("learn", "--masks", masks, "-o", output)[0] == 0  # a model replaces a model
    output.write_text("my notes")
    status, _, err = shapeprior("learn", "--masks", masks, "-o", output)
    assert status == 2 and "--overwrite" in err and output.read_text() == "my notes"
    assert shapeprior("learn", "--masks", masks, "-o", output, "--overwrite")[0] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_leaves_no_traceback_and_the_run_resumes(shapeprior, tiny_study, model, tmp_path):
    for number in range(30):
        shutil.copy(tiny_study / "test/images/0.png", tmp_path / f"{number}.png")
    line = ["segment", model, tmp_path, "-o", tmp_path / "out", "--jobs", "1"]
    code = (  # a process started in the background ignores Ctrl-C
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from shapeprior.cli.main import main; main()"
    )
    with subprocess.Popen([sys.executable, "-c", code, *line], stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (tmp_path / "out/0.png").exists():
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1] and process.returncode == 130
    done = len(list(tmp_path.glob("out/*.png")))
    assert 0 < done < 30 and not (tmp_path / "out/results.csv").exists()
    assert f"30 of 30 case(s) done ({done} by an earlier run)" in shapeprior(*line)[1]
