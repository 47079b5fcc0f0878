"""Put rows in blocks as they are, since no change of coordinates suits every function."""

from __future__ import annotations

import math

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.rows import BLOCK, Rows
from jaxswitch.engine.screening import draw

_ROWS_PER_PARAMETER = 40
_SHARED_ROWS = 32 * BLOCK  # On a CPU, all data sets up to this length share a compiled program.


def lay_out(data: Dataset, n_parameters: int, rng: np.random.Generator) -> Batch:
    """Return a batch of all the rows, and of a random sample that suits so many parameters."""
    placement, columns = Placement.choose(data.columns), np.asarray(data.columns, float)
    size = BLOCK * max(2, math.ceil(_ROWS_PER_PARAMETER * n_parameters / BLOCK))
    sample = draw(columns, data.n_rows, size, rng)

    def view(values: np.ndarray, first: int, count: int) -> Rows:
        firsts, stops = np.array([[first], [first + math.ceil(count / BLOCK)]])
        return Rows(values, firsts, stops, np.array([float(count)]), data.n_outputs, placement.wide)

    if placement.wide:
        some, every = (
            view(placement.put(_in_blocks(each, placement.n_blocks(n))), 0, n)
            for each, n in ((sample, sample.shape[1]), (columns, data.n_rows))
        )
    else:  # A CPU skips the blocks that do not count, so one array and one program serve both.
        split, n_blocks = size // BLOCK, placement.n_blocks(max(data.n_rows, _SHARED_ROWS))
        values = np.zeros((1, split + n_blocks, len(columns) + 1, BLOCK))
        for first, each in ((0, sample), (split, columns)):
            needed = math.ceil(each.shape[1] / BLOCK)
            values[:, first : first + needed] = _in_blocks(each, needed)
        values = placement.put(values)
        some, every = view(values, 0, sample.shape[1]), view(values, split, data.n_rows)
    return Batch((), placement, np.vstack([sample, np.ones_like(sample[0])])[None], some, every)


def _in_blocks(columns: np.ndarray, n_blocks: int) -> np.ndarray:
    """Arrange (columns, rows) and their weights as `Rows.values` of one problem."""
    channels, n_rows = np.ones((len(columns) + 1, n_blocks * BLOCK)), columns.shape[1]
    # Padding repeats a real row, because the function may not be defined at zero.
    channels[:-1, :n_rows], channels[:-1, n_rows:] = columns, columns[:, :1]
    channels[-1, n_rows:] = 0
    return channels.reshape(1, -1, n_blocks, BLOCK).swapaxes(1, 2)
