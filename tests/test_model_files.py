"""Saved models open for ever, predict what they did, and give no training row away.

The files under tests/files were written by the version that introduced their format, and
predictions.json holds what that version predicted. Never write them again: add new ones.
"""

import io
import json
import re
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from torch import nn

import dgr

FILES = Path(__file__).parent / "files"
PINS = {
    f"{path.parent.name}/{name}": pinned
    for path in sorted(FILES.glob("format_*/predictions.json"))
    for name, pinned in json.loads(path.read_text()).items()
}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = nn.LSTM(2, 4, batch_first=True)

    def forward(self, sequences):
        return self.memory(sequences)[0].mean(dim=1)


def new_inputs(kind):
    if kind != "table":
        return np.load(FILES / "format_1" / "arrays.npz")[kind]
    path = FILES / "format_1" / "table.csv"
    return pd.read_csv(path, keep_default_na=False, na_values=[""], parse_dates=["listed"])


def outputs(model, X):
    return np.array([model.predict(X), *model.predict_interval(X, 0.8)])


def contents(path):
    """A format 2 file's description as text, and every number in the file."""
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["dgr.json", "model.json", "arrays.safetensors"]
        text = archive.read("model.json").decode()
        arrays = safetensors.numpy.load(archive.read("arrays.safetensors"))
    numbers = []
    json.loads(text, parse_float=numbers.append, parse_int=numbers.append)
    return text, np.concatenate([np.array(numbers, float), *map(np.ravel, arrays.values())])


@pytest.mark.parametrize("name", PINS)
def test_a_stored_file_predicts_what_it_did_and_saves_again(name, tmp_path):
    pinned, encoder = PINS[name], Recurrent() if name.endswith("own_class") else None
    path = FILES / ("format_1.dgr" if name == "format_1/first" else f"{name}.dgr")
    model, X = dgr.load(path, encoder), new_inputs(pinned["inputs"])
    expected = np.array([pinned["predictions"], pinned["lower"], pinned["upper"]])
    # Tables are predicted in float64. Other inputs are in float32, whose rounding varies by CPU.
    tolerance = 1e-9 if X.ndim == 2 else 1e-5
    found = outputs(model, X)
    assert found.shape == expected.shape
    assert abs(found - expected).max() <= tolerance * abs(expected).max()

    model.save(tmp_path / "again.dgr")
    assert np.array_equal(outputs(dgr.load(tmp_path / "again.dgr", encoder), X), found)
    assert not re.search(r"rare|sklearn|skops|torch\.|dgr\.", contents(tmp_path / "again.dgr")[0])


