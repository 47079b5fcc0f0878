import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxswitch as jsw
from jaxswitch.data import blocks
from jaxswitch.dynamics import recursion, simulation
from jaxswitch.dynamics.divergence import DivergenceWarning
from jaxswitch.precision import double_precision

THETA = np.array([[0.8, 1.0, 0.3], [-0.5, 2.0, -0.4]])
LAWS = ["arbitrary", "markov", "piecewise"]
STATIONARY = np.array([0.75, 0.25])


def signals(n, seed=0):
    return np.random.default_rng(seed).normal(size=(2, n))


def first_order(y, u):
    return jsw.arx(y, u, na=1, nb=1)


def by_hand(y, u, choose):
    """The free run of THETA from y[0], where `choose(row, regressors)` names the mode."""
    run = [y[0]]
    for row, value in enumerate(u[:-1]):
        x = np.array([run[-1], value, 1])
        run.append(THETA[choose(row, x)] @ x)
    return np.array(run[1:])


@pytest.mark.parametrize("law", ["arbitrary", "markov"])
def test_the_expected_output_is_the_mean_over_all_mode_sequences(handmade, laws, law):
    y, u = signals(8)
    model = handmade(first_order(y, u), THETA, **laws[law])
    moves, start = model.switching.transition, STATIONARY if law == "markov" else model.shares
    mean = sum(
        start[path[0]]
        * moves[path[:-1], path[1:]].prod()
        * by_hand(y, u, lambda t, _, p=path: p[t])
        for path in itertools.product([0, 1], repeat=7)
    )
    np.testing.assert_allclose(model.simulate(), mean, rtol=1e-11)


def test_regions_follow_the_simulated_outputs_across_blocks(handmade, laws):
    y, u = signals(simulation.BLOCK + 50)
    model = handmade(first_order(y, u), THETA, **laws["piecewise"])
    expected = by_hand(y, u, lambda _, x: int(x @ [1, 0.5, 0.2] > 0.3))
    np.testing.assert_allclose(model.simulate(), expected, atol=1e-12)


@pytest.mark.parametrize("law", LAWS)
def test_given_modes_override_the_law(handmade, laws, law):
    y, u = signals(40)
    modes = np.random.default_rng(1).integers(2, size=39)
    model = handmade(first_order(y, u), THETA, **laws[law])
    np.testing.assert_allclose(model.simulate(modes=modes), by_hand(y, u, lambda t, _: modes[t]))
    np.testing.assert_allclose(model.simulate(modes=1), by_hand(y, u, lambda *_: 1))
    np.testing.assert_allclose(model.predict(modes=modes), (model.data.X * THETA[modes]).sum(1))


@pytest.mark.parametrize("law", LAWS)
@given(row=st.integers(0, 58), seed=st.integers(0, 99))
def test_no_output_is_seen_before_its_time(handmade, laws, law, row, seed):
    y, u = signals(60, seed)
    model = handmade(first_order(y, u), THETA, sd=1.0, **laws[law])
    changed = first_order(y + 3 * (np.arange(60) > row), u)
    np.testing.assert_allclose(model.predict(changed)[: row + 1], model.predict()[: row + 1])
    np.testing.assert_array_equal(model.simulate(changed), model.simulate())


def test_markov_predictions_follow_the_filter(handmade, laws):
    data = first_order(*signals(50))
    model, chances, expected = handmade(data, THETA, sd=1.0, **laws["markov"]), STATIONARY, []
    for x, y in zip(data.X, data.y, strict=True):
        expected.append(chances @ THETA @ x)
        odds = chances * np.exp(-0.5 * (y - THETA @ x) ** 2)
        chances = odds / odds.sum() @ model.switching.transition
    np.testing.assert_allclose(model.predict(), expected, atol=1e-10)


def test_piecewise_predictions_take_the_region_and_arbitrary_ones_the_mean(handmade, laws):
    data = first_order(*signals(50))
    inside = (data.X @ [1, 0.5, 0.2] > 0.3).astype(int)
    piecewise, arbitrary = (handmade(data, THETA, **laws[law]) for law in LAWS[::-2])
    np.testing.assert_allclose(piecewise.predict(), (data.X * THETA[inside]).sum(axis=1))
    np.testing.assert_allclose(arbitrary.predict(), data.X @ ([0.7, 0.3] @ THETA))


