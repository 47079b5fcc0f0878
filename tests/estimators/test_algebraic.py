import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from jaxswitch import costs
from jaxswitch.estimators.algebraic import algebraic, fit_polynomial
from jaxswitch.estimators.veronese import gram, moments, veronese


def nmse(estimate, truth):
    errors = ((truth[:, None] - estimate) ** 2).sum(2) / (truth**2).sum(1)[:, None]
    return errors[linear_sum_assignment(errors)].sum()


def random_problem(seed, modes, regressors, rows):
    rng = np.random.default_rng(seed)
    theta, X = rng.uniform(-2, 2, (modes, regressors)), rng.uniform(-1, 1, (rows, regressors))
    return theta, X, (X * theta[rng.integers(modes, size=rows)]).sum(1)


def monomials(variables, degree):
    return sorted(
        itertools.combinations_with_replacement(range(variables), degree), key=lambda m: m[::-1]
    )


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 5))
def test_exact_without_noise(seed, modes, regressors):
    theta, X, y = random_problem(seed, modes, regressors, 1000)
    assert nmse(algebraic(X, y, modes), theta) < 1e-10


def test_exact_with_six_modes_of_eight_regressors():
    theta, X, y = random_problem(0, 6, 8, 10_000)
    assert nmse(algebraic(X, y, 6), theta) < 1e-10


def test_remark_1_the_squared_pe_cost_is_the_algebraic_cost():
    rng = np.random.default_rng(0)
    theta, X, y = rng.normal(size=(3, 2)), rng.normal(size=(50, 2)), rng.normal(size=50)
    normals = np.c_[-theta, np.ones(3)]
    product = dict.fromkeys(monomials(3, 3), 0.0)
    for variables in itertools.product(range(3), repeat=3):
        product[tuple(sorted(variables))] += normals[range(3), variables].prod()
    embedding = veronese(np.vstack([X.T, y]), 3)[-1]
    algebraic_cost = ((np.array(list(product.values())) @ embedding) ** 2).sum()
    assert costs.pe(theta, X, y) == pytest.approx(algebraic_cost, rel=1e-5)


@given(st.integers(2, 7), st.integers(1, 4))
def test_the_gram_matrix_is_that_of_the_explicit_embedding(variables, degree):
    Z = np.random.default_rng(0).normal(size=(variables, 30))
    embedding = np.array([Z[list(m)].prod(0) for m in monomials(variables, degree)])
    matrix, order = gram(moments(Z, degree), variables, degree)
    assert sorted(order) == list(range(order[-1] + 1))
    np.testing.assert_allclose(matrix, embedding[order] @ embedding[order].T, atol=1e-8)


def test_the_polynomial_is_least_squares_on_the_explicit_embedding():
    Z = np.random.default_rng(0).normal(size=(5, 9000))
    embedding = np.array([Z[list(m)].prod(0) for m in monomials(5, 3)])
    expected = np.linalg.lstsq(embedding[:-1].T, -embedding[-1])[0]
    np.testing.assert_allclose(fit_polynomial(Z, 3), [*expected, 1], atol=1e-10)


@pytest.mark.parametrize(("sd", "printed"), [(0.02, 0.05e-3), (0.1, 2.99e-3), (0.3, 10.31e-3)])
def test_at_least_as_good_as_table_1(sd, printed):
    rng, theta = np.random.default_rng(1), np.array([[0.9, 1], [1, -1]])
    u, y = rng.normal(size=(1000, 20)), np.zeros((1001, 20))
    for t in range(1000):
        a, b = theta[rng.integers(2, size=20)].T
        y[t + 1] = a * y[t] + b * u[t] + sd * rng.normal(size=20)
    errors = [nmse(algebraic(np.c_[y[:-1, k], u[:, k]], y[1:, k], 2), theta) for k in range(20)]
    assert np.mean(errors) < printed


def test_exact_with_an_intercept_a_rare_mode_and_tiny_units():
    theta, X, _ = random_problem(0, 3, 3, 5000)
    X[:, -1] = 1
    y = (X * theta[np.repeat([0, 1, 2], [2500, 2480, 20])]).sum(1)
    assert nmse(algebraic(X, 1e-20 * y, 3) / 1e-20, theta) < 1e-10


def test_exact_with_a_huge_row_and_a_long_idle_stretch():
    theta, X, y = random_problem(0, 3, 3, 5000)
    size = np.r_[1e6, np.ones(299), np.zeros(4700)]
    assert nmse(algebraic(X * size[:, None], y * size, 3), theta) < 1e-10


def test_degenerate_data_give_finite_parameters_that_fit():
    theta, X, y = random_problem(0, 2, 3, 500)
    assert nmse(algebraic(X, y, 4), theta) < 1e-10
    repeated = algebraic(np.c_[X, X[:, 0]], y, 2)
    assert nmse(repeated @ np.eye(3)[[0, 1, 2, 0]], theta) < 1e-10
    np.testing.assert_allclose(algebraic(X, X @ theta[0], 3), theta[[0, 0, 0]], atol=1e-8)
    np.testing.assert_array_equal(algebraic(X, 0 * y, 2), 0)
    np.testing.assert_array_equal(algebraic(0 * X, y, 2), 0)


@pytest.mark.parametrize(
    ("X", "y", "modes", "message"),
    [
        (np.ones((100, 8)), np.ones(100), 6, "at least 3,002 rows, got 100"),
        (np.ones((100, 20)), np.ones(100), 8, "3,108,105 columns.*GiB"),
        (np.ones((100, 2)), np.ones((100, 2)), 2, "one output"),
        (np.ones((100, 2)), np.ones(100), 0, "n_modes"),
        (np.ones((100, 2)), np.full(100, np.nan), 2, "finite"),
    ],
)
def test_refusals_give_the_numbers(X, y, modes, message):
    with pytest.raises(ValueError, match=message):
        algebraic(X, y, modes)
