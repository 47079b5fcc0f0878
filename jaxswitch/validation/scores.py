"""Score predictions and free runs, of the model and of two simpler rivals."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.dynamics.banded import linear_run
from jaxswitch.dynamics.divergence import Divergence, find_divergence
from jaxswitch.dynamics.linear import lags
from jaxswitch.dynamics.prediction import measured_outputs, measured_regressors, predict
from jaxswitch.dynamics.simulation import simulate
from jaxswitch.parts import Parts, Reading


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


class Target:
    """Measured outputs, (rows, outputs), against which estimates are scored."""

    def __init__(self, y: np.ndarray) -> None:
        self.y = y
        with np.errstate(over="ignore", invalid="ignore"):
            spread = np.array([root_mean_square(column - column.mean()) for column in y.T])
            self.spread = np.where([np.ptp(column) > 0 for column in y.T], spread, np.nan)

    def accuracy(self, estimate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each output's RMSE and BFR."""
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            rmse = np.array([root_mean_square(errors) for errors in (self.y - estimate).T])
            return rmse, 100 * (1 - rmse / self.spread)


def free_run(model: Parts, data: Dataset) -> tuple[np.ndarray, Divergence | None]:
    """Return the model's free run, (rows, outputs), and where it blew up."""
    run = simulate(model, data)
    return run, find_divergence(run, model.coefficients, model.noise.level, data)


def contest(reading: Reading) -> tuple[dict[str, Score], dict[str, Score]]:
    """Return the one-step and the free-run scores of "model", "linear" and "last value"."""
    model, data, outliers = reading.model, reading.data, reading.outliers
    y, baseline = measured_outputs(data), model.baseline()
    linear = (baseline @ measured_regressors(data)).T
    last = _last_values(data, linear)
    one_step = {"model": predict(reading), "linear": linear, "last value": last}
    rival = linear_run(baseline[None], data)
    runs = {
        "model": free_run(model, data),
        "linear": (rival, find_divergence(rival, baseline[None], model.noise.level, data)),
        "last value": (np.repeat(last[data.restarts], data.runs[:, 2], axis=0), None),
    }
    kept, whole = ~outliers, Target(y)
    trimmed = Target(_some_rows(y, kept)) if kept.any() and outliers.any() else None

    def score(estimate: np.ndarray, divergence: Divergence | None = None) -> Score:
        overall = whole.accuracy(estimate)
        inliers = trimmed.accuracy(_some_rows(estimate, kept)) if trimmed else overall
        return Score(*overall, *inliers, divergence)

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


def _some_rows(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`values[kept]`, a column at a time, which lets NumPy copy whole stretches."""
    return np.array([column[kept] for column in values.T]).T


def root_mean_square(values: np.ndarray) -> float:
    """Return that of a vector in any units, or inf if a value is not finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        size, power = 1.0, values @ values
        if not 1e-200 < power < math.inf:  # Some squares overflowed, or may have vanished.
            size = np.abs(values).max() or 1.0
            power = (values / size) @ (values / size)
    return math.inf if math.isnan(power) else size * math.sqrt(power / len(values))
