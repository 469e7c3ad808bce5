"""Each method, loader and import by itself, and the memory of a worker."""

import resource
import subprocess
import sys
from typing import Any

import loky
import torch

from benchmarks import baseline
from benchmarks.steps import ROUNDS, our_steps, random_domains, rounds_of
from benchmarks.timing import Lines, race, timed
from dgr.data.catalog import load_data
from dgr.data.locations import MissingData
from dgr.methods.registry import METHODS, method_class
from dgr.networks.encoders import convnet
from dgr.studies.scales import SCALES
from dgr.studies.study import Study
from dgr.studies.training import PLANS
from dgr.training.runs import perform


def methods() -> Lines:
    """Milliseconds for a step of each method, on four domains of 32 rows"""
    cases = {
        "MLP of 3 x 64": (random_domains(4, 30), baseline.mlp(30, [64] * 3), None, 30),
        "ConvNet at 32 px": (random_domains(4, 32, 32, 3), convnet(32, (16, 32, 64, 128)), 32, 3),
    }
    for name in METHODS:
        kind, line = method_class(name), dict[str, Any](method=name)
        for title, (domains, encoder, size, steps) in cases.items():
            line[title] = ""
            if kind.trains and (size or "images" not in kind.needs):
                work = our_steps(name, domains, encoder, size, rounds_of(steps, 32))
                line[title] = 1000 * race(work, rounds=ROUNDS)[0] / steps
        if kind.trains:
            yield line


def _heaviest_runs(study: Study) -> dict[str, Any]:
    torch.set_num_threads(1)
    seconds, data = timed(lambda: load_data(study.spec))
    for cell, (run, *_) in study.cells(data):
        first = cell["seed"] == 0 and cell["task"] == next(iter(study.tasks(data.names)))
        if first and run.method in ("mamr", "ddg", "self_training", "jdot", "tca"):
            perform(run)
    return {"loading (s)": seconds, "peak memory (GB)": _peak()}


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts kilobytes


def workers() -> Lines:
    """A fresh `laptop` worker that loads a data set from the cache and runs its heaviest methods"""
    items = "mamr_table1", "ours_labels", "rsd_table4", "rsd_table5", "rsd_table6"
    studies = {study.name: study for item in items for study in PLANS[item](SCALES["laptop"])}
    for name, study in studies.items():
        with loky.ProcessPoolExecutor(1) as process:
            try:
                yield {"data": name} | process.submit(_heaviest_runs, study).result()
            except MissingData:
                continue


def imports() -> Lines:
    """Start-up, in a fresh process"""
    statements = [
        "import dgr",
        "import torch",
        "from dgr import rsd",
        "import pandas",
        "from dgr import read_table",
        "import torch, pandas, sklearn.ensemble",
        "from dgr import DomainRegressor",
    ]
    for statement in statements:
        command = [sys.executable, "-c", statement]
        (seconds,) = race(lambda: subprocess.run(command, check=True), rounds=3)  # noqa: B023
        yield {"statement": f"`{statement}`", "seconds": seconds}
