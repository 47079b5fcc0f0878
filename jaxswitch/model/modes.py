"""Which mode each row is in, and when the modes switch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.parts import Parts, Reading


class Segment(NamedTuple):
    """An unbroken stretch of one record in one mode.

    Attributes:
        record: The record, counted from 0.
        start: The index in that record of the first output sample.
        stop: One past the last, so that `y[start:stop]` is the stretch.
        mode: The mode.
    """

    record: int
    start: int
    stop: int
    mode: int


class Modes(Parts):
    """What a model makes of each row."""

    def modes(self, data: Dataset | None = None) -> np.ndarray:
        """Return each row's likeliest mode after seeing its output, (n_rows,).

        ME, PE and algebraic models give each row to the mode with the smallest error.
        """
        return Reading(self, self.rows(data)).modes

    def probabilities(self, data: Dataset | None = None) -> np.ndarray:
        """Return each mode's probability at each row given the outputs, (n_rows, n_modes)."""
        return Reading(self, self.rows(data)).probabilities.T

    def outliers(self, data: Dataset | None = None) -> np.ndarray:
        """Return which rows are likelier outliers than regular rows of any mode, (n_rows,)."""
        return Reading(self, self.rows(data)).outliers

    def score(self, data: Dataset | None = None) -> float:
        """Return the log-likelihood of `data`, summed over its rows."""
        data = self.rows(data)
        return self.switching.log_likelihood(data, self.evidence(data))

    def evidence(self, data: Dataset | None = None) -> np.ndarray:
        """Return each row's log density under each mode, outliers included; (n_modes, n_rows)."""
        return Reading(self, self.rows(data)).evidence

    def filtered_probabilities(self, data: Dataset | None = None) -> np.ndarray:
        """Return each mode's probability given the outputs up to and including each row.

        This is what a monitor could know at the time. It differs from `probabilities`, which also
        sees the later rows, under Markov switching only.

        Returns:
            Shape (n_rows, n_modes).
        """
        data = self.rows(data)
        return self.switching.filtered(data, self.evidence(data)).T

    def path(self, data: Dataset | None = None) -> np.ndarray:
        """Return the likeliest sequence of modes as a whole, (n_rows,).

        Under Markov switching this is the Viterbi path, which has fewer brief switches than
        `modes`, the likeliest mode of each row by itself. Under the other laws the two are equal.
        """
        data = self.rows(data)
        if self.report.estimator == "mixture":
            return self.switching.path(data, self.evidence(data))
        return self.modes(data)

    def segments(self, data: Dataset | None = None) -> list[Segment]:
        """Return `path` as (record, start, stop, mode), in order.

        A segment ends at a switch, at a gap, and at the end of a record. `pandas.DataFrame` makes
        a table of the list.
        """
        data = self.rows(data)
        path = self.path(data)
        first = np.flatnonzero(data.restarts | (np.diff(path, prepend=-1) != 0))
        start = data.position[first]
        stop = start + np.diff(first, append=len(path))
        columns = (column.tolist() for column in (data.record[first], start, stop, path[first]))
        return list(map(Segment._make, zip(*columns, strict=True)))
