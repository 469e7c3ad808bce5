"""The estimator beside its peers, and at ten times the usual size."""

import functools
import resource
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import loky
import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from skorch import NeuralNetRegressor
from torch import nn
from torch.utils.data import TensorDataset

import dgr
from benchmarks import baseline
from benchmarks.timing import Lines, race, timed, versus

Predictor = Callable[[np.ndarray], np.ndarray]


def generated(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first problem in 30 columns, with inputs and labels at about unit variance."""
    X, y = make_friedman1(rows, 30, noise=1, random_state=seed)
    return (3.5 * (X - 0.5)).astype(np.float32), ((y - 14) / 5).astype(np.float32)


def _network() -> nn.Sequential:
    return nn.Sequential(baseline.mlp(30, [64] * 5), nn.Linear(64, 1))


def _plain_loop(X: np.ndarray, y: np.ndarray, steps: int) -> Predictor:
    model, columns = _network(), (torch.tensor(X), torch.tensor(y[:, None]))
    domains = [TensorDataset(*(column[k::4] for column in columns)) for k in range(4)]
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    list(baseline.train(model, domains, baseline.erm, optimizer, steps))
    return lambda rows: model(torch.tensor(rows)).detach().numpy()


def _skorch(X: np.ndarray, y: np.ndarray, steps: int) -> Predictor:
    options = {"batch_size": 128, "train_split": None, "iterator_train__shuffle": True}
    epochs = steps * 128 // len(X)
    model = NeuralNetRegressor(
        _network(), optimizer=torch.optim.Adam, lr=3e-3, max_epochs=epochs, verbose=0, **options
    )
    return model.fit(X, y[:, None]).predict


def _scikit_learn(X: np.ndarray, y: np.ndarray, steps: int) -> Predictor:
    epochs = steps * 128 // len(X)
    options = {"max_iter": epochs, "n_iter_no_change": epochs, "learning_rate_init": 3e-3}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = MLPRegressor(hidden_layer_sizes=[64] * 5, batch_size=128, random_state=0, **options)
        return model.fit(X, y).predict


def _ours(X: np.ndarray, y: np.ndarray, steps: int) -> Predictor:
    model = dgr.DomainRegressor("erm", hidden_sizes=[64] * 5, max_steps=steps)
    return model.fit(X, y, np.arange(len(X)) % 4).predict


def fit() -> Lines:
    """One ERM fit: 5 layers of 64, four sites, 32 rows from each in a step"""
    torch.manual_seed(0)
    peers = {"plain loop": _plain_loop, "skorch": _skorch, "MLPRegressor": _scikit_learn}
    X_test, y_test = generated(5000, seed=1)
    for rows, steps in [(2560, 400), (25_600, 2000)]:
        fits = [functools.partial(f, *generated(rows), steps) for f in [*peers.values(), _ours]]
        seconds = race(*fits, rounds=3)
        errors = [float(np.mean((fitted()(X_test).ravel() - y_test) ** 2)) for fitted in fits]
        for name, spent, error in zip(peers, seconds, errors):
            line = versus(f"{name}, {rows:,} rows, {steps} steps", spent, seconds[-1])
            yield line | {"baseline's MSE": error, "dgr's MSE": errors[-1]}


def _write(path: Path, rows: int) -> None:
    X, y = generated(rows)
    table = pd.DataFrame(X[:, :28].round(4)).add_prefix("x")
    table["kind"] = np.array(["flat", "house", "room"])[np.arange(rows) % 3]
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) % 365, "D")
    table.assign(y=y, site=np.arange(rows) % 10).to_csv(path, index=False)


def _use(path: Path, with_comparison: bool) -> dict[str, Any]:
    read_table, regressor = dgr.read_table, dgr.DomainRegressor  # imports are timed elsewhere
    line = {"pandas.read_csv (s)": timed(lambda: len(pd.read_csv(path)))[0]}
    line["read_table (s)"], X = timed(lambda: read_table(path))
    y, sites = X.pop("y"), X.pop("site")
    line["erm fit (s)"] = timed(lambda: regressor("erm").fit(X, y, sites))[0]
    line["auto fit (s)"], model = timed(lambda: regressor().fit(X, y, sites))
    line["auto predict (s)"] = timed(lambda: model.predict(X))[0]
    line["compare (s)"] = timed(lambda: dgr.compare(X, y, sites))[0] if with_comparison else ""
    return line | {"peak memory (GB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


def size() -> Lines:
    """A CSV of 28 numbers, a category and a date from ten sites, in a fresh process"""
    for rows in (1000, 10_000, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder, loky.ProcessPoolExecutor(1) as process:
            _write(path := Path(folder, "table.csv"), rows)
            yield {"rows": f"{rows:,}"} | process.submit(_use, path, rows <= 10_000).result()
