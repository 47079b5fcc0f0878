"""Filter, smooth and decode a whole data set on the host, in float64."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from jaxswitch.switching.markov.recursion import Chunks, predict, surroundings
from jaxswitch.switching.markov.transition import stationary


class Decoder:
    """What a chain makes of some rows. Probabilities have shape (modes, rows).

    Args:
        transition: (modes, modes), all positive.
        evidence: Each row's log density under each mode, (modes, rows).
        continues: Whether each row follows on from the one before, (rows,).
    """

    def __init__(self, transition: np.ndarray, evidence: np.ndarray, continues: np.ndarray) -> None:
        self.n_rows, self.top = len(continues), evidence.max(axis=0)
        self.steps = math.isqrt(self.n_rows) // 4 + 1
        self.chunks = Chunks(
            transition,
            stationary(transition, np),
            self._by_step(np.exp(evidence - self.top), 1),
            self._by_step(continues, False),
        )

    def forecast(self) -> np.ndarray:
        """Return the probabilities of each row's mode given the earlier outputs."""
        return self._by_row(self._filtered[1])

    def previous(self) -> np.ndarray:
        """Return the probabilities of the mode of the row before each, likewise."""
        return self._by_row(self._filtered[0])

    def hindsight(self) -> np.ndarray:
        """Return the probabilities of each row's mode given all the outputs."""
        odds = self.chunks.backward(self._ends[:, 1], np)
        odds *= self._filtered[1] * self.chunks.likelihood
        return self._by_row(odds / odds.sum(axis=1, keepdims=True))

    def log_likelihood(self) -> float:
        """Return the log density of all the outputs."""
        scales = (self._filtered[1] * self.chunks.likelihood).sum(axis=1)
        return float(self.top.sum() + np.log(self._by_row(scales)).sum())

    def path(self) -> np.ndarray:
        """Return the likeliest sequence of modes, (rows,), by Viterbi's algorithm."""
        chunks = self.chunks
        around = surroundings(chunks.products(np, np.maximum), np, combine=np.maximum)
        best = chunks.forward(around[:, :, 0].max(axis=0), np, np.maximum)

        # Each chunk is traced back from every mode that it might end in, and one is then chosen.
        modes, n_chunks = best.shape[1:]
        lanes, mode = np.arange(n_chunks), np.tile(np.arange(modes)[:, None], n_chunks)
        paths = np.empty(best.shape, np.int8)
        for step in reversed(range(self.steps)):
            paths[step] = mode
            moves = np.where(chunks.continues[step], chunks.transition[:, mode], 1)
            mode = (best[step, :, None] * moves).argmax(axis=0)
        ends = [0]  # The last row is padding, whose mode has no say.
        for entered_from in mode.T[:0:-1].tolist():
            ends.append(entered_from[ends[-1]])
        return self._by_row(paths[:, ends[::-1], lanes]).astype(int)

    @cached_property
    def _ends(self) -> np.ndarray:
        return surroundings(self.chunks.products(np), np).sum(axis=0)

    @cached_property
    def _filtered(self) -> tuple[np.ndarray, np.ndarray]:
        transition, first, _, continues = self.chunks
        before = self.chunks.forward(self._ends[:, 0], np)
        return predict(transition, first, before, continues, np)

    def _by_step(self, array: np.ndarray, fill: float) -> np.ndarray:
        """Pad (..., rows) by at least one row, and rearrange it to (steps, ..., chunks)."""
        n_chunks = self.n_rows // self.steps + 1
        padded = np.full((*array.shape[:-1], n_chunks * self.steps), fill, array.dtype)
        padded[..., : self.n_rows] = array
        return np.moveaxis(padded.reshape(*array.shape[:-1], n_chunks, -1), -1, 0).copy()

    def _by_row(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, 0, -1).reshape(*array.shape[1:-1], -1)[..., : self.n_rows]
