"""Standard errors and intervals. `-m slow` checks their coverage in more cases and trials."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import jaxswitch as jsw
from jaxswitch import information
from jaxswitch.model.uncertainty import UncertaintyWarning
from jaxswitch.switching import Piecewise

APART, CROSSING, OVERLAPPING = [[1, 9], [-1, -9]], [[1, 0], [-1, 0.5]], [[1, 0], [0.3, 0.5]]
CASES = {
    "separate": (APART, "arbitrary"),
    "overlapping": (OVERLAPPING, "arbitrary"),
    "t noise": (CROSSING, "arbitrary"),
    "outliers": (CROSSING, "arbitrary"),
    "coloured": (CROSSING, "arbitrary"),
    "markov": (OVERLAPPING, "markov"),
    "coloured markov": (CROSSING, "markov"),
    "jump": ([[1, 0], [-1, 2]], "piecewise"),
    "hinge": ([[1, 0], [-1, 0]], "piecewise"),
}


def simulate(case, seed=0, n_rows=2000):
    rng, (lines, law) = np.random.default_rng(seed), CASES[case]
    x, noise = rng.normal(size=(2, n_rows))
    if case.startswith("coloured"):
        x, noise = lfilter([0.6], [1, -0.8], [x, noise])
    if case == "t noise":
        noise = rng.standard_t(3, n_rows)
    draws = rng.random(n_rows)
    mode = {"arbitrary": draws < 0.4, "markov": np.cumsum(draws < 0.03) % 2, "piecewise": x > 0}[
        law
    ]
    slope, intercept = np.take(lines, mode, axis=0).T
    y = slope * x + intercept + 0.5 * noise
    if case == "outliers":
        y = np.where(rng.random(n_rows) < 0.2, rng.uniform(-10, 10, n_rows), y)
    return x, y


def coverage(case, trials):
    (lines, law), hits = CASES[case], []
    for seed in range(trials):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", jsw.FitWarning)
            model = jsw.fit(jsw.regression(*simulate(case, seed)), 2, switching=law)
        if not model.report.notes:
            low, high = model.intervals()[:, np.argsort(-model.theta[:, 0])]
            hits.append((low < lines) & (lines < high))
    assert len(hits) >= 0.98 * trials
    return np.mean(hits)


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
