"""`read_table` beside `pandas.read_csv`, on long and on wide files."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dgr
from benchmarks.timing import Lines, Options, race


def _tables(rows: int, columns: int) -> dict[str, pd.DataFrame]:
    generator = np.random.default_rng(0)
    days = pd.Series(pd.to_datetime(generator.integers(17_000, 20_000, rows), unit="D"))
    long = pd.DataFrame(generator.normal(size=(rows, 12)).round(4)).add_prefix("x")
    mixed = long.assign(
        town=generator.choice(["Ayr", "Oban", "Troon"], rows), day=days.dt.strftime("%d/%m/%Y")
    )
    prices = [f"${price:,}" for price in generator.integers(10**5, 10**6, rows)]
    wide = 50, columns
    return {
        "numbers": long,
        "numbers, a category and a date": mixed,
        "the same, and prices such as $123,456": mixed.assign(price=prices),
        "a spectrum": pd.DataFrame(generator.normal(size=wide).round(4)).add_prefix("x"),
        "categories": pd.DataFrame(generator.choice(["AA", "AB", "BB"], wide)).add_prefix("x"),
    }


def beside_pandas(options: Options) -> Lines:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, table in _tables(*options.size((200_000, 2000), tiny=(100, 20))).items():
            table.to_csv(path, index=False)
            readers = (functools.partial(read, path) for read in (pd.read_csv, dgr.read_table))
            theirs, ours = race(*readers, rounds=options.size(5, tiny=1))
            yield {
                "file": f"{len(table):,} x {table.shape[1]:,}, {name}",
                "pandas (s)": theirs,
                "dgr (s)": ours,
                "dgr over pandas": ours / theirs,
            }
