"""From the information and the scores to the covariance of the coefficients."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxswitch.data.blocks import blocks
from jaxswitch.estimators.noise import LIGHTEST_TAIL
from jaxswitch.information.correlation import Cells, choose_lag
from jaxswitch.information.densities import Densities
from jaxswitch.information.observed import Observed, observe
from jaxswitch.parts import Parts, Reading

# A direction is undetermined if it keeps less than this share of the information that known modes
# would give. A coefficient is undetermined if more than the second share of it lies along those.
_LEAST_INFORMATION, _INVOLVED = 1e-5, 1e-3
_FAR_FROM_THE_MAXIMUM = 0.5  # In standard errors.


class Covariance(NamedTuple):
    """The covariance of a model's coefficients, in the order of `theta.ravel()`.

    Attributes:
        root: Its square root, whose squares may overflow. Undetermined coefficients have NaN rows.
        dof: The degrees of freedom of each variance.
        lag: How many rows apart residuals were allowed to be correlated.
        distance: How far the model lies from its likelihood's maximum, in standard errors.
    """

    root: np.ndarray
    dof: np.ndarray
    lag: int
    distance: float


def covariance(model: Parts, *, sandwich: bool = True, lag: int | None = None) -> Covariance:
    """Work out the covariance of a maximum-likelihood model that holds its data.

    Args:
        model: The model.
        sandwich: Whether to measure the scores' variance, or to trust the model for it.
        lag: As in `Covariance`, or None to choose it from the scores.
    """
    with np.errstate(all="ignore"):
        found = _covariance(model, sandwich, lag)
        if model.switching.gate is None or found.distance < _FAR_FROM_THE_MAXIMUM:
            return found
        # A piecewise fit may have chosen to count every row in full, whatever its noise.
        other = _covariance(_counting_every_row(model), sandwich, lag)
    return other if other.distance < found.distance else found


def _covariance(model: Parts, sandwich: bool, lag: int | None) -> Covariance:
    densities, (_, q, p) = Densities(model), model.coefficients.shape
    observed, size = observe(densities), model.coefficients.size
    to_user = _diagonal(model.noise.level[..., None, None] * densities.to_user[:, None])
    profile, profiled = _without_nuisance(observed.information, size)
    if np.linalg.eigvalsh(profile)[0] < 0:
        # Tails and outliers stand in for each other, so a fit may stop short of their maximum,
        # where the curvature misleads. They barely bear on the coefficients, and can be held.
        kept = np.ones(len(observed.information))
        kept[densities.free[:-2].sum() : densities.free.sum()] = 0
        profile, profiled = _without_nuisance(kept[:, None] * observed.information * kept, size)

    values, vectors = np.linalg.eigh(profile)
    known = values > _LEAST_INFORMATION
    along = np.hypot.reduce(to_user @ vectors[:, ~known], axis=1, initial=0)
    lost = along > _INVOLVED * np.hypot.reduce(to_user, axis=1)
    lost |= np.repeat(densities.counts < p + 1, q * p)

    # In these coordinates the information is the identity, and so is the model's own covariance.
    basis = vectors[:, known] / np.sqrt(values[known])
    root, whitener = to_user @ basis, basis.T @ profiled
    step, dof = whitener @ observed.scores.sum(axis=1), np.full(size, np.inf)
    if sandwich:
        series, lengths = _whitened(observed, whitener, step), densities.data.runs[:, 2]
        lag = choose_lag(series, lengths) if lag is None else lag
        cells = Cells.of(lengths, lag)
        sums = cells.sums(series[q:])
        # A fit draws each row's residual in by the row's leverage. This puts that back.
        shrunk = basis.T @ _diagonal(np.repeat(observed.leverage[:, None], q, axis=1)) @ basis
        values, vectors = np.linalg.eigh(cells.variance(sums) + shrunk + np.outer(step, step))
        dof = cells.dof(sums, root)
        # Products of neighbours are noisy, and could leave a variance below zero.
        root = root @ (vectors * np.sqrt(np.maximum(values, 1 / (20 * lag) if lag else 0)))
    root = np.where(lost[:, None], np.nan, np.pad(root, ((0, 0), (0, 1))))
    return Covariance(root, dof, lag or 0, float(np.abs(step).max(initial=0)))


def _whitened(observed: Observed, whitener: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Return the residuals above the whitened and centred scores, in the memory of `observed`."""
    series = observed.series[: observed.n_outputs + len(whitener)]
    mean = total[:, None] / series.shape[1]
    for rows in blocks(series.shape[1], len(series)):
        series[observed.n_outputs :, rows] = whitener @ observed.scores[:, rows] - mean
    return series


def _without_nuisance(information: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the information left for the first `size` parameters when the others are estimated
    too, and the matrix that takes the others' part out of a score.

    A nuisance direction with no curvature is held fixed, as one on a boundary is.
    """
    nuisance, mixed = information[size:, size:], information[:size, size:]
    unit = 1 / np.sqrt(np.abs(np.diag(nuisance)) + 1e-300)
    values, vectors = np.linalg.eigh(unit[:, None] * nuisance * unit)
    root = unit[:, None] * vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8])
    profiled = np.hstack([np.eye(size), -mixed @ root @ root.T])
    return profiled @ information[:, :size], profiled


def _diagonal(squares: np.ndarray) -> np.ndarray:
    """Lay square blocks, (..., p, p), along a diagonal."""
    squares = squares.reshape(-1, *squares.shape[-2:])
    n, p, _ = squares.shape
    matrix = np.zeros((n, p, n, p))
    matrix[np.arange(n), :, np.arange(n)] = squares
    return matrix.reshape(n * p, n * p)


def _counting_every_row(model: Parts) -> Parts:
    """Return the model with one noise level, the lightest tails, and no outliers."""
    reading = Reading(model, model.rows())
    modes = model.switching.forecast(reading.data, reading.evidence).argmax(axis=0)
    errors = reading.errors(slice(None))[modes, :, np.arange(len(modes))]
    level = np.maximum(np.hypot.reduce(errors) / np.sqrt(len(modes)), 1e-300)
    levels = np.tile(level, (model.n_modes, 1))
    noise = replace(model.noise, level=levels, dof=1 / LIGHTEST_TAIL, outlier_share=0.0)
    return replace(model, noise=noise, report=replace(model.report, pooled_noise=True))
