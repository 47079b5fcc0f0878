"""Predict each output one step ahead, from the past alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.data.blocks import blocks
from jaxswitch.parts import Parts, Reading


def predict(reading: Reading, modes: Any = None) -> np.ndarray:
    """Return the one-step prediction, (rows, outputs)."""
    model, data = reading.model, reading.data
    x, gate = reading.columns[: data.n_regressors], model.switching.gate
    if modes is not None:
        return outputs_of(model.coefficients, check_modes(modes, model.n_modes, len(data)), x)
    if gate is not None:
        return outputs_of(model.coefficients, regions(gate, x), x)
    if (mean := mean_mode(model)) is not None:
        return (mean @ x).T
    chances = np.exp(model.switching.forecast(data, reading.evidence))
    return np.hstack(
        [
            np.einsum("mr,mor->or", chances[:, rows], model.coefficients @ x[:, rows])
            for rows in reading.blocks
        ]
    ).T


def mean_mode(model: Parts) -> np.ndarray | None:
    """Return the linear model, (outputs, regressors), that a law with no memory forecasts as."""
    transition = model.switching.transition
    if model.switching.gate is not None or (transition != transition[0]).any():
        return None
    return np.einsum("m,mop->op", transition[0], model.coefficients)


def outputs_of(theta: np.ndarray, modes: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the outputs, (rows, outputs), of a given mode at each column of `x`."""
    outputs = np.empty((len(modes), theta.shape[1]))
    for rows in blocks(len(modes), theta[..., 0].size):
        outputs[rows] = (theta @ x[:, rows])[modes[rows], :, np.arange(rows.stop - rows.start)]
    return outputs


def measured_regressors(data: Dataset) -> np.ndarray:
    """Return the regressors on the host in float64, (regressors, rows)."""
    return np.asarray(data.columns, float)[: data.n_regressors]


def measured_outputs(data: Dataset) -> np.ndarray:
    """Return the outputs on the host in float64, (rows, outputs)."""
    return np.asarray(data.columns[data.n_regressors :], float).T


def regions(gate: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the mode that a law's `gate` gives each column of `x`, (regressors, rows)."""
    scores = (gate[:, :-1] @ x[:, rows] + gate[:, -1:] for rows in blocks(x.shape[1], len(gate)))
    return np.concatenate([each.argmax(axis=0) for each in scores])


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
