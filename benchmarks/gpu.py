"""`python -m benchmarks.gpu` checks every method on the GPU against the CPU, then times steps."""

import importlib.util
import itertools
import sys

import torch

from benchmarks import steps
from benchmarks.timing import Lines, show
from dgr.methods.registry import METHODS
from dgr.testing.devices import check_device


def agreement(device: str, failed: list[str]) -> Lines:
    for name, images in itertools.product(METHODS, [False, True]):
        line = {"method": name, "inputs": "images" if images else "table"}
        if name == "jdot" and not importlib.util.find_spec("ot"):
            yield line | {"gradient's relative error": "not run: POT is absent"}
            continue
        try:
            error: float | str = check_device(name, images, device)
        except Exception as fault:  # one method's fault must not hide the others'
            error = repr(fault)
        if isinstance(error, str) or not error < 0.02:
            failed.append(name)
        yield line | {"gradient's relative error": error}


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU. `make bench` times the CPU.")
    failed: list[str] = []
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        show(f"{torch.cuda.get_device_name()} against the CPU", agreement("cuda", failed))
    torch.backends.cudnn.benchmark = True
    for benchmark in (steps.loss, steps.mamr, steps.adaptation):
        show(str(benchmark.__doc__), benchmark())
    if failed:
        sys.exit(f"These differ from the CPU: {', '.join(dict.fromkeys(failed))}.")


if __name__ == "__main__":
    main()
