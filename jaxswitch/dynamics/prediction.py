"""Predict each output one step ahead, from the past alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.parts import Parts


def predict(model: Parts, data: Dataset, modes: Any = None) -> np.ndarray:
    """Return the one-step prediction, (rows, outputs), of data in the model's layout."""
    x, gate = measured_regressors(data), model.switching.gate
    outputs = model.coefficients @ x
    if modes is not None:
        chosen = check_modes(modes, model.n_modes, len(data))
    elif gate is not None:
        chosen = regions(gate, x)
    else:
        chances = np.exp(model.switching.forecast(data, model.evidence(data)))
        return np.einsum("mr,mor->ro", chances, outputs)
    return outputs[chosen, :, np.arange(len(data))]


def measured_regressors(data: Dataset) -> np.ndarray:
    """Return the regressors on the host in float64, (regressors, rows)."""
    return np.asarray(data.columns, float)[: data.n_regressors]


def measured_outputs(data: Dataset) -> np.ndarray:
    """Return the outputs on the host in float64, (rows, outputs)."""
    return np.asarray(data.columns[data.n_regressors :], float).T


def regions(gate: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the mode that a law's `gate` gives each column of `x`, (regressors, rows)."""
    return (gate[:, :-1] @ x + gate[:, -1:]).argmax(axis=0)


def check_modes(modes: Any, n_modes: int, n_rows: int) -> np.ndarray:
    """Return a mode for each row, from one mode or a sequence of them, or refuse it."""
    sequence = np.asarray(modes)
    if sequence.dtype.kind not in "biu":
        raise TypeError(f"modes must be whole numbers, got {sequence.dtype}")
    if sequence.shape not in ((), (n_rows,)):
        raise ValueError(
            f"modes must be one mode, or one for each of the {n_rows} rows; "
            f"got shape {sequence.shape}"
        )
    if sequence.min() < 0 or sequence.max() >= n_modes:
        raise ValueError(
            f"modes must lie in 0 to {n_modes - 1}, got {sequence.min()} to {sequence.max()}"
        )
    return np.broadcast_to(sequence.astype(np.intp), n_rows)
