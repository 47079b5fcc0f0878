"""Refinement, on systems whose outputs are measured with noise, which biases a one-step fit."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime, least_squares
from scipy.signal import lfilter
from scipy.special import softmax

import jaxswitch as jsw
from jaxswitch.dynamics.divergence import DivergenceWarning
from jaxswitch.engine.problem import prepare
from jaxswitch.refinement.averaged import Averaged
from jaxswitch.refinement.descent import Cost, adam, levenberg_marquardt
from jaxswitch.refinement.judging import Judge
from jaxswitch.refinement.partitioned import Partitioned
from jaxswitch.refinement.shooting import WHOLE, shoot, spreads
from jaxswitch.switching.piecewise.features import Features

THETA = np.array([[0.9, 0.3, 0.0], [0.6, 1.0, 0.3]])


def signals(seed, noise=0.3, theta=THETA, length=600):
    rng = np.random.default_rng(seed)
    u, y = rng.normal(size=length), np.zeros(length)
    for t in range(1, length):
        y[t] = theta[int(u[t - 1] > 0.3)] @ [y[t - 1], u[t - 1], 1]
    return y + noise * rng.normal(size=length) * (np.arange(length) > 0), u


def record(*arguments, **options):
    return jsw.arx(*signals(*arguments, **options), na=1, nb=1)


def rmse(model, data):
    return np.sqrt(np.mean((model.simulate(data) - data.y) ** 2))


@pytest.fixture(scope="module")
def fitted():
    return jsw.fit(record(0), 2, switching="piecewise")


@pytest.fixture(scope="module")
def refined(fitted):
    return jsw.refine(fitted, record(0))


@pytest.fixture(scope="module")
def linear():
    return jsw.fit(record(0, theta=THETA[[0, 0]]), 1, noise="gaussian")


def test_refining_removes_the_bias_of_noisy_lags(fitted, refined):
    assert np.abs(fitted.theta - THETA).max() > 0.05
    np.testing.assert_allclose(refined.theta, THETA, atol=0.06)
    clean = record(1, noise=0.0)
    assert rmse(refined, clean) < 0.6 * rmse(fitted, clean)


def test_the_refined_model_describes_its_own_parameters(fitted, refined, tmp_path):
    assert refined.report.refined
    assert not fitted.report.refined
    assert refined.log_likelihood == pytest.approx(refined.score(record(0)))
    assert refined.log_likelihood < fitted.log_likelihood
    inside = [region.contains(refined.data.X) for region in refined.switching.regions]
    np.testing.assert_allclose(refined.shares, np.mean(inside, axis=1), atol=0.005)
    errors = refined.data.y - refined.predict()
    np.testing.assert_allclose(refined.noise_level, [errors[i].std() for i in inside], rtol=0.1)
    refined.save(tmp_path / "model.json")
    assert rmse(jsw.load(tmp_path / "model.json"), record(0)) == rmse(refined, record(0))


def test_no_iterate_replaces_a_model_that_is_best_on_the_validation_rows(fitted):
    y, u = signals(2)
    y[1:] = fitted.simulate(jsw.arx(y, u, na=1, nb=1))
    kept = jsw.refine(fitted, record(0), validation=jsw.arx(y, u, na=1, nb=1))
    np.testing.assert_array_equal(kept.theta, fitted.theta)
    assert kept.log_likelihood == fitted.log_likelihood


def test_a_diverging_model_is_mended_on_records_with_gaps(fitted):
    y, u = signals(0)
    y[[20, 590]] = np.nan
    data = jsw.arx(y, u, na=1, nb=1)
    unstable = replace(fitted, coefficients=fitted.coefficients * [8, 1, 1])
    with pytest.warns(DivergenceWarning):
        unstable.simulate(data)
    assert rmse(jsw.refine(unstable, data), data) < 0.33


def test_one_mode_reaches_the_output_error_estimate(linear):
    data = linear.data

    def errors(theta):
        drive = data.X[:, 1:] @ theta[1:]
        return lfilter([1], [1, -theta[0]], drive, zi=[theta[0] * data.X[0, 0]])[0] - data.y

    expected = least_squares(errors, THETA[0]).x
    np.testing.assert_allclose(jsw.refine(linear, data).theta[0], expected, atol=5e-4)


def test_adam_reaches_the_minimum_that_gauss_newton_does(linear):
    coordinates = Averaged.of(linear, prepare(linear.data, 2048, 0))
    cost = Cost(coordinates, shoot(linear.data, spreads(linear.data), [WHOLE], 1), 0.0)
    ends = [list(method(cost, np.zeros(3), 25))[-1].cost for method in (adam, levenberg_marquardt)]
    assert ends[0] == pytest.approx(ends[1], abs=2e-3)
    assert ends[0] < cost.at(np.zeros(3))[0] - 0.3


def test_an_arbitrary_law_is_kept_and_its_expected_output_improves():
    data = record(0, noise=0.2)
    model = jsw.fit(data, 2, noise="gaussian")
    tuned = jsw.refine(model, data)
    assert rmse(tuned, data) < rmse(model, data)
    np.testing.assert_array_equal(tuned.shares, model.shares)


@pytest.mark.parametrize("is_hard", [False, True])
def test_the_recursive_derivatives_are_those_of_a_plain_loop(is_hard):
    rng = np.random.default_rng(0)
    data = jsw.arx(rng.normal(size=(30, 2)), rng.normal(size=30), na=(2, 1), nb=1)
    problem = prepare(data, 2048, 0)
    theta, gate = 0.3 * rng.normal(size=(2, 2, 5)), rng.normal(size=(2, 3))
    coordinates = Partitioned.of(theta, gate, problem, Features.of(problem, [1, 3], 3)).at(2)
    if is_hard:
        coordinates = coordinates.hard(np.zeros(coordinates.size))
    move, (shots,) = 0.1 * rng.normal(size=coordinates.size), shoot(data, spreads(data), [10], 1)
    weight = 1 / (data.y.std(axis=0) * np.sqrt(data.y.size))

    def terms(move):
        model, found, past = coordinates.blurred(move), [], None
        for row, (x, y) in enumerate(zip(data.X, data.y, strict=True)):
            x = np.append(past, x[3:]) if row % 10 else x
            chances, outputs = softmax(model.gate @ np.append(x, 1)), model.theta @ x
            blend = chances @ outputs
            scatter = np.sqrt((chances @ ((outputs - blend) * weight) ** 2).sum())
            found += [*((blend - y) * weight), scatter]
            past = [blend[0], x[0], blend[1]]
        return np.array(found)

    both = np.column_stack([approx_fprime(move, terms), terms(move)])
    (run,), expected = coordinates.run(move, shots), both.T @ both
    assert run.cost() == pytest.approx(expected[-1, -1])
    np.testing.assert_allclose(run.products(), expected, atol=1e-6)
    np.testing.assert_allclose(run.gradient(), expected[-1, :-1], atol=1e-6)


@pytest.mark.parametrize("horizons", [[WHOLE], [WHOLE, 128, 128]])
def test_a_long_record_is_tuned_on_stretches_from_all_along_it(horizons):
    data = jsw.regression(np.arange(100_000.0), np.arange(100_000.0))
    (shots,) = shoot(data, spreads(data), horizons, 4)
    assert [int(each.x[0, 0] // 25_000) for each in shots.stretches] == [0, 1, 2, 3]
    oldest = [each.age.max() + 1 for each in shots.stretches]
    assert oldest == np.minimum(np.resize(horizons, 4), 4096).tolist()


def test_heats_on_a_long_record_keep_the_best_iterate(linear):
    rng = np.random.default_rng(0)
    u = rng.normal(size=70_000)
    data = jsw.arx(lfilter([0, 0.3], [1, -0.9], u) + 0.3 * rng.normal(size=len(u)), u, na=1, nb=1)
    poles = rng.permutation(np.linspace(0.5, 1.1, 31))
    iterates = [replace(linear, coefficients=np.array([[[pole, 0.3, 0]]])) for pole in poles]
    assert Judge(linear, data).best(iterates, None).theta[0, 0] == pytest.approx(0.9)


def test_bad_arguments_are_refused(fitted):
    other = jsw.arx(*signals(0), na=2, nb=1)
    with pytest.raises(TypeError, match="model must"):
        jsw.refine(record(0), fitted)
    with pytest.raises(TypeError, match="validation must"):
        jsw.refine(fitted, record(0), validation=np.zeros(3))
    with pytest.raises(ValueError, match="na=2"):
        jsw.refine(fitted, record(0), validation=other)
    with pytest.raises(ValueError, match="too few rows"):
        jsw.refine(fitted, record(0, length=5))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "n_modes", "target"),
    [("dc_motor", 2, 87.6), ("dc_motor", 4, 92.9), ("cascaded_tanks", 2, 73.1)],
)
def test_real_records_simulate_as_well_as_parc_does(public_data, name, n_modes, target):
    log = public_data(name)
    if name == "dc_motor":
        parts = [log[["y", "u"]][:500], log[["y", "u"]][500:]]
    else:
        parts = [log[["y_est", "u_est"]], log[["y_val", "u_val"]]]
    train, test = (jsw.arx(*part.to_numpy().T, na=2, nb=2) for part in parts)
    model = jsw.refine(jsw.fit(train, n_modes, switching="piecewise"), train)
    assert 100 * (1 - rmse(model, test) / test.y.std()) >= target


def markov_record(noise):
    """Two persistent modes, seen through a noisy sensor."""
    rng = np.random.default_rng(0)
    u, y, mode = rng.normal(size=600), np.zeros(600), np.cumsum(rng.random(600) < 0.05) % 2
    for t in range(1, 600):
        y[t] = [[0.9, 1.0], [0.85, 1.5]][mode[t]] @ np.array([y[t - 1], u[t - 1]])
    return jsw.arx(y + noise * rng.normal(size=600), u, na=1, nb=1)


def test_a_right_markov_model_is_not_tuned_to_its_modes_randomness():
    data = markov_record(0.01)
    model = jsw.fit(data, 2, switching="markov", noise="gaussian")
    assert jsw.refine(model, data) is model


def test_a_biased_markov_model_is_mended_and_its_modes_keep_their_differences():
    data = markov_record(0.01)
    right = jsw.fit(data, 2, switching="markov", noise="gaussian")
    biased = replace(right, coefficients=right.coefficients - [0.3, 0, 0])
    tuned = jsw.refine(biased, data)
    np.testing.assert_allclose(tuned.theta, right.theta, atol=0.1)
    np.testing.assert_allclose(np.diff(tuned.theta, axis=0), np.diff(right.theta, axis=0))
    np.testing.assert_array_equal(tuned.switching.transition, right.switching.transition)


def test_sentinels_are_gaps():
    y, u = signals(0)
    y[50::100] = u[75::100] = -999
    coded = jsw.arx(y, u, na=1, nb=1)
    gapped = coded.take((coded.columns != -999).all(axis=0))
    model = jsw.fit(coded, 2, switching="piecewise")
    np.testing.assert_array_equal(jsw.refine(model, coded).theta, jsw.refine(model, gapped).theta)


def test_spikes_do_not_steer_the_tuning():
    y, u = signals(0)
    y[50::100] += [300, -150, 90, -400, 200, 60]
    data, clean = jsw.arx(y, u, na=1, nb=1), record(1, noise=0.0)
    model = jsw.fit(data, 2, switching="piecewise")
    tuned = jsw.refine(model, data)
    assert rmse(tuned, clean) <= rmse(model, clean)
    assert rmse(tuned, data) <= rmse(model, data)
