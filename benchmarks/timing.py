"""Clocks, and the lines that a benchmark reports."""

import resource
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from joblib.externals import loky

Value = TypeVar("Value")
Line = dict[str, Any]


@dataclass(frozen=True)
class Absent:
    """Stands for the lines that cannot be measured without some data."""

    what: str


Lines = Iterator[Line | Absent]


@dataclass(frozen=True)
class Options:
    device: str = "cpu"
    tiny: bool = False  # only try the code: the figures mean nothing

    def size(self, cpu: Value, tiny: Value, gpu: Value | None = None) -> Value:
        """The amount of work for this run. A GPU gets the CPU's unless it has its own."""
        if self.tiny:
            return tiny
        return cpu if self.device == "cpu" or gpu is None else gpu


def timed(work: Callable[[], Value]) -> tuple[float, Value]:
    """The seconds that `work` takes, and its result."""
    started, result = time.perf_counter(), work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started, result


def race(*works: Callable[[], Any], rounds: int) -> list[float]:
    """Median seconds of each. They take turns, after one round to warm up."""
    seconds = [[timed(work)[0] for work in works] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*seconds[1:])]


def versus(work: str, theirs: float, ours: float, unit: str = "s") -> Line:
    factor = {"s": 1, "ms": 1000}[unit]
    times = {f"baseline ({unit})": factor * theirs, f"dgr ({unit})": factor * ours}
    return {"work": work, **times, "speed-up": theirs / ours}


def in_fresh_process(work: Callable[..., Value], *arguments: Any) -> Value:
    with loky.ProcessPoolExecutor(1) as process:
        return process.submit(work, *arguments).result()


def peak_memory() -> float:
    """The most gigabytes that this process has held."""
    # Linux's getrusage would also count what the parent held when it started this process.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**30  # macOS counts bytes
