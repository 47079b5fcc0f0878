"""The rows that a model is fitted to, and where each came from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxswitch.data.layout import Layout
from jaxswitch.text import printable


def _find_runs(record: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Group rows, given by their record and position, into (record, start, length) stretches."""
    breaks = (np.diff(record) != 0) | (np.diff(position) != 1)
    first = np.concatenate([[0], np.flatnonzero(breaks) + 1])
    return np.column_stack([record[first], position[first], np.diff(first, append=len(record))])


def count_within(lengths: np.ndarray) -> np.ndarray:
    """Count from 0 through each of some stretches, laid end to end."""
    counts = np.arange(lengths.sum())
    if len(lengths) > 1:
        counts -= np.repeat(np.cumsum(lengths) - lengths, lengths)
    return counts


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Regressors and outputs in the user's units. Make one with `arx` or `regression`.

    Attributes:
        columns: Shape (n_regressors + n_outputs, n_rows): the regressors, then the outputs.
            Read-only NumPy float64, or a JAX array if the data was given on an accelerator.
        layout: The names and lags of the columns.
        runs: Shape (n_runs, 3): the record, the first row's position in it, and the length of
            each unbroken stretch of rows.
        n_dropped: How many rows were lost to missing samples.
    """

    columns: Any
    layout: Layout
    runs: np.ndarray
    n_dropped: int = 0

    def __post_init__(self) -> None:
        _read_only(self.runs)
        if isinstance(self.columns, np.ndarray):
            _read_only(self.columns)

    def __len__(self) -> int:
        return self.n_rows

    def __repr__(self) -> str:
        runs = f" in {len(self.runs)} runs" if len(self.runs) > 1 else ""
        dropped = f", {self.n_dropped} dropped" if self.n_dropped else ""
        outputs, regressors = _abridged(self.layout.outputs), _abridged(self.layout.regressors)
        return f"<Dataset of {self.n_rows} rows{runs}{dropped}: {outputs} on {regressors}>"

    @property
    def n_rows(self) -> int:
        """The number of usable rows."""
        return self.columns.shape[1]

    @property
    def n_regressors(self) -> int:
        """The number of regressors, the intercept included."""
        return len(self.layout.regressors)

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return len(self.layout.outputs)

    @property
    def X(self) -> Any:
        """The regressors, of shape (n_rows, n_regressors)."""
        return self.columns[: self.n_regressors].T

    @property
    def y(self) -> Any:
        """The outputs, of shape (n_rows,) for one and (n_rows, n_outputs) for several."""
        return self.columns[-1] if self.n_outputs == 1 else self.columns[self.n_regressors :].T

    @cached_property
    def record(self) -> np.ndarray:
        """The record that each row came from, counted from 0; shape (n_rows,)."""
        return _read_only(np.repeat(self.runs[:, 0], self.runs[:, 2]))

    @cached_property
    def position(self) -> np.ndarray:
        """The index of each row's output sample in its record; shape (n_rows,)."""
        return _read_only(self.ages + np.repeat(self.runs[:, 1], self.runs[:, 2]))

    @property
    def ages(self) -> np.ndarray:
        """How many rows of its own run come before each row; shape (n_rows,)."""
        return count_within(self.runs[:, 2])

    @cached_property
    def restarts(self) -> np.ndarray:
        """Which rows begin a run, and so follow on from no other row; shape (n_rows,)."""
        marks, lengths = np.zeros(self.n_rows, bool), self.runs[:, 2]
        marks[np.cumsum(lengths) - lengths] = True
        return _read_only(marks)

    def take(self, rows: Any) -> Dataset:
        """Keep some of the rows, as for a hold-out split.

        Args:
            rows: A slice, increasing row numbers, or a boolean mask of shape (n_rows,).

        Returns:
            Those rows, with their records and positions. Its `n_dropped` is 0.

        Raises:
            TypeError: If `rows` is none of these.
            ValueError: If it selects nothing, or rows out of order or out of range.
        """
        index = self._row_numbers(rows)
        runs = _find_runs(self.record[index], self.position[index])
        return Dataset(self.columns.take(index, axis=1), self.layout, runs)

    def matching(self, layout: Layout) -> Dataset:
        """Arrange this data for a model with the given layout.

        Named channels are matched by name, and unnamed ones by position.

        Raises:
            ValueError: If the channels, the orders or the intercept differ.
        """
        if layout == self.layout:
            return self
        order = self.layout.columns_for(layout)
        in_place = order == sorted(order)
        columns = self.columns if in_place else self.columns.take(np.array(order), axis=0)
        return Dataset(columns, layout, self.runs, self.n_dropped)

    def _row_numbers(self, rows: Any) -> np.ndarray:
        is_slice = isinstance(rows, slice)
        index = np.arange(*rows.indices(self.n_rows)) if is_slice else np.asarray(rows)
        if index.ndim != 1 or (index.size and index.dtype.kind not in "biu"):
            raise TypeError(
                "rows must be a slice, row numbers or a boolean mask, "
                f"got {index.dtype} of shape {index.shape}"
            )
        if index.dtype == bool:
            if len(index) != self.n_rows:
                raise ValueError(f"rows is a mask of {len(index)} for {self.n_rows} rows")
            index = np.flatnonzero(index)
        if not index.size:
            raise ValueError(f"rows selects none of the {self.n_rows} rows")
        if (index[1:] <= index[:-1]).any():
            raise ValueError("rows must increase, without repeats: the rows keep their time order")
        if index[0] < 0 or index[-1] >= self.n_rows:
            raise ValueError(
                f"rows must lie in 0 to {self.n_rows - 1}, got {index[0]} to {index[-1]}"
            )
        return index


def _abridged(names: tuple[str, ...]) -> str:
    shown = names if len(names) <= 6 else (*names[:4], "…", names[-1])
    return ", ".join(map(printable, shown))
