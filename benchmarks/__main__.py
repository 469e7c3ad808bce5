"""`make bench [ONLY=name,name]` prints the tables of docs/performance.md."""

import argparse
import platform
import sys

import loky
import torch

from benchmarks import estimator, parts, sites, steps, sweep
from benchmarks.timing import show
from dgr.data.locations import MissingData
from dgr.names import choose
from dgr.networks.regressor import has_bfloat16

BENCHMARKS = {
    "loss": steps.loss,
    "mamr": steps.mamr,
    "adaptation": steps.adaptation,
    "sweep": sweep.tabular,
    "fit": estimator.fit,
    "size": estimator.size,
    "methods": parts.methods,
    "workers": parts.workers,
    "imports": parts.imports,
    "sites": sites.accuracy,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("--only", default="")
    names = parser.parse_args().only.replace(",", " ").split() or BENCHMARKS
    try:
        chosen = [choose("benchmark", name, BENCHMARKS) for name in names]
    except ValueError as error:
        sys.exit(f"dgr: {error}")
    print(
        f"{loky.cpu_count()} cores ({platform.machine()}), torch {torch.__version__} on "
        f"{steps.DEVICE}, native bfloat16: {has_bfloat16(steps.DEVICE.type)}"
    )
    for benchmark in chosen:
        try:
            show(str(benchmark.__doc__), benchmark())
        except MissingData as error:
            print(f"\nStopped: {error}")


if __name__ == "__main__":
    main()