@pytest.mark.parametrize("law", LAWS)
def test_each_record_and_each_gap_starts_a_run(handmade, laws, law):
    (y, u), (other_y, other_u) = signals(30), signals(10, seed=1)
    y[12] = np.nan
    model = handmade(first_order([y, other_y], [u, other_u]), THETA, **laws[law])
    pieces = [first_order(*p) for p in ((y[:12], u[:12]), (y[13:], u[13:]), (other_y, other_u))]
    for method in (model.simulate, model.predict):
        np.testing.assert_allclose(method(), np.concatenate([method(each) for each in pieces]))


def test_several_outputs_with_unequal_orders_retrace_noiseless_data(handmade, monkeypatch):
    monkeypatch.setattr(blocks, "_CACHED_VALUES", 1)
    rng = np.random.default_rng(0)
    theta, modes = 0.3 * rng.normal(size=(2, 3, 6)), rng.integers(2, size=60)
    y, u = rng.normal(size=(60, 3)), rng.normal(size=(60, 2))
    for t in range(3, 60):
        x = [y[t - 1, 0], y[t - 2, 0], y[t - 1, 2], u[t, 0], u[t - 2, 1], u[t - 3, 1]]
        y[t] = theta[modes[t]] @ x
    model = handmade(jsw.arx(y, u, na=[2, 0, 1], nb=[1, 2], nk=[0, 2], intercept=False), theta)
    np.testing.assert_allclose(model.simulate(modes=modes[3:]), y[3:], atol=1e-12)
    np.testing.assert_allclose(model.predict(modes=modes[3:]), y[3:], atol=1e-12)
    own = model.simulate(u=u[9:], y0=y[:9], u0=u[:9], modes=modes[9:])
    np.testing.assert_allclose(own, y[9:], atol=1e-12)
    assert model.simulate(paths=2).shape == (2, 57, 3)


@pytest.mark.parametrize("law", LAWS)
def test_a_regression_is_simulated_from_its_law_alone(handmade, laws, law):
    X = signals(20).T
    model = handmade(jsw.regression(X, X[:, 0]), THETA, **laws[law])
    expected = model.data.X @ (STATIONARY @ THETA) if law == "markov" else model.predict()
    np.testing.assert_allclose(model.simulate(), expected)
    np.testing.assert_allclose(model.simulate(u=X), expected)


@pytest.mark.parametrize("law", ["arbitrary", "markov"])
def test_paths_average_to_the_expected_output(handmade, laws, law):
    model = handmade(first_order(*signals(12)), THETA, **laws[law])
    paths = model.simulate(paths=20_000, seed=3)
    assert (np.abs(paths.mean(axis=0) - model.simulate()) < 4 * paths.std(axis=0) / 141).all()
    np.testing.assert_array_equal(model.simulate(paths=2, seed=3), paths[:2])
    assert (model.simulate(paths=2, seed=4) != paths[:2]).all()


@pytest.mark.parametrize(("robust", "spread"), [(False, 1), (True, np.sqrt(8 / 6))])
def test_paths_carry_each_modes_noise(handmade, robust, spread):
    y, u = signals(40_001)
    model = handmade(first_order(y, u), THETA, sd=[0.1, 0.5], robust=robust)
    modes = np.arange(40_000) % 2
    drawn = first_order(np.append(y[0], model.simulate(modes=modes, paths=1)), u)
    noise = drawn.y - model.predict(drawn, modes=modes)
    np.testing.assert_allclose(noise.reshape(-1, 2).std(0), spread * np.array([0.1, 0.5]), 0.03)


def test_own_inputs_start_from_rest_or_a_history(handmade):
    model = handmade(first_order(*signals(9)), THETA[0])
    np.testing.assert_allclose(model.simulate(u=[1, 1]), [0.3, 1.54])
    np.testing.assert_allclose(model.simulate(u=[1, 1], y0=[np.nan, 2], u0=1), [2.9, 3.62])
    free = handmade(jsw.arx(signals(9)[0], na=1), [0.5, 1])
    np.testing.assert_allclose(free.simulate(y0=4, steps=3), [3, 2.5, 2.25])


