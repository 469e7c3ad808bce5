"""`python -m benchmarks.gpu` checks every method on the GPU against the CPU, then times it."""

import importlib.util
import math
import traceback
from collections.abc import Callable
from typing import Any

import torch

from benchmarks import record, steps, sweep
from benchmarks.timing import Lines, Options
from dgr.methods.registry import METHODS
from dgr.testing.devices import check_device, check_replay


def _distance(check: Callable[..., float], *arguments: Any) -> float | str:
    """The check's result, or what went wrong."""
    try:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            distance = float(check(*arguments))
    except Exception as fault:  # one method's fault must not hide the others'
        traceback.print_exc()
        return type(fault).__name__
    return distance if math.isfinite(distance) else "not finite"


def agreement(options: Options) -> Lines:
    limits = {"table": 0.02, "images": 0.02, "replay": 1e-3}
    for name in options.size(list(METHODS), tiny=["erm", "rsd_bmp", "jdot"]):
        if name == "jdot" and not importlib.util.find_spec("ot"):
            yield {"method": name, **dict.fromkeys(limits), "passes": "not run: POT is absent"}
            continue
        found = {
            "table": _distance(check_device, name, False, options.device),
            "images": _distance(check_device, name, True, options.device),
            "replay": _distance(check_replay, name, options.device),
        }
        passes = all(isinstance(found[k], float) and found[k] < limits[k] for k in limits)
        yield {"method": name, **found, "passes": "yes" if passes else "no"}


BENCHMARKS = {
    "agreement": agreement,
    "sweep": sweep.generated,
    "adaptation": steps.adaptation,
    "mamr": steps.mamr,
    "loss": steps.loss,
    "methods": steps.methods,
}

if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True
    record.run("python -m benchmarks.gpu", BENCHMARKS, on_gpu=True)
