import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

import jaxswitch as jsw
from jaxswitch.nonlinear.submodel import Submodel
from jaxswitch.precision import double_precision

TRUTH = np.array([[2.0, 0.5], [-1.0, -0.7]])


def f(params, x):
    return params["gain"] * jnp.exp(params["rate"][0] * jnp.log(x[0]))  # Not defined at 0.


def init(key):
    gain, rate = jax.random.normal(key, (2,))
    return {"gain": 2 * gain, "rate": rate[None]}


def curves(theta, x):
    gain, rate = theta.reshape(2, 2).T[..., None]
    return gain * x**rate


rng = np.random.default_rng(0)
X, MODES = rng.uniform(0.2, 3, 3000), (rng.random(3000) < 0.3).astype(int)
Y = curves(TRUTH, X)[MODES, range(3000)] + 0.1 * rng.normal(size=3000)
DATA = jsw.regression(X, Y, intercept=False)


def cost(theta, estimator):
    losses = (Y - curves(theta, X)) ** 2
    return (losses.min(0) if estimator == "me" else losses.prod(0)).sum()


@pytest.mark.parametrize(
    ("estimator", "optimizer"), [("me", None), ("pe", None), ("me", "alternating")]
)
def test_reaches_the_minimum(estimator, optimizer):
    model = jsw.fit_nonlinear(DATA, 2, f, init, estimator=estimator, optimizer=optimizer)
    least = minimize(cost, TRUTH.ravel(), (estimator,))
    assert model.cost == pytest.approx(least.fun, rel=1e-5)
    found = [[params["gain"], *params["rate"]] for params in model.params]
    np.testing.assert_allclose(np.ravel(found), least.x, atol=2e-3)
    np.testing.assert_allclose(model.outputs(DATA), curves(model.theta, X), rtol=1e-12)
    assert (model.modes(DATA) == MODES).all()
    assert "2 modes of 2 parameters" in repr(model)


def test_bounds_are_a_tree_like_the_parameters():
    bounds = -5, {"gain": 1.8, "rate": np.inf}
    with pytest.warns(jsw.FitWarning, match="edge of the bounds"):
        model = jsw.fit_nonlinear(DATA, 2, f, init, bounds=bounds)
    least = minimize(cost, TRUTH.ravel() - 0.2, ("me",), bounds=[(-5, 1.8), (-5, None)] * 2)
    assert model.cost == pytest.approx(least.fun, rel=1e-5)
    assert model.params[0]["gain"] == 1.8


def test_several_outputs_with_outliers_and_an_estimated_threshold():
    rng = np.random.default_rng(1)
    phase = np.array([1.0, 2.5])[MODES] * X
    y = np.column_stack([np.cos(phase), np.sin(phase)]) + 0.05 * rng.normal(size=(3000, 2))
    y[::10] = rng.uniform(-20, 20, (300, 2))
    model = jsw.fit_nonlinear(
        jsw.regression(X, y),
        2,
        lambda speed, x: jnp.array([jnp.cos(speed * x[0]), jnp.sin(speed * x[0])]),
        lambda key: 4 * jax.random.uniform(key),
        loss=jsw.losses.Hampel(),
    )
    np.testing.assert_allclose(model.params, [1.0, 2.5], atol=0.005)
    assert model.loss.delta == pytest.approx(4.2057 * 0.05, rel=0.15)


def network(params, x):
    return params["out"] @ jnp.tanh(params["in"] @ x)


def with_a_dead_branch(params, x):
    return network(params, x) * jnp.where(x[0] > 0, params["in"][0, 0] * jnp.sqrt(x[0]), 1)


def with_a_loop(params, x):
    return jax.lax.while_loop(lambda y: y.max() > 1, lambda y: y / 2, network(params, x))


@pytest.mark.parametrize("function", [network, with_a_dead_branch, with_a_loop])
def test_many_parameters_are_differentiated_in_reverse_where_that_is_right(function):
    zeros = {"in": np.zeros((7, 2)), "out": np.zeros((2, 7))}
    rng = np.random.default_rng(0)
    theta, x = rng.normal(size=(1, 28)), rng.normal(size=(2, 9))
    submodel = Submodel.checked(function, lambda key: zeros, 2, 2).with_cheaper_mode(theta, x, 2)
    assert submodel.in_reverse == (function is network)
    with double_precision():
        jacobian, predict = jax.jit(submodel.jacobian)(theta[0], x), jax.jit(submodel.predict)
        expected = approx_fprime(theta[0], lambda flat: np.ravel(predict(flat, x)))
    np.testing.assert_allclose(np.reshape(jacobian, (28, -1)).T, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"estimator": "mixture"}, ValueError, "estimator must be one of 'me', 'pe'"),
        ({"optimizer": "mcs"}, ValueError, "for linear submodels"),
        ({"f": lambda params, x: jnp.ones(3)}, ValueError, r"returned shape \(3,\)"),
        ({"f": lambda params, x: np.exp(x[0])}, TypeError, "must be a JAX function"),
        ({"init": {"gain": 1.0}}, TypeError, "init must be a function"),
        ({"init": lambda key: {}}, ValueError, "at least one parameter"),
        ({"bounds": (0, {"gain": 1})}, ValueError, "shaped like init's parameters"),
        ({"data": DATA.take(slice(4))}, ValueError, "too few rows"),
        ({"data": X}, TypeError, "data must come from"),
    ],
)
def test_refuses(options, error, message):
    with pytest.raises(error, match=message):
        jsw.fit_nonlinear(**{"data": DATA, "n_modes": 2, "f": f, "init": init, **options})
