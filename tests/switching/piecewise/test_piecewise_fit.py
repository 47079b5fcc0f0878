"""Piecewise fits, against the systems that made their data."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxswitch as jsw
from jaxswitch.switching.piecewise import sharpening

THETA = np.array([[1.0, -2.0, 0.5], [-1.5, 0.5, -1.0], [0.3, 1.0, 2.0]])
GATE = np.array([[1.0, 0.0, 0.4], [-0.5, 0.9, 0.0], [-0.5, -0.9, -0.4]])


def system(n_rows=1500, noise=0.1, seed=0, theta=THETA):
    """Regressors, outputs and modes. The modes are numbered by falling share."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    x = np.column_stack([X, np.ones(n_rows)])
    modes = (x @ GATE.T).argmax(axis=1)
    return X, (x * theta[modes]).sum(axis=1) + noise * rng.normal(size=n_rows), modes


def fit(X, y, n_modes=3, **options):
    return jsw.fit(jsw.regression(X, y), n_modes, switching="piecewise", **options)


def missed(model, X, y, by=0.1):
    """The share of these rows that the hard partition mispredicts."""
    return np.mean(np.abs(model.predict(jsw.regression(X, y)) - y) > by)


@pytest.fixture(scope="module")
def model():
    return fit(*system()[:2])


def test_it_matches_least_squares_that_is_told_the_modes(model):
    X, y, modes = system()
    x = jsw.regression(X, y).X
    told = [np.linalg.lstsq(x[modes == mode], y[modes == mode])[0] for mode in range(3)]
    np.testing.assert_allclose(model.theta, told, atol=0.004)
    np.testing.assert_allclose(model.noise_level, 0.1, rtol=0.1)
    np.testing.assert_allclose(model.shares, np.bincount(modes) / len(modes), atol=0.005)
    assert missed(model, *system(5000, 0.0, seed=1)[:2]) < 0.005
    assert model.log_likelihood == pytest.approx(model.score())
    assert model.converged
    assert 1 <= model.report.n_agreed <= model.report.n_starts


@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_noise_free_data_is_recovered_exactly(seed):
    X, y, modes = system(600, 0.0, seed)
    model = fit(X, y)
    np.testing.assert_allclose(model.theta[model.modes()], THETA[modes], atol=1e-5)
    np.testing.assert_allclose(model.predict(), y, atol=1e-5)


def test_boundaries_sharpen_on_rows_beyond_the_sample():
    model = fit(*system(20_000, 0.01)[:2])
    assert missed(model, *system(20_000, 0.0, seed=1)[:2]) < 5e-4


def test_the_telling_rows_of_a_long_record_give_what_all_its_rows_do(monkeypatch):
    X, y, _ = system(30_000, 0.3)
    y[::50] = -9999
    every = fit(X, y)
    monkeypatch.setattr(sharpening, "_SAMPLES", 2)
    telling = fit(X, y)
    assert 0 < abs(telling.log_likelihood - every.log_likelihood) < 2
    np.testing.assert_allclose(telling.theta, every.theta, atol=1e-3)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0.0), (1e12, 0.0), (1.0, 1e8)])
def test_units_and_offsets_do_not_matter(model, unit, offset):
    X, y, _ = system()
    moved = fit(X * [unit, 1 / unit] + offset, y * unit - offset)
    np.testing.assert_allclose((moved.predict() + offset) / unit, model.predict(), atol=2e-3)


def test_outliers_move_neither_modes_nor_regions():
    X, y, _ = system(3000)
    rng = np.random.default_rng(1)
    model = fit(X, np.where(rng.random(len(y)) < 0.3, rng.uniform(0, 30, len(y)), y))
    np.testing.assert_allclose(model.theta, THETA, atol=0.05)
    assert missed(model, *system(5000, 0.0, seed=1)[:2]) < 0.005


def test_a_rare_region_that_ends_on_a_boundary_is_not_written_off():
    def truth(X):
        return np.where(X[:, 0] > 2.05, 5 - X[:, 1], np.where(X[:, 1] > 0, 1 + X[:, 0], -X[:, 0]))

    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(3000, 2)), system(5000, seed=1)[0]
    model = fit(X, truth(X) + 0.1 * rng.normal(size=len(X)))
    assert missed(model, new, truth(new), by=0.5) < 0.006


def test_a_dead_zone_needs_three_regions_and_an_absolute_value_two():
    X, noise, _ = system(theta=0 * THETA, noise=0.03)
    dead = X[:, 0] - np.clip(X[:, 0], -0.5, 0.5)
    assert missed(fit(X, dead + noise), X, dead, by=0.03) == 0
    with pytest.warns(jsw.FitWarning, match="fewer than 3 modes"):
        fit(X, np.abs(X[:, 0]) + noise)


