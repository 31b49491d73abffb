import threading

import numpy as np
import pytest

import shapeprior as sp
from shapeprior.cohort.options import RunOptions
from shapeprior.cohort.outputs import save_mask
from shapeprior.cohort.runner import run_cases
from shapeprior.grid.parallel import in_parts


def threshold(case):
    image = case.read_image()
    if not image.array.any():
        raise ZeroDivisionError("nothing\nhere")
    mask = (image.array > 0).astype(np.uint8)
    return save_mask(case, image, mask, [1])


def run(inputs, output, jobs=None, **more):
    columns = ["label", "area", "volume", "unit"]
    return run_cases(threshold, inputs, output, columns, RunOptions(jobs), stage="Testing", **more)


@pytest.fixture
def scans(tmp_path):
    folder = tmp_path / "scans"
    sp.write_image(folder / "a.b.png", sp.Image(np.eye(5) * 9))
    sp.write_image(folder / "c.nii", sp.Image(np.ones((2, 3, 4)), (1, 2, 0.25)))
    return folder


@pytest.mark.parametrize("jobs", [1, 3])
def test_failed_cases_get_a_row_and_the_rest_finish(scans, tmp_path, jobs):
    (scans / "0.png").write_text("no picture")
    sp.write_image(scans / "1.png", sp.Image(np.zeros((5, 5))))
    out, calls = tmp_path / "out", []
    result = run(scans, out, jobs=jobs, progress=lambda *call: calls.append(call))
    assert "0.png cannot be read" in result.failures["0"]
    assert result.failures["1"].endswith("1.png: ZeroDivisionError: nothing here")
    lines = result.table.read_text().splitlines()
    assert lines[0] == "case,label,area,volume,unit,status,cause"
    assert lines[1].startswith("0,,,,,failed,")
    assert lines[3:] == ["a.b,1,5,,px,ok,", "c,1,,12,mm,ok,"]
    assert {p.name for p in out.glob("[!.]*")} == {"a.b.png", "c.nii.gz", "overlays", "results.csv"}
    assert calls == [("Testing", done, 4) for done in range(5)]


@pytest.mark.parametrize(("jobs", "helped"), [(1, False), (3, False), (4, True)])
def test_spare_threads_help_within_a_case(scans, tmp_path, jobs, helped):
    def work(case):
        helpers = in_parts(lambda _: threading.get_ident(), "ab")
        return [{"helped": threading.get_ident() not in helpers}]

    result = run_cases(work, scans, tmp_path, ["helped"], sp.RunOptions(jobs=jobs), stage="Test")
    assert [row["helped"] for row in result.rows] == [helped] * 2


def test_an_input_is_never_replaced(scans, tmp_path):
    before = (scans / "a.b.png").read_bytes()
    (tmp_path / "link").symlink_to(scans)
    for output in (scans, tmp_path / "link", scans / "new" / ".."):
        with pytest.raises(sp.InputError, match="would replace the input"):
            run(scans, output)
    assert (scans / "a.b.png").read_bytes() == before


def test_two_inputs_never_share_an_output(scans, tmp_path):
    sp.write_image(scans / "A.b.jpg", sp.Image(np.eye(5)))
    with pytest.raises(sp.InputError, match="Rename"):
        run(scans, tmp_path / "out")
    assert run([scans / "c.nii"] * 2, tmp_path / "out").cases == ["c"]


def test_nothing_starts_without_inputs_or_a_place_to_write(scans, tmp_path):
    for inputs, output, cause in [
        (tmp_path / "absent", tmp_path / "out", "does not exist"),
        (tmp_path, tmp_path / "out", "holds no image"),
        (scans, scans / "c.nii", "not a folder"),
    ]:
        with pytest.raises(sp.InputError, match=cause):
            run(inputs, output)
