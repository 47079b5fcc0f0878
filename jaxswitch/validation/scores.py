"""Score predictions and free runs, of the model and of two simpler rivals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.dynamics.divergence import Divergence, find_divergence
from jaxswitch.dynamics.linear import lags
from jaxswitch.dynamics.prediction import measured_outputs, measured_regressors, predict
from jaxswitch.dynamics.simulation import simulate, simulate_linear
from jaxswitch.parts import Parts


@dataclass(frozen=True, eq=False)
class Score:
    """How closely some outputs follow the measured ones. Each array is (n_outputs,).

    Attributes:
        rmse: The root mean square error over all rows; inf after an overflow.
        bfr: The best fit rate 100·(1 − ‖y − ŷ‖ / ‖y − mean y‖) over all rows. It is not cut off
            at 0, and is NaN for a constant output.
        trimmed_rmse: `rmse` without the rows that the switched model calls outliers.
        trimmed_bfr: `bfr` without those rows.
        divergence: Where a free run blew up, or None.
    """

    rmse: np.ndarray
    bfr: np.ndarray
    trimmed_rmse: np.ndarray
    trimmed_bfr: np.ndarray
    divergence: Divergence | None


def accuracy(y: np.ndarray, estimate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each output's RMSE and BFR, for measured and estimated (rows, outputs)."""
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        rmse = _root_mean_square(y - estimate)
        bfr = 100 * (1 - rmse / _root_mean_square(y - y.mean(axis=0)))
    return rmse, np.where(np.ptp(y, axis=0) > 0, bfr, np.nan)


def free_run(model: Parts, data: Dataset) -> tuple[np.ndarray, Divergence | None]:
    """Return the model's free run, (rows, outputs), and where it blew up."""
    run = simulate(model, data)
    return run, find_divergence(run, model.coefficients, model.noise.level, data)


def contest(
    model: Parts, data: Dataset, outliers: np.ndarray
) -> tuple[dict[str, Score], dict[str, Score]]:
    """Return the one-step and the free-run scores of "model", "linear" and "last value"."""
    y, baseline = measured_outputs(data), model.baseline()
    linear = (baseline @ measured_regressors(data)).T
    last = _last_values(data, linear)
    one_step = {"model": predict(model, data), "linear": linear, "last value": last}
    linear_run = simulate_linear(baseline, data)
    runs = {
        "model": free_run(model, data),
        "linear": (
            linear_run,
            find_divergence(linear_run, baseline[None], model.noise.level, data),
        ),
        "last value": (np.repeat(last[data.restarts], data.runs[:, 2], axis=0), None),
    }
    kept = ~outliers | outliers.all()

    def score(estimate: np.ndarray, divergence: Divergence | None = None) -> Score:
        whole = accuracy(y, estimate)
        return Score(
            *whole, *(whole if kept.all() else accuracy(y[kept], estimate[kept])), divergence
        )

    return (
        {name: score(estimate) for name, estimate in one_step.items()},
        {name: score(*run) for name, run in runs.items()},
    )


def _last_values(data: Dataset, fallback: np.ndarray) -> np.ndarray:
    """Each row's previous output. Before a run, only a lagged output's is known."""
    last, first = np.roll(measured_outputs(data), 1, axis=0), data.restarts
    na, x = lags(data.layout), measured_regressors(data)
    for output, order in enumerate(na):
        last[first, output] = x[sum(na[:output]), first] if order else fallback[first, output]
    return last


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    """Of each column, scaled first so that no square overflows or vanishes."""
    size = np.abs(values).max(axis=0)
    scaled = values / np.where(size > 0, size, 1)
    return np.where(np.isfinite(size), size * np.sqrt(np.mean(scaled**2, axis=0)), np.inf)
