import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from jaxswitch import losses
from jaxswitch.precision import double_precision

R = np.array([-7.0, -1.9, -0.4, 0.0, 0.05, 0.8, 2.5, 30.0], np.float32)


def hampel(r, delta):
    return delta**2 / np.pi * np.where(abs(r) <= delta, 1 - np.cos(np.pi * r / delta), 2)


def surprise(density):
    return lambda r: density.logpdf(0) - density.logpdf(r)


def quartic(r):
    return r**4


def naive_cauchy(r):
    return jnp.log(1 + r**2)


CASES = [
    (losses.Squared(), np.square),
    (losses.Absolute(), np.abs),
    (losses.EpsilonInsensitive(0.5), lambda r: np.maximum(abs(r) - 0.5, 0)),
    (losses.Huber(1), lambda r: np.where(abs(r) <= 1, r**2 / 2, abs(r) - 0.5)),
    (losses.Hampel(2), lambda r: hampel(r, 2)),
    (losses.Gaussian(2), surprise(stats.norm(scale=2))),
    (losses.Laplace(2), surprise(stats.laplace(scale=2))),
    (losses.StudentT(3, 0.5), surprise(stats.t(3, scale=0.5))),
    (losses.FromLogDensity(jax.scipy.stats.cauchy.logpdf), surprise(stats.cauchy())),
    (losses.as_loss(quartic), quartic),
]
every_loss = pytest.mark.parametrize(("loss", "formula"), CASES, ids=[repr(c[0]) for c in CASES])
evaluate = jax.jit(lambda loss, r: (loss(r), loss.weight(r), loss.curvature(r)))


@every_loss
def test_values_and_weights_match_the_formula(loss, formula):
    value, weight, _ = evaluate(loss, R)
    r = R.astype(float)
    np.testing.assert_allclose(value, formula(r), rtol=1e-4)
    slope = (formula(r + 1e-6) - formula(r - 1e-6)) / 2e-6
    np.testing.assert_allclose(2 * r * weight, slope, rtol=1e-4, atol=1e-6)


@every_loss
def test_weights_are_finite_and_not_negative_at_the_extremes(loss, formula):
    r = np.array([0, -0.0, 1e-30, 0.5, -2, 1.9999999, 1e18, -3e38], np.float32)
    for weights in evaluate(loss, r)[1:]:
        assert np.isfinite(weights).all()
        assert (weights >= 0).all()


@pytest.mark.parametrize(("loss", "formula"), CASES[:-1])
def test_curvature_gives_a_parabola_above_the_loss(loss, formula):
    value, weight, curvature = (np.asarray(a, float) for a in evaluate(loss, R))
    step = np.linspace(-40, 40, 801)[:, None]
    parabola = value + 2 * weight * R * step + curvature * step**2
    assert (parabola >= formula(R + step) * (1 - 1e-5) - 1e-4).all()


def test_reweighting_reaches_the_epsilon_insensitive_minimum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X @ [1, -2] + 0.3 * rng.normal(size=200)
    loss, theta = losses.EpsilonInsensitive(0.5), np.zeros(2)
    for _ in range(300):
        r = y - X @ theta
        _, weight, curvature = map(np.asarray, evaluate(loss, r))
        theta += np.linalg.solve(X.T * curvature @ X, X.T @ (weight * r))
    program = optimize.linprog(
        np.r_[0, 0, np.ones(200)],
        np.block([[X, -np.eye(200)], [-X, -np.eye(200)]]),
        np.r_[0.5 + y, 0.5 - y],
        bounds=[(None, None)] * 2 + [(0, None)] * 200,
    )
    assert np.maximum(abs(y - X @ theta) - 0.5, 0).sum() == pytest.approx(program.fun, rel=1e-3)


def test_hampel_keeps_small_residuals_and_has_finite_gradients():
    r = np.array([1e-12, 1e-6, 1e-4], np.float32)
    np.testing.assert_allclose(losses.Hampel(2)(r), np.pi / 2 * r**2, rtol=1e-5)
    slopes = jax.jit(jax.vmap(jax.grad(losses.Hampel(2))))(np.array([0, 2, 1e30, np.inf]))
    np.testing.assert_array_equal(slopes, 0)


def test_hampel_has_all_the_digits_of_float64():
    r = np.linspace(0.01, 2.5, 250)
    with double_precision():
        value, weight, _ = map(np.asarray, evaluate(losses.Hampel(2), r))
    np.testing.assert_allclose(value, hampel(r, 2), rtol=0, atol=4e-15)
    np.testing.assert_allclose(weight, (r < 2) * np.sin(np.pi * r / 2) / r, rtol=0, atol=4e-15)


