"""Keep the values that a fit took for a logger's codes out of predictions and scores."""

from __future__ import annotations

import warnings

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.screening import SetAside, holds_sentinel
from jaxswitch.text import counted


def without_sentinels(data: Dataset, aside: SetAside) -> Dataset:
    """Turn the rows that hold a sentinel into gaps.

    Raises:
        ValueError: If that leaves none.
    """
    clean = ~holds_sentinel(data.columns, aside.sentinels)
    return data if clean.all() else data.take(_some(clean, aside))


def answerable(data: Dataset, aside: SetAside, n_fed_back: int = 0) -> np.ndarray:
    """Return which rows can be worked out without reading a sentinel, and warn of the others.

    A free run replaces the first `n_fed_back` regressors with its own outputs, so it reads those
    only where it starts.

    Raises:
        ValueError: If no row can.
    """

    def spoilt(columns: range) -> np.ndarray:
        return holds_sentinel(data.columns, [at for at in aside.sentinels if at[0] in columns])

    driven, startable = ~spoilt(range(n_fed_back, data.n_regressors)), ~spoilt(range(n_fed_back))
    if driven.all() and startable.all():
        return driven
    row = np.arange(len(data))
    last_start = np.maximum.accumulate(np.where(driven & startable, row, -1))
    last_break = np.maximum.accumulate(np.where(data.restarts | ~driven, row, 0))
    known = _some(last_start >= last_break, aside)
    if not known.all():
        warnings.warn(
            f"{counted(int((~known).sum()), 'row')} would be worked out from the sentinel "
            f"{listed(aside)}, which stands for a missing sample; the result is NaN there",
            RuntimeWarning,
            stacklevel=3,
        )
    return known


def listed(aside: SetAside) -> str:
    """Write the sentinels' values."""
    return ", ".join(f"{value:g}" for value in sorted({value for _, value in aside.sentinels}))


def _some(rows: np.ndarray, aside: SetAside) -> np.ndarray:
    if not rows.any():
        raise ValueError(f"all {len(rows)} rows of the data hold the sentinel {listed(aside)}")
    return rows
