"""Starts from the second moments of the rows, for modes with many regressors.

A line through a minimal subset seldom lies in one mode once there are ten regressors. But what a
plain linear fit leaves is large where the regressors point along the modes' differences, so the
leading eigenvectors of Σ y² x xᵀ span those differences. In the same way, a mode's own residuals
show whether it stands for two.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxswitch.engine.descent import Guess
from jaxswitch.engine.problem import Batch

# In conditioned units, where the modes of a noise-free system lie about 1 from their centre.
_RADIUS, _JITTER, _LEVEL = 0.8, 0.3, 0.4
# By chance, the largest eigenvalue for n rows is about 0.55 √((p + 2) n), and seldom above this.
_CHANCE = 0.8
_CONCENTRATIONS = 12


class Split(NamedTuple):
    """The mode of each problem's fit that looks most like two.

    Attributes:
        evident: Whether it looks more so than chance allows, (problems,).
        mode: Its number, (problems,).
        half: From it to one of the two, for the first output; (problems, regressors).
        levels: The size of each mode's own errors in that output, (problems, modes).
    """

    evident: np.ndarray
    mode: np.ndarray
    half: np.ndarray
    levels: np.ndarray


def moment_starts(
    batch: Batch, shape: tuple[int, ...], n_modes: int, count: int, rng: np.random.Generator
) -> Guess:
    """Return `count` starts for each problem, whose modes differ in the first output alone."""
    p, points = shape[-1], batch.points
    _, directions = _spectrum(points[:, :p], points[:, p], points[:, -1])
    directions = directions[:, None, :, -max(n_modes - 1, 1) :].swapaxes(2, 3)

    # The modes sit at the corners of a simplex that is turned at random.
    corners = rng.normal(size=(count, n_modes, directions.shape[2]))
    corners -= corners.mean(axis=1, keepdims=True)
    left, _, right = np.linalg.svd(corners, full_matrices=False)
    corners = left @ right * np.sqrt(n_modes / directions.shape[2]) * (n_modes > 1)
    jitter = rng.normal(size=(count, n_modes, p)) * (_JITTER / np.sqrt(p))
    theta = np.zeros((len(batch), count, *shape))
    theta[:, :, :n_modes, 0] = _RADIUS * corners @ directions + jitter
    return Guess(theta, _LEVEL)


def find_split(batch: Batch, theta: np.ndarray) -> Split:
    """Examine the rows nearest to each mode of `theta`, (problems, modes, outputs, regressors)."""
    p, weight = theta.shape[-1], batch.points[:, None, -1]
    errors = np.abs(batch.residuals(theta))
    sizes = errors.sum(axis=2)
    owned = weight * (sizes == sizes.min(axis=1, keepdims=True))
    level = _typical(errors[:, :, 0], owned)
    values, vectors = _spectrum(batch.points[:, None, :p], errors[:, :, 0] / level, owned)
    scores = values[..., -1] / np.sqrt((p + 2) * (owned.sum(axis=-1) + 1))
    chosen = np.arange(len(theta)), scores.argmax(axis=1)
    half = (level * vectors[..., -1])[chosen]
    return Split(scores[chosen] > _CHANCE, chosen[1], half, level[..., 0])


def split_starts(theta: np.ndarray, n_modes: int, split: Split) -> Guess:
    """Return starts in which the split mode's second half replaces each other mode in turn."""
    each, others = np.arange(len(theta))[:, None], np.arange(n_modes - 1)
    mode, half = split.mode[:, None], split.half[:, None]
    starts = np.repeat(theta[:, None], len(others), axis=1)
    dropped = each, others, others + (others >= mode)
    starts[dropped] = theta[each, mode]
    starts[(*dropped, 0)] += half
    starts[each, others, mode, 0] -= half
    return Guess(starts, _LEVEL * np.linalg.norm(half, axis=-1, keepdims=True))


def stray_line(batch: Batch, theta: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find a line among the rows that `theta` leaves unexplained, and its rough noise level.

    This is least squares that heeds ever fewer of the rows far from it.
    """
    p, level = theta.shape[-1], level[:, None]
    errors = batch.error_sizes(theta).min(axis=1)
    weight = stray = batch.points[:, -1] * (errors > 4 * level)
    rows = batch.points[:, :-1].astype(float)
    for _ in range(_CONCENTRATIONS):
        products = (rows[:, :p] * weight[:, None]) @ rows.mT
        gram = products[..., :p] * (1 + 1e-9 * np.eye(p)) + 1e-9 * np.eye(p)
        line = np.linalg.solve(gram, products[..., p:]).mT
        errors = np.abs(rows[:, p:] - line @ rows[:, :p]).mean(axis=1)
        reach = np.maximum(_typical(errors, stray) / 2, 2 * level)
        weight = stray / np.square(1 + np.square(np.minimum(errors / reach, 1e6)))
    return line, reach[:, 0]


def _typical(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The geometric mean of sizes, which outliers hardly move, scaled to a Gaussian's sd."""
    logs = (weight * np.log(errors + 1e-7)).sum(axis=-1) / (weight.sum(axis=-1) + 1e-9)
    return 1.89 * np.exp(logs)[..., None]


def _spectrum(x: np.ndarray, errors: np.ndarray, weight: np.ndarray) -> Any:
    """The eigenvalues and eigenvectors of how the errors' size varies with the regressors."""
    size = weight * (1 - 1 / (1 + errors * errors))  # Bounded, so that outliers have little say.
    size -= weight * (size.sum(axis=-1) / (weight.sum(axis=-1) + 1e-9))[..., None]
    return np.linalg.eigh((x * size[..., None, :]) @ x.mT)