def test_format_1_opens_without_skops_or_the_objects_that_it_names():
    code = (
        "import sys; from dgr.estimator.storage import read_model; read_model(sys.argv[1]); "
        "assert not {'skops', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, FILES / "format_1" / "auto.dgr"], check=True)


def test_a_format_1_file_that_names_a_function_does_not_call_it(tmp_path):
    with zipfile.ZipFile(FILES / "format_1" / "constant.dgr") as archive:
        header, inner = archive.read("dgr.json"), io.BytesIO(archive.read("model.skops"))
    with zipfile.ZipFile(inner) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    schema = json.loads(members["schema.json"])
    schema["content"]["verbose"] = {
        "__loader__": "ObjectNode",
        "__module__": "sys",
        "__class__": "exit",
    }
    with zipfile.ZipFile(inner := io.BytesIO(), "w") as archive:
        for name, content in (members | {"schema.json": json.dumps(schema)}).items():
            archive.writestr(name, content)
    with zipfile.ZipFile(tmp_path / "model.dgr", "w") as archive:
        archive.writestr("dgr.json", header)
        archive.writestr("model.skops", inner.getvalue())
    assert dgr.load(tmp_path / "model.dgr").verbose is None


@pytest.mark.parametrize("name", ["format_1/erm", "format_2/erm"])
def test_a_damaged_file_is_refused_or_unharmed(name, tmp_path):
    good, X = (FILES / f"{name}.dgr").read_bytes(), new_inputs("table")
    expected = dgr.load(FILES / f"{name}.dgr").predict(X)
    path, refused = tmp_path / "model.dgr", 0
    for place in np.linspace(0, len(good) - 1, 40).astype(int):
        for content in (good[:place], good[:place] + bytes([good[place] ^ 4]) + good[place + 1 :]):
            path.write_bytes(content)
            try:
                model = dgr.load(path)
            except ValueError as error:
                assert "is damaged" in str(error)
                refused += 1
            else:  # the bit was in a field that zip readers ignore
                assert np.array_equal(model.predict(X), expected)
    assert refused > 70


def occurs(values, numbers, tolerance=1e-7):
    """Whether the file's `numbers` hold any of these values, to float32's precision."""
    return bool(np.isclose(numbers[:, None], np.ravel(values), rtol=tolerance, atol=0).any())


@pytest.mark.parametrize("method", ["constant", "trees", "prior_free", "auto"])
def test_the_file_holds_no_value_of_a_few_rows(method, tmp_path):
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"income": generator.lognormal(10, 1, 80), "once": np.nan, "town": "Ayr"})
    X.loc[0, "once"], X.loc[:1, "town"], X.loc[2, "town"] = 8765.4321, "Muckle Roe", "Foula"
    X["declared"] = X["town"].astype("category")
    y = np.log(X["income"].to_numpy()) + generator.normal(0, 0.1, 80)
    model = dgr.DomainRegressor(method, max_steps=10, hidden_sizes=(4,))
    model.fit(X, y, np.arange(80) % 2).save(tmp_path / "model.dgr")
    text, numbers = contents(tmp_path / "model.dgr")
    assert "ayr" in text and not re.search("muckle|foula", text, re.IGNORECASE)
    assert occurs(y.mean(), numbers), "The search finds what is there."

    standard = np.sort(model.inputs_.transform(X)[:, 0].double().numpy())
    scaled, margin = model.labels_.scaled(y)[:, 0], np.ptp(model.labels_.scaled(y)) / 4
    halves = scaled.reshape(-1, 2)
    private = {
        "cells": [*X["income"], 8765.4321],
        "standardised cells": standard,
        "midpoints": (standard[1:] + standard[:-1]) / 2,
        "labels": [*y, *scaled],
        "the labels' range": [scaled.min() - margin, scaled.max() + margin],
        "a constant's held-out errors": abs(halves - halves.mean(axis=0)[::-1]),
    }
    assert [name for name, values in private.items() if occurs(values, numbers)] == []


def test_the_file_holds_no_extreme_pixel(tmp_path):
    images = np.random.default_rng(0).normal(size=(12, 4, 4))
    dgr.DomainRegressor("ridge").fit(images, images[:, 0, 0]).save(tmp_path / "model.dgr")
    assert not occurs([images.min(), images.max()], contents(tmp_path / "model.dgr")[1])


def test_parameters_keep_their_types(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 2))
    parameters = {
        "y_range": (np.array([-9.0, -8]), np.inf),
        "hidden_sizes": (np.int64(4), 3),
        "learning_rate": np.float32(0.01),
        "random_state": np.uint8(7),
    }
    dgr.DomainRegressor("ridge", **parameters).fit(X, X).save(tmp_path / "model.dgr")
    loaded = dgr.load(tmp_path / "model.dgr").get_params()
    assert repr({name: loaded[name] for name in parameters}) == repr(parameters)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has other permissions.")
def test_saving_expands_the_home_folder_and_keeps_permissions(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "model.dgr").touch(0o600)
    dgr.load(FILES / "format_1" / "ridge.dgr").save("~/model.dgr")
    assert stat.S_IMODE((tmp_path / "model.dgr").stat().st_mode) == 0o600
    assert dgr.load("~/model.dgr").method == "ridge"
