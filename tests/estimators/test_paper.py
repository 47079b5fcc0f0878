"""ME and PE reach the minimum of the paper's costs, in the user's units."""

import itertools
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize

import jaxswitch as jsw
from jaxswitch import losses
from jaxswitch.estimators.errors import MinimumOfErrors
from jaxswitch.systems import lauer2011, nmse, random_modes

TRIAL = random_modes(1000, seed=1)


def cost(theta, data, estimator, loss=np.square):
    y = data.y.reshape(data.n_rows, -1).T
    terms = loss(y - theta.reshape(-1, len(y), data.n_regressors) @ data.X.T).sum(axis=1)
    return (terms.min(axis=0) if estimator == "me" else terms.prod(axis=0)).sum()


def assert_is_least(model, truth, data, estimator, loss=np.square):
    ours = cost(model.theta, data, estimator, loss)
    least = minimize(cost, truth.ravel(), (data, estimator, loss)).fun
    assert ours < least + 1e-4 * abs(least)
    assert model.report.cost == pytest.approx(ours, rel=1e-4)


@pytest.mark.parametrize(
    ("estimator", "loss", "formula"),
    [
        ("me", losses.Absolute(), np.abs),
        ("pe", losses.EpsilonInsensitive(0.1), lambda r: np.maximum(np.abs(r) - 0.1, 0)),
        ("pe", lambda r: jnp.cosh(r - 0.3) - 1, lambda r: np.cosh(r - 0.3) - 1),
        ("me", lambda r: -jnp.exp(-(r**2)), lambda r: -np.exp(-(r**2))),
    ],
    ids=["absolute", "epsilon", "steep and shifted", "negative"],
)
def test_any_loss(estimator, loss, formula):
    model = jsw.fit(TRIAL.data, 2, estimator=estimator, loss=loss)
    assert_is_least(model, TRIAL.theta, TRIAL.data, estimator, formula)


@pytest.mark.parametrize("estimator", ["me", "pe"])
def test_several_outputs_count_in_their_own_units(estimator):
    rng = np.random.default_rng(0)
    theta, X = rng.normal(size=(2, 2, 2)) * [[1], [0.2]], rng.normal(size=(1000, 2))
    y = np.einsum("nop,np->no", theta[rng.integers(2, size=1000)], X)
    data = jsw.regression(X, y + [0.3, 0.02] * rng.normal(size=y.shape), intercept=False)
    assert_is_least(jsw.fit(data, 2, estimator=estimator), theta, data, estimator)


@pytest.mark.parametrize("estimator", ["me", "pe"])
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_change_nothing(estimator, unit):
    plain, sizes = jsw.fit(TRIAL.data, 2, estimator=estimator), np.array([1e-7, 1, 1e9])
    data = jsw.regression(TRIAL.data.X * sizes, TRIAL.data.y * unit, intercept=False)
    model = jsw.fit(data, 2, estimator=estimator)
    assert nmse(model.theta * sizes / unit, plain) < 1e-8
    assert model.to_json()


@pytest.mark.filterwarnings("ignore::jaxswitch.FitWarning")
@pytest.mark.parametrize("n_rows", [1000, 20_000])
def test_wild_values_take_a_mode_of_the_squared_loss(n_rows):
    for trial in random_modes(n_rows, seed=range(4)):
        X, y, wild = trial.data.X, trial.data.y.copy(), [5, 77]
        y[wild] = 1e6, -3e5
        data = jsw.regression(X, y, intercept=False)
        tame = np.delete(X, wild, axis=0), np.delete(y, wild)
        rival = np.array([np.linalg.lstsq(*rows)[0] for rows in (tame, (X[wild], y[wild]))])
        ours = jsw.fit(data, 2, estimator="me").theta
        assert cost(ours, data, "me") < 1.0001 * cost(rival, data, "me")


def test_pe_is_exact_on_six_noise_free_modes_of_eight_parameters():
    trial = random_modes(10_000, 6, 8, noise_sd=0)
    assert nmse(jsw.fit(trial.data, 6, estimator="pe"), trial) < 1e-8


def test_a_product_of_eight_losses_far_below_the_range_of_float32():
    trial = random_modes(2000, 8, 2, noise_sd=1e-4)
    model = jsw.fit(trial.data, 8, estimator="pe", loss=losses.Hampel(1e-3))
    assert nmse(model, trial) < 1e-7
    assert 0 < model.report.cost < 1e-40


@pytest.mark.parametrize("estimator", ["me", "pe"])
def test_hampel_survives_half_the_rows_being_outliers(estimator):
    for trial, loss in itertools.product(lauer2011(outliers=0.5, seed=range(5)), (2, None)):
        model = jsw.fit(trial.data, 2, estimator=estimator, loss=losses.Hampel(loss))
        assert nmse(model, trial) < 0.01


@pytest.mark.parametrize(("loss", "per_sd"), [(losses.Huber(), 1.345), (losses.Hampel(), 4.2057)])
def test_a_missing_threshold_follows_the_noise_and_is_reported(loss, per_sd):
    trial = lauer2011(noise_sd=0.05, outliers=0.2)
    name, delta = jsw.fit(trial.data, 2, estimator="me", loss=loss).report.loss.split("(delta=")
    assert name == type(loss).__name__
    assert float(delta[:-1]) == pytest.approx(per_sd * 0.05, rel=0.15)


def test_a_missing_threshold_on_noise_free_data():
    trial = lauer2011(noise_sd=0, outliers=0.2)
    assert nmse(jsw.fit(trial.data, 2, estimator="pe", loss=losses.Hampel()), trial) < 1e-10


@pytest.mark.parametrize("temperature", [0.0, 0.5])
def test_annealing_descends_the_soft_minimum_of_the_costs(temperature):
    cold = MinimumOfErrors.scaled(np.ones(1), losses.Squared(), 3, shape=(3, 1, 2), box=None)
    each = np.random.default_rng(0).exponential(size=(3, 50)).astype(np.float32)
    terms, shares = jax.jit(replace(cold, temperature=np.float32(temperature)).combine)(each)
    soft = partial(jsw.costs.row_soft_min, temperature=temperature)
    np.testing.assert_allclose(terms, jax.jit(soft)(each), atol=1e-6)
    np.testing.assert_allclose(shares, jax.jit(jax.grad(lambda a: soft(a).sum()))(each), atol=1e-6)


def test_the_algebraic_estimator_is_exact_without_noise():
    trial = lauer2011(noise_sd=0)
    assert nmse(jsw.fit(trial.data, 2, estimator="algebraic"), trial) < 1e-20


@pytest.mark.parametrize(
    ("estimator", "loss", "message"),
    [
        ("me", lambda r: r, "has no minimum"),
        ("me", lambda r: jnp.log(jnp.abs(r)), "finite at a residual of 0"),
        ("pe", lambda r: r**2 - 1, "none may be negative"),
    ],
)
def test_refuses_a_loss_that_cannot_be_minimised(estimator, loss, message):
    with pytest.raises(ValueError, match=message):
        jsw.fit(TRIAL.data, 2, estimator=estimator, loss=loss)
