"""The free run when the modes are known, which is linear in the outputs.

Laid end to end, the outputs solve a triangular system with a narrow band. LAPACK's substitution is
the recursion itself, and needs no compilation.
"""

from __future__ import annotations

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.data.blocks import blocks
from jaxswitch.dynamics.linear import lags
from jaxswitch.dynamics.prediction import measured_regressors, outputs_of


def linear_run(theta: np.ndarray, data: Dataset, modes: np.ndarray | None = None) -> np.ndarray:
    """Return the free run, (rows, outputs), of data in the model's layout.

    Args:
        theta: (modes, outputs, regressors).
        data: The rows to follow.
        modes: The mode of each row, or None if there is only one.
    """
    na, x = lags(data.layout), measured_regressors(data)
    n, depth = sum(na), max(na)
    with np.errstate(over="ignore", invalid="ignore"):
        exogenous = theta[..., n:]
        y = (exogenous[0] @ x[n:]).T if modes is None else outputs_of(exogenous, modes, x[n:])
        if not n:
            return y
        modes = np.broadcast_to(0, len(data)) if modes is None else modes
        channel, lag = np.array(data.layout.terms[:n]).T
        # A run's first rows reach back to measured outputs, which drive it as the inputs do.
        ages = data.ages
        young = np.flatnonzero(ages < depth)
        measured = np.where(lag[:, None] > ages[young], x[:n, young], 0)
        y[young] += outputs_of(theta[..., :n], modes[young], measured)

    # Below the rows of zeros, the drive turns into the outputs block by block.
    padded = np.zeros((depth + len(y), len(na)))
    padded[depth:] = y
    bands, reach = _bands(theta[..., :n], channel, lag)
    for block in blocks(len(data), bands[0].size, 4 * depth):
        start = block.start
        while start < block.stop:
            rows = slice(start, block.stop)
            window = padded[start : depth + block.stop]
            start += _substitute(window, bands, reach, modes[rows], ages[rows])
    return padded[depth:]


def _bands(
    theta: np.ndarray, channel: np.ndarray, lag: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Lay out the equation of each output, in the order of the unknowns and ending with its own.

    Returns:
        The weights, (modes, outputs, width), and how many rows back each reaches, (outputs, width).
    """
    output = np.arange(theta.shape[1])[:, None]
    width = len(output) * (lag.max() + 1)
    place = width - 1 - (lag * len(output) + output - channel)
    bands, reach = np.zeros((*theta.shape[:2], width)), np.zeros((len(output), width), int)
    bands[:, output, place], reach[output, place] = -theta, lag
    return bands, reach


def _substitute(
    window: np.ndarray, bands: np.ndarray, reach: np.ndarray, modes: np.ndarray, ages: np.ndarray
) -> int:
    """Solve in place for the last rows of `window`, and return how many of them are done.

    An overflow would spread to the next run, since 0 × inf is NaN. So the work stops before it.
    """
    from scipy.linalg.blas import dtbsv

    depth, width = len(window) - len(ages), bands.shape[-1]
    matrix = np.zeros((len(window), *bands.shape[1:]))
    matrix[depth:] = bands.take(modes, axis=0)
    young = np.flatnonzero(ages < depth)
    matrix[depth + young] *= reach <= ages[young, None, None]
    drive = window.copy()
    drive[: max(depth - ages[0], 0)] = 0
    solved = dtbsv(width - 1, matrix.reshape(-1, width).T, drive.ravel(), trans=1, diag=1)
    done = len(ages)
    if not (finite := np.isfinite(solved)).all():
        lost = max(finite.argmin() // window.shape[1] - depth, 0)
        later = young[(young > lost) & (ages[young] == 0)]
        done = int(later[0]) if later.size else done
    window[depth : depth + done] = solved.reshape(window.shape)[depth : depth + done]
    return done
