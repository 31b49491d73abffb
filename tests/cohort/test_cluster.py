import os
import shutil
import signal
import socket
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import shapeprior as sp
from shapeprior.cohort.options import RunOptions
from shapeprior.grid.parallel import ordered_map

distributed = pytest.importorskip("distributed")


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as cluster:
        yield cluster


def parcels(cluster):
    return [name for name in cluster.scheduler.worker_plugins if name.startswith("shapeprior")]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_cluster_that_loses_a_worker_matches_a_local_run(
    cluster, tiny_study, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    Path("scans").mkdir()
    for number in range(12):
        shutil.copy(tiny_study / f"train/images/{number % 6}.png", f"scans/{number}.png")
    Path("scans/broken.png").write_text("no picture")
    victim, sent = cluster.workers[0].pid, set()

    def kill_one(stage, done, total):
        sent.update(parcels(cluster))
        if done == 3:
            os.kill(victim, signal.SIGKILL)

    run = partial(sp.segment_files, tiny_study / "worms", "scans")
    remote = run("remote", scheduler=cluster.scheduler_address, progress=kill_one)
    assert remote.rows == run("local").rows and list(remote.failures) == ["broken"]
    assert contents(Path("remote")) == contents(Path("local"))
    assert cluster.workers[0].pid != victim
    assert len(sent) == 1 and not parcels(cluster)


def test_each_function_is_unpacked_once_a_worker(cluster):
    with RunOptions(scheduler=cluster.scheduler_address).executor() as executor:
        for offset in (0, 100):
            calls = []

            def count(item, offset=offset, calls=calls):
                calls.append(item)
                return item + offset, os.getpid(), len(calls)

            values, workers, counts = np.array(list(ordered_map(count, range(20), 1, executor))).T
            assert values.tolist() == list(range(offset, offset + 20)) and not calls
            assert os.getpid() not in workers and (counts == 1).sum() == len(set(workers))
            assert len(parcels(cluster)) == 1


def test_a_scheduler_that_is_absent_or_goes_is_named(monkeypatch):
    monkeypatch.setattr("shapeprior.cohort.cluster._CONNECT_SECONDS", 1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        options = RunOptions(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(sp.InputError, match="No Dask scheduler"), options.executor():
            pass
    with (
        local_cluster(0) as empty,
        RunOptions(scheduler=empty.scheduler_address).executor() as pool,
    ):

        def items():
            yield 0
            empty.close()
            yield from range(9)

        with pytest.raises(sp.InputError, match="has gone"):
            list(ordered_map(abs, items(), 1, pool, lambda item, error: None))
