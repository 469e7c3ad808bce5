"""Clocks, and the lines that a benchmark reports."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

Lines = Iterator[dict[str, Any]]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that `work` takes, and its result."""
    started, result = time.perf_counter(), work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started, result


def race(*works: Callable[[], Any], rounds: int = 5) -> list[float]:
    """Median seconds of each. They take turns, after one round to warm up."""
    seconds = [[timed(work)[0] for work in works] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*seconds[1:])]


def versus(work: str, theirs: float, ours: float, unit: str = "s") -> dict[str, Any]:
    factor = {"s": 1, "ms": 1000}[unit]
    times = {f"baseline ({unit})": factor * theirs, f"dgr ({unit})": factor * ours}
    return {"work": work, **times, "speed-up": theirs / ours}


def show(title: str, lines: Lines) -> None:
    """Print a Markdown table, a line at a time."""
    print(f"\n## {title}\n")
    for number, line in enumerate(lines):
        if not number:
            print("| " + " | ".join(line) + " |\n" + "|---" * len(line) + "|")
        cells = [f"{float(f'{v:.3g}'):g}" if isinstance(v, float) else v for v in line.values()]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
