"""A whole sweep, against one process for each run."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import joblib
import pandas as pd
import torch

from benchmarks import baseline
from benchmarks.timing import Absent, Line, Lines, Options, timed, versus
from dgr.data.catalog import DataSpec, load_data
from dgr.data.columns import Columns
from dgr.data.locations import MissingData
from dgr.engine.protocol import Run
from dgr.engine.runs import key_of
from dgr.engine.sweep import sweep
from dgr.methods.recipe import Recipe
from dgr.networks.regressor import NetworkSpec
from dgr.store.records import load_records

DOMAINS = 4  # each is the target in turn, and the others are its sources


class Cell(NamedTuple):
    method: str
    target: int
    seed: int


Outcome = tuple[float, dict[Cell, float]]  # seconds, and each run's MSE on its target


def _cells(targets: int, seeds: int) -> list[Cell]:
    # The slowest method goes first, so that the baseline's cores finish together.
    grid = itertools.product(["mamr", "coral", "erm"], range(targets), range(seeds))
    return list(itertools.starmap(Cell, grid))


def _theirs(spec: DataSpec, cells: Sequence[Cell], steps: int, device: str) -> Outcome:
    """A process for each run: one on each core, or one at a time on a GPU."""
    data = load_data(spec)
    inputs = data.domains[0].store
    if data.table is not None:
        inputs = torch.tensor(Columns(data.table).transform(data.table))
    workers = joblib.cpu_count() if device == "cpu" else 1
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(workers) as pool:
        table = Path(folder, "table.pt")
        torch.save([(inputs[d.rows], d.labels) for d in data.domains[:DOMAINS]], table)

        def run(cell: Cell) -> float:
            command = [sys.executable, baseline.__file__, table, device, *map(str, (*cell, steps))]
            one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
            return float(subprocess.check_output(command, env=one_thread))

        return timed(lambda: dict(zip(cells, pool.map(run, cells))))


def _ours(spec: DataSpec, cells: Sequence[Cell], steps: int) -> Outcome:
    names, network = load_data(spec).names[:DOMAINS], NetworkSpec(widths=(64,) * 5)
    recipe = Recipe(steps, batch_size=32, learning_rate=3e-3, checkpoints=1, held_out=0.2)
    runs = {}
    for method, target, seed in cells:
        sources = tuple(name for name in names if name != names[target])
        settings = {"pairs": 1} if method == "mamr" else {}  # as in the baseline loop
        run = Run(spec, sources, names[target], method, network, recipe, settings, seed)
        runs[key_of(run)] = run
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = timed(lambda: sweep(runs, Path(folder)))
        records = load_records(Path(folder))
    errors = [records[key]["history"][-1]["target"]["mse"] for key in runs]
    return seconds, dict(zip(cells, errors))


def _compared(theirs: Outcome, ours: Outcome, steps: int) -> Line:
    """If the baseline did only some of the runs, its time is scaled up, and errors are theirs."""
    cells, runs = list(theirs[1]), len(ours[1])
    line = versus(f"{runs} runs of {steps:,} steps", theirs[0] * runs / len(cells), ours[0])
    for side, (_, errors) in {"baseline": theirs, "dgr": ours}.items():
        means = pd.Series([errors[c] for c in cells]).groupby([c.seed for c in cells]).mean()
        spread = f" ± {means.sem():.5f}" if len(means) > 1 else ""
        line[f"{side}'s MSE"] = f"{means.mean():.5f}{spread}"
    return line


def listings(options: Options) -> Lines:
    spec, steps = DataSpec("listings"), options.size(2000, tiny=5)
    cells = _cells(options.size(DOMAINS, tiny=1), seeds=options.size(3, tiny=2))
    try:
        theirs = _theirs(spec, cells, steps, options.device)
    except MissingData:
        yield Absent("the Shanghai listings")
    else:
        yield _compared(theirs, _ours(spec, cells, steps), steps)


def generated(options: Options) -> Lines:
    """The same sweep and a larger one, for a GPU machine, which may have no data."""
    spec, steps = DataSpec("toy_mixed"), options.size(2000, tiny=5)
    theirs = _theirs(spec, _cells(targets=1, seeds=1), steps, options.device)
    for seeds in options.size([3, 30], tiny=[1]):
        yield _compared(theirs, _ours(spec, _cells(DOMAINS, seeds), steps), steps)
