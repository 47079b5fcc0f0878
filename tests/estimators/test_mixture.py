"""The default estimator against an oracle, a general optimizer and published fits."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import jaxswitch as jsw
from jaxswitch.systems import lauer2011, nmse, random_modes


def compare_with_oracle(simulations):
    """Return the ratio of the median errors, and the worst error."""
    models = jsw.fit_many([each.data for each in simulations], len(simulations[0].theta))
    errors = [nmse(model, each.theta) for model, each in zip(models, simulations, strict=True)]
    oracle = [nmse(each.oracle(), each.theta) for each in simulations]
    return np.median(errors) / np.median(oracle), max(errors)


@pytest.mark.parametrize(
    ("shape", "shares", "trials", "allowed"),
    [((2, 3), None, 100, 1.5), ((6, 8), None, 10, 3), ((3, 3), [0.49, 0.49, 0.02], 30, 3)],
)
def test_random_systems_are_fitted_almost_as_well_as_by_the_oracle(shape, shares, trials, allowed):
    ratio, worst = compare_with_oracle(
        random_modes(10_000, *shape, shares=shares, seed=range(trials))
    )
    assert ratio < allowed
    assert worst < 0.1


@pytest.mark.parametrize(
    ("kind", "share", "allowed"),
    [("feedback", 0.0, 2), ("feedback", 0.5, 2), ("measurement", 0.3, 2), ("measurement", 0.5, 3)],
)
def test_outliers_of_both_kinds_are_survived(kind, share, allowed):
    ratio, worst = compare_with_oracle(lauer2011(outliers=share, outlier_kind=kind, seed=range(60)))
    assert ratio < allowed
    assert worst < 0.1


def test_two_broad_modes_do_not_win_where_they_come_close():
    seeds = [1022, 1051, 1068]
    trials = lauer2011(outliers=0.5, outlier_kind="measurement", intercept=True, seed=seeds)
    assert compare_with_oracle(trials)[1] < 0.01


@pytest.mark.parametrize("shape", [(2, 3), (6, 8)])
def test_noise_free_data_gives_the_exact_parameters(shape):
    _, worst = compare_with_oracle(random_modes(10_000, *shape, noise_sd=0, seed=range(3)))
    assert worst < 1e-10


@pytest.mark.parametrize("n_modes", [1, 2])
def test_few_rows_for_each_regressor_do_not_collapse_the_noise(n_modes):
    for each in random_modes(100 * n_modes, n_modes, 20, seed=range(8)):
        model = jsw.fit(each.data, n_modes)
        assert nmse(model, each.theta) < 2.5 * nmse(each.oracle(), each.theta)
        np.testing.assert_allclose(model.noise_level, 0.2, rtol=0.3)


def test_modes_do_not_trade_rows_between_clusters_of_the_regressors():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = 0.1 * rng.normal(size=(3000, 2)) + rng.choice([-1, 1], (3000, 1))
        theta = rng.uniform(-2, 2, (2, 3))
        lines = theta[rng.integers(2, size=3000)]
        y = (X * lines[:, :2]).sum(axis=1) + lines[:, 2] + 0.02 * rng.normal(size=3000)
        assert nmse(jsw.fit(jsw.regression(X, y), 2), theta) < 1e-3


def test_every_row_counts():
    simulation = random_modes(200_000, seed=1)
    error = nmse(jsw.fit(simulation.data, 2), simulation.oracle())
    assert error < 2 * nmse(simulation.oracle(), simulation.theta) + 1e-6


def test_noise_levels_that_differ_fifty_fold_are_each_found():
    for simulation in random_modes(10_000, 3, 3, noise_sd=[0.01, 0.1, 0.5], seed=range(5)):
        model = jsw.fit(simulation.data, 3)
        assert nmse(model, simulation.theta) < 0.01
        np.testing.assert_allclose(np.sort(model.noise_level), [0.01, 0.1, 0.5], rtol=0.1)


def test_heavy_tails_are_measured(two_lines):
    X, y, *_ = two_lines(n_rows=20_000, sd=0)
    y = y + 0.05 * np.random.default_rng(1).standard_t(4, len(y))
    model = jsw.fit(jsw.regression(X, y), 2)
    assert model.noise.dof == pytest.approx(4, rel=0.15)
    np.testing.assert_allclose(model.noise_level, 0.05, rtol=0.05)


@pytest.mark.parametrize("pooled", [False, True])
def test_the_gaussian_fit_is_a_maximum_of_the_textbook_likelihood(two_lines, pooled):
    data = jsw.regression(*two_lines(n_rows=400, sd=0.5)[:2])
    model = jsw.fit(data, 2, noise="gaussian", pooled_noise=pooled)

    def cost(v):
        sd = np.exp(v[[6, 6 if pooled else 7]])[:, None]
        densities = stats.norm.logpdf(data.y, v[:6].reshape(2, 3) @ data.X.T, sd)
        return -special.logsumexp(densities.T + special.log_softmax([v[8], 0]), axis=1).sum()

    odds = np.log(model.shares[0] / model.shares[1])
    found = np.r_[model.theta.ravel(), np.log(model.noise_level), odds]
    assert -cost(found) == pytest.approx(model.log_likelihood, abs=1e-3)
    assert optimize.minimize(cost, found).fun > cost(found) - 1e-3


def test_outputs_in_different_units_share_one_mode(two_lines):
    X, y, modes, theta = two_lines()
    second = 1e6 * (modes * X[:, 0] + 0.1 * np.random.default_rng(1).normal(size=len(y)))
    model = jsw.fit(jsw.regression(X, np.column_stack([y, second])), 2)
    np.testing.assert_allclose(model.theta[:, 0], theta, atol=0.02)
    np.testing.assert_allclose(model.theta[:, 1] / 1e6, [[0, 0, 0], [1, 0, 0]], atol=0.02)
    np.testing.assert_allclose(model.noise_level, [[0.1, 1e5]] * 2, rtol=0.1)


def test_emps_gives_the_published_parameters_on_every_seed(public_data):
    log = public_data("emps").query("experiment == 'train'")
    data = jsw.regression(log[["acc", "vel"]], log["force"])
    for seed in range(10):
        theta = jsw.fit(data, 2, seed=seed).theta
        published = [[95.15, 166.71, 20.14], [95.15, 240.42, -20.63]]
        np.testing.assert_allclose(theta[np.argsort(-theta[:, 2])], published, rtol=0.05)


@pytest.mark.parametrize(
    ("name", "x", "y", "lines", "allowed"),
    [
        ("tone", "stretchratio", "tuned", [[0.05591, 1.89232], [1.00838, -0.03902]], 0.08),
        ("kiln_b", "x", "y", [[19462.97, 2.208], [48609.33, 5.793]], 5),
    ],
)
def test_real_data_gives_the_reference_lines(public_data, name, x, y, lines, allowed):
    table = public_data(name)
    data = jsw.regression(table[x], table[y])
    theta = jsw.fit(data, 2).theta
    assert np.abs((theta[np.argsort(theta[:, 0])] - lines) @ data.X.T).max() < allowed


def test_tone_gives_the_log_likelihood_of_mixtools(public_data):
    table = public_data("tone")
    data = jsw.regression(table["stretchratio"], table["tuned"])
    model = jsw.fit(data, 2, noise="gaussian", pooled_noise=True)
    assert model.log_likelihood == pytest.approx(107.257, abs=2e-3)
