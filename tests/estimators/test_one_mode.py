"""One mode: least squares where that is right, and a robust fit wherever it is not."""

import numpy as np
import pytest
from scipy import stats

import jaxswitch as jsw
from jaxswitch.engine import descent

THETA = np.array([1.5, -1.0, 0.5])


def line(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 2))
    return X, X @ THETA[:2] + THETA[2] + 0.1 * rng.normal(size=n_rows), rng


@pytest.mark.parametrize("n_rows", [200, 20_000])
@pytest.mark.parametrize("noise", ["robust", "gaussian"])
def test_gaussian_residuals_give_least_squares_with_no_search(n_rows, noise, monkeypatch):
    monkeypatch.delattr(descent, "_descend")
    X, y, rng = line(n_rows)
    second = 1e6 * (X[:, 0] + 0.05 * rng.normal(size=n_rows))
    data = jsw.regression(X, np.column_stack([y, second]))
    model = jsw.fit(data, 1, noise=noise)
    theta = np.linalg.lstsq(data.X, data.y)[0]
    np.testing.assert_allclose(model.theta[0], theta.T, rtol=1e-9)
    errors = data.y - data.X @ theta
    density = stats.t(model.noise.dof, scale=model.noise_level[0])
    assert model.log_likelihood == pytest.approx(density.logpdf(errors).sum(), abs=0.01)
    np.testing.assert_allclose(density.std(), errors.std(axis=0, ddof=3 * (noise == "robust")))


@pytest.mark.parametrize("n_rows", [200, 20_000])
def test_the_search_finds_the_same_line_and_the_same_errors(n_rows):
    data = jsw.regression(*line(n_rows)[:2])
    direct, searched = jsw.fit(data, 1), jsw.fit(data, 1, restarts=4)
    assert (np.abs(direct.theta - searched.theta) < 0.3 * searched.stderr).all()
    np.testing.assert_allclose(direct.stderr, searched.stderr, rtol=2 / np.sqrt(n_rows))


def replaced_outputs(X, y, rng):
    y[::2] = y.std() * rng.normal(size=len(y[::2]))


def shifted_outputs(X, y, rng):
    y[::4] += 0.7


def one_far_regressor(X, y, rng):
    X[7, 0] = 1e4


def a_masking_group(X, y, rng):
    """Far regressors that draw least squares to them, until their residuals look ordinary."""
    X[::12] = 3 + 0.2 * X[::12]
    y[::12] = 1 + 0.1 * rng.normal(size=len(y[::12]))


@pytest.mark.parametrize("n_rows", [200, 20_000])
@pytest.mark.parametrize(
    "spoil", [replaced_outputs, shifted_outputs, one_far_regressor, a_masking_group]
)
def test_rows_off_the_line_still_get_a_robust_fit(spoil, n_rows):
    for seed in range(5):
        X, y, rng = line(n_rows, seed)
        spoil(X, y, rng)
        model = jsw.fit(jsw.regression(X, y), 1)
        np.testing.assert_allclose(model.theta[0], THETA, atol=0.07)


def test_mildly_heavy_tails_converge():
    for seed in range(30):
        X, _, rng = line(120, seed)
        assert jsw.fit(jsw.regression(X, X[:, 0] + 0.1 * rng.standard_t(6, 120)), 1).converged
