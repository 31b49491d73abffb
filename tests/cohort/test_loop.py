"""Suggest, review, correct, and learn again."""

import csv
import shutil

import numpy as np
import pytest

import shapeprior as sp
from shapeprior.cli.main import main
from shapeprior.cohort.synthetic import photograph, worm
from shapeprior.model.suggesting import Impression, most_worthwhile


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code, *capsys.readouterr()


def rows_of(table):
    return list(csv.DictReader(table.read_text().splitlines()))


@pytest.fixture
def scans(tiny_study, tmp_path):
    folder = shutil.copytree(tiny_study / "test/images", tmp_path / "scans")
    sp.write_image(folder / "=blank.png", sp.Image(np.full((40, 40), 85, np.uint8)))
    return folder


@pytest.fixture
def review(tiny_study, scans, tmp_path):
    sp.segment_files(tiny_study / "worms", scans, tmp_path / "out", jobs=1)
    return sp.Review.open(tmp_path / "out", scans)


def test_suggestions_cover_every_kind_and_the_commonest_first(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for turns, count in (0, 3), (1, 8), (2, 3):
        for number in range(count):
            picture = photograph(np.rot90(worm(0.5, size=40), turns), rng)
            sp.write_image(tmp_path / f"{turns}-{number}.png", sp.Image(picture))
    chosen = sp.suggest_files(tmp_path, count=3).chosen
    assert (chosen[0].case[0], chosen[0].stands_for) == ("1", 8)
    assert {each.case[0] for each in chosen} == {"0", "1", "2"}
    (tmp_path / "broken.png").write_bytes(b"no picture")
    status, out, errors = run(capsys, "suggest", tmp_path, "-n", 3)
    assert (status, out.splitlines()) == (1, [str(each.path) for each in chosen])
    assert "broken.png" in errors
    assert len({each.case for each in sp.suggest_files(tmp_path, count=99).chosen}) == 14


def test_a_doubted_image_comes_first_and_its_twin_does_not_follow():
    looks, confidences = np.eye(4)[[0, 1, 1, 2, 3]], [0.98, 0.6, 0.6, 0.8, 0.97]
    impressions = [Impression(2, *pair) for pair in zip(looks, confidences, strict=True)]
    assert [index for index, _ in most_worthwhile(impressions, 2)] == [1, 3]


def test_the_order_of_a_volumes_axes_changes_nothing():
    values = np.random.default_rng(0).random((10, 12, 14))
    plain = sp.Image(values, (1, 2, 3))
    stored = sp.Image(values.T, affine=plain.affine[:, [2, 1, 0, 3]])
    assert np.allclose(Impression.of(plain).look, Impression.of(stored).look, atol=1e-3)


def test_mixed_dimensions_are_refused(scans):
    sp.write_image(scans / "volume.nii.gz", sp.Image(np.ones((5, 6, 7), np.uint8), (1, 1, 1)))
    with pytest.raises(sp.InputError, match="3D"):
        sp.suggest_files(scans)


def test_a_saved_mask_is_measured_and_joins_the_examples(review, scans, tiny_study, capsys):
    assert review.cases[0].name == "=blank"
    assert review.cases[0].doubtful
    case = review.cases[1]
    image, mask = review.load(case)
    mask = mask.copy()
    mask[:2, :2] = 255
    review.save(case, image, mask)
    review.save(review.cases[0], review.load(review.cases[0])[0], 0 * mask)
    assert [path.name for path in review.corrected.iterdir()] == [f"{case.name}.png"]

    model, train = review.folder.parent / "again", tiny_study / "train"
    folders = ["--masks", train / "masks", "--masks", review.corrected]
    folders += ["--images", train / "images", "--images", scans]
    assert run(capsys, "learn", *folders, "-o", model, "--no-network")[0] == 0
    assert rows_of(model.with_name("again.examples.csv"))[-1]["image"] == str(case.entry.path)

    rows = sp.segment_files(model, scans, review.folder).rows
    (row,) = (row for row in rows if row["case"] == case.name)
    assert (row["status"], row["area"]) == ("corrected", np.count_nonzero(mask))
    again = sp.Review.open(review.folder, scans)
    assert again.cases[-1].name == case.name
    assert np.array_equal(again.load(case)[1], mask)
    chosen = sp.suggest_files(scans, model).chosen
    assert [each.case for each in chosen] == ["=blank", review.cases[2].name]


def test_an_accepted_mask_outlives_a_new_run(review, scans, tiny_study):
    case = review.cases[1]
    image, mask = review.load(case)
    review.save(case, image, mask)
    sp.segment_files(tiny_study / "worms", scans, review.folder, method="manifold")
    assert not np.array_equal(sp.read_mask(review.folder / case.entry.mask_file).array, mask)
    assert np.array_equal(review.load(case)[1], mask)


def test_someone_elses_correction_is_not_replaced(review):
    case = review.cases[1]
    image, mask = review.load(case)
    sp.write_image(review.folder / case.entry.mask_file, sp.Image(mask[::-1]))
    with pytest.raises(sp.InputError, match="has changed since"):
        review.save(case, image, mask)
    assert np.array_equal(review.load(case)[1], mask[::-1])
    assert not review.is_saved(case)


def test_the_wrong_folders_are_refused(review, scans, tiny_study):
    with pytest.raises(sp.InputError, match=r"no results\.csv"):
        sp.Review.open(scans, scans)
    with pytest.raises(sp.InputError, match="None of the images"):
        sp.Review.open(review.folder, tiny_study / "train/images/5.png")
    namesakes = sp.Review.open(review.folder, tiny_study / "train/images")
    with pytest.raises(sp.InputError, match="is not the image"):
        namesakes.load(namesakes.cases[0])
