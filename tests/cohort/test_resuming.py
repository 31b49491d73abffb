import errno
import itertools
import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import shapeprior as sp
from shapeprior.cohort.fingerprints import fingerprint
from shapeprior.cohort.ledger import output_folder
from shapeprior.cohort.options import RunOptions
from shapeprior.cohort.outputs import save_mask
from shapeprior.cohort.runner import run_cases
from shapeprior.files.listing import list_cases
from shapeprior.files.options import ReadOptions

RAMP = np.arange(48, dtype=np.uint8).reshape(6, 8)
SQUARE = np.pad(np.ones((2, 2), np.uint8), [(2, 2), (3, 3)])
worked = []


def threshold(level, case):
    worked.append(case.name)
    image = case.read_image()
    rows = save_mask(case, image, (image.array >= level).astype(np.uint8), [1])
    if level > image.array.max():
        raise sp.InputError("Nothing is that bright.")
    return rows


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def areas(run):
    return {row["case"]: (row.get("area"), row["status"]) for row in run.rows}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sp.write_image("scans/a.png", sp.Image(RAMP))
    sp.write_image("scans/b.png", sp.Image(RAMP + 2))

    def run(level=40, output="out", more=(), **options):
        worked.clear()
        work, chosen = partial(threshold, level), RunOptions(1, **options)
        return run_cases(work, "scans", output, ["area"], chosen, stage="Testing", **dict(more))

    return run


def test_only_what_is_missing_or_changed_is_redone(run):
    first, files = run(), contents(Path("out"))
    os.utime("scans/a.png", (0, 0))
    again = run()
    assert (worked, again.reused, again.rows) == ([], 2, first.rows)
    Path("out/overlays/b.jpg").unlink()
    run()
    assert worked == ["b"] and contents(Path("out")) == files
    sp.write_image("scans/a.png", sp.Image(RAMP + 1))
    assert areas(run())["a"] == (9, "ok") and worked == ["a"]
    for change in ({"level": 41}, {"reading": ReadOptions(nan=0)}, {"overwrite": True}):
        run()
        run(**change)
        assert worked == ["a", "b"]


def test_a_changed_companion_redoes_its_case_alone(run):
    shutil.copytree("scans", "hints")
    more = {"companions": lambda entry: list_cases(f"hints/{entry.name}.png")}
    run(more=more)
    sp.write_image("hints/b.png", sp.Image(SQUARE))
    run(more=more)
    assert worked == ["b"]


def test_a_case_that_now_fails_leaves_no_mask_and_is_tried_again(run):
    run()
    for _ in range(2):
        assert areas(run(48)) == {"a": (None, "failed"), "b": (2, "ok")} and "a" in worked
        assert not list(Path("out").rglob("a.*"))


def test_a_corrected_mask_is_kept_and_measured(run):
    run()
    drawn = Path("out/overlays/a.jpg").read_bytes()
    sp.write_image("out/a.png", sp.Image(SQUARE))
    for level in (40, 40, 30, 48):
        assert areas(run(level))["a"] == (4, "corrected") and "a" not in worked
        np.testing.assert_array_equal(sp.read_mask("out/a.png").array, SQUARE)
    assert Path("out/overlays/a.jpg").read_bytes() != drawn
    sp.write_image("out/a.png", sp.Image(SQUARE * 0))
    assert areas(run())["a"] == (0, "corrected")
    assert areas(run(overwrite=True))["a"] == areas(run())["a"] == (8, "ok")


def test_a_correction_of_an_earlier_input_is_kept_and_is_no_result(run):
    run()
    sp.write_image("out/a.png", sp.Image(SQUARE))
    sp.write_image("scans/a.png", sp.Image(RAMP + 1))
    for _ in range(2):
        assert "has changed since" in run().failures["a"]
        np.testing.assert_array_equal(sp.read_mask("out/a.png").array, SQUARE)
    Path("out/a.png").unlink()
    assert areas(run())["a"] == (9, "ok")


