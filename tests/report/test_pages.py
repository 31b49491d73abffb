"""The reports, in a real browser."""

import csv
import shutil
import sys

import numpy as np
import pytest

import shapeprior as sp
from shapeprior.cohort.synthetic import photograph, worm
from shapeprior.report.outlines import segment_page
from shapeprior.report.page import write_page

ODD = "a #1 %20 &amp; 'é'" if sys.platform == "win32" else "a #1?%20 &amp; '\"><img src=x>é"


@pytest.fixture(scope="module")
def model(tiny_study):
    return sp.load_model(tiny_study / "worms")


@pytest.fixture(scope="module")
def segmented(model, tiny_study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("segmented")
    shutil.copytree(tiny_study / "test/images", folder / "in/ward")
    shutil.copy(tiny_study / "train/images/5.png", folder / f"in/{ODD}.png")
    nothing = photograph(np.zeros((40, 40), bool), np.random.default_rng(0))
    sp.write_image(folder / "in/empty.png", sp.Image(nothing))
    (folder / f"in/broken {ODD}.png").write_text("no picture")
    run = sp.segment_files(model, folder / "in", folder / "out", recursive=True)
    return run.rows, shutil.move(run.report.parent, folder / "moved") / "report.html"


def test_a_moved_report_shows_its_table_with_the_doubtful_first(browser, segmented):
    rows, report = segmented
    page = browser.open(report)
    done = {row["case"]: row for row in rows if row["status"] != "failed"}
    assert page.names[0] == "empty" and page.each("#cards mark")[0] == "not found"
    assert page.names == sorted(done, key=lambda case: done[case]["confidence"])
    for name, cells in zip(page.names, page.rows("#cards"), strict=True):
        assert float(cells[1]) == done[name]["area"]
        assert float(cells[2]) == pytest.approx(done[name]["confidence"], abs=5e-4)
    nearest = [n for name in page.names for n in done[name]["nearest_examples"].split()[:3]]
    assert nearest and page.each(".nearest b") == nearest
    icons = page.each(".nearest b", "getComputedStyle(node).backgroundImage")
    assert len(set(icons)) == len(set(zip(nearest, icons, strict=True))) == len(set(nearest))
    areas = [row["area"] for row in done.values() if row["area"]]
    assert page.rows("#tables")[0][1::3] == ["3", f"{np.median(areas):g}"]


def test_names_stay_text_and_nothing_is_fetched(browser, segmented):
    rows, report = segmented
    page = browser.open(report)
    assert ODD in page.names and len(page.each("img")) == 4
    (failed,) = (row for row in rows if row["status"] == "failed")
    assert page.each("#failures dl > *") == [f"broken {ODD}", failed["cause"]]
    assert "://" not in report.read_text(encoding="utf-8")


def test_a_dot_lies_by_its_nearest_example_and_opens_its_case(browser, segmented):
    page = browser.open(segmented[1])
    place = (
        "((box) => [box.x + box.width / 2, box.y + box.height / 2])(node.getBoundingClientRect())"
    )
    crosses = np.array(page.each("#charts figure:first-child .cross", place))
    dots = "#charts figure:first-child circle"
    number = page.each(dots, "node.dataset.case").index(ODD)
    gaps = np.linalg.norm(crosses - page.each(dots, place)[number], axis=1)
    assert set(gaps.argsort()[:2]) == {4, 5}  # the case is the last example's own image
    page.driver.find_elements("css selector", dots)[number].click()
    assert page.each("#viewer[open] h3 span") == [ODD]


def test_two_thousand_cases_sort_filter_and_page(browser, model, tmp_path):
    rng = np.random.default_rng(0)
    areas, confidences = rng.permutation(2000) + 1.0, rng.permutation(2000) / 2000
    pairs = np.c_[areas, confidences].tolist()
    rows = [
        {"case": f"scan{n}", "label": 255, "unit": "px", "area": area, "status": "ok"}
        | {"confidence": confidence, "review": "yes" if confidence < 0.01 else "no"}
        for n, (area, confidence) in enumerate(pairs)
    ]
    rows[7] |= {"confidence": None, "review": None, "status": "corrected"}
    write_page(tmp_path, segment_page(model, rows))
    browser.driver.get((tmp_path / "report.html").as_uri())

    def numbers():
        return [int(name[4:]) for name in browser.names]

    doubt = [n for n in confidences.argsort().tolist() if n != 7]
    assert numbers() == doubt[:60]
    browser.driver.execute_script(
        """scrollTo(0, 1e6);
        return new Promise((go) => new MutationObserver(go).observe(cards, {childList: true}))"""
    )
    assert numbers() == doubt[:120]
    browser.driver.execute_script("scrollTo(0, 0)")
    browser.choose("sort", "Name")
    assert numbers()[:60] == list(range(60))
    browser.find("#reverse").click()
    browser.choose("sort", "Area")
    assert numbers()[:60] == np.argsort(-areas)[:60].tolist()
    browser.choose("sort", "Confidence")
    assert numbers()[:60] == doubt[::-1][:60]
    browser.choose("filter", "review (20)")
    assert numbers() == doubt[:20][::-1] and len(browser.each("circle:not(.hidden)")) == 20
    browser.find("#cards .picture").click()
    browser.find("#next").send_keys("\ue014")  # the right arrow
    assert browser.each("#viewer h3 span, #position") == ["2 of 20", f"scan{doubt[18]}"]
    browser.find("#close").click()
    browser.choose("filter", "all")
    browser.find("#search").send_keys("SCAN199")
    assert sorted(numbers()) == [199, *range(1990, 2000)] and browser.each("#count") == [
        "11 of 2000"
    ]
    browser.driver.get_log("browser")  # these cases have no pictures


def test_a_run_where_all_fails_has_a_report(browser, model, tmp_path):
    (tmp_path / "a.png").write_text("no picture")
    page = browser.open(sp.segment_files(model, tmp_path / "a.png", tmp_path / "out").report)
    assert page.each("#failures dt") == ["a"] and not page.names


def test_repair_shows_the_most_changed_first(browser, model, tmp_path):
    sound = worm(0.5, size=40)
    spotted = sound.copy()
    spotted[35:39, 1:5] = True
    for name, mask in {"a": sound, "b": spotted, "c": sound & False}.items():
        sp.write_image(tmp_path / f"in/{name}.png", sp.Image(mask))
    page = browser.open(sp.repair_files(model, tmp_path / "in", tmp_path / "out").report)
    assert page.names == ["b", "a", "c"] and page.each("#cards mark") == ["repaired", "absent"]
    assert page.rows("#cards")[0][3] == f"{16 / spotted.sum():.2%}"
    island = sp.read_image(tmp_path / "out/overlays/b.jpg").array[330:380, 5:55]
    assert island.min(axis=-1).max() > 240  # white dashes around what was removed


def test_evaluate_shows_the_worst_first_and_the_agreement_of_volumes(browser, tmp_path):
    lengths = {"a": 10, "b": 4, "c": 9, "d": None}
    for name, length in lengths.items():
        for kind, end in {"truth": 10, "found": length}.items():
            mask = np.zeros((12, 6, 6), np.uint8)
            mask[:end, 1:3, 1:3] = 3
            if end:
                sp.write_image(tmp_path / kind / f"{name}.nii", sp.Image(mask, (1, 1, 2)))
    result = sp.evaluate(tmp_path / "found", tmp_path / "truth", output=tmp_path / "out")
    page = browser.open(result.report)
    assert page.names == ["d", "b", "c", "a"] and page.each("#cards mark")[0] == "missing"
    assert [cells[-1] for cells in page.rows("#cards")[1:]] == ["-60%", "-10%", "+0%"]
    differences = np.array([0, -48, -8])
    name, *figures = page.rows("#tables")[-1]
    expected = [80, *(differences.mean() + np.array([0, -1.96, 1.96]) * differences.std(ddof=1))]
    assert name == "Label 3 (mm³)" and list(map(float, figures)) == pytest.approx(
        expected, abs=0.05
    )
    table = csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines())
    assert [row["size"] for row in table] == ["80", "32", "72", ""]


