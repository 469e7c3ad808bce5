"""What the experiments cost: their training time, a worker's memory, and starting Python."""

import functools
import subprocess
import sys
from pathlib import Path

import torch

from benchmarks.timing import (
    Absent,
    Line,
    Lines,
    Options,
    in_fresh_process,
    peak_memory,
    race,
    timed,
)
from dgr.data.catalog import load_data, title_of
from dgr.engine.runs import perform
from dgr.store.records import load_records
from dgr.studies.scales import SCALES
from dgr.studies.study import Study, every_pair, row

FIGURES = Path(__file__).parents[1] / "figures"


def experiments(options: Options) -> Lines:
    for scale in ("laptop", "gpu", "paper"):
        if records := load_records(FIGURES / scale / "records").values():
            yield {
                "scale": f"`{scale}`",
                "runs": len(records),
                "hours": sum(record["seconds"] for record in records) / 3600,
                "devices": ", ".join(sorted({record["device"] for record in records})),
            }


def _first_task(study: Study) -> tuple[Line, bool]:
    """The cost of each row's seeds and trials on one task, and whether the data is a stand-in."""
    torch.set_num_threads(1)
    seconds, data = timed(lambda: load_data(study.spec))
    task, seeds = next(iter(study.tasks(data.names).values())), range(study.setup.seeds)
    for entry in study.rows:
        perform([run for seed in seeds for run in study.search(entry, *task, seed)])
    return {"loading (s)": seconds, "peak memory (GB)": peak_memory()}, data.imitation


def workers(options: Options) -> Lines:
    # Memory does not grow with the number of steps.
    scale = SCALES["laptop"].each(lambda setup: setup.with_recipe(steps=2, checkpoints=1))
    adaptation = {"rows": [row("self_training")], "tasks": every_pair, "adapt": True}
    studies = [
        Study("toy_mixed", scale.toy, [row("mamr")]),
        Study("listings", scale.tables, [row("mamr")]),
        Study("utkface", scale.faces, [row("mamr")]),
        Study("sprite_intervals", scale.images, [row("mamr"), row("ddg")]),
        Study("dsprites", scale.sprites, **adaptation),
        Study("pointing04", scale.photos, **adaptation),
    ]
    for study in options.size(studies, tiny=studies[:1]):
        title = title_of(study.data)
        try:
            line, stand_in = in_fresh_process(_first_task, study)
        except OSError:  # the data is absent, or the pretrained weights
            yield from map(Absent, [title, f"{title} as published"])  # less than a stand-in
        else:
            yield {"data": title + " (stand-in)" * stand_in} | line
            if stand_in:
                yield Absent(f"{title} as published")


def imports(options: Options) -> Lines:
    statements = [
        "import dgr",
        "import torch",
        "from dgr import rsd",
        "import torch, pandas, sklearn.ensemble",
        "from dgr import DomainRegressor",
    ]
    for statement in options.size(statements, tiny=statements[:1]):
        start = functools.partial(subprocess.run, [sys.executable, "-c", statement], check=True)
        yield {"statement": f"`{statement}`", "seconds": race(start, rounds=2)[0]}
