"""Tell a region whose rows truly are affine from one that a plane only approximates."""

from __future__ import annotations

import math

import numpy as np

_ROWS_PER_REGRESSOR = 5
_CHANCE = 4.0  # In standard deviations.


def is_flat(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether no product of two regressors explains more of a plane's errors than chance would.

    With white regressors, the errors' covariances with those products are nearly independent, so
    their squares sum to about a chi-square. Too few rows prove nothing, and give False.

    Args:
        x: The regressors, (regressors, rows).
        y: The outputs, (outputs, rows).
    """
    if x.shape[1] < _ROWS_PER_REGRESSOR * (len(x) + 1):
        return False
    x, y = (each - each.mean(axis=1, keepdims=True, dtype=float) for each in (x, y))
    spreads, axes = np.linalg.eigh(x @ x.T)
    varied = spreads > 1e-9 * spreads.max()
    white = (axes[:, varied] / np.sqrt(spreads[varied])).T @ x
    errors, pairs = y - y @ white.T @ white, np.triu_indices(len(white))
    variances = (np.square(white) @ np.square(white).T)[pairs] + 1e-300
    score = sum(
        (np.square((white * each) @ white.T)[pairs] / variances).sum() / (each.var() + 1e-300)
        for each in errors
    )
    expected = len(y) * len(variances)
    return bool(score <= expected + _CHANCE * math.sqrt(2 * expected))
