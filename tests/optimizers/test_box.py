"""Bounded fits of one mode are bounded least squares, which SciPy solves exactly."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

import jaxswitch as jsw


def check(X, y, lower, upper):
    data = jsw.regression(X, y)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the answer lies on the edge")
        (theta,) = jsw.fit(data, 1, estimator="me", bounds=(lower, upper)).theta
    size = np.linalg.norm(data.X, axis=0) + (data.X == 0).all(axis=0)
    least = lsq_linear(data.X / size, y, (lower * size, upper * size), method="bvls", tol=1e-14)
    assert ((lower <= theta) & (theta <= upper)).all()
    assert np.square(y - data.X @ theta).sum() == pytest.approx(2 * least.cost, rel=1e-5)


@given(st.integers(0, 10_000), st.sampled_from([1, 1e-2, 1e-4]))
def test_any_box_in_any_units_with_nearly_collinear_regressors(seed, spread):
    rng = np.random.default_rng(seed)
    X = 3 + rng.normal(size=(300, 1)) + spread * rng.normal(size=(300, 4))
    y = X @ rng.normal(size=4) + 0.1 * rng.normal(size=300)
    units = 10.0 ** rng.integers(-6, 7, size=4)
    lower, upper = np.sort(rng.normal(size=(2, 5)), axis=0) / np.append(units, 1)
    check(X * units, y, np.where(rng.random(5) < 0.2, -np.inf, lower), upper)


@given(st.integers(0, 10_000))
def test_dependent_columns_share_what_one_alone_may_not_carry(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=300)
    X = np.column_stack([x, 2 * x, np.full(300, 5.0), np.zeros(300)])
    check(X, 2.8 * x + 5.9 + 0.1 * rng.normal(size=300), np.full(5, 0.5), np.ones(5))