SCALED = [
    lambda unit: losses.Squared(),
    lambda unit: losses.Absolute(),
    lambda unit: losses.EpsilonInsensitive(0.3 * unit),
    lambda unit: losses.Huber(unit),
    lambda unit: losses.Hampel(2 * unit),
    lambda unit: losses.Gaussian(5 * unit),
    lambda unit: losses.Laplace(5 * unit),
    lambda unit: losses.StudentT(4, unit),
]


def check_units(loss, scale, rtol):
    scaled, log_factor = loss.in_units_of(scale)
    with double_precision():
        expected = np.asarray(loss(scale * R.astype(float))) / math.exp(log_factor)
    values = evaluate(scaled, R)[0]
    np.testing.assert_allclose(values, expected, rtol=rtol)
    assert 0.01 < values[-2] < 100


@pytest.mark.parametrize("make", SCALED)
@given(exponent=st.floats(-20, 9))
def test_any_units_give_a_loss_of_order_one(make, exponent):
    check_units(make(10**exponent), 10**exponent, 1e-5)


@pytest.mark.parametrize(
    ("loss", "scale"),
    [
        (losses.as_loss(quartic), 1e-20),
        (losses.as_loss(quartic), 1e9),
        (losses.as_loss(naive_cauchy), 3.0),
        (losses.as_loss(naive_cauchy), 1e-5),
        (losses.FromLogDensity(lambda r: -(jnp.abs(r / 1e-20) ** 1.5)), 1e-20),
        (losses.StudentT(4, 1), 1e-20),
    ],
)
def test_functions_change_units_even_where_float32_cannot_evaluate_them(loss, scale):
    check_units(loss, scale, 1e-3)


def test_a_flat_loss_is_refused():
    with pytest.raises(ValueError, match="zero or not finite"):
        losses.as_loss(jnp.zeros_like).in_units_of(1.0)


@pytest.mark.parametrize(
    ("kind", "psi"),
    [
        (losses.Huber, lambda r, delta: np.clip(r, -delta, delta)),
        (losses.Hampel, lambda r, delta: np.sin(np.pi * r / delta) * (abs(r) < delta)),
    ],
)
def test_a_missing_threshold_is_set_for_95_percent_efficiency(kind, psi):
    assert kind().needs_noise
    with pytest.raises(ValueError, match="no threshold"):
        kind()(R)
    loss = kind().with_noise(3.0)
    assert not loss.needs_noise
    assert loss.with_noise(1.0) is loss
    r = np.linspace(-9, 9, 20001)
    score, density = psi(r, loss.delta / 3), stats.norm.pdf(r)
    slope, variance = integrate.trapezoid([r * score * density, score**2 * density], r)
    assert slope**2 / variance == pytest.approx(0.95, abs=1e-4)


def test_thresholds_are_leaves():
    traces = []

    @jax.jit
    def total(loss):
        traces.append(loss)
        return loss(5.0)

    assert [total(losses.Huber(d)) for d in (1, 2.0, np.float32(4))] == [4.5, 8, 12]
    assert len(traces) == 1
    assert jax.grad(total)(losses.Huber(2)).delta == 3
    assert jax.grad(lambda delta: losses.Huber(delta)(5.0))(2.0) == 3


def test_a_new_loss_is_one_class():
    class Welsch(losses.Loss):
        width: float

        def __call__(self, residual):
            return -jnp.expm1(-jnp.square(residual / self.width))

    loss = Welsch(2.0)
    np.testing.assert_allclose(evaluate(loss, R)[1], np.exp(-(R**2) / 4) / 4, atol=1e-6)
    with pytest.raises(dataclasses.FrozenInstanceError):
        loss.width = 3


def test_reprs():
    assert repr(losses.Hampel(2)) == "Hampel(delta=2.0)"
    assert repr(losses.as_loss(quartic)) == "as_loss(quartic)"


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: losses.Huber(0), ValueError, "delta must be finite and positive, got 0"),
        (lambda: losses.Hampel(np.nan), ValueError, "delta"),
        (lambda: losses.Hampel("2"), TypeError, "one real number"),
        (lambda: losses.EpsilonInsensitive(-1), ValueError, "zero or more"),
        (lambda: losses.StudentT(-1), ValueError, "dof"),
        (lambda: losses.as_loss(losses.Huber), TypeError, r"write Huber\("),
        (lambda: losses.as_loss("huber"), TypeError, "got 'huber'"),
        (lambda: losses.as_loss(np.abs), TypeError, "jax.numpy"),
        (lambda: losses.as_loss(jnp.sum), ValueError, "by itself"),
        (lambda: losses.as_loss(lambda r: r**2 / r.std()), ValueError, "depends on the others"),
        (lambda: losses.FromLogDensity(3), TypeError, "log_density"),
    ],
)
def test_mistakes_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()
