"""A fitted model reads new rows as it read its own, and says which rows it does not know."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies

import dgr
from dgr.estimator.training_rows import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::dgr.estimator.training_rows.DataWarning")

COLUMNS = {  # the cells that a generated column draws from
    "answer": ["TRUE", "FALSE", "unknown"],
    "garage": ["None", "Garage", "Street"],
    "version": ["1.10", "1.20", "beta"],
    "flat": ["1 BHK", "2 BHK", "Studio"],
    "rooms": ["1", "2", "3+", "NA"],
    "postcode": ["01234", "99501", "10115"],
    "clock": ["08:00", "18:30", "late"],
    "price": ["0", "$10", "$1,250.50", "$99", ""],
    "share": ["1%", "12.5%", "99%", "0"],
    "mass": ["5 kg", "1 200 kg", "7.5 kg", "n/a"],
    "depth": ["1,250", "2,5", "10,125", "3"],
    "day": ["01/02/2024", "13/02/2024", "05/05/2023", ""],
    "count": ["1", "20", "300", "-", "7"],
}


def fitted(path, method="ridge", **options):
    X = dgr.read_table(path, **options)
    y = X.pop("y")
    return dgr.DomainRegressor(method, intervals=False).fit(X, y)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    strategies.lists(strategies.sampled_from(list(COLUMNS)), min_size=1, max_size=4, unique=True),
    strategies.integers(0, 999),
)
def test_a_prediction_never_depends_on_the_other_rows(tmp_path_factory, names, seed):
    generator, path = np.random.default_rng(seed), tmp_path_factory.mktemp("rows") / "rows.csv"
    cells = pd.DataFrame({n: generator.permutation(np.resize(COLUMNS[n], 60)) for n in names})
    cells["y"] = sum(pd.factorize(cells[name])[0] for name in names)
    cells.to_csv(path, sep=";", index=False)
    model = fitted(path)
    model.save(path.with_suffix(".dgr"))
    model = dgr.load(path.with_suffix(".dgr"))
    expected = model.predict(dgr.read_table(path))
    for size in (1, 1, 2, 5):
        rows = generator.choice(60, size)
        cells.iloc[rows].to_csv(path, sep=";", index=False)
        tables = [cells.iloc[rows], dgr.read_table(path, like=model), pd.read_csv(path, sep=";")]
        try:
            tables.append(dgr.read_table(path))
        except ValueError as error:  # with no model to ask, a few rows may have two readings
            assert "Pass " in str(error)
        for table in tables:
            assert np.allclose(model.predict(table), expected[rows]), table


def test_each_level_gets_its_own_label(tmp_path):
    for levels in list(COLUMNS.values())[:7]:
        lines = [f"{level};{100 * k}" for k, level in enumerate(levels)]
        (tmp_path / "train.csv").write_text("\n".join(["x;y", *lines * 20]))
        model = fitted(tmp_path / "train.csv")
        for k, line in enumerate(lines):
            (tmp_path / "new.csv").write_text(f"x;y\n{line}\n")
            assert abs(model.predict(dgr.read_table(tmp_path / "new.csv")) - 100 * k) < 1, line


def test_another_unit_is_refused_and_the_options_carry_over(tmp_path):
    lines = [f"{k} kg,{k % 9},{k % 4 + 1},{2 * k}" for k in range(1, 61)]
    (tmp_path / "train.csv").write_text("\n".join(["mass,age,zone,y", *lines, "9 kg,-999,1,18"]))
    model = fitted(tmp_path / "train.csv", missing=[-999], text=["zone"])
    assert model.readings_["zone"].kind == "text"
    new = pd.DataFrame({"mass": ["5 kg"], "age": -999, "zone": 2})
    assert abs(model.predict(new) - 10) < 0.5 and model.check(new)["familiar"].all()
    (tmp_path / "new.csv").write_text("mass,age,zone\n5000 g,1,1\n")
    for like in (None, model):
        with pytest.raises(ValueError, match="'mass' was in 'kg' in training, and is in 'g'"):
            model.predict(dgr.read_table(tmp_path / "new.csv", like=like))


@pytest.fixture
def houses():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(
        {"area": generator.normal(80, 20, 400), "east": generator.normal(-120, 1, 400)}
    )
    X["rooms"] = (X["area"] / 20 + generator.normal(0, 0.2, 400)).round(1)
    X["side"] = generator.choice(["north", "south"], 400)
    return X, 10 * X["area"] + 90 * (X["east"] + 120) + generator.normal(0, 30, 400)


@pytest.mark.parametrize("method", ["ridge", "trees", "erm", "prior_free"])
def test_one_wild_cell_or_label_changes_little(houses, method):
    X, y = houses
    spoilt, labels = X[:300].copy(), y[:300].copy()
    spoilt.loc[5, "area"], labels[9] = 999_999, 750_000
    model = dgr.DomainRegressor(method, intervals=False)
    with pytest.warns(DataWarning, match="far from all others"):
        assert model.fit(spoilt, labels).score(X[300:], y[300:]) > 0.9


def test_what_is_left_out_is_named_and_cannot_matter(houses):
    X, y = houses[0].loc[houses[1].sort_values().index], houses[1].sort_values()
    saved = X.assign(n=range(400), key=[f"K{k}" for k in range(400)], year=2024, city="Ayr")
    model = dgr.DomainRegressor("erm", max_steps=20, intervals=False).fit(saved, y)
    assert list(model.left_out_) == ["n", "key", "year", "city"] and len(model.notes_) == 3
    assert np.array_equal(model.predict(saved.assign(year=2031, city="Oban")), model.predict(X))
    with_n, without = (dgr.compare(part, y, np.arange(400) % 3, []).table for part in (saved, X))
    assert np.allclose(with_n["mse"], without["mse"])


def test_a_giveaway_is_named(houses):
    X, y = houses
    with pytest.warns(DataWarning, match="'tax' all but gives the label away"):
        result = dgr.compare(X.assign(tax=(0.11 * y).round()), y, np.arange(400) % 3, [])
    assert result.notes[0].startswith("'tax'")


def test_many_levels_and_free_text_are_used():
    generator = np.random.default_rng(0)
    streets, garden = generator.integers(300, size=3000), generator.integers(2, size=3000)
    notes = [f"Flat {k} with {['lift', 'garden'][has]}" for k, has in enumerate(garden)]
    X = pd.DataFrame({"street": [f"s{k}" for k in streets], "note": notes})
    y = generator.normal(size=300)[streets] + 2 * garden
    model = dgr.DomainRegressor("ridge", intervals=False).fit(X[:2500], y[:2500])
    assert model.score(X[2500:], y[2500:]) > 0.95


def test_unfamiliar_rows_are_explained_counted_and_widened(houses, tmp_path):
    X, y = houses
    dgr.DomainRegressor("ridge").fit(X[:200], y[:200]).save(tmp_path / "model.dgr")
    model = dgr.load(tmp_path / "model.dgr")
    assert model.check(X[200:])["familiar"].mean() >= 0.95

    new = pd.DataFrame({"area": 80.0, "east": -120.0, "rooms": 4.0, "side": ["north"] * 5})
    new.loc[1, "east"], new.loc[2, "area"], new.loc[3, "side"] = 120, np.nan, "west"
    new.loc[4, ["area", "rooms"]] = 110, 2.5
    assert model.check(new)["reason"].tolist() == [
        "",
        "east is out of range",
        "area is newly blank",
        "side has an unseen level",
        "far away as a whole",
    ]
    with pytest.warns(DataWarning, match="4 of 5 rows are unlike") as said:
        lower, upper = model.predict_interval(new)
    assert (
        len(said) == 1 and lower[1] < 800 and ((upper - lower)[1:] >= 2 * (upper - lower)[0]).all()
    )
    with warnings.catch_warnings(action="error"):
        model.predict(new[:1])


def test_rows_that_do_not_line_up(houses):
    X, y = houses
    model = dgr.DomainRegressor("ridge").fit(X, y)
    for call, message in [
        (lambda: model.fit(X.sort_values("area"), y), "same index in different orders"),
        (lambda: model.fit(X, y, X["side"].sort_values()), "X and domains have the same index"),
        (lambda: model.score(X[::-1], y), "same index in different orders"),
        (lambda: model.fit(X, np.ma.masked_greater(y, 1200)), "missing"),
        (lambda: model.predict(pd.concat([X, X["area"]], axis=1)), "'area' more than once"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.warns(UserWarning, match="fitted with feature names"):
        model.predict(X.to_numpy())
    with pytest.warns(UserWarning, match="10 training rows cannot support a coverage of 0.99"):
        model.fit(X[:10], y[:10]).predict_interval(X[:1], 0.99)


def test_a_price_gets_positive_intervals_that_grow_with_it(tmp_path):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(2300, 3))
    y = np.exp(X.sum(axis=1) / 2 + generator.normal(0, 0.2, 2300))
    dgr.DomainRegressor(max_steps=100).fit(X[:300], y[:300]).save(tmp_path / "model.dgr")
    lower, upper = dgr.load(tmp_path / "model.dgr").predict_interval(X[300:])
    inside, large = (lower <= y[300:]) & (y[300:] <= upper), X[300:].sum(axis=1) > 0
    assert lower.min() > 0 and 0.85 < min(inside[large].mean(), inside[~large].mean()) < 0.97
    assert np.median((upper - lower)[large]) > 2 * np.median((upper - lower)[~large])
