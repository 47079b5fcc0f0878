"""Kinds of input that break other tools."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import jaxswitch as jsw
from jaxswitch.systems import nmse

ARX_THETA = np.array([[0.8, 1.0, 0.0], [-0.4, -0.7, 0.0]])


def switched_log(u, sd, seed=0):
    rng = np.random.default_rng(seed)
    y, noise = np.zeros(len(u)), sd * rng.normal(size=len(u))
    for t, (a, b, _) in enumerate(ARX_THETA[rng.integers(2, size=len(u) - 1)], start=1):
        y[t] = a * y[t - 1] + b * u[t - 1] + noise[t]
    return y


def fit(X, y, n_modes=2):
    return jsw.fit(jsw.regression(X, y), n_modes)


def test_extreme_units_and_unix_time(two_lines):
    X, y, _, theta = two_lines()
    found = fit(X * [1e-20, 1e9], y * 1e-20).theta * [1e-20, 1e9, 1] / 1e-20
    np.testing.assert_allclose(found, theta, atol=0.02)
    model = fit(X + np.array([1.7e9, 0]), y + 1e9)
    np.testing.assert_allclose(model.theta[:, :2], theta[:, :2], atol=0.02)
    np.testing.assert_allclose(model.theta @ [1.7e9, 0, 1] - 1e9, theta[:, 2], atol=0.02)


@pytest.mark.parametrize("share", [0.001, 0.05, 0.6])
@pytest.mark.parametrize("columns", [[0], [2], [0, 1, 2]])
def test_sentinels_are_outliers(two_lines, share, columns):
    X, y, _, theta = two_lines()
    table, spoilt = np.column_stack([X, y]), np.random.default_rng(5).random(len(y)) < share
    table[np.ix_(spoilt, columns)] = -9999
    model = fit(table[:, :2], table[:, 2])
    np.testing.assert_allclose(model.theta, theta, atol=0.03)
    assert model.outliers()[spoilt].all()
    assert model.outliers()[~spoilt].mean() < 0.02


def test_a_sentinel_spoils_the_rows_that_lag_it():
    u = np.random.default_rng(1).normal(size=3000)
    y = switched_log(u, 0.1)
    y[5::20] = -9999
    model = jsw.fit(jsw.arx(y, u, na=1, nb=1), 2)
    assert nmse(model, ARX_THETA) < 1e-3
    assert "300 with the sentinel -9999" in str(model)


@pytest.mark.parametrize("size", [1e3, 1e9, 1e30, 1e300])
def test_single_huge_values(two_lines, size):
    X, y, _, theta = two_lines(n_rows=300)
    y[7], X[11, 1] = size, -size
    model = fit(X, y)
    np.testing.assert_allclose(model.theta, theta, atol=0.05)
    assert model.outliers()[[7, 11]].all()
    assert np.isfinite(model.log_likelihood)


def test_a_tenth_of_the_rows_are_garbage_in_every_column(two_lines):
    X, y, _, theta = two_lines()
    X[::10] *= 1e4
    y[::10] = 1e4 * np.random.default_rng(3).normal(size=300)
    np.testing.assert_allclose(fit(X, y).theta, theta, atol=0.02)


def test_gaps_in_nullable_columns_are_counted(two_lines):
    X, y, _, theta = two_lines()
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "out": y}, dtype="Float64")
    table.loc[100:199, "b"] = pd.NA
    model = fit(table[["a", "b"]], table[["out"]])
    np.testing.assert_allclose(model.theta, theta, atol=0.02)
    assert "2,900 rows; 100 more lost to missing samples" in str(model)


@pytest.mark.parametrize("step", [0.1, 0.5, 1.0])
def test_quantised_outputs(two_lines, step):
    X, y, _, theta = two_lines()
    model = fit(X, np.round(y / step) * step)
    np.testing.assert_allclose(model.theta, theta, atol=0.05)
    assert model.noise.outlier_share < 0.02


@pytest.mark.parametrize("share", [0.1, 0.25])
def test_outputs_tied_at_one_value(two_lines, share):
    X, y, _, theta = two_lines()
    y[np.random.default_rng(2).random(len(y)) < share] = 0
    np.testing.assert_allclose(fit(X, y).theta, theta, atol=0.03)


def test_exact_integers_are_not_taken_for_rounded_ones():
    rng = np.random.default_rng(0)
    X, theta = rng.integers(-5, 6, (1000, 2)), np.array([[2, -1, 1], [1, 1, -2]])
    chosen = theta[rng.integers(2, size=1000)]
    assert nmse(fit(X, (X * chosen[:, :2]).sum(axis=1) + chosen[:, 2]), theta) < 1e-10


def test_an_output_that_is_off_is_a_mode_when_one_is_asked_for(two_lines):
    X, y, modes, _ = two_lines()
    model = fit(X, np.where(modes, 0, y + 1000))
    np.testing.assert_allclose(model.theta, [[1, -0.5, 1000.3], [0, 0, 0]], atol=0.02)


def test_rows_sorted_by_mode(two_lines):
    X, y, modes, theta = two_lines(n_rows=30_000)
    order = np.argsort(modes)
    np.testing.assert_allclose(fit(X[order], y[order]).theta, theta, atol=0.01)


def test_a_mode_too_rare_for_the_sample(two_lines):
    X, y, _, theta = two_lines(n_rows=30_000)
    y[:40] = 3 + X[:40, 0] + 0.1 * np.random.default_rng(1).normal(size=40)
    np.testing.assert_allclose(fit(X, y, 3).theta, [*theta, [1, 0, 3]], atol=0.1)


@pytest.mark.parametrize("n_idle", [2000, 30_000])
@pytest.mark.parametrize(("sd", "jitter"), [(0, 0), (0.1, 0), (1e-3, 0), (1e-3, 1e-3), (0.1, 1e-4)])
def test_a_long_idle_stretch(n_idle, sd, jitter):
    u = np.random.default_rng(4).normal(size=n_idle + 500) * np.repeat([jitter, 1], [n_idle, 500])
    y = switched_log(u, np.repeat([sd, 0.1], [n_idle, 500]))
    model = jsw.fit(jsw.arx(y, u, na=1, nb=1), 2)
    assert nmse(model, ARX_THETA) < 2e-3
    np.testing.assert_allclose(model.noise_level, 0.1, rtol=0.2)


def test_an_input_that_moves_in_a_handful_of_rows(two_lines):
    X, y, _, _ = two_lines(n_rows=30_000)
    pulse = np.zeros(len(y))
    pulse[np.arange(4) * 7001] = 1
    model = fit(np.column_stack([X[:, 0], pulse]), 2 * X[:, 0] + 5 * pulse + 0.1 * X[:, 1], 1)
    np.testing.assert_allclose(model.theta, [[2, 5, 0]], atol=0.2)


def test_repeated_and_constant_columns(two_lines):
    X, y, _, theta = two_lines()
    halves = np.column_stack([theta[:, :1] / 2, theta[:, :1] / 2, theta[:, 1:]])
    np.testing.assert_allclose(fit(X[:, [0, 0, 1]], y).theta, halves, atol=0.02)
    found = fit(np.column_stack([np.full(len(y), 0.1), X]), y).theta
    np.testing.assert_allclose(found, np.column_stack([[0, 0], theta]), atol=0.02)


def test_one_mode_me_is_least_squares_on_nearly_collinear_lags():
    rng = np.random.default_rng(0)
    u = lfilter([1e-3], np.poly([0.99, 0.98]), rng.normal(size=20_000))
    y = 100 + lfilter([0, 1e-6], np.poly([0.999, 0.995, 0.99]), u + 1e-3 * rng.normal(size=len(u)))
    data = jsw.arx(y, u, na=3, nb=3)
    X = data.X[:, :-1]
    expected = np.linalg.lstsq(X - X.mean(axis=0), data.y - data.y.mean())[0]
    np.testing.assert_allclose(jsw.fit(data, 1, estimator="me").theta[0, :-1], expected, atol=1e-7)


@pytest.mark.parametrize("value", [0.0, 7.3])
def test_a_constant_output_is_named(two_lines, value):
    X, *_ = two_lines()
    with pytest.warns(jsw.FitWarning) as caught:
        model = fit(X, np.full(len(X), value))
    assert "'y' is constant" in str(caught[0].message)
    np.testing.assert_allclose(model.theta[0], [0, 0, value], atol=1e-9)
    assert np.isfinite([*model.theta.ravel(), model.log_likelihood]).all()


@pytest.mark.parametrize("sd", [0, 0.1])
def test_more_modes_than_the_data_holds(two_lines, sd):
    X, y, *_ = two_lines(sd=sd)
    with pytest.warns(jsw.FitWarning, match="supports fewer than 3 modes"):
        model = fit(X, y, 3)
    assert model.theta.shape == (3, 3)
    assert np.isfinite(model.theta).all()
    assert np.isfinite(model.probabilities()).all()


def test_an_empty_mode_is_named(two_lines):
    X, y, _, theta = two_lines()
    with pytest.warns(jsw.FitWarning, match="mode 2 is empty"):
        model = jsw.fit(jsw.regression(X, y), 3, start=[*theta, [0, 0, 1e6]])
    np.testing.assert_allclose(model.theta[:2], theta, atol=0.02)


def fit_log(y, u):
    return jsw.fit(jsw.arx(y, u, na=1, nb=1), 2)


@pytest.mark.parametrize(
    ("binary", "in_input", "codes"),
    [(True, True, [-9999]), (False, True, [255]), (False, False, [-9999, -9998])],
)
def test_other_forms_of_sentinel(binary, in_input, codes):
    rng = np.random.default_rng(1)
    u = np.sign(rng.normal(size=3000)) if binary else rng.normal(size=3000)
    y = switched_log(u, 0.1)
    (u if in_input else y)[500:1400] = np.resize(codes, 900)
    assert nmse(fit_log(y, u), ARX_THETA) < 1e-3


def test_a_real_input_level_is_not_taken_for_a_sentinel(two_lines):
    X, y, modes, theta = two_lines()
    y[::3] += (99 - X[::3, 0]) * theta[modes[::3], 0]
    X[::3, 0] = 99
    model = fit(X, y)
    np.testing.assert_allclose(model.theta, theta, atol=0.02)
    assert model.report.set_aside.n_sentinel == 0


@pytest.mark.parametrize("kind", ["ambient", "drifting", "input moves"])
def test_a_plant_that_is_off_for_half_the_log(kind):
    rng = np.random.default_rng(2)
    u = rng.normal(size=3000)
    y, steps = switched_log(u, 0.1), rng.normal(size=1500)
    y[:1500] = {"ambient": 20 + 0.01 * steps, "drifting": 1e-4 * steps.cumsum()}.get(kind, 0)
    u[:1500] *= kind == "input moves"
    assert nmse(fit_log(y, u), ARX_THETA) < 2e-3


@pytest.mark.parametrize("seed", range(6))
def test_sparse_pulses_are_paired_with_the_right_modes(seed):
    u = 1.0 * (np.random.default_rng(seed + 10).random(3000) < 0.03)
    assert nmse(fit_log(switched_log(u, 0.01, seed), u), ARX_THETA) < 1e-3


def test_steady_states_are_not_taken_for_a_mode():
    u = np.repeat(np.random.default_rng(0).normal(size=100), 100)
    sticky = [[0.998, 0.002], [0.002, 0.998]]
    theta = [[0.9, 0.1, 0], [0.7, 0.05, 0]]
    run = jsw.systems.simulate(
        theta, na=1, nb=1, intercept=True, u=u, transition=sticky, noise_sd=0.01
    )
    with pytest.warns(jsw.FitWarning, match="mostly steady states"):
        assert nmse(jsw.fit(run.data, 2), theta) < 1e-3
    with pytest.warns(jsw.FitWarning, match="mostly steady states"):
        assert nmse(jsw.select_modes(run.data, 4).model, theta) < 1e-3


def test_a_column_repeated_in_float32(two_lines):
    X, y, _, theta = two_lines()
    found = fit(np.column_stack([X[:, 0], 1.8 * X[:, 0] + 32, X[:, 1]]).astype("f4"), y).theta
    np.testing.assert_allclose(found[:, :2], theta[:, :1] * [0.5, 0.5 / 1.8], atol=0.02)


def test_me_says_that_it_counts_sentinels(two_lines):
    X, y, *_ = two_lines()
    y[::100] = -9999
    with pytest.warns(jsw.FitWarning) as caught:
        jsw.fit(jsw.regression(X, y), 2, estimator="me")
    assert "counts the 30 rows with a sentinel" in str(caught[0].message)


def test_a_code_known_from_the_output_is_a_sentinel_in_an_input_too(two_lines):
    X, y, *_ = two_lines()
    y[::100], X[55, 1] = -999, -999
    assert fit(X, y).report.set_aside.n_sentinel == 31


def test_a_busy_region_is_not_taken_for_a_resting_state(public_data):
    log = public_data("dc_motor")[:500]
    data = jsw.arx(log["y"], log["u"], na=2, nb=2)
    assert jsw.fit(data, 2).report.set_aside.n_idle == 0


@pytest.mark.parametrize("from_truth", [False, True])
def test_a_mode_whose_signals_and_noise_are_a_hundred_times_larger(two_lines, from_truth):
    for seed in range(3):
        X, y, modes, theta = two_lines(seed)
        size = np.where(modes, 0.01, 1)
        X, y, theta = X * size[:, None], (y - theta[modes, 2]) * size, theta * [1, 1, 0]
        model = jsw.fit(jsw.regression(X, y), 2, start=theta if from_truth else None)
        assert nmse(model, theta) < 1e-3
        np.testing.assert_allclose(np.sort(model.noise_level), [1e-3, 0.1], rtol=0.15)


def test_steps_wider_than_the_outputs_spread_are_named(two_lines):
    X, y, *_ = two_lines()
    with pytest.warns(jsw.FitWarning) as caught:
        fit(X, 3 * np.round(y / 3))
    assert any("steps of 3, too coarse" in str(each.message) for each in caught)


def test_a_loud_mode_far_from_a_quiet_constant_one(two_lines):
    for seed in range(8):
        X = two_lines(seed + 100, 400)[0]
        rng, theta = np.random.default_rng(seed), np.array([[0, 0, 0], [0.3, -0.2, 3]])
        running = rng.random(400) < 0.3
        y = running * (X @ theta[1, :2] + 3) + np.where(running, 0.05, 5e-4) * rng.normal(size=400)
        np.testing.assert_allclose(fit(X, y).theta, theta, atol=0.03)
