"""A sweep that is killed loses and repeats no finished run, here or on a Dask cluster."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import LocalCluster

import dgr
from dgr.data.catalog import DataSpec
from dgr.engine.protocol import Run
from dgr.engine.runs import key_of, perform
from dgr.engine.sweep import sweep
from dgr.methods.erm import ERM
from dgr.methods.recipe import Recipe
from dgr.store.records import load_records

# Runs of different lengths cannot share a stack, so each is a job of its own.
RUNS = {
    key_of(run): run
    for k in range(12)
    for run in [Run(DataSpec("toy_mixed"), ("interval 1",), "test", "erm", recipe=Recipe(900 + k))]
}


def finished(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("spool/*.json")}


def wait_for(folder, count):
    deadline = time.monotonic() + 240
    while len(finished(folder)) < count:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return finished(folder)


def kill_a_sweep(folder, *scheduler):
    """Start a sweep in another process, kill it and its children, and return what it left."""
    process = subprocess.Popen([sys.executable, __file__, folder, *scheduler], process_group=0)
    try:
        wait_for(folder, 2)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    before = finished(folder)
    assert len(before) < len(RUNS)
    return before


def check_complete(folder, before):
    after = finished(folder)
    assert len(after) == len(RUNS) and before.items() <= after.items()
    for key in list(RUNS)[::4]:
        stored, (here,) = load_records(folder)[key], perform([RUNS[key]], "cpu")
        assert stored["history"][-1]["target"] == pytest.approx(here["history"][-1]["target"], 1e-5)


def test_a_killed_sweep_resumes(tmp_path):
    before = kill_a_sweep(tmp_path)
    assert sweep(RUNS, tmp_path) == len(RUNS) - len(before)
    check_complete(tmp_path, before)


def test_a_cluster_survives_its_client_and_a_worker(tmp_path):
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        before = kill_a_sweep(tmp_path, cluster.scheduler_address)
        with ThreadPoolExecutor() as thread:
            resumed = thread.submit(sweep, RUNS, tmp_path, cluster.scheduler_address)
            before = wait_for(tmp_path, len(before) + 3) | before
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            assert len(finished(tmp_path)) < len(RUNS)
            resumed.result(timeout=240)
    check_complete(tmp_path, before)


def test_a_worker_with_threads_writes_the_same_records(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=4, **options) as cluster:
        sweep(RUNS, tmp_path, cluster.scheduler_address)
    check_complete(tmp_path, {})


def test_a_class_that_no_worker_can_import_runs_on_a_cluster(tmp_path):
    class Local(ERM):
        pass

    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        where = {"output": tmp_path, "scheduler": cluster.scheduler_address}
        result = dgr.benchmark("mamr_fig3", Local, scale="smoke", data="toy_linear", **where)
    assert result.table["Average"]["Local"] == pytest.approx(result.table["Average"]["ERM"], 1e-4)


if __name__ == "__main__":
    from pathlib import Path

    sweep(RUNS, Path(sys.argv[1]), *sys.argv[2:])
