"""Ask whether the residuals still hold something that the model should have explained."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.data.blocks import blocks
from jaxswitch.parts import Reading

MAX_LAG = 1000
_Z95 = 1.959963984540054


@dataclass(frozen=True, eq=False)
class Autocorrelation:
    """The autocorrelation of each output's residuals, at lags 1, 2, …

    Attributes:
        values: (n_lags, n_outputs).
        band: White residuals stay within ± this at 95% of lags, (n_lags, n_outputs).
        p_value: Of a portmanteau test that the residuals are white, (n_outputs,). It and the band
            allow for a noise level that varies.
    """

    values: np.ndarray
    band: np.ndarray
    p_value: np.ndarray


def innovations(reading: Reading) -> np.ndarray:
    """Return each row's expected noise in noise levels, (outputs, rows); 0 at an outlier.

    The modes are weighed by their probabilities given the rows so far. If the model is right the
    result is white, which the residual of the likeliest mode is not where modes overlap.
    """
    model = reading.model
    chances = model.switching.filtered(reading.data, reading.evidence)
    expected = np.empty((reading.data.n_outputs, len(reading.data)))
    for rows in reading.blocks:
        errors = reading.errors(rows)
        errors[..., reading.outliers[rows]] = 0
        errors /= model.noise.level[..., None]
        expected[:, rows] = np.einsum("mr,mor->or", chances[:, rows], errors)
    return expected


def autocorrelation(residuals: np.ndarray, data: Dataset, max_lag: int) -> Autocorrelation:
    """Correlate residuals, (outputs, rows), with earlier ones of the same run."""
    from scipy.special import chdtrc

    n_lags = min(max_lag, int(data.runs[:, 2].max()) - 1)
    e = residuals - residuals.mean(axis=1, keepdims=True)
    e /= np.maximum(np.abs(e).max(axis=1, keepdims=True), np.finfo(float).tiny)
    sums, variances = np.zeros((2, n_lags, len(e)))
    earlier, ages = np.pad(e, ((0, 0), (n_lags, 0))), data.ages
    for rows in blocks(len(data), len(e)):
        youngest = ages[rows].min()
        for lag in range(1, n_lags + 1):
            products = e[:, rows] * earlier[:, n_lags - lag :][:, rows]
            if youngest < lag:
                products *= ages[rows] >= lag
            sums[lag - 1] += products.sum(axis=1)
            variances[lag - 1] += np.vecdot(products, products)
    power = np.maximum(np.vecdot(e, e), 1)  # Unless all are zero, the largest residual is 1.
    statistic = (sums**2 / np.where(variances > 0, variances, 1)).sum(axis=0)
    p_value = chdtrc(max(n_lags, 1), statistic)
    return Autocorrelation(sums / power, _Z95 * np.sqrt(variances) / power, p_value)


def transition_counts(modes: np.ndarray, n_modes: int, data: Dataset) -> np.ndarray:
    """Count how often each mode (columns) follows each (rows) within a run."""
    pairs = (modes[:-1] * n_modes + modes[1:])[~data.restarts[1:]]
    return np.bincount(pairs, minlength=n_modes**2).reshape(n_modes, n_modes)
