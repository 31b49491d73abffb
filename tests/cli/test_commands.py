import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import typer

import shapeprior as sp
from shapeprior.cli.main import app, main
from shapeprior.cohort.synthetic import draw_cases


@pytest.fixture
def shapeprior(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for seed, (split, bends) in enumerate(
        {"train": np.linspace(0, 1, 8), "test": [0.3, 0.6]}.items()
    ):
        for kind, arrays in zip(("masks", "images"), draw_cases(bends, seed), strict=True):
            for number, array in enumerate(arrays):
                sp.write_image(folder / split / kind / f"{number}.png", sp.Image(array))
    return folder


@pytest.fixture(scope="module")
def model(study):
    sources = ["--masks", f"{study}/train/masks", "--images", f"{study}/train/images"]
    with pytest.raises(SystemExit, match="0"):
        main(["learn", *sources, "-o", f"{study}/worms"])
    return study / "worms"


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


def test_learn_segment_evaluate(shapeprior, study, model, tmp_path):
    for jobs in (1, 2):
        out = tmp_path / str(jobs)
        status, _, err = shapeprior(
            "segment", model, study / "test/images", "-o", out, "--jobs", jobs
        )
        assert (status, err) == (0, "")
    for name in ("0.png", "1.png", "results.csv"):
        assert (tmp_path / "1" / name).read_bytes() == (out / name).read_bytes()
    row = next(csv.DictReader((out / "results.csv").read_text().splitlines()))
    assert (row["label"], row["status"], row["unit"]) == ("255", "ok", "px")
    assert float(row["area"]) == (sp.read_mask(out / "0.png").array == 255).sum()
    status, text, _ = shapeprior("evaluate", out, study / "test/masks", "--json")
    dice = json.loads(text)["dice"]
    assert status == 0 and dice > 0.9
    assert f"{dice:.4f}" in shapeprior("evaluate", out, study / "test/masks")[1]


def test_a_bad_case_exits_with_1_and_the_rest_finish(shapeprior, study, model, tmp_path):
    volume, out = tmp_path / "volume.nii", tmp_path / "out"
    sp.write_image(volume, sp.Image(np.ones((8, 8, 8))))
    status, _, err = shapeprior("segment", model, volume, study / "test/images/0.png", "-o", out)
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
