"""`auto` beside itself at an earlier commit. As a script, this measures the dgr on the path."""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dgr
from benchmarks.timing import Absent, Line, Lines, Options, peak_memory, timed, versus

COMMIT, CHECKOUT = "106f1ee", Path(__file__).parents[1]
EARLIER_NEEDS = "pooch", "clevercsv", "loky"  # that commit imports them, and dgr no longer does


def generated_sites(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Friedman's first problem at ten sites with shifted inputs, in 30 columns of three kinds."""
    random, sites = np.random.default_rng(seed), np.arange(rows) % 10
    X = random.random((rows, 28))
    X += random.normal(0, 0.1, (10, 28))[sites]
    kinds, days = random.integers(3, size=rows), random.integers(365, size=rows)
    x1, x2, x3, x4, x5 = X.T[:5]
    y = 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5
    table = pd.DataFrame(X.round(4, out=X), copy=False).add_prefix("x")
    table["kind"] = pd.Series(["flat", "house", "room"]).take(kinds).array
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    return table, y + kinds + random.normal(size=rows), sites


def import_everything() -> None:
    """Load what a fit would load on first use, so that no clock counts it."""
    libraries = ["scipy.optimize", "sklearn.ensemble", "sklearn.linear_model", "torch._dynamo"]
    for name in [*libraries, "dgr.estimator.regressor", "dgr.methods.prior_free"]:
        importlib.import_module(name)


def _measure(rows: int, new_rows: int, tables: int) -> dict[str, Line]:
    import_everything()
    seconds, errors = [], []
    for seed in range(tables):
        data, model = generated_sites(rows, seed), dgr.DomainRegressor("auto")
        seconds.append(timed(lambda: model.fit(*data))[0])  # noqa: B023
        X, y, _ = generated_sites(5 * rows, tables + seed)
        errors.append(np.mean((model.predict(X) - y) ** 2))
    fit = {"seconds": statistics.fmean(seconds), "MSE": statistics.fmean(errors)}
    fit["peak memory (GB)"] = peak_memory()
    X, y, _ = generated_sites(new_rows, 2 * tables)
    spent, predictions = timed(lambda: model.predict(X))
    predict = {"seconds": spent, "MSE": np.mean((predictions - y) ** 2)}
    return {
        f"fit, {rows:,} x {X.shape[1]}, {tables} table(s)": fit,
        f"predict, {new_rows:,} rows": predict | {"peak memory (GB)": peak_memory()},
    }


def _side(folder: Path, sizes: tuple[int, ...]) -> dict[str, Line]:
    """`_measure` in a fresh process. The working folder leads its path, so that dgr is imported."""
    command = [sys.executable, "-m", "benchmarks.auto", *map(str, sizes)]
    path = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
    output = subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": path})
    return json.loads(output.splitlines()[-1])


def beside_earlier(options: Options) -> Lines:
    sizes = options.size((10_000, 1_000_000, 3), tiny=(60, 100, 1))
    if lacking := [name for name in EARLIER_NEEDS if not importlib.util.find_spec(name)]:
        yield Absent(f"version 0.1's packages (pip install {' '.join(lacking)})")
        return
    try:
        archive = subprocess.check_output(["git", "archive", COMMIT, "dgr"], cwd=CHECKOUT)
    except (OSError, subprocess.CalledProcessError):
        yield Absent(f"commit {COMMIT} in git")
        return
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-xf", "-", "-C", folder], input=archive, check=True)
        earlier, now = _side(Path(folder), sizes), _side(CHECKOUT, sizes)
    for (work, theirs), ours in zip(earlier.items(), now.values()):
        line = versus(work, theirs.pop("seconds"), ours.pop("seconds"))
        for name in ours:
            line |= {f"baseline's {name}": theirs[name], f"dgr's {name}": ours[name]}
        yield line


if __name__ == "__main__":
    if not Path(dgr.__file__).resolve().is_relative_to(Path.cwd().resolve()):
        sys.exit(f"Expected the dgr in the working folder, and found {dgr.__file__}.")
    print(json.dumps(_measure(*map(int, sys.argv[1:]))))
