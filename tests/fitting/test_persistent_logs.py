"""Logs as plants give them: modes that last, and inputs that are smooth, binary or rare pulses."""

import numpy as np
import pytest

import jaxswitch as jsw
from jaxswitch.systems import nmse


def plant(u, n_modes, order, dwell, rng, gain=1.0, offset=0.5):
    """Return the rows and the parameters of stable ARX modes with offsets of their own."""
    poles = [-np.poly(rng.uniform(-0.3, 0.8, order))[1:] for _ in range(n_modes)]
    gains = gain * rng.uniform(0.3, 1.5, (n_modes, order)) / order
    theta = np.column_stack([poles, gains, offset * rng.normal(size=n_modes)])
    modes, y = rng.integers(n_modes, size=len(u)).repeat(dwell), 0.02 * rng.normal(size=len(u))
    for t in range(order, len(u)):
        y[t] += theta[modes[t]] @ [*y[t - order : t][::-1], *u[t - order : t][::-1], 1]
    return jsw.arx(y, u, na=order, nb=order), theta


@pytest.mark.parametrize("seed", [1, 2])
def test_a_smooth_input_does_not_leave_a_mode_that_extrapolates(seed):
    t = np.arange(2000)
    u = np.sin(0.05 * t) + 0.5 * np.sin(0.31 * t)
    data, theta = plant(u, 3, 2, 50, np.random.default_rng(seed))
    with pytest.warns(jsw.FitWarning, match="found with switching='markov'"):
        assert nmse(jsw.fit(data, 3), theta) < 0.02


def test_modes_that_last_and_are_found_at_once_need_no_warning():
    rng = np.random.default_rng(0)
    data, theta = plant(rng.normal(size=2000), 3, 2, 8, rng)
    assert nmse(jsw.fit(data, 3), theta) < 1e-3


def test_modes_keep_both_levels_of_a_binary_input():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        data, theta = plant(rng.choice([-1.0, 1.0], 1000).repeat(3), 6, 1, 1, rng)
        assert jsw.fit(data, 6).log_likelihood > jsw.fit(data, 6, start=theta).log_likelihood - 1


def test_modes_keep_the_rows_in_which_a_held_input_steps():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        data, theta = plant(rng.choice([-1.0, 1.0], 400).repeat(5), 3, 2, 4, rng, 0.5, 0)
        assert jsw.fit(data, 3).log_likelihood > jsw.fit(data, 3, start=theta).log_likelihood - 1


def test_each_mode_gets_its_own_response_to_rare_pulses():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        data, theta = plant(1.0 * (rng.random(2000) < 0.02), 2, 1, 1, rng)
        assert nmse(jsw.fit(data, 2), theta) < 0.01


def test_a_slow_mode_among_random_switches_costs_no_chain(monkeypatch):
    monkeypatch.delattr("jaxswitch.switching.arbitrary.fit_chains")
    simulation = jsw.systems.massucci2020(3000, snr_db=10)
    assert nmse(jsw.fit(simulation.data, 3), simulation.theta) < 0.05
