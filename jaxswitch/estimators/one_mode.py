"""One mode in closed form, where least squares plainly leaves nothing to search for.

A robust fit differs from least squares only if some rows follow another line, or none. Such rows
show in the shape of the residuals, or as residuals that depend on the regressors. A false alarm
here costs only the time of the usual search.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from jaxswitch.engine.problem import Problem
from jaxswitch.engine.screening import SetAside
from jaxswitch.estimators import noise
from jaxswitch.estimators.estimate import Estimate, Settings

_SPARE_ROWS = 150  # With fewer beyond the regressors, the tests see too little.
_ALARM = 3.0  # In standard deviations of a test's statistic.
_FARTHEST = 6.5  # In noise levels; one Gaussian row in 10¹⁰ lies farther out.
_CLEAR = 400.0  # Over the rows, the least ratio of a typical squared signal to the noise variance.
_CHUNK = 2**13


def least_squares_if_plain(problem: Problem, settings: Settings) -> Estimate | None:
    """Return the fit of one mode if the rows have Gaussian residuals about one line, else None."""
    data, conditioning = problem.data, problem.conditioning
    n, p, scale = data.n_rows, data.n_regressors, conditioning.scale
    if problem.counted is not None or n < p + _SPARE_ROWS or not _is_plain(problem):
        return None

    matrix = conditioning.matrix
    if problem.sample.shape[1] < n:
        products = np.zeros_like(matrix)
        for rows in _transformed(problem, matrix):
            if not np.abs(rows[p:]).max() < _FARTHEST:
                return None
            products += rows @ rows.T
        shift = np.linalg.solve(products[:p, :p], products[:p, p:]).T
        matrix[p:] -= shift @ matrix[:p]
        variance = (np.diag(products)[p:] - (shift * products[p:, :p]).sum(axis=1)) / n
    else:
        variance = np.ones(data.n_outputs)

    tail = noise.LIGHTEST_TAIL * settings.robust
    level = np.sqrt(variance * (1 - 2 * tail) * n / (n - p * settings.robust))
    fourth, surprise = 0.0, 0.0
    for errors in _transformed(problem, matrix[p:] / level[:, None]):
        squared = errors * errors
        fourth += np.einsum("qn,qn->q", squared, squared)
        surprise += noise.surprise(squared, tail or None, np).sum()
    if (fourth / n * level**4 / variance**2 > 3 + _ALARM * math.sqrt(24 / n)).any():
        return None
    width = scale * noise.outlier_width(np.log(level)[None], np.ones(1), np)
    dof, outlier_share = (1 / tail, noise.FEWEST_ROWS / n) if tail else (math.inf, 0.0)
    return Estimate(
        theta=-(matrix[p:, :p] * scale[:, None])[None],
        noise=noise.Noise((level * scale)[None], dof, outlier_share, conditioning.reference, width),
        shares=np.ones(1),
        log_likelihood=float(
            n * (noise.log_peak(tail, np) - np.log(level * scale)).sum() - surprise
        ),
        converged=True,
        n_starts=1,
        n_agreed=1,
        counted=None,
        set_aside=SetAside(),
    )


def _transformed(problem: Problem, matrix: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, problem.data.n_rows, _CHUNK):
        yield matrix @ np.asarray(problem.data.columns[:, start : start + _CHUNK], float)


def _is_plain(problem: Problem) -> bool:
    """Whether the plain linear fit to the sample passes every test."""
    conditioning, sample, p = problem.conditioning, problem.sample, problem.data.n_regressors
    rows, n = conditioning.matrix @ sample, sample.shape[1]
    # Unless all have a mean square of one, rows were trimmed, columns repeat or the fit is exact.
    if not np.abs(np.einsum("cn,cn->c", rows, rows) / n - 1).max() < 1e-6:
        return False
    leverage = np.einsum("pn,pn->n", rows[:p], rows[:p]) / n
    fitted = sample[p:] / conditioning.scale[:, None] - rows[p:]
    swing = np.square(fitted - fitted.sum(axis=1, keepdims=True) / n)
    usual, widest = np.sort(swing, axis=1)[:, [n // 2, -1]].T
    # A line could hide among residuals nearly as wide as the signal, or behind a far group of rows.
    clear = (usual > _CLEAR / n) & (widest < 2 * _FARTHEST**2 * usual)
    clear &= conditioning.scale > 2 * problem.least_noise
    if leverage.max() > 0.5 or not clear.all():
        return False
    errors = rows[p:] * np.sqrt((1 - p / n) / (1 - leverage))
    return _is_gaussian(errors, leverage, swing) and _centre_agrees(rows, p, leverage)


def _is_gaussian(errors: np.ndarray, *features: np.ndarray) -> bool:
    """Test standardised errors, (outputs, rows), for their shape, and for a size that varies."""
    n, squared = errors.shape[1], errors * errors
    excess = squared - 1
    # Each term has a mean of zero and a variance of one, given the errors' mean and variance.
    terms = [
        errors * (squared - 3) / math.sqrt(6),
        (squared * (squared - 6) + 3) / math.sqrt(24),
        (np.abs(errors) / math.sqrt(2 / math.pi) - 1 - excess / 2) / math.sqrt((math.pi - 3) / 2),
    ]
    for feature in features:
        centred = feature - feature.sum(axis=-1, keepdims=True) / n
        size = np.square(centred).sum(axis=-1, keepdims=True) / n
        terms.append(excess * centred / np.sqrt(2 * size + 1e-20))
    return bool(np.abs(np.array(terms).sum(axis=-1)).max() < _ALARM * math.sqrt(n))


def _centre_agrees(rows: np.ndarray, p: int, leverage: np.ndarray) -> bool:
    """Hausman's test of whether the half of the rows with least leverage wants another line.

    A group of outlying regressors can draw the fit so close that its own residuals look ordinary.
    """
    n = len(leverage)
    central = rows.take(leverage.argsort()[: n // 2], axis=1)
    products = central[:p] @ central.T / n
    gram, pull = products[:, :p], products[:, p:]
    spread = gram - gram @ gram + 1e-6 * np.eye(p)
    statistic = (pull * np.linalg.solve(spread, pull)).sum(axis=0) * (n - p)
    return bool(statistic.max() < p + _ALARM * math.sqrt(2 * p) + _ALARM)
