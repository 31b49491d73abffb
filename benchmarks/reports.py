"""Measure what report.html adds to `segment`, and how quickly a browser handles 2,000 cases.

    python benchmarks/reports.py

The cases are copies of one drawn picture's result, under other names and figures. It needs
Linux, Selenium, and chromium and chromedriver on PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from selenium import webdriver
from studies import tiny_cases, tiny_model

import shapeprior as sp
from shapeprior.report.outlines import segment_page
from shapeprior.report.page import write_page

CASES, REPEATS = 2000, 5
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking"
FLAGS += " disable-component-update disable-sync window-size=1400,1000"

# In a new process, so that importing Jinja2 and compiling the templates count.
FIRST_REPORT = """
import sys, time
import shapeprior.model.model
start = time.thread_time()
import shapeprior.report.outlines, shapeprior.report.pictures
spent = time.thread_time() - start
from shapeprior.cohort import runner, segmenting

def timed(function):
    def call(*arguments):
        global spent
        start = time.thread_time()
        outcome = function(*arguments)
        spent += time.thread_time() - start
        return outcome
    return call

runner.write_page = timed(runner.write_page)
segmenting.segment_page = timed(segmenting.segment_page)
segmenting.segment_files(*sys.argv[1:], jobs=1, overwrite=True)
print(spent, time.process_time())
"""
# Milliseconds from a control's change until the frame after it has been drawn.
CHANGE = """
const [control, start] = [document.getElementById(arguments[0]), performance.now()];
control.value = arguments[1];
control.dispatchEvent(new Event(arguments[2]));
return new Promise((done) => requestAnimationFrame(() => setTimeout(done)))
  .then(() => performance.now() - start);
"""


def many_cases(model: Path, one: Path, folder: Path) -> None:
    run, rng = sp.segment_files(model, one, folder), np.random.default_rng(0)
    varied = ("area", "confidence", "coordinate_1", "coordinate_2")
    rows = []
    for number in range(CASES):
        figures = {key: run.rows[0][key] * rng.uniform(0.7, 1) for key in varied}
        rows.append({**run.rows[0], **figures, "case": f"scan-{number}"})
        shutil.copy(folder / "overlays/0.jpg", folder / f"overlays/scan-{number}.jpg")
    loaded, start = sp.load_model(model), time.process_time()
    write_page(folder, segment_page(loaded, rows))
    seconds, size = time.process_time() - start, run.report.stat().st_size
    print(f"{CASES} cases: written in {seconds:.2f} s, {size / 1e6:.1f} MB")


def browse(report: Path) -> None:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    times = []
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        for _ in range(REPEATS):
            driver.get(report.as_uri())
            script = "return performance.getEntriesByType('navigation')[0].domComplete"
            load = driver.execute_script(script)
            sort = driver.execute_script(CHANGE, "sort", "name", "change")
            times.append((load, sort, driver.execute_script(CHANGE, "search", "19", "input")))
    print("Opening {:.0f} ms, sorting {:.0f} ms, filtering {:.0f} ms".format(*np.median(times, 0)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model, one = tiny_model(folder), tiny_cases(folder / "one", 1)
        many_cases(model, one, folder / "many")
        line = [sys.executable, "-c", FIRST_REPORT, model, one, folder / "out"]
        runs = [list(map(float, subprocess.check_output(line).split())) for _ in range(REPEATS)]
        print("One case: the report takes {:.3f} s of {:.2f} s".format(*np.median(runs, 0)))
        browse(folder / "many/report.html")
