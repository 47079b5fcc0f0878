"""Markov fits. Nearly all have two modes and two regressors, so that they share compiled code."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit

import jaxswitch as jsw
from jaxswitch.switching import Markov

LINES = np.array([[1.0, 0.0], [0.3, 0.5]])


def modes(rng, n_rows, leave):
    return (rng.integers(2) + np.cumsum(rng.random(n_rows) < leave)) % 2


def simulate(n_rows, lines=LINES, levels=(0.5, 0.5), leave=0.02, seed=0):
    rng = np.random.default_rng(seed)
    mode, (x, noise) = modes(rng, n_rows, leave), rng.normal(size=(2, n_rows))
    return x, lines[mode, 0] * x + lines[mode, 1] + np.take(levels, mode) * noise, mode


def fit(data, n_modes=2, **options):
    return jsw.fit(data, n_modes, switching="markov", **options)


def by_slope(model):
    return model.theta[np.argsort(-model.theta[:, 0])]


def two_state(leave_first, leave_second):
    matrix = np.array([[1 - leave_first, leave_first], [leave_second, 1 - leave_second]])
    return Markov(np.full(2, 0.5), matrix)


def test_matches_stata_on_the_federal_funds_rate(public_data):
    data = jsw.arx(public_data("fedfunds")["fedfunds"], na=1)
    model = fit(data, noise="gaussian", pooled_noise=True)
    stata = [[1.061174, -0.0988764], [0.7631424, 0.724457]]
    assert by_slope(model) == pytest.approx(np.array(stata), abs=1e-3)
    assert model.noise_level == pytest.approx(0.6915759, abs=1e-3)
    assert model.log_likelihood == pytest.approx(-264.71069, abs=1e-3)


def test_finds_the_recorded_switches_of_a_run(public_data):
    model = fit(jsw.arx(public_data("run_log")["Pace"], na=0))
    found = np.array([segment.start for segment in model.segments()[1:]])
    recorded = np.array([60, 96, 114, 174, 204, 240, 258, 317])
    assert (np.abs(found - recorded[:, None]).min(axis=1) <= 4).all()
    assert len(found) <= len(recorded) + 2


@pytest.mark.parametrize(
    ("lines", "levels", "leave", "n_rows"),
    [
        pytest.param(LINES, (0.5, 0.5), 0.02, 20_000, id="overlapping"),
        pytest.param([[1, 0], [1, 0]], (0.5, 1), 0.02, 5000, id="noise alone"),
        pytest.param([[1, 0], [1, 0.2]], (1, 1), 0.001, 30_000, id="faint"),
        pytest.param([[1, 0], [1, 1]], (1, 1), 0.95, 5000, id="alternating"),
        pytest.param(LINES, (0.01, 0.01), 0.0003, 30_000, id="sharp and long"),
    ],
)
def test_fits_as_well_as_the_truth(lines, levels, leave, n_rows):
    x, y, _ = simulate(n_rows, np.array(lines, float), levels, leave)
    model = fit(jsw.regression(x, y), noise="gaussian")
    truth = replace(
        model,
        coefficients=np.array(lines, float)[:, None],
        noise=replace(model.noise, level=np.array(levels, float)[:, None]),
        switching=two_state(leave, leave),
    )
    assert 0 < model.score() - truth.score() < 15
    # The kernel's float32 recursion and the host's float64 one agree.
    assert model.log_likelihood == pytest.approx(model.score(), abs=0.1)


def test_many_short_records_reach_the_maximum_with_their_starts_counted():
    rng = np.random.default_rng(1)
    mode = ((rng.random((600, 1)) < 0.2) + np.cumsum(rng.random((600, 3)) < 0.02, axis=1)) % 2
    x = rng.normal(size=mode.shape)
    y = LINES[mode, 0] * x + LINES[mode, 1] + 0.15 * rng.normal(size=mode.shape)
    model = fit(jsw.arx(list(y), list(x), na=0, nb=1, nk=0), noise="gaussian")
    leave = 1 - np.diag(model.switching.transition)
    best = minimize(lambda z: -replace(model, switching=two_state(*expit(z))).score(), logit(leave))
    assert model.score() == pytest.approx(-best.fun, abs=1e-3)
    assert leave[1] > 2 * leave[0]  # Only the records' first modes say so.


def test_no_transition_crosses_a_record_or_a_gap():
    rng = np.random.default_rng(2)
    mode = np.repeat(np.arange(60) % 2, 20).reshape(30, 40)
    x = rng.normal(size=mode.shape)
    y = x + 5 * mode + 0.1 * rng.normal(size=mode.shape)
    y[:, 20] = np.nan
    model = fit(jsw.arx(list(y), list(x), na=0, nb=1, nk=0))
    assert np.diag(model.switching.transition).min() > 0.9999
    assert model.segments()[2:4] == [(1, 0, 20, 0), (1, 21, 40, 1)]


def test_sentinels_are_unobserved_steps():
    x, y, mode = simulate(6000, levels=(0.1, 0.1), leave=0.05)
    y[np.random.default_rng(3).random(6000) < 0.4] = -9999
    model = fit(jsw.regression(x, y))
    assert model.report.set_aside.n_sentinel == (y == -9999).sum()
    # Closing the holes would make switches 1.7 times as frequent.
    switches = np.abs(np.diff(mode)).mean()
    assert 1 - np.diag(model.switching.transition).mean() == pytest.approx(switches, rel=0.1)


def test_outliers_neither_move_the_modes_nor_break_their_runs():
    x, y, mode = simulate(5000)
    rng = np.random.default_rng(4)
    model = fit(jsw.regression(x, np.where(rng.random(5000) < 0.3, rng.uniform(-9, 9, 5000), y)))
    assert by_slope(model) == pytest.approx(LINES, abs=0.05)
    assert 1 - np.diag(model.switching.transition) == pytest.approx(0.02, abs=0.01)
    assert abs((model.path() == mode).mean() - 0.5) > 0.4


@pytest.mark.slow
def test_a_fast_mode_is_not_taken_for_its_steady_states():
    rng = np.random.default_rng(34)
    u = np.repeat(rng.normal(size=60), 100)
    mode = np.cumsum((rng.random(6000) < 0.004) * rng.integers(1, 3, 6000)) % 3
    theta, y = np.column_stack([rng.uniform(0.3, 0.9, 3), rng.normal(size=3)]), np.zeros(6000)
    for t in range(1, len(y)):
        y[t] = theta[mode[t]] @ [y[t - 1], u[t - 1]] + 0.02 * rng.normal()
    for seed in range(10):
        found = by_slope(fit(jsw.arx(y, u, na=1, nb=1), 3, seed=seed))
        assert found[:, :2] == pytest.approx(theta[np.argsort(-theta[:, 0])], abs=0.02)


def test_start_and_restarts():
    data = jsw.regression(*simulate(3000)[:2])
    model = fit(data)
    for options, most_starts in (({"start": LINES}, 1), ({"restarts": 1}, 17)):
        other = fit(data, **options)
        assert other.theta == pytest.approx(model.theta, abs=2e-3)
        assert other.report.n_starts <= most_starts
    assert fit(data, restarts=41).report.n_starts > 41


def test_a_spare_mode_is_reported():
    x, y, _ = simulate(3000, LINES[[0, 0]])
    with pytest.warns(jsw.FitWarning, match="fewer than 2 modes"):
        fit(jsw.regression(x, y))


def test_three_modes_with_two_outputs():
    rng = np.random.default_rng(5)
    theta, x = rng.normal(size=(3, 2, 2)), rng.normal(size=3000)
    mode = np.cumsum(rng.random(3000) < 0.05) % 3
    y = theta[mode, :, 0] * x[:, None] + theta[mode, :, 1] + [0.3, 0.6] * rng.normal(size=(3000, 2))
    model = fit(jsw.regression(x, y), 3, pooled_noise=True)
    order = np.abs(theta[:, None] - model.theta).sum(axis=(2, 3)).argmin(axis=1)
    assert model.theta[order] == pytest.approx(theta, abs=0.08)
    cycle = 0.95 * np.eye(3) + 0.05 * np.roll(np.eye(3), 1, axis=1)
    assert model.switching.reordered(order).transition == pytest.approx(cycle, abs=0.02)
    assert model.noise_level == pytest.approx(np.tile([0.3, 0.6], (3, 1)), rel=0.06)


def test_survives_saving(tmp_path):
    data = jsw.regression(*simulate(1000)[:2])
    model = fit(data)
    model.save(tmp_path / "model.json")
    loaded = jsw.load(tmp_path / "model.json")
    assert loaded.score(data) == model.score()
    assert str(loaded) == str(model)


ON_TWO_DEVICES = """
import sys, jax, numpy as np, jaxswitch as jsw
jax.config.update("jax_num_cpu_devices", 2)
datasets = [jsw.regression(x, y) for x, y in np.load(sys.argv[1]).values()]
options = {"switching": "markov", "noise": "gaussian", "devices": jax.devices()}
if len(datasets) > 1:
    models = jsw.fit_many(datasets, 2, **options)
else:
    models = [jsw.fit(datasets[0], 2, **options)]
print(*(model.log_likelihood for model in models))
"""


@pytest.mark.parametrize(
    "lengths",
    [
        pytest.param((1500, 1900), id="data sets"),
        pytest.param((7000,), id="rows", marks=pytest.mark.slow),
    ],
)
def test_two_devices_agree_with_one(lengths, tmp_path):
    signals = [simulate(n_rows, seed=n_rows)[:2] for n_rows in lengths]
    signals[0][1][700] = np.nan
    np.savez(tmp_path / "signals.npz", *signals)
    printed = subprocess.run(
        [sys.executable, "-c", ON_TWO_DEVICES, tmp_path / "signals.npz"],
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    expected = [fit(jsw.regression(*each), noise="gaussian").score() for each in signals]
    assert list(map(float, printed.split())) == pytest.approx(expected, abs=0.01)
