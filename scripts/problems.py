"""The benchmarks' data, as the plain arrays that a user would hold."""

from __future__ import annotations

from typing import Any

import numpy as np

import jaxswitch as jsw


def fit(X: Any, y: Any, n_modes: int, **options: Any) -> jsw.Model:
    """The whole way from arrays to a model."""
    return jsw.fit(jsw.regression(X, y, intercept=False), n_modes, **options)


def arrays(simulation: Any) -> tuple[np.ndarray, np.ndarray]:
    """A simulation's regressors and outputs."""
    return np.ascontiguousarray(simulation.data.X, float), np.array(simulation.data.y, float)


def regions(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Three affine modes of four regressors, each in a cone of its own."""
    rng = np.random.default_rng(0)
    X, lines = rng.uniform(-1, 1, (n_rows, 4)), rng.uniform(-2, 2, (3, 5))
    lines = lines[(X @ rng.normal(size=(4, 3))).argmax(axis=1)]
    return X, (X * lines[:, :-1]).sum(axis=1) + lines[:, -1] + 0.1 * rng.normal(size=n_rows)


def several_outputs(n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three modes of six regressors and four outputs: X, y and the true parameters."""
    rng = np.random.default_rng(0)
    theta, X = rng.uniform(-2, 2, (3, 4, 6)), rng.uniform(-1, 1, (n_rows, 6))
    y = np.einsum("nop,np->no", theta[rng.integers(3, size=n_rows)], X)
    return X, y + 0.2 * rng.normal(size=y.shape), theta
