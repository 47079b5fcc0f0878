"""Standard errors and intervals. `-m slow` checks their coverage in more cases and trials."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import jaxswitch as jsw
from jaxswitch import information
from jaxswitch.model.uncertainty import UncertaintyWarning
from jaxswitch.switching import Piecewise

STUDY = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "intervals.py"))
CASES, simulate = STUDY["CASES"], STUDY["simulate"]


def coverage(case, trials):
    covered, n_warned = STUDY["coverage"](case, range(trials))
    assert n_warned <= 0.02 * trials
    return covered


@pytest.fixture(scope="module")
def model():
    return jsw.fit(jsw.regression(*simulate("separate")), 2, noise="gaussian")


@pytest.mark.parametrize("case", ["overlapping", "coloured"])
def test_intervals_cover(case):
    assert 0.92 <= coverage(case, 100) <= 0.98


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_intervals_cover_in_every_case(case):
    assert 0.92 <= coverage(case, 400) <= 0.98


def test_separate_modes_have_the_errors_of_least_squares(model):
    textbook = model.covariance(sandwich=False).reshape(2, 2, 2, 2)
    for mode in range(2):
        rows = model.modes() == mode
        X, y = model.data.X[rows], model.data.y[rows]
        inverse, errors = np.linalg.inv(X.T @ X), y - X @ np.linalg.lstsq(X, y)[0]
        assert textbook[mode, :, mode] == pytest.approx(inverse * errors.var(), rel=1e-3)
        white = inverse @ (X.T * errors**2) @ X @ inverse
        assert model.stderr[mode] == pytest.approx(np.sqrt(np.diag(white)), rel=0.005)
    assert model.correlation_lag == 0
    assert np.diag(model.covariance()) == pytest.approx(model.stderr.ravel() ** 2)
    low, high = model.intervals(0.99)
    assert (high - low) / 2 == pytest.approx(2.576 * model.stderr, rel=0.01)


def test_errors_follow_the_units(model):
    x, y = simulate("separate")
    scaled = jsw.fit(jsw.regression(1e-100 * (x + 1e7), 1e100 * y), 2, noise="gaussian")
    assert scaled.stderr[:, 0] == pytest.approx(1e200 * model.stderr[:, 0], rel=1e-4)


@pytest.mark.parametrize("unit", [1e-160, 1e160])
def test_a_variance_beyond_float64_is_refused(model, unit):
    x, y = simulate("separate")
    scaled = jsw.fit(jsw.regression(unit * x, unit * y), 2, noise="gaussian")
    assert scaled.stderr / [1, unit] == pytest.approx(model.stderr, rel=1e-4)
    with pytest.raises(ValueError, match=r"'intercept' in mode 0 is .* cannot hold its square"):
        scaled.covariance()


def test_rows_that_were_set_aside_add_nothing():
    x, y = simulate("t noise")
    expected = jsw.fit(jsw.regression(x, y), 2).stderr
    idle = jsw.regression(np.r_[np.zeros(5000), x], np.r_[np.zeros(5000), y])
    sentinels = jsw.regression(np.r_[x, x[:500]], np.r_[y, np.full(500, -9999)])
    for data in (idle, sentinels):
        assert jsw.fit(data, 2).stderr == pytest.approx(expected, rel=0.02)


def test_exact_data_has_tiny_errors():
    x = np.random.default_rng(0).normal(size=500)
    exact = jsw.fit(jsw.regression(x, np.where(np.arange(500) % 3, x, 1 - x)), 2)
    assert exact.stderr.max() < 1e-6


def test_undetermined_parameters_are_named_and_saved(tmp_path):
    _, y = simulate("separate")
    model = jsw.fit(jsw.regression(np.zeros(len(y)), y), 2)
    model.save(tmp_path / "model.json")
    for each in (model, jsw.load(tmp_path / "model.json")):
        with pytest.warns(UncertaintyWarning, match="'x0' in mode 0, 'x0' in mode 1, so"):
            assert np.isnan(each.stderr).tolist() == [[True, False]] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimator": "me"}, "estimator='me' has no valid"),
        ({"estimator": "algebraic"}, "estimator='algebraic' has no valid"),
        ({"refined": True}, "refined model has no valid"),
        ({"notes": ("the data supports fewer than 2 modes",)}, "no valid .* fewer than 2 modes"),
    ],
)
def test_models_without_valid_errors_say_so(model, change, message, tmp_path):
    invalid = replace(model, report=replace(model.report, **change))
    invalid.save(tmp_path / "model.json")
    for each in (invalid, jsw.load(tmp_path / "model.json")):
        for ask in (lambda m: m.stderr, lambda m: m.intervals(), lambda m: m.covariance()):
            with pytest.raises(ValueError, match=message):
                ask(each)


def test_a_loaded_model_has_the_same_errors(model, tmp_path):
    replace(model).save(tmp_path / "model.json")
    loaded = jsw.load(tmp_path / "model.json")
    assert (loaded.stderr == model.stderr).all()
    assert (loaded.intervals(0.9) == model.intervals(0.9)).all()
    assert loaded.covariance(model.data) == pytest.approx(model.covariance())
    with pytest.raises(ValueError, match="what the model was fitted to"):
        loaded.covariance(jsw.regression(*simulate("separate", seed=1)))


def test_saving_survives_a_failure_to_find_the_errors(model, tmp_path, monkeypatch):
    def fail(model):
        raise MemoryError

    monkeypatch.setattr(information, "covariance", fail)
    replace(model).save(tmp_path / "model.json")
    with pytest.raises(ValueError, match="saved without standard errors"):
        jsw.load(tmp_path / "model.json").intervals()


def test_bad_arguments(model):
    for level in (95, 0, np.nan, "0.95"):
        with pytest.raises(ValueError, match="level must lie between 0 and 1"):
            model.intervals(level)
    with pytest.raises(ValueError, match="lag must be at most 200"):
        model.covariance(lag=201)
    with pytest.raises(ValueError, match="lag is for the sandwich"):
        model.covariance(sandwich=False, lag=2)


def test_regions_fitted_by_least_squares_have_its_errors():
    x, _ = simulate("jump")
    y = np.where(x > 0, 2 - x, x) + np.random.default_rng(0).exponential(size=len(x))
    data, regions = jsw.regression(x, y), (x < 0, x > 0)
    theta = np.array([np.linalg.lstsq(data.X[rows], y[rows])[0] for rows in regions])
    law = Piecewise(np.full(2, 0.5), np.array([[0, 0, 0], [1e9, 0, 0]]))
    robust = jsw.fit(jsw.regression(*simulate("t noise")), 2)
    model = replace(robust, coefficients=theta[:, None], switching=law, data=data)
    for mode, rows in enumerate(regions):
        influence = np.linalg.pinv(data.X[rows]) * (y - data.X @ theta[mode])[rows]
        assert model.stderr[mode] == pytest.approx(np.linalg.norm(influence, axis=1), rel=0.2)
