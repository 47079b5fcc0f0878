"""The noise model: Student-t errors about each mode, and a broad component for outliers.

Tails are measured by η = 1/dof, which reaches the Gaussian at zero. The densities take an array
module `xp`, so that kernels and float64 host code share them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

# From 100 degrees of freedom, which no sample tells from a Gaussian, down to 2.
LIGHTEST_TAIL, HEAVIEST_TAIL = 0.01, 0.5
# A share never falls below this many rows, since from zero it could not grow again.
FEWEST_ROWS = 1e-3
# With a floor under the outliers' density, one huge value is never worth a mode of its own.
_OUTLIER_FLOOR = 1e-3
_OUTLIER_PEAK = 0.98 * 16 / (5 * math.pi * math.sqrt(7))
_HUGE = 1e150
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def log_peak(tail: Any, xp: Any) -> Any:
    """The log density at zero of a standard Student-t variable, to within 1e-8.

    This is the asymptotic series of ln Γ(x + ½) − ln Γ(x), moved up three steps by the gamma
    function's recurrence. It compiles far sooner than `gammaln`, and holds at `tail=0`.
    """
    shifted = tail / (1 + 6 * tail)
    ratio = (1 + 2 * tail) * (1 + 4 * tail) / ((1 + tail) * (1 + 3 * tail) * (1 + 5 * tail))
    square = shifted * shifted
    series = shifted * (-1 / 4 + square * (1 / 24 + square * (-1 / 20 + square * 17 / 112)))
    return series + 0.5 * xp.log(ratio * ratio * (1 + 6 * tail)) - _LOG_ROOT_TWO_PI


def surprise(squared: Any, tail: Any | None, xp: Any) -> Any:
    """How far the log density lies below its peak, at a squared residual in noise levels.

    A `tail` of None means Gaussian noise.
    """
    if tail is None:
        return squared / 2
    return (1 + tail) / (2 * tail) * xp.log(1 + tail * squared)


def log_outlier_density(deviations: Any, xp: Any) -> Any:
    """The log density of outliers, (rows,), at deviations from the plain linear fit.

    The deviations, (outputs, rows), are in units of `outlier_width`. The density is t(7), on a
    floor that holds 2% of the mass within ten widths.
    """
    bell = xp.square(1 / (1 + deviations * deviations / 7))
    return xp.log(_OUTLIER_PEAK * bell * bell + _OUTLIER_FLOOR).sum(axis=0)


def outlier_width(log_level: Any, shares: Any, xp: Any) -> Any:
    """How widely outliers scatter in conditioned units, (outputs,).

    That is as widely as all rows do about the plain linear fit, but well beyond the noise, or
    else the outliers could pass for a mode and take its rows. Where there is one mode, that plain
    fit is a rival to it, so they scatter more widely still.
    """
    level = xp.exp((shares[:, None] * log_level).sum(axis=0) / shares.sum())
    return xp.maximum(xp.where((shares > 0).sum() > 1, 1.0, 1.7), 2.5 * level)


@dataclass(frozen=True, eq=False)
class Noise:
    """A fitted noise model, in the user's units.

    Attributes:
        level: The scale of each mode's errors, (modes, outputs).
        dof: Their degrees of freedom; infinite for Gaussian noise.
        outlier_share: The share of the rows that no mode explains.
        centre: The plain linear fit about which outliers scatter, (outputs, regressors).
        width: How widely they scatter, (outputs,).
    """

    level: np.ndarray
    dof: float
    outlier_share: float
    centre: np.ndarray
    width: np.ndarray

    def log_densities(
        self, theta: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weigh each row as a regular row of each mode, and as an outlier.

        Args:
            theta: (modes, outputs, regressors).
            columns: A data set's columns, (regressors + outputs, rows).

        Returns:
            Log densities, each times its share: (modes, rows) and (rows,).
        """
        x, y = np.split(columns, [theta.shape[-1]])
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            squared = np.fmin(np.square((y - theta @ x) / self.level[..., None]), _HUGE)
            deviations = np.fmin(np.abs(y - self.centre @ x) / self.width[:, None], _HUGE)
            peaks = (log_peak(1 / self.dof, np) - np.log(self.level)).sum(axis=1, keepdims=True)
            regular = peaks - surprise(squared, 1 / self.dof or None, np).sum(axis=1)
            outlier = log_outlier_density(deviations, np) - np.log(self.width).sum()
            return regular + np.log1p(-self.outlier_share), outlier + np.log(self.outlier_share)

    @property
    def core_sd(self) -> np.ndarray:
        """The standard deviation of Gaussian noise with the same quartiles, (modes, outputs)."""
        return self.level * (1 + 0.364 / self.dof + 0.117 / self.dof**2)
