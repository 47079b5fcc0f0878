"""From the information and the scores to the covariance of the coefficients."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxswitch.estimators.noise import LIGHTEST_TAIL
from jaxswitch.information.correlation import Cells, choose_lag
from jaxswitch.information.densities import Densities
from jaxswitch.information.observed import observe
from jaxswitch.parts import Parts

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
    root, scores = to_user @ basis, observed.scores @ (profiled.T @ basis)
    step = scores.sum(axis=0)
    dof = np.full(size, np.inf)
    if sandwich:
        scores -= step / len(scores)
        lengths = densities.data.runs[:, 2]
        if lag is None:
            lag = choose_lag(np.hstack([scores, observed.residuals]), lengths)
        cells = Cells.of(scores, lengths, lag)
        # A fit draws each row's residual in by the row's leverage. This puts that back.
        shrunk = basis.T @ _diagonal(np.repeat(observed.leverage[:, None], q, axis=1)) @ basis
        values, vectors = np.linalg.eigh(cells.variance() + shrunk + np.outer(step, step))
        dof = cells._replace(sums=cells.sums @ root.T).dof()
        # Products of neighbours are noisy, and could leave a variance below zero.
        root = root @ (vectors * np.sqrt(np.maximum(values, 1 / (20 * lag) if lag else 0)))
    root = np.where(lost[:, None], np.nan, np.pad(root, ((0, 0), (0, 1))))
    return Covariance(root, dof, lag or 0, float(np.abs(step).max(initial=0)))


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


def _diagonal(blocks: np.ndarray) -> np.ndarray:
    """Lay square blocks, (..., p, p), along a diagonal."""
    blocks = blocks.reshape(-1, *blocks.shape[-2:])
    n, p, _ = blocks.shape
    matrix = np.zeros((n, p, n, p))
    matrix[np.arange(n), :, np.arange(n)] = blocks
    return matrix.reshape(n * p, n * p)


def _counting_every_row(model: Parts) -> Parts:
    """Return the model with one noise level, the lightest tails, and no outliers."""
    data = model.rows()
    x, y = np.split(np.asarray(data.columns, float), [data.n_regressors])
    modes = model.switching.forecast(data, model.evidence()).argmax(axis=0)
    errors = y - (model.coefficients @ x)[modes, :, np.arange(len(modes))].T
    level = np.maximum(np.hypot.reduce(errors, axis=1) / np.sqrt(len(modes)), 1e-300)
    levels = np.tile(level, (model.n_modes, 1))
    noise = replace(model.noise, level=levels, dof=1 / LIGHTEST_TAIL, outlier_share=0.0)
    return replace(model, noise=noise, report=replace(model.report, pooled_noise=True))
