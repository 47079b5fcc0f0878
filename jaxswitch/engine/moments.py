"""Starts from the second moments of the rows, for modes with many regressors.

A line through a minimal subset seldom lies in one mode once there are ten regressors. But what a
plain linear fit leaves is large where the regressors point along the modes' differences, so the
leading eigenvectors of Σ y² x xᵀ span those differences.
"""

from __future__ import annotations

import numpy as np

from jaxswitch.engine.descent import Guess
from jaxswitch.engine.problem import Batch

# In conditioned units, where the modes of a noise-free system lie about 1 from their centre.
_RADIUS, _JITTER, _LEVEL = 0.8, 0.3, 0.4


def moment_starts(
    batch: Batch, shape: tuple[int, ...], n_modes: int, count: int, rng: np.random.Generator
) -> Guess:
    """Return `count` starts for each problem, whose modes differ in the first output alone."""
    p, points = shape[-1], batch.points
    x, y, weight = points[:, :p], points[:, p], points[:, -1]
    size = 1 - 1 / (1 + y * y)  # Bounded, so that outliers have little say.
    size = weight * (size - (size.sum(axis=1) / batch.sample.count)[:, None].astype(y.dtype))
    moments = (x * size[:, None]) @ x.swapaxes(1, 2)
    directions = np.linalg.eigh(moments)[1][:, None, :, -max(n_modes - 1, 1) :].swapaxes(2, 3)

    # The modes sit at the corners of a simplex that is turned at random.
    corners = rng.normal(size=(count, n_modes, directions.shape[2]))
    corners -= corners.mean(axis=1, keepdims=True)
    left, _, right = np.linalg.svd(corners, full_matrices=False)
    corners = left @ right * np.sqrt(n_modes / directions.shape[2]) * (n_modes > 1)
    jitter = rng.normal(size=(count, n_modes, p)) * (_JITTER / np.sqrt(p))
    theta = np.zeros((len(batch), count, *shape))
    theta[:, :, :n_modes, 0] = _RADIUS * corners @ directions + jitter
    return Guess(theta, _LEVEL)
