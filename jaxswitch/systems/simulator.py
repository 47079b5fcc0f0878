"""Simulate a switched ARX system: y[t] = theta[mode[t]] · x[t] + noise[t]."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.checks import whole_number
from jaxswitch.data import Layout
from jaxswitch.data.layout import MAX_REGRESSORS, default_names
from jaxswitch.data.regressors import arx_orders, check_size
from jaxswitch.data.signals import read_signal
from jaxswitch.data.stacking import stack_on_device
from jaxswitch.pytrees import pytree, static
from jaxswitch.systems.randomness import (
    MAX_MODES,
    Noise,
    Outliers,
    Switching,
    delayed,
    gaussian,
    noise_levels,
    real_array,
    uniform_draws,
)
from jaxswitch.systems.recursion import autoregress
from jaxswitch.systems.trials import Seeds, Trial, run_trials

# An output this many times larger than all that drives it has left its noise in the rounding.
_DIVERGENT_GAIN = 1e12


def simulate(
    theta: Any,
    n_rows: int | None = None,
    *,
    na: int,
    nb: Any = 0,
    nk: Any = 1,
    intercept: bool = False,
    u: Any = None,
    modes: Any = None,
    shares: Any = None,
    transition: Any = None,
    noise_sd: Any = None,
    snr_db: float | None = None,
    distribution: str = "gaussian",
    dof: float | None = None,
    noise_ar: Any = (),
    noise_ma: Any = (),
    outliers: float = 0.0,
    outlier_kind: str = "feedback",
    outlier_range: tuple[float, float] = (-10.0, 10.0),
    seed: int | Seeds = 0,
) -> Any:
    """Simulate a switched ARX system with one output, from rest.

    Args:
        theta: Shape (n_modes, n_regressors), in the order of `arx`'s regressors.
        n_rows: The number of rows. It follows from `u` or `modes` where one is given.
        na: The number of past outputs.
        nb: The number of input samples: one number, or one for each input.
        nk: The input's delay, likewise.
        intercept: Whether the last column of `theta` is a constant term.
        u: The input, of shape (T,) or (T, channels), where T is `n_rows` plus the longest lag.
            By default it is white and Gaussian, with unit variance.
        modes: The mode, from 0, of each row or of each of the T samples. By default it is random.
        shares: The probability of each mode, drawn afresh at each sample. Equal by default.
        transition: A Markov matrix in place of `shares`, with one row for each mode that is
            left. The chain starts from its stationary distribution.
        noise_sd: The noise's sd, for all modes or for each. There is no noise by default.
        snr_db: In place of `noise_sd`: the sd is the noise-free output's × 10^(-snr_db/20).
        distribution: Of the innovations e: "gaussian", "laplace" or "student".
        dof: Student's degrees of freedom, above 2; 3 by default.
        noise_ar: With `noise_ma`, colours the noise: v[t] = ar · (v[t-1], …) + e[t] +
            ma · (e[t-1], …). The level that is asked for is that of v.
        noise_ma: See `noise_ar`.
        outliers: The probability that an output is forced to a random value.
        outlier_kind: "feedback" if that value enters the dynamics, "measurement" if not.
        outlier_range: The interval in which those values are uniform.
        seed: An integer, or a sequence of them for as many trials.

    Returns:
        A `Simulation`, or a list with one for each seed.

    Raises:
        TypeError: If an argument is not made of numbers.
        ValueError: If the arguments disagree or are out of range, or the output diverges.
    """
    _at_most_one(modes=modes, shares=shares, transition=transition)
    _at_most_one(noise_sd=noise_sd, snr_db=snr_db)
    if u is not None:
        given = read_signal("u", u, MAX_REGRESSORS)
        if len(given.records) > 1:
            raise ValueError(f"u must be one record, got a list of {len(given.records)}")
        inputs, u = given.names, real_array("u", given.records[0])
    else:
        inputs = default_names("u", np.size(nb) if np.any(nb) else 0)
    orders = arx_orders(na, nb, nk, 1, len(inputs))
    layout = Layout.build(["y"], inputs, orders, intercept=bool(intercept))

    theta = np.atleast_2d(real_array("theta", theta))
    n_modes = len(theta)
    if theta.shape[1:] != (len(layout.regressors),) or not 1 <= n_modes <= MAX_MODES:
        raise ValueError(
            f"theta must have 1 to {MAX_MODES} rows of {len(layout.regressors)} parameters, "
            f"for {', '.join(layout.regressors)}; got shape {theta.shape}"
        )
    n_rows = _row_count(n_rows, u, modes, layout)
    if snr_db is not None:
        noise_sd = 10 ** (-real_array("snr_db", snr_db, ()) / 20)
    system = _System(
        theta=theta,
        u=u,
        modes=None if modes is None else _sample_modes(modes, n_modes, n_rows, layout.max_lag),
        switching=Switching.checked(n_modes, shares, transition),
        noise=Noise.checked(distribution, dof, noise_ar, noise_ma),
        levels=noise_levels(0.0 if noise_sd is None else noise_sd, n_modes),
        outliers=Outliers.checked(outliers, outlier_kind, outlier_range),
        levels_are_relative=snr_db is not None,
        layout=layout,
        n_samples=n_rows + layout.max_lag,
    )
    return run_trials(_trial, system, layout, n_rows, seed)


def _at_most_one(**options: Any) -> None:
    given = [name for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"give only one of {' and '.join(given)}")


def _row_count(n_rows: int | None, u: np.ndarray | None, modes: Any, layout: Layout) -> int:
    lag = layout.max_lag
    if n_rows is None:
        if u is None and modes is None:
            raise ValueError("give n_rows, or u or modes for it to follow from")
        n_rows = np.size(modes) if u is None else max(len(u) - lag, 1)
    n_rows = whole_number("n_rows", n_rows, least=1)
    check_size(n_rows + lag, layout)
    if u is not None and len(u) != n_rows + lag:
        raise ValueError(
            f"u has {len(u)} samples, but {n_rows} rows with lags up to {lag} need {n_rows + lag}"
        )
    return n_rows


def _sample_modes(modes: Any, n_modes: int, n_rows: int, lag: int) -> np.ndarray:
    """One mode for each sample; those before the first row take its mode unless they are given."""
    modes = real_array("modes", modes, (n_rows,), (n_rows + lag,))
    unknown = ~np.isin(modes, np.arange(n_modes))
    if unknown.any():
        raise ValueError(f"modes must be whole, from 0 to {n_modes - 1}; got {modes[unknown][0]:g}")
    return np.pad(modes.astype(np.int32), (n_rows + lag - len(modes), 0), mode="edge")


@pytree
class _System:
    theta: Any
    u: Any
    modes: Any
    switching: Switching
    noise: Noise
    levels: Any
    outliers: Outliers
    levels_are_relative: bool = static()
    layout: Layout = static()
    n_samples: int = static()


def _trial(seed: Array, system: _System, chunked: bool) -> Trial:
    layout, theta = system.layout, system.theta
    n_inputs, start = len(layout.inputs), layout.max_lag
    # Each part has its own rows of draws, so that changing one leaves the others as they were.
    draws = uniform_draws(seed, (2 + n_inputs + system.noise.n_draws, system.n_samples))
    modes = system.modes
    if modes is None:
        modes = system.switching.sample(draws[0], chunked=chunked)
    forced, forced_values = system.outliers.sample(draws[1])
    u = gaussian(draws[2 : 2 + n_inputs]).T if system.u is None else system.u
    noise = system.levels[modes] * system.noise.sample(draws[2 + n_inputs :], chunked=chunked)

    drive = theta[modes, -1] if layout.intercept else jnp.zeros(system.n_samples)
    for column, (channel, lag) in enumerate(layout.terms):
        if channel > 0:
            drive += theta[modes, column] * delayed(u[:, channel - 1], lag)
    output_lags = [lag for channel, lag in layout.terms if channel == 0]
    feedback = theta[:, : len(output_lags)]
    if system.levels_are_relative:
        noise *= autoregress(feedback, modes, drive, chunked=chunked)[start:].std()
    drive += noise

    spoilt = forced
    if system.outliers.fed_back:
        # A forced output is one more mode, which forgets the past: the recursion stays linear.
        drive = jnp.where(forced, forced_values, drive)
        feedback, choice = jnp.pad(feedback, ((0, 1), (0, 0))), jnp.where(forced, len(theta), modes)
        y = true_y = autoregress(feedback, choice, drive, chunked=chunked)
    else:
        true_y = autoregress(feedback, modes, drive, chunked=chunked)
        y = jnp.where(forced, forced_values, true_y)
        for lag in output_lags:
            spoilt |= delayed(forced, lag)

    bounded = jnp.isfinite(true_y) & (jnp.abs(true_y) <= _DIVERGENT_GAIN * jnp.abs(drive).max())
    series = {
        "columns": stack_on_device([y[:, None], u], layout),
        "modes": modes[start:],
        "outliers": spoilt[start:],
        "y": y,
        "u": None if n_inputs == 0 else u[:, 0] if n_inputs == 1 else u,
    }
    return Trial(series, theta, jnp.where(bounded.all(), -1, jnp.argmin(bounded)))
