import multiprocessing
import shutil
import subprocess
import sys
from functools import partial

import pytest

import shapeprior as sp
from shapeprior.cohort import options


@pytest.fixture
def run(tiny_study, tmp_path):
    (tmp_path / "scans").mkdir()
    for number in range(24):
        shutil.copy(tiny_study / f"train/images/{number % 6}.png", tmp_path / f"scans/{number}.png")
    (tmp_path / "scans/broken.png").write_text("no picture")
    return partial(sp.segment_files, tiny_study / "worms", tmp_path / "scans", jobs=2)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_processes_that_lose_a_worker_resume_to_the_bytes_of_threads(run, tmp_path):
    before = set(multiprocessing.active_children())

    def kill_one(stage, done, total):
        if done == 3:
            (set(multiprocessing.active_children()) - before).pop().kill()

    with pytest.raises(sp.InputError, match="worker process died"):
        run(tmp_path / "processes", processes=True, progress=kill_one)
    resumed = run(tmp_path / "processes", processes=True)
    assert resumed.reused >= 2 and list(resumed.failures) == ["broken"]
    assert resumed.rows == run(tmp_path / "threads").rows
    assert contents(tmp_path / "processes") == contents(tmp_path / "threads")
    assert set(multiprocessing.active_children()) <= before


def test_workers_stop_when_the_main_process_is_killed():
    script = (
        "import os; from shapeprior.cohort.processes import Processes;"
        "pool = Processes(1, os.getpid);"
        "print(pool.submit(os.getpid).result() != os.getpid(), flush=True);"
        "os._exit(0)"
    )
    # A worker that lived on would hold the pipe open.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.stdout.strip() == b"True"


def test_every_command_on_many_cases_works_in_processes(tiny_study, tmp_path, monkeypatch):
    monkeypatch.setattr(options, "_MANY_CASES", 2)
    model, train = sp.load_model(tiny_study / "worms"), tiny_study / "train"
    images, masks = train / "images", train / "masks"
    for kind, numbers in {"straight": "012", "bent": "345"}.items():
        (tmp_path / "classes" / kind).mkdir(parents=True)
        for number in numbers:
            shutil.copy(images / f"{number}.png", tmp_path / "classes" / kind)
    calls = {
        "locate": partial(sp.locate_files, model, images),
        "repair": partial(sp.repair_files, model, masks),
        "contour": partial(sp.contour_files, images, template=masks / "0.png"),
        "classify": partial(sp.classify_files, tmp_path / "classes", images),
    }
    for name, call in calls.items():
        # Threads go first, so that the model travels with all that it has cached.
        threads = call(tmp_path / name, sp.RunOptions(jobs=2))
        processes = call(tmp_path / f"{name}-again", sp.RunOptions(jobs=2, processes=True))
        assert processes.rows == threads.rows and not processes.failures
