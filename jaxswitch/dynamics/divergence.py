"""Tell a free run that has blown up from one that is merely large."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.dynamics.linear import feedback, lags
from jaxswitch.dynamics.prediction import measured_regressors

_MARGIN = 1e3


class DivergenceWarning(RuntimeWarning):
    """A free run grew without bound. The message says where."""


@dataclass(frozen=True)
class Divergence:
    """Where a free run first blew up.

    Attributes:
        row: The row at which it left, for good, the range that its inputs could explain.
        record: That row's record.
        position: That row's sample in its record.
        n_lost: How many rows, in all runs and paths, overflowed and are NaN.
    """

    row: int
    record: int
    position: int
    n_lost: int

    def __str__(self) -> str:
        lost = f"; {self.n_lost:,} rows overflowed and are NaN" if self.n_lost else ""
        return (
            f"the free run diverges from row {self.row} "
            f"(sample {self.position} of record {self.record}){lost}"
        )


def find_divergence(
    outputs: np.ndarray, theta: np.ndarray, level: np.ndarray, data: Dataset
) -> Divergence | None:
    """Find where simulated outputs blew up, and turn their infinities to NaN in place.

    Args:
        outputs: (..., rows, outputs).
        theta: The modes that made them, (modes, outputs, regressors).
        level: The modes' noise levels, (modes, outputs).
        data: The rows that were simulated. Only what the free run reads of it counts.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        reach = _reach(theta, level, data)
        peaks = [max(each.max(), -each.min()) for each in np.moveaxis(outputs, -1, 0)]
        if (peaks / reach <= _MARGIN).all():
            return None
        size = (np.abs(outputs) / reach).max(axis=-1).reshape(-1, len(data))
    wild = ~(size <= _MARGIN)
    lost = ~np.isfinite(outputs)
    outputs[lost] = np.nan
    end = int(wild.any(axis=0).argmax())
    path = size[wild[:, end].argmax()]
    entries = data.restarts[: end + 1] | np.append(True, path[:end] <= 1)
    row = int(np.flatnonzero(entries)[-1])
    return Divergence(
        row, int(data.record[row]), int(data.position[row]), int(lost.any(axis=-1).sum())
    )


def _reach(theta: np.ndarray, level: np.ndarray, data: Dataset) -> np.ndarray:
    """How large the first outputs and the inputs can make each output, short of instability."""
    na, x = lags(data.layout), measured_regressors(data)
    n, length = sum(na), float(data.runs[:, 2].max())
    first = np.abs(theta[..., :n]) @ np.abs(x[:n, np.flatnonzero(data.restarts)]).max(axis=1)
    drive = np.abs(theta[..., n:]) @ np.maximum(x[n:].max(axis=1), -x[n:].min(axis=1))
    drive += level.max(axis=0)
    # A slow mode multiplies its drive by its static gain; an integrator's is cut off by the length.
    loop = np.eye(len(na)) * (1 + length**-2) - feedback(theta, na)
    gain = np.abs(np.linalg.pinv(loop))
    reach = first + drive + (gain @ drive[..., None])[..., 0]
    return np.maximum(reach.max(axis=0), np.finfo(float).tiny)
