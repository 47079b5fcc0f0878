"""The variance of a sum of rows that may be correlated within their runs.

Rows are summed in cells that end at each run's edge, and each cell is multiplied with itself and
with its neighbours. That counts every lag up to the cell's length in full, and tapers off to
nothing at twice that length: a flat-top window, which has far less bias than Bartlett's.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxswitch.data.blocks import blocks
from jaxswitch.data.dataset import count_within

# Fewer cells than this can show no correlation, and half as many are left to measure it.
_FEWEST_CELLS = 24


class Cells(NamedTuple):
    """Stretches of consecutive rows.

    Attributes:
        edges: The row at which each cell begins, and then the number of rows; (cells + 1,).
        follows: Whether each cell is in the same run as the one before, (cells,).
        lag: How many rows a full cell holds; 0 for single rows taken as uncorrelated.
    """

    edges: np.ndarray
    follows: np.ndarray
    lag: int

    @classmethod
    def of(cls, lengths: np.ndarray, lag: int) -> Cells:
        """Cut up runs of the given lengths."""
        size, ends = max(lag, 1), np.cumsum(lengths)
        counts = -(-lengths // size)
        place = count_within(counts)
        edges = np.append(np.repeat(ends - lengths, counts) + size * place, ends[-1])
        return cls(edges, (place > 0) & bool(lag), lag)

    def sums(self, scores: np.ndarray) -> np.ndarray:
        """Turn (columns, rows) into (columns, cells)."""
        return scores if self.lag <= 1 else np.add.reduceat(scores, self.edges[:-1], axis=1)

    def variance(self, sums: np.ndarray) -> np.ndarray:
        """Estimate the covariance of the sum of all the rows, (columns, columns)."""
        shared = np.zeros((len(sums), len(sums)))
        for cells in blocks(sums.shape[1] - 1 if self.lag else 0, len(sums)):
            shared += sums[:, cells] @ (sums[:, 1:][:, cells] * self.follows[1:][cells]).T
        return sums @ sums.T + shared + shared.T

    def dof(self, sums: np.ndarray, combinations: np.ndarray) -> np.ndarray:
        """The degrees of freedom of the variance of each of `combinations @ sums`.

        They follow Satterthwaite's rule. Few cells may carry one, as when its mode is rare.
        """
        largest = np.abs(combinations).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
        units, (second, fourth) = combinations / largest, np.zeros((2, len(combinations)))
        for cells in blocks(sums.shape[1], len(sums)):
            squares = np.square(units @ sums[:, cells]) + 1e-100
            second += squares.sum(axis=1)
            fourth += np.vecdot(squares, squares)
        return 3 * np.square(second) / fourth / (1 + 2 * self.follows.mean())


def choose_lag(scores: np.ndarray, lengths: np.ndarray) -> int:
    """Return twice the longest cell at which neighbours are plainly correlated, or else 0.

    Args:
        scores: (columns, rows), of which any column may show it.
        lengths: Those of the runs.
    """
    n_columns, n_rows = scores.shape
    n_tests = n_columns * max(math.log2(n_rows / _FEWEST_CELLS), 1)
    threshold, lag, ladder = 2 * math.log(5 * n_tests), 0, list(_ever_longer(lengths))
    for columns in blocks(n_columns, n_rows, 1):
        running = np.zeros((columns.stop - columns.start, n_rows + 1))
        np.cumsum(scores[columns], axis=1, out=running[:, 1:])
        for cells in (each for each in ladder if 2 * each.lag > lag):
            sums = np.diff(running.take(cells.edges, axis=1)) if cells.lag > 1 else scores[columns]
            products = sums[:, :-1] * sums[:, 1:]
            products[:, np.flatnonzero(~cells.follows[1:])] = 0
            if (np.square(products.sum(axis=1)) > threshold * np.vecdot(products, products)).any():
                lag = 2 * cells.lag
    return lag


def _ever_longer(lengths: np.ndarray) -> Iterator[Cells]:
    cells = Cells.of(lengths, 1)
    while len(cells.follows) >= _FEWEST_CELLS and cells.follows.any():
        yield cells
        cells = Cells.of(lengths, 2 * cells.lag)