def test_a_changed_overlay_is_kept(run):
    run()
    Path("out/overlays/a.jpg").write_text("notes")
    assert areas(run(30))["a"] == (18, "ok")
    assert Path("out/overlays/a.jpg").read_text() == "notes"


def test_unknown_files_need_overwrite(run):
    sp.write_image("out/a.png", sp.Image(SQUARE))
    for _ in range(2):
        assert "--overwrite" in run().failures["a"] and Path("out/b.png").exists()
        np.testing.assert_array_equal(sp.read_mask("out/a.png").array, SQUARE)
    Path("out/results.csv").write_text("my notes")
    with pytest.raises(sp.InputError, match=r"results\.csv .* --overwrite"):
        run()
    assert not worked and Path("out/results.csv").read_text() == "my notes"
    assert areas(run(overwrite=True))["a"] == (8, "ok")


def test_results_whose_records_are_lost_are_recognised_by_their_bytes(run):
    run()
    files = contents(Path("out"))
    shutil.rmtree("out/.shapeprior")
    Path("out/results.csv").unlink()
    assert not run().failures and contents(Path("out")) == files


def test_two_runs_cannot_share_a_folder(run):
    with output_folder("out", "other", []), pytest.raises(sp.InputError, match="Another run"):
        run()


@pytest.mark.parametrize("resumed_level", [40, 30, 20])
def test_a_kill_before_any_change_on_disk_resumes_to_the_same_bytes(
    run, monkeypatch, resumed_level
):
    """A copy of the folder taken in mid-run is what a kill at that moment would leave."""
    run(resumed_level, "unbroken")
    run(40)
    copies = []

    def copy_first(call, *arguments, **keywords):
        copies.append(shutil.copytree("out", f"killed{len(copies)}"))
        return call(*arguments, **keywords)

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, partial(copy_first, getattr(os, name)))
        run(30)
    assert len(copies) > 15
    for copy in copies:
        run(resumed_level, copy)
        assert contents(Path(copy)) == contents(Path("unbroken"))


def test_a_disk_that_fills_at_any_write_stops_the_run_and_it_resumes(run, monkeypatch):
    run(output="unbroken")
    replace = os.replace
    for room in range(15):
        count = itertools.count()

        def until_full(source, target, count=count, room=room):
            if next(count) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")
            replace(source, target)

        with monkeypatch.context() as patch, pytest.raises(sp.InputError, match="is full"):
            patch.setattr(os, "replace", until_full)
            run(output=f"out{room}")
        assert run(output=f"out{room}").reused == min(room // 6, 2)
        assert contents(Path(f"out{room}")) == contents(Path("unbroken"))


def test_a_single_result_replaces_only_its_own_files(tmp_path):
    def write(names, **options):
        with output_folder(tmp_path, "testing", [], **options) as folder:
            for name in names:
                (folder / name).write_text(names)
        return {path.name: path.read_text() for path in tmp_path.glob("?")}

    write("ab")
    assert write("ac") == {"a": "ac", "c": "ac"}
    (tmp_path / "a").write_text("mine")
    with pytest.raises(sp.InputError, match="--overwrite"):
        write("a")
    with pytest.raises(sp.InputError, match="an input"):
        write("a", overwrite=True, inputs=[tmp_path / "a"])
    assert write("a", overwrite=True) == {"a": "a"}


def test_fingerprints_tell_settings_apart():
    values = [None, 1, 1.0, "1", (1, 2), ((1,), 2), {"a": 1}, {"a": 2}, RAMP, RAMP.T, RAMP + 1]
    values += [sp.Image(RAMP), sp.Image(RAMP, (1, 2)), partial(threshold, 1), partial(areas, 1)]
    assert len(set(map(fingerprint, values))) == len(values)
    assert fingerprint({"a": RAMP, "b": 2}) == fingerprint({"b": 2, "a": np.asfortranarray(RAMP)})
