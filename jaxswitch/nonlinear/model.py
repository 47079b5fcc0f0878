"""A fitted switched system with nonlinear submodels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxswitch.data import Dataset, Layout
from jaxswitch.losses import Loss
from jaxswitch.nonlinear.submodel import Submodel
from jaxswitch.precision import double_precision
from jaxswitch.text import counted

_ROWS = 4096


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearModel:
    """What `fit_nonlinear` returns. Its modes are ordered by falling share of the rows.

    Attributes:
        theta: Each mode's parameters as one vector, (n_modes, n_parameters).
        submodel: The function that they belong to.
        layout: The columns that it was fitted to.
        shares: The share of the rows that each mode explains best, (n_modes,).
        estimator: `"me"` or `"pe"`.
        loss: The loss, with any estimated threshold.
        cost: The value of the paper's (8) or (9), if float64 can hold it.
        converged: Whether the optimizer met its tolerance.
        n_starts: How many starts were tried.
        n_agreed: How many of them reached this cost.
    """

    theta: np.ndarray
    submodel: Submodel
    layout: Layout
    shares: np.ndarray
    estimator: str
    loss: Loss
    cost: float | None
    converged: bool
    n_starts: int
    n_agreed: int

    def __repr__(self) -> str:
        shares = ", ".join(f"{share:.1%}" for share in self.shares)
        return (
            f"<NonlinearModel ({self.estimator}, {self.loss!r}): {counted(self.n_modes, 'mode')} "
            f"of {counted(self.submodel.size, 'parameter')}, with {shares} of the rows; "
            f"{self.n_agreed} of {counted(self.n_starts, 'start')} agreed>"
        )

    @property
    def n_modes(self) -> int:
        """The number of modes."""
        return len(self.theta)

    @property
    def params(self) -> list[Any]:
        """Each mode's parameters, structured as `init` made them, in NumPy float64."""
        return [self.submodel.unflatten(flat) for flat in self.theta.copy()]

    def outputs(self, data: Dataset) -> np.ndarray:
        """Return what each mode predicts: (n_modes, n_rows), or (n_modes, n_rows, n_outputs)."""
        outputs = predictions(self.submodel, self.theta, self._columns(data)[: data.n_regressors])
        return outputs[:, 0] if data.n_outputs == 1 else outputs.swapaxes(1, 2)

    def modes(self, data: Dataset) -> np.ndarray:
        """Return the mode with the smallest absolute error on each row, (n_rows,)."""
        return errors(self.submodel, self.theta, self._columns(data), data.n_outputs).argmin(axis=0)

    def _columns(self, data: Dataset) -> np.ndarray:
        if not isinstance(data, Dataset):
            raise TypeError(f"data must come from arx or regression, got {type(data).__name__}")
        wanted = len(self.layout.regressors), len(self.layout.outputs)
        if (given := (data.n_regressors, data.n_outputs)) != wanted:
            raise ValueError(f"data has (regressors, outputs) = {given}, and the model {wanted}")
        return np.asarray(data.columns, float)


def predictions(submodel: Submodel, theta: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return (modes, outputs, rows) for regressors (regressors, rows)."""
    # Blocks of one size share a compiled program, and bound the function's own temporaries.
    blocks = (np.arange(first, first + _ROWS) for first in range(0, x.shape[1], _ROWS))
    with double_precision():
        outputs = [_predict(submodel, theta, x.take(rows, axis=1, mode="clip")) for rows in blocks]
    return np.concatenate(outputs, axis=-1)[..., : x.shape[1]]


def errors(submodel: Submodel, theta: np.ndarray, columns: np.ndarray, q: int) -> np.ndarray:
    """Return each mode's absolute error, summed over the `q` outputs: (modes, rows)."""
    sizes = np.abs(columns[-q:] - predictions(submodel, theta, columns[:-q])).sum(axis=1)
    return np.where(np.isnan(sizes), np.inf, sizes)


@partial(jax.jit, static_argnums=0)
def _predict(submodel: Submodel, theta: Array, x: Array) -> Array:
    return jax.vmap(lambda flat: submodel.predict(flat, x))(theta)
