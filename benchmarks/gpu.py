"""`python -m benchmarks.gpu` checks every method on the GPU against the CPU, then times it."""

import importlib.util
import math
import traceback

import torch

from benchmarks import record, steps, sweep
from benchmarks.timing import Line, Lines, Options
from dgr.methods.registry import METHODS
from dgr.testing.devices import check_device, check_replay

LIMITS = {"table": 0.02, "images": 0.02, "replay": 1e-3}


def _checked(name: str, device: str) -> Line:
    distances = {
        "table": check_device(name, False, device),
        "images": check_device(name, True, device),
    }
    replays = [check_replay(name, images, device) for images in (False, True)]
    distances["replay"] = float(torch.tensor([distance for distance, _ in replays]).max())
    passes = all(distances[kind] < limit for kind, limit in LIMITS.items())
    return {
        **{kind: d if math.isfinite(d) else "not finite" for kind, d in distances.items()},
        "recorded": "yes" if all(recorded for _, recorded in replays) else "no",
        "passes": "yes" if passes else "no",
    }


def agreement(options: Options) -> Lines:
    for name in options.size(list(METHODS), tiny=["erm", "rsd_bmp", "jdot"]):
        line: Line = {"method": name, **dict.fromkeys([*LIMITS, "recorded"])}
        if name == "jdot" and not importlib.util.find_spec("ot"):
            yield line | {"passes": "not run: POT is absent"}
            continue
        try:
            with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
                line |= _checked(name, options.device)
        except Exception:  # one method's fault must not hide the others'
            traceback.print_exc()
            line["passes"] = "no"
        yield line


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