def test_own_inputs_are_matched_by_name(handmade):
    log = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["h", "a", "b"])
    model = handmade(jsw.arx(log.h, log[["a", "b"]], na=1, nb=1), [0.5, 1, -2, 0.1])
    swapped = log[["b", "a"]]
    own = model.simulate(u=swapped[1:], y0=log.h[:1], u0=swapped[:1])
    np.testing.assert_array_equal(own, model.simulate())
    with pytest.raises(ValueError, match=r"\['h', 'a'\] but the model needs \['a', 'b'\]"):
        model.simulate(u=log[["h", "a"]])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"modes": [0, 1]}, ValueError, "each of the 8 rows"),
        ({"modes": -1}, ValueError, "lie in 0 to 1"),
        ({"modes": 0.5}, TypeError, "whole numbers"),
        ({"paths": 0}, ValueError, "paths must be at least 1"),
        ({"paths": 10**9}, ValueError, "the limit is"),
        ({"y0": 1}, ValueError, "u is needed"),
        ({"u": [1.0], "y0": 1}, ValueError, "u0 is needed"),
        ({"u": [1.0], "y0": [], "u0": 0}, ValueError, "y0 has 0 sample"),
        ({"u": [1.0, np.nan]}, ValueError, "1 missing"),
        ({"u": np.ones((4, 2))}, ValueError, "2 channel"),
        ({"u": [1.0], "steps": 2}, ValueError, "steps is 2"),
        ({"u": [1.0], "data": first_order(*signals(9))}, ValueError, "not both"),
        ({"data": jsw.arx(*signals(9), na=2, nb=1)}, ValueError, "na=1.*na=2"),
    ],
)
def test_bad_arguments_are_refused(handmade, options, error, message):
    with pytest.raises(error, match=message):
        handmade(first_order(*signals(9)), THETA).simulate(**options)


def test_divergence_is_located_and_spares_the_next_record(handmade):
    y, u = signals(3000)
    data = first_order([y, y[:20]], [u, u[:20]])
    model = handmade(data, [THETA[0], [3.0, 1, 0]])
    modes = (data.position > 1000).astype(int)
    with pytest.warns(DivergenceWarning, match=r"from row 100\d \(sample 100\d of record 0.*NaN"):
        run = model.simulate(modes=modes)
    assert np.isnan(run[2998])
    assert not np.isinf(run).any()
    np.testing.assert_array_equal(run[2999:], run[:19])


def test_divergence_is_reported_before_it_overflows(handmade):
    model = handmade(first_order(*signals(400)), [1.05, 1, 0])
    for options in ({}, {"paths": 3}):
        with pytest.warns(DivergenceWarning, match=r"of record 0\)$"):
            assert np.isfinite(model.simulate(**options)).all()


@pytest.mark.parametrize(("pole", "last"), [(1.0, 99_999), (0.999, 1000)])
def test_a_large_gain_is_not_divergence(handmade, pole, last):
    model = handmade(first_order(*signals(9)), [pole, 1, 0], sd=1e-9)
    assert model.simulate(u=np.ones(100_000))[-1] == pytest.approx(last)


def test_a_new_length_compiles_nothing(handmade, laws, caplog):
    model = handmade(first_order(*signals(9)), THETA, **laws["markov"])
    model.simulate(), model.simulate(paths=1)
    with jax.log_compiles():
        longer = first_order(*signals(9001))
        model.simulate(longer), model.simulate(longer, paths=3)
    assert not caplog.records


def test_the_pure_recursion_agrees_with_the_model_and_has_gradients(handmade, laws):
    data = first_order(*signals(30))
    markov, theta = handmade(data, THETA, **laws["markov"]), THETA[:, None]

    def run(theta):
        chain = markov.switching.transition, STATIONARY
        return recursion.expected_run(theta, data.X, data.restarts, (1,), *chain)

    cost = jax.jit(jax.value_and_grad(lambda theta: (run(theta) ** 2).sum()))
    with double_precision():
        step = 1e-6 * np.random.default_rng(0).normal(size=theta.shape)
        change = float(cost(theta + step)[0] - cost(theta - step)[0]) / 2
        assert float((cost(theta)[1] * step).sum()) == pytest.approx(change, rel=1e-6)
        np.testing.assert_allclose(np.ravel(np.asarray(run(theta))), markov.simulate())
