import json
import subprocess
import sys

import numpy as np
import pytest

import shapeprior as sp
from shapeprior.files.options import ReadOptions

TRUTH = np.zeros((6, 8), np.uint8)
TRUTH[1, 1:5], TRUTH[4, 1:5] = 1, 2


def test_blank_missing_and_broken_predictions_count_against_the_mean(tmp_path):
    for name in "abcd":
        truth = TRUTH * (TRUTH == 1) if name == "a" else TRUTH
        sp.write_image(tmp_path / "truth" / f"{name}.png", sp.Image(truth))
    for name in "ab":
        sp.write_image(tmp_path / "found" / f"{name}.png", sp.Image(TRUTH == 1))
    (tmp_path / "found" / "c.png").write_text("no picture")
    result = sp.evaluate(tmp_path / "found", tmp_path / "truth")
    assert result.by_case() == {"a": 1, "b": 0.5, "c": 0, "d": 0}
    assert (result.dice, result.hausdorff95) == (0.375, 6.25)
    statuses = ["ok", "ok", "blank", "failed", "failed", "missing", "missing"]
    assert [score.status for score in result.scores] == statuses
    assert list(result.failures) == ["c"]
    assert sp.evaluate(tmp_path / "found/b.png", tmp_path / "truth").by_case() == {"b": 0.5}


def test_distances_are_physical_whichever_mask_has_the_geometry():
    shifted = np.roll(TRUTH, 1, axis=0)
    for pair in [(shifted, sp.Image(TRUTH, (2.5, 1))), (sp.Image(shifted, (2.5, 1)), TRUTH)]:
        result = sp.evaluate(*pair)
        assert (result.hausdorff95, result.surface_distance, result.unit) == (2.5, 2.5, "mm")


@pytest.mark.parametrize(
    ("size", "grade"),
    [(96, "accurate"), (106, "fair"), (86, "fair"), (116, "failed"), (0, "failed")],
)
def test_area_grades_see_the_size_of_all_labels_and_not_their_place(size, grade):
    places = np.arange(300).reshape(10, 30)
    result = sp.evaluate((places < size) * 1, (places >= 200) * (1 + places % 2))
    assert result.area_grades == {"accurate": 0, "fair": 0, "failed": 0, grade: 1}
    assert result.dice == 0


def test_names_and_label_conventions_are_reconciled_in_a_tree(tmp_path):
    sp.write_image(tmp_path / "truth/p1/A_mask.png", sp.Image((TRUTH > 0) * 255))
    sp.write_image(tmp_path / "found/p1/a.png", sp.Image(TRUTH == 1))
    reading = ReadOptions(spacing=0.5)
    result = sp.evaluate(tmp_path / "found", tmp_path / "truth", recursive=True, reading=reading)
    assert result.by_case() == {"p1/A_mask": pytest.approx(2 / 3)}
    assert (result.hausdorff95, result.unit) == (1.5, "mm")


def test_labels_limit_what_is_scored():
    assert sp.evaluate(TRUTH == 1, TRUTH, labels=[1]).dice == 1
    with pytest.raises(sp.InputError, match="labels"):
        sp.evaluate(TRUTH, TRUTH, labels=[9])


def test_an_empty_truth_wants_an_empty_prediction():
    assert [sp.evaluate(found, TRUTH * 0).dice for found in (TRUTH * 0, TRUTH)] == [1, 0]


def test_a_single_pair_that_does_not_fit_is_refused():
    with pytest.raises(sp.InputError, match="same size"):
        sp.evaluate(TRUTH.T, TRUTH)


def test_dice_agrees_with_an_independent_scorer(real_data, tmp_path):
    truth = real_data / "hippocampus/test/masks"
    for number, path in enumerate(sorted(truth.iterdir())[1:]):
        mask = sp.read_mask(path)
        found = np.roll(mask.array, 2, axis=1)
        found[:, :, :: 3 + 2 * number] = 0
        sp.write_image(tmp_path / path.name, mask.with_array(found))
    command = [sys.executable, real_data.parent / "tools/score.py", tmp_path, truth]
    expected = json.loads(subprocess.check_output(command))
    result = sp.evaluate(tmp_path, truth)
    assert result.dice == pytest.approx(expected["dice"], abs=5e-5)
    assert list(result.area_grades.values()) == expected["area_grades"]
