"""A few labels, a new instrument, later periods, weights and photos, through the estimator."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dgr
from dgr import DomainRegressor

pytestmark = pytest.mark.filterwarnings("ignore::dgr.estimator.training_rows.DataWarning")


def reloaded(model, folder):
    model.save(folder / "model.dgr")
    return dgr.load(folder / "model.dgr")


def coverage(model, X, y, **options):
    lower, upper = model.predict_interval(X, **options)
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize(("between", "most"), [(0, 1.1), (3, 0.25)])
def test_a_loaded_model_trusts_a_few_labels_as_far_as_sites_differ(between, most, tmp_path):
    generator, sites = np.random.default_rng(0), np.arange(3000) % 50
    X = generator.normal(size=(3000, 3))
    y = 2 * X[:, 0] + between * generator.normal(size=50)[sites] + generator.normal(size=3000)
    fitted = DomainRegressor("ridge").fit(X[sites < 15], y[sites < 15], sites[sites < 15])
    model, errors, covered = reloaded(fitted, tmp_path), [], []
    pd.testing.assert_frame_equal(model.held_out_, fitted.held_out_, check_index_type=False)
    for rows in (np.flatnonzero(sites == site) for site in range(15, 50)):
        few, rest = np.split(rows, [3])
        local = model.calibrate(X[few], y[few])
        errors.append([np.mean((m.predict(X[rest]) - y[rest]) ** 2) for m in (model, local)])
        covered.append(coverage(local, X[rest], y[rest]))
    before, after = np.mean(errors, axis=0)
    assert after < most * before and 0.85 < np.mean(covered) < 0.96
    assert np.array_equal(reloaded(local, tmp_path).predict_interval(X), local.predict_interval(X))
    assert np.array_equal(model.predict(X), fitted.predict(X))


def test_a_new_spectrometer_is_matched_and_the_old_one_is_then_flagged(tmp_path):
    generator, waves = np.random.default_rng(0), np.linspace(0, 1, 40)
    amounts = generator.random((90, 3))
    X = amounts @ np.exp(-(((waves - np.array([[0.2], [0.5], [0.7]])) / 0.1) ** 2))
    X, y = X + generator.normal(0, 0.005, X.shape), amounts[:, 2]
    new = X[45:] + waves
    model = reloaded(DomainRegressor().fit(X[:45], y[:45], X_target=new), tmp_path)
    assert np.sqrt(np.mean((model.predict(new) - y[45:]) ** 2)) < 0.1
    assert coverage(model, new, y[45:]) > 0.8 and "that site alone" in model.notes_[-1]
    assert model.check(new)["familiar"].mean() > 0.8 and not model.check(X)["familiar"].any()


def test_intervals_widen_with_the_years_ahead(tmp_path):
    generator, years = np.random.default_rng(0), 2000 + np.arange(1400) % 14
    X = pd.DataFrame({"year": years, "size": generator.normal(size=1400)})
    y, past = X["size"] + 0.5 * years + generator.normal(0, 0.5, 1400), years < 2010
    model = DomainRegressor("trees", ordered=True).fit(X[past], y[past], years[past])
    model = reloaded(model, tmp_path)
    lower, upper = model.predict_interval(X[~past])
    widths = pd.Series(upper - lower).groupby(years[~past]).mean()
    assert widths.is_monotonic_increasing and widths[2013] > 1.5 * widths[2010]
    assert (
        coverage(model, X[~past], y[~past]) > 0.85 > coverage(model, X[~past], y[~past], horizon=1)
    )
    assert model.check(X[~past])["familiar"].mean() > 0.95
    assert model.held_out_.index.min() > 2000 and (model.held_out_["bias"] < 0).all()


@pytest.mark.parametrize("method", ["ridge", "trees", "erm", "prior_free", "auto"])
def test_weights_pull_a_fit_towards_their_rows(method):
    generator, sites = np.random.default_rng(0), np.arange(400) % 4
    X, heavy = generator.normal(size=(400, 1)), generator.random(400) < 0.5
    y = X[:, 0] + np.where(heavy, 1, -1)
    model = DomainRegressor(method, intervals=False).fit(X, y, sites, None, np.where(heavy, 30, 1))
    assert abs(np.mean(model.predict(X) - X[:, 0]) - 29 / 31) < 0.2


def test_intervals_of_a_positive_skewed_label():
    generator, sites = np.random.default_rng(0), np.arange(4000) % 8
    X = generator.normal(size=(4000, 2))
    y = np.exp(0.7 * X[:, 0]) * generator.exponential(size=4000)
    model, new = (
        DomainRegressor("trees").fit(X[sites < 6], y[sites < 6], sites[sites < 6]),
        sites > 5,
    )
    (lower, upper), middle = model.predict_interval(X[new]), model.predict(X[new])
    assert lower.min() >= 0 and np.mean(upper - middle) > 1.5 * np.mean(middle - lower)
    for side in (X[:, 0] < -0.5, X[:, 0] > 0.5):
        assert 0.82 < coverage(model, X[new & side], y[new & side]) < 0.98


def test_photos_stand_beside_other_columns(tmp_path):
    generator = np.random.default_rng(0)
    red, dose = generator.random(40) < 0.5, generator.normal(size=40)
    for number, colour in enumerate(np.where(red, "red", "blue")):
        Image.new("RGB", (40, 40), str(colour)).save(tmp_path / f"{number}.png")
    X = pd.DataFrame({"photo": [str(tmp_path / f"{k}.png") for k in range(40)], "dose": dose})
    try:
        model = DomainRegressor("ridge", image_size=28).fit(X[:30], (3 * red + dose)[:30])
    except OSError:
        pytest.skip("DINOv2's weights cannot be fetched.")
    assert reloaded(model, tmp_path).score(X[30:], (3 * red + dose)[30:]) > 0.95
