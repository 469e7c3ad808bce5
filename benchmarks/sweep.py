"""A whole sweep, against one process for each run."""

import itertools
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import loky
import numpy as np
import torch

from benchmarks import baseline
from benchmarks.timing import Lines, timed, versus
from dgr.data.catalog import DataSpec, load_data
from dgr.methods.descent import Recipe
from dgr.networks.regressor import NetworkSpec
from dgr.reporting.estimates import estimate
from dgr.reporting.records import read_record, record_path
from dgr.studies.study import leave_each_out
from dgr.training.protocol import Run
from dgr.training.runs import key_of
from dgr.training.sweeps import sweep

SPEC, SEEDS = DataSpec("listings"), 3
Cell = tuple[int, str, int]  # seed, method, target


def _theirs(cells: list[Cell], steps: int, folder: Path) -> list[float]:
    table = folder / "table.pt"
    torch.save([(d.inputs().nan_to_num(), d.labels) for d in load_data(SPEC).domains], table)

    def run(seed: int, method: str, target: int) -> float:
        command = map(str, [sys.executable, baseline.__file__, table, method, target, seed, steps])
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        return float(subprocess.check_output(list(command), env=one_thread))

    with ThreadPoolExecutor(loky.cpu_count()) as pool:
        return list(pool.map(run, *zip(*cells)))


def _ours(cells: list[Cell], steps: int, folder: Path) -> list[float]:
    tasks = list(leave_each_out(load_data(SPEC).names).values())
    network, recipe = NetworkSpec(widths=(64,) * 5), Recipe(steps, 32, 3e-3, checkpoints=1)
    runs = [Run(SPEC, *tasks[k], method, network, recipe, seed=seed) for seed, method, k in cells]
    keyed = {key_of(run): run for run in runs}
    sweep(keyed, folder)
    return [read_record(record_path(folder, key))["history"][-1]["target"]["mse"] for key in keyed]


def tabular() -> Lines:
    """ERM, CORAL and MAMR x 4 targets x 3 seeds on the Shanghai listings, MLP of 5 x 64"""
    cells = list(itertools.product(range(SEEDS), ["erm", "coral", "mamr"], range(4)))
    for steps in (300, 2000):
        seconds, errors = [], {}
        for name, runner in {"baseline": _theirs, "dgr": _ours}.items():
            with tempfile.TemporaryDirectory() as folder:
                spent, values = timed(lambda: runner(cells, steps, Path(folder)))  # noqa: B023
            mean, error, _ = estimate(np.reshape(values, (SEEDS, -1)).mean(axis=1))
            seconds.append(spent)
            errors[f"{name}'s MSE"] = f"{mean:.5f} ± {error:.5f}"
        yield versus(f"{len(cells)} runs of {steps} steps", *seconds) | errors
