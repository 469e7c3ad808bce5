"""Run benchmarks, and keep their lines in `records/cpu.json` or `records/gpu.json`."""

import argparse
import importlib.metadata
import json
import platform
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path

import joblib
import torch

from benchmarks import page
from benchmarks.timing import Absent, Lines, Options
from dgr.names import choose
from dgr.networks.regressor import has_bfloat16
from dgr.store.files import write_text
from dgr.store.records import rounded

Benchmark = Callable[[Options], Lines]


def _hardware(device: str) -> str:
    processor = platform.machine()
    if (about := Path("/proc/cpuinfo")).exists():
        names = [line for line in about.read_text().splitlines() if line.startswith("model name")]
        processor = names[0].partition(":")[2].strip() if names else processor
    gpu = "" if device == "cpu" else f"{torch.cuda.get_device_name()} and "
    bfloat16 = "with" if has_bfloat16(device) else "without"
    return f"{gpu}{joblib.cpu_count()} cores of {processor}, {bfloat16} bfloat16"


def measure(benchmark: Benchmark, options: Options) -> page.Part:
    """One benchmark's part of a record. Its lines are printed as they come."""
    lines, absent, started = [], [], time.perf_counter()
    for line in benchmark(options):
        if isinstance(line, Absent):
            print(f"Not measured, for lack of {line.what}.", flush=True)
            absent.append(line.what)
        else:
            print(page.row(line) if lines else page.table([line]), flush=True)
            lines.append(rounded(line, 4))
    packages = ["torch", "numpy", "pandas", "scikit-learn"]
    versions = {name: importlib.metadata.version(name) for name in packages}
    return {
        "hardware": _hardware(options.device),
        "versions": {"Python": platform.python_version()} | versions,
        "seconds": round(time.perf_counter() - started),
        "absent": absent,
        "lines": lines,
    }


def update(path: Path, name: str, part: page.Part) -> None:
    """Put a part in the record, unless the one there was measured with data that this one lacks."""
    record = page.read(path)
    if name in record and set(part["absent"]) - set(record[name]["absent"]):
        print("The record keeps its figures, which were measured with more of the data.")
        return
    parts = dict(sorted((record | {name: part}).items()))
    write_text(path, json.dumps(parts, indent=1, ensure_ascii=False) + "\n")


def _arguments(command: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(command)
    parser.add_argument("--only", default="", help="names of benchmarks, with commas between")
    parser.add_argument("--output", type=Path, help="another folder for the record and the page")
    parser.add_argument("--tiny", action="store_true", help="only try the code; needs --output")
    arguments = parser.parse_args()
    if arguments.tiny and not arguments.output:
        parser.error("--tiny needs --output, because its figures must not reach the real record")
    return arguments


def run(command: str, benchmarks: Mapping[str, Benchmark], on_gpu: bool) -> None:
    """The command line of both `python -m benchmarks` and `python -m benchmarks.gpu`."""
    arguments = _arguments(command)
    names = arguments.only.replace(",", " ").split() or benchmarks
    try:
        chosen = {name: choose("benchmark", name, benchmarks) for name in names}
    except ValueError as error:
        sys.exit(f"dgr: {error}")
    options = Options("cuda" if on_gpu and torch.cuda.is_available() else "cpu", arguments.tiny)
    if on_gpu and options.device == "cpu" and not options.tiny:
        sys.exit("PyTorch sees no GPU. `make bench` times the CPU.")

    folder, failed = arguments.output or page.RECORDS, []
    print(_hardware(options.device))
    for name, benchmark in chosen.items():
        print(f"\n## {name}\n", flush=True)
        try:
            part = measure(benchmark, options)
        except Exception:  # one benchmark's fault must not cost the others their turn
            traceback.print_exc()
            failed.append(name)
            continue
        update(folder / ("gpu.json" if on_gpu else "cpu.json"), name, part)
        write_text(folder / page.PAGE.name if arguments.output else page.PAGE, page.draw(folder))
        if any(line.get("passes") == "no" for line in part["lines"]):
            failed.append(name)
    if failed:
        sys.exit(f"dgr: these benchmarks failed: {', '.join(failed)}.")
