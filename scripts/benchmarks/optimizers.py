"""The 2011 paper's estimators and their optimizers: how fast they are, and how low they get."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from problems import arrays, fit, several_outputs
from timing import duration, lstsq, timed, times

import jaxswitch as jsw
from jaxswitch.losses import Absolute, Hampel, Huber
from jaxswitch.systems import Simulation, lauer2011, nmse, random_modes

ESTIMATORS = ("mixture", "me", "pe", "algebraic")
# Rows, modes, regressors, and the noise's sd.
_RUGGED = ((200, 4, 5, 0.2), (300, 6, 8, 0.2), (2000, 6, 8, 0.5), (2000, 10, 3, 0.2))
_MISS = 1.01


def estimators(quick: bool) -> Iterator[list[str]]:
    """Time each option on 500 000 rows of 2 modes and 3 regressors."""
    simulation = random_modes(1000 if quick else 500_000)
    X, y = arrays(simulation)
    one_solve = lstsq(X, y)
    cases: dict[str, dict[str, Any]] = {
        "`gaussian`": {"noise": "gaussian"},
        "`algebraic`": {"estimator": "algebraic"},
    }
    for estimator in ("me", "pe"):
        for name, optimizer in _optimizers(estimator).items():
            cases[f"`{estimator}`, `{name}`"] = {"estimator": estimator, "optimizer": optimizer}
        for loss in (Absolute, Huber, Hampel):
            cases[f"`{estimator}`, `{loss.__name__}()`"] = {"estimator": estimator, "loss": loss()}
    for name, options in list(cases.items())[: 3 if quick else None]:
        model, first, warm = timed(partial(fit, X, y, 2, **options))
        error = f"{nmse(model, simulation):.1e}"
        yield [name, duration(first), duration(warm), times(warm / one_solve), error]


def corners(quick: bool) -> Iterator[list[str]]:
    """Time each estimator on few rows, many regressors, many modes and several outputs."""

    def cells(X: np.ndarray, y: np.ndarray, truth: np.ndarray) -> Iterator[str]:
        for estimator in ESTIMATORS:
            try:
                model, _, warm = timed(partial(fit, X, y, len(truth), estimator=estimator))
            except ValueError:
                yield "refused"
            else:
                yield f"{duration(warm)} ({nmse(model, truth):.1e})"

    for shape in [(1000, 2, 3)] if quick else [(200, 2, 1), (8000, 2, 40), (8000, 12, 4)]:
        simulation = random_modes(*shape, seed=7)
        yield ["{}, {} × {}".format(*shape), *cells(*arrays(simulation), simulation.theta)]
    if not quick:
        yield ["50000, 3 × 6, 4 outputs", *cells(*several_outputs(50_000))]


def minima(quick: bool) -> Iterator[list[str]]:
    """Give each optimizer's worst cost on 20 problems, over the lowest that any found, less 1."""
    seeds = range(1 if quick else 10)
    trials = [*random_modes(1000, seed=seeds), *([] if quick else lauer2011(seed=seeds))]
    excess = {}
    for estimator in ("me", "pe"):
        costs = {
            name: _costs(trials, estimator=estimator, optimizer=optimizer)
            for name, optimizer in list(_optimizers(estimator).items())[: 2 if quick else None]
        }
        lowest = np.min(list(costs.values()), axis=0)
        for name, each in costs.items():
            excess.setdefault(name, {})[estimator] = f"{(each / lowest).max() - 1:.0e}"
    for name, cells in excess.items():
        yield [f"`{name}`", cells["me"], cells.get("pe", "")]


def annealing(quick: bool) -> Iterator[list[str]]:
    """Count the ME fits, of 20, that end over 1% above the lowest cost known.

    That is the lowest of the two runs and a descent from the true parameters. With four modes or
    more, `optimizer=None` anneals.
    """
    for *shape, noise_sd in _RUGGED[: 1 if quick else None]:
        trials = random_modes(*shape, noise_sd=noise_sd, seed=range(2 if quick else 20))
        told = np.hstack([_costs([each], estimator="me", start=each.theta) for each in trials])
        costs, seconds = [], []
        for optimizer in ("alternating", None):
            _costs(trials[:1], estimator="me", optimizer=optimizer)  # Compiles.
            started = time.perf_counter()
            costs.append(_costs(trials, estimator="me", optimizer=optimizer))
            seconds.append(time.perf_counter() - started)
        misses = (np.array(costs) > _MISS * np.min([told, *costs], axis=0)).sum(axis=1)
        name = "{}, {} × {}".format(*shape)
        yield [name, str(noise_sd), *map(str, misses), times(seconds[1] / seconds[0])]


def _optimizers(estimator: str) -> dict[str, Any]:
    import optax

    names = ["alternating", "gradient", "coordinate", "mcs", *["annealed"] * (estimator == "me")]
    return {name: name for name in names} | {"optax.adam(0.05)": optax.adam(0.05)}


def _costs(trials: Sequence[Simulation], **options: Any) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=jsw.FitWarning):
        models = [jsw.fit(each.data, len(each.theta), **options) for each in trials]
    return np.array([model.report.cost for model in models])
