"""The example systems of Lauer, Bloch and Vidal (2011) and Massucci, Lauer and Gilson (2020)."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.checks import whole_number
from jaxswitch.data import Layout
from jaxswitch.data.layout import MAX_REGRESSORS, default_names
from jaxswitch.pytrees import pytree, static
from jaxswitch.systems.randomness import MAX_MODES, Noise, Switching, noise_levels, uniform_draws
from jaxswitch.systems.simulator import simulate
from jaxswitch.systems.trials import Seeds, Trial, run_trials

_LAUER_THETA = ((0.9, 1.0), (1.0, -1.0))
_MASSUCCI_THETA = (
    (-0.4, 0.25, -0.15, 0.08),
    (1.55, -0.58, -2.1, 0.96),
    (1.0, -0.24, -0.65, 0.30),
)


def lauer2011(
    n_rows: int = 1000,
    *,
    noise_sd: float = 0.2,
    outliers: float = 0.0,
    outlier_kind: str = "feedback",
    intercept: bool = False,
    seed: int | Seeds = 0,
) -> Any:
    """Simulate §4.1 of the 2011 paper: two modes on `y[t-1]` and `u[t-1]`.

    Args:
        n_rows: The number of rows.
        noise_sd: The sd of the white Gaussian noise.
        outliers: The probability that an output is forced to a uniform value in [-10, 10].
        outlier_kind: "feedback" if that value enters the dynamics, "measurement" if not.
        intercept: Whether the data has an intercept column, whose true parameter is 0.
        seed: An integer, or a sequence of them for as many trials.

    Returns:
        A `Simulation`, or a list with one for each seed.

    Raises:
        ValueError: If an argument is out of range.
    """
    return simulate(
        _with_intercept(_LAUER_THETA, intercept),
        n_rows,
        na=1,
        nb=1,
        intercept=intercept,
        noise_sd=noise_sd,
        outliers=outliers,
        outlier_kind=outlier_kind,
        seed=seed,
    )


def massucci2020(
    n_rows: int = 400_000,
    *,
    snr_db: float = 10,
    coloured: bool = False,
    intercept: bool = False,
    seed: int | Seeds = 0,
) -> Any:
    """Simulate equation (25) of the 2020 paper: three modes with na = nb = 2.

    Past outputs enter with a plus sign; with the minus of the paper's (2) the system diverges.

    Args:
        n_rows: The number of rows.
        snr_db: The noise's sd is the noise-free output's × 10^(-snr_db/20).
        coloured: Whether the noise follows v[t] - 0.35 v[t-1] = e[t] + 0.5 e[t-1].
        intercept: Whether the data has an intercept column, whose true parameter is 0.
        seed: An integer, or a sequence of them for as many trials.

    Returns:
        A `Simulation`, or a list with one for each seed.

    Raises:
        ValueError: If an argument is out of range.
    """
    return simulate(
        _with_intercept(_MASSUCCI_THETA, intercept),
        n_rows,
        na=2,
        nb=2,
        intercept=intercept,
        snr_db=snr_db,
        noise_ar=(0.35,) if coloured else (),
        noise_ma=(0.5,) if coloured else (),
        seed=seed,
    )


def random_modes(
    n_rows: int,
    n_modes: int = 2,
    n_regressors: int = 3,
    *,
    noise_sd: Any = 0.2,
    shares: Any = None,
    distribution: str = "gaussian",
    dof: float | None = None,
    intercept: bool = False,
    seed: int | Seeds = 0,
) -> Any:
    """Simulate §4.2 of the 2011 paper: parameters uniform in [-2, 2], regressors in [-1, 1].

    Args:
        n_rows: The number of rows.
        n_modes: The number of modes, whose parameters depend on the seed and not on `n_rows`.
        n_regressors: The number of regressors, without the intercept.
        noise_sd: The sd of the white noise, for all modes or for each.
        shares: The probability of each mode. Equal by default.
        distribution: Of the noise: "gaussian", "laplace" or "student".
        dof: Student's degrees of freedom, above 2; 3 by default.
        intercept: Whether the data has an intercept column, whose true parameter is 0.
        seed: An integer, or a sequence of them for as many trials.

    Returns:
        A `Simulation`, or a list with one for each seed.

    Raises:
        ValueError: If an argument is out of range.
    """
    n_rows = whole_number("n_rows", n_rows, least=1)
    n_modes = whole_number("n_modes", n_modes, least=1, most=MAX_MODES)
    n_regressors = whole_number("n_regressors", n_regressors, least=1, most=MAX_REGRESSORS)
    layout = Layout.build(["y"], default_names("x", n_regressors), None, intercept=bool(intercept))
    problem = _RandomProblem(
        Switching.checked(n_modes, shares),
        Noise.checked(distribution, dof),
        noise_levels(noise_sd, n_modes),
        layout,
        n_rows,
    )
    return run_trials(_random_trial, problem, layout, n_rows, seed)


def _with_intercept(theta: Any, intercept: bool) -> np.ndarray:
    return np.pad(theta, ((0, 0), (0, int(intercept))))


@pytree
class _RandomProblem:
    switching: Switching
    noise: Noise
    levels: Any
    layout: Layout = static()
    n_rows: int = static()


def _random_trial(seed: Array, problem: _RandomProblem, chunked: bool) -> Trial:
    """Equation (16) of the 2011 paper."""
    n_modes, width, n_rows = len(problem.levels), len(problem.layout.inputs), problem.n_rows
    n_parameters = n_modes * width
    flat = uniform_draws(seed, (n_parameters + (width + 1 + problem.noise.n_draws) * n_rows,))
    theta = 4 * flat[:n_parameters].reshape(n_modes, width) - 2
    draws = flat[n_parameters:].reshape(-1, n_rows)
    X = 2 * draws[:width] - 1
    modes = problem.switching.sample(draws[width], chunked=chunked)
    noise = problem.levels[modes] * problem.noise.sample(draws[width + 1 :], chunked=chunked)
    y = sum((theta[modes, column] * X[column] for column in range(width)), noise)

    n_constants = int(problem.layout.intercept)
    series = {
        "columns": jnp.concatenate([X, jnp.ones((n_constants, n_rows)), y[None]]),
        "modes": modes,
        "outliers": jnp.zeros(n_rows, bool),
    }
    return Trial(series, jnp.pad(theta, ((0, 0), (0, n_constants))), -1)
