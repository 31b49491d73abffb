import csv

import numpy as np
import pytest

from shapeprior.cli.main import main
from shapeprior.cohort.averaging import mean_files
from shapeprior.deform.simulation import simulate
from shapeprior.files.reading import read_image
from shapeprior.files.writing import write_image
from shapeprior.grid.image import Image

RADIUS = np.hypot(*np.indices((20, 20)) - 9.5)
DISC = np.clip(6.5 - RADIUS, 0, 1)
RING = DISC * np.clip(RADIUS - 3, 0, 1)


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


def save(folder, name, template, count, kind=np.uint8, extension=".png", seed=0):
    for number, values in enumerate(simulate(template, count, seed=seed)[0]):
        write_image(folder / f"{name}{number}{extension}", Image(values.astype(kind)))


def table(folder):
    with (folder / "results.csv").open() as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def test_the_mean_keeps_colour_and_levels_and_survives_a_damaged_file(tmp_path, capsys):
    save(tmp_path / "in", "disc", 30 + DISC[..., None] * [200, 100, 0], 4)
    (tmp_path / "in/broken.png").write_text("not a picture")
    assert run("mean", tmp_path / "in", "-o", tmp_path / "out", "--modes", 1) == 1
    assert "broken.png" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out").glob("*.png")] == ["mean.png"]
    mean = read_image(tmp_path / "out/mean.png").array
    assert mean.dtype == np.uint8
    np.testing.assert_allclose([mean[10, 10], mean[0, 0]], [[230, 130, 30], [30] * 3], atol=2)
    statuses = [row["status"] for row in table(tmp_path / "out").values()]
    assert statuses == ["failed", "ok", "ok", "ok", "ok"]
    for name in (
        "maps/pixel-mean.png",
        "maps/variance.tif",
        "figures/summary.png",
        "figures/modes.png",
    ):
        assert np.ptp(read_image(tmp_path / "out" / name).array) > 0


def test_clusters_of_16_bit_pictures(tmp_path):
    save(tmp_path / "in", "disc", 40_000 * DISC, 2, np.uint16)
    save(tmp_path / "in", "ring", 40_000 * RING, 3, np.uint16, seed=1)
    assert run("mean", tmp_path / "in", "-o", tmp_path / "out", "--clusters", 2, "--modes", 0) == 0
    assert [row["cluster"] for row in table(tmp_path / "out").values()] == list("22111")
    centres = [read_image(tmp_path / f"out/mean-{n}.png").array[10, 10] for n in (1, 2)]
    np.testing.assert_allclose(centres, [0, 40_000], atol=2000)


def test_volumes_keep_their_geometry_and_a_cluster_gives_the_same_bytes(tmp_path):
    distributed = pytest.importorskip("distributed")
    ball = 900 * np.exp(-((np.indices((10, 12, 8)) - 4.5) ** 2).sum(axis=0) / 9) - 1000
    affine = np.array([[-1, 0, 0, 5], [0, 1, 0, -9], [0, 0, 2.5, 1], [0, 0, 0, 1]])
    for number, values in enumerate(simulate(ball, 3)[0]):
        write_image(tmp_path / f"in/{number}.nii.gz", Image(values, affine=affine))
    local = mean_files(tmp_path / "in", tmp_path / "local", modes=0, jobs=1)
    with distributed.LocalCluster(1, 2, processes=False, dashboard_address=None) as cluster:
        mean_files(tmp_path / "in", tmp_path / "far", modes=0, scheduler=cluster.scheduler_address)
    here, there = read_image(local.files[0]), read_image(tmp_path / "far/mean.nii.gz")
    np.testing.assert_allclose(here.affine, affine)
    assert np.abs(here.array - ball).mean() < 20
    assert here.array.tobytes() == there.array.tobytes()


def test_a_float_picture_is_not_rounded(tmp_path):
    save(tmp_path / "in", "disc", DISC / 100, 2, np.float32, ".tif")
    result = mean_files(tmp_path / "in", tmp_path / "out", modes=0)
    assert read_image(result.files[0]).array[10, 10] == pytest.approx(0.01, rel=0.02)


def test_classify_names_the_folders_and_resumes(tmp_path, capsys):
    for name, template in {"disc": DISC, "a ring": RING}.items():
        save(tmp_path / "examples" / name, "", 255 * template, 3)
        save(tmp_path / "new", name, 255 * template, 2, seed=1)
    for _ in range(2):
        assert run("classify", tmp_path / "examples", tmp_path / "new", "-o", tmp_path / "out") == 0
    assert "4 by an earlier run" in capsys.readouterr().out
    rows = table(tmp_path / "out")
    assert len(rows) == 4
    assert all(row["class"] == case[:-1] != row["runner_up"] for case, row in rows.items())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mean", "in/a0.png", "--clusters", "auto"], "the only image"),
        (["mean", "in", "--clusters", "many"], "cannot make 'many' clusters"),
        (["mean", "in/a0.png", "flat.png"], "flat.png is constant"),
        (["mean", "in", "volume.nii.gz"], "volume.nii.gz is 3D"),
        (["mean", "in", "out/mean.png"], "would replace the input"),
        (["classify", "in", "in"], "holds 0 folder(s)"),
    ],
)
def test_what_cannot_start_says_why(arguments, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "in", "a", 255 * DISC, 2)
    write_image("flat.png", Image(np.zeros((20, 20), np.uint8)))
    write_image("volume.nii.gz", Image(np.stack([DISC] * 5)))
    if "out/mean.png" in arguments:
        write_image("out/mean.png", read_image("in/a0.png"))
    assert run(*arguments, "-o", "out") == 2
    assert words in capsys.readouterr().err