def test_each_mode_has_its_own_noise_level_unless_they_are_pooled():
    X, y, modes = system(noise=0.0)
    levels = np.array([0.01, 0.1, 1.0])
    y = y + levels[modes] * np.random.default_rng(1).normal(size=len(y))
    np.testing.assert_allclose(fit(X, y).noise_level, levels, rtol=0.15)
    assert np.ptp(fit(X, y, pooled_noise=True).noise_level) == 0


def test_a_start_is_refined_alone_and_restarts_add_to_it(model):
    X, y, _ = system()
    alone = fit(X, y, start=THETA[::-1] + 0.2)
    np.testing.assert_allclose(alone.theta, model.theta, atol=0.004)
    assert alone.report.n_starts == 1
    assert fit(X, y, start=model, restarts=20).report.n_starts > 40


def test_regions_by_a_channel_with_two_outputs_gaussian_noise_and_no_intercept():
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=800), np.zeros((800, 2))
    theta = np.array([[[0.5, 0.2, 1.0], [0.0, 0.3, -1.0]], [[-0.4, 0.0, 2.0], [0.3, 0.5, 0.5]]])
    for t in range(1, len(u)):
        y[t] = theta[int(u[t - 1] > 0.5)] @ [*y[t - 1], u[t - 1]] + 0.02 * rng.normal(size=2)
    data = jsw.arx(y, u, na=1, nb=1, intercept=False)
    model = jsw.fit(data, 2, switching="piecewise", regions_by="u", noise="gaussian")
    np.testing.assert_allclose(model.theta, theta, atol=0.01)
    A, b = model.switching.regions[0]
    np.testing.assert_array_equal(A, [[0, 0, 1]])
    assert b == pytest.approx([0.5], abs=0.01)
    assert model.switching.n_parameters == 2


def test_unknown_names_and_empty_or_vast_partitions_are_refused():
    X, y, _ = system()
    with pytest.raises(ValueError, match=r"\['sped'\].*\['speed', 'load'\]"):
        fit(pd.DataFrame(X, columns=["speed", "load"]), y, regions_by=["load", "sped"])
    with pytest.raises(ValueError, match="besides the intercept"):
        fit(None, y)
    with pytest.raises(ValueError, match="1230 boundary parameters"):
        fit(np.random.default_rng(0).normal(size=(len(y), 40)), y, 30)


def test_a_saved_model_keeps_its_regions(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = jsw.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict(model.data), model.predict())
    assert str(loaded) == str(model)


def test_fit_many_gives_what_fit_does(model):
    datasets = [jsw.regression(*system(seed=seed)[:2]) for seed in (1, 0)]
    many = jsw.fit_many(datasets, 3, switching="piecewise")
    np.testing.assert_array_equal(many[1].theta, model.theta)


ON_TWO_DEVICES = """
import sys, jax, numpy as np, jaxswitch as jsw
jax.config.update("jax_num_cpu_devices", 2)
datasets = [jsw.regression(rows[:, :-1], rows[:, -1]) for rows in np.load(sys.argv[1]).values()]
models = jsw.fit_many(datasets, 3, switching="piecewise", devices=jax.devices())
np.savez(sys.argv[1], *(model.predict() for model in models))
"""


@pytest.mark.parametrize(
    "lengths",
    [
        pytest.param((900, 1000), id="data sets"),
        pytest.param((7000,), id="rows", marks=pytest.mark.slow),
    ],
)
def test_two_devices_find_the_system(lengths, tmp_path):
    path = tmp_path / "rows.npz"
    np.savez(path, *(np.column_stack(system(n, seed=n)[:2]) for n in lengths))
    subprocess.run([sys.executable, "-W", "error", "-c", ON_TWO_DEVICES, path], check=True)
    with np.load(path) as predictions:
        for n, predicted in zip(lengths, predictions.values(), strict=True):
            assert np.mean(np.abs(predicted - system(n, 0.0, seed=n)[1]) > 0.1) < 0.003


def test_emps_switches_on_the_sign_of_the_velocity(public_data):
    log = public_data("emps")
    train, test = (log[log.experiment == name] for name in ("train", "test"))
    model = fit(train[["acc", "vel"]], train.force, 2)
    data = jsw.regression(test[["acc", "vel"]], test.force)
    assert np.linalg.norm(model.predict(data) - data.y) < 0.058 * np.linalg.norm(data.y)
    assert (
        np.mean(
            model.switching.regions[model.theta[:, -1].argmax()].contains(data.X) == (test.vel > 0)
        )
        > 0.99
    )
