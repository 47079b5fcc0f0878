import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from jaxswitch import costs, losses


def problem(seed, modes=3, rows=40):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(modes, 2)), rng.normal(size=(rows, 2)), rng.normal(size=rows)


@given(st.integers(0, 2**32))
def test_costs_match_their_equations(seed):
    theta, X, y = problem(seed)
    squares = (y - theta @ X.T) ** 2
    assert costs.me(theta, X, y) == pytest.approx(squares.min(0).sum(), rel=1e-5)
    assert costs.pe(theta, X, y) == pytest.approx(squares.prod(0).sum(), rel=1e-5)
    assert costs.log_pe(theta, X, y) == pytest.approx(np.log(squares.prod(0).sum()), abs=1e-5)
    soft = -0.5 * logsumexp(-squares / 0.5, axis=0, b=1 / 3).sum()
    assert costs.soft_me(theta, X, y, temperature=0.5) == pytest.approx(soft, rel=1e-5)


@pytest.mark.parametrize("cost", [costs.me, costs.pe, costs.log_pe, costs.soft_me])
def test_costs_run_where_rank_promotion_is_forbidden(cost):
    with jax.numpy_rank_promotion("raise"):
        strict = cost(*problem(0))
    assert strict == cost(*problem(0))


def test_outputs_are_summed_before_the_modes_are_combined():
    rng = np.random.default_rng(0)
    theta, X, y = rng.normal(size=(2, 3, 4)), rng.normal(size=(9, 4)), rng.normal(size=(9, 3))
    errors = np.array([abs(y - X @ mode.T).sum(1) for mode in theta])
    assert costs.me(theta, X, y, jnp.abs) == pytest.approx(errors.min(0).sum(), rel=1e-5)
    assert costs.pe(theta, X, y, losses.Absolute()) == pytest.approx(errors.prod(0).sum(), rel=1e-5)


def test_costs_compose_with_jit_vmap_and_grad():
    theta, X, y = problem(0)
    residuals = y - theta @ X.T
    expected = -2 * (residuals * (abs(residuals) == abs(residuals).min(0))) @ X
    gradient = jax.jit(jax.vmap(jax.grad(lambda t: costs.me(t, X, y, lambda r: r * r))))
    np.testing.assert_allclose(gradient(theta[None])[0], expected, rtol=1e-4)
    slope = jax.grad(lambda k: costs.me(theta, X, y, lambda r: k * r * r))(2.0)
    assert slope == pytest.approx((residuals**2).min(0).sum(), rel=1e-5)


def test_lists_of_integers_do_not_overflow():
    assert costs.me([[1]], [[1]], [100_001]) == pytest.approx(1e10)


def test_long_sums_keep_their_digits():
    theta, X, y = problem(0, 2, 500_000)
    assert costs.me(theta, X, y) == pytest.approx(((y - theta @ X.T) ** 2).min(0).sum(), rel=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_log_pe_stays_in_range_with_eight_modes(unit):
    theta, X, y = problem(0, 8)
    X[0], y[0] = [1, 0], theta[0, 0]  # This row's first loss is exactly zero.
    expected = np.log(((y - theta @ X.T) ** 2).prod(0).sum()) + 16 * np.log(unit)
    value, gradient = jax.value_and_grad(costs.log_pe)(theta * unit, X, y * unit)
    assert value == pytest.approx(expected, rel=1e-5)
    assert np.isfinite(gradient).all()
    assert np.any(gradient)


def test_log_pe_is_finite_at_an_exact_fit():
    theta, X, y = problem(0, 8)
    value, gradient = jax.value_and_grad(costs.log_pe)(0 * theta, X, 0 * y)
    assert np.isfinite(value)
    np.testing.assert_array_equal(gradient, 0)


def test_soft_me_anneals_from_the_mean_to_the_minimum():
    theta, X, y = problem(0)
    squares = (y - theta @ X.T) ** 2
    assert costs.soft_me(theta, X, y, temperature=1e9) == pytest.approx(squares.mean(0).sum())
    value, gradient = jax.value_and_grad(costs.soft_me)(theta, X, y, temperature=0.0)
    assert value == pytest.approx(squares.min(0).sum(), rel=1e-5)
    np.testing.assert_allclose(gradient, jax.grad(costs.me)(theta, X, y), rtol=1e-4)


def test_products_ask_for_full_precision():
    assert "HIGHEST" in jax.jit(costs.pe).lower(*problem(0)).as_text()


def test_mismatched_shapes_are_named():
    theta, X, y = problem(0)
    with pytest.raises(ValueError, match=r"X \(40, 2\) and y \(39,\)"):
        costs.me(theta, X, y[1:])