def test_classify_mean_and_inspect_have_reports(browser, model, tiny_study, tmp_path):
    images = tiny_study / "train/images"
    for name, number in {ODD: 0, "bent": 5}.items():
        (tmp_path / "classes" / name).mkdir(parents=True)
        shutil.copy(images / f"{number}.png", tmp_path / "classes" / name)
    run = sp.classify_files(tmp_path / "classes", images, tmp_path / "classified")
    page, rows = browser.open(run.report), sorted(run.rows, key=lambda row: row["margin"])
    assert page.names == [row["case"] for row in rows]
    own = [row["case"] for row in rows if row["class"] == ODD]
    page.choose("filter", f"{ODD} ({len(own)})")
    assert page.names == own and "0" in own

    run = sp.mean_files(images, tmp_path / "mean", modes=0, transform="translation").run
    page, rows = browser.open(run.report), sorted(run.rows, key=lambda row: row["correlation"])
    assert page.names == [row["case"] for row in rows] and len(page.each("#figures img")) == 1

    inspection = sp.inspect_model(model, tmp_path / "learned")
    page = browser.open(inspection.report)
    rows = sorted(inspection.rows, key=lambda row: -row["suspicion"])
    assert page.names == [f"Example {row['example']}" for row in rows]
    assert len(page.each("#figures img")) == 4
