"""Starts that mend the coefficients of pivots: regressors that are sparse or binary.

The few rows in which a pulse fires show its coefficients, but barely show whose is whose. The
difference of a held input's lags is such a pulse. And modes that are otherwise alike can each take
one level of a binary input from the other.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from jaxswitch.engine.problem import SPARSE, Problem

_FAR = 1e9  # A mode that is bent through a wild row must not overflow the rows' precision.


class Pivots:
    """One problem's candidates for pivots: its regressors, and the differences of held lags.

    Attributes:
        sparse: Which seldom leave their usual value.
        binary: Which have just one other.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, unit = problem, np.eye(problem.data.n_regressors)
        self._x, self._y = np.split(problem.sample, [len(unit)])
        self._directions = np.vstack([unit, *(unit[i] - unit[i + 1] for i in problem.held)])
        values = self._directions @ self._x
        low, self._usual, high = np.sort(values, axis=1)[:, [0, values.shape[1] // 2, -1]].T
        self._offsets = values - self._usual[:, None]
        sizes = np.abs(self._offsets)
        self._away = sizes >= sizes.mean(axis=1, keepdims=True) / 2
        self.sparse = self._away.mean(axis=1) < 1 - SPARSE
        self.binary = ((low == values.T) | (high == values.T)).all(axis=0) & (low < high)

    def starts(
        self, best: np.ndarray, n_modes: int, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Vary conditioned parameters by up to `count` trades, and as many rescues.

        Returns:
            Shape (2 count, modes, outputs, regressors). Places left over repeat `best`.
        """
        conditioning = self._problem.conditioning
        theta = conditioning.to_user(best)
        starts = np.repeat(theta[None], 2 * count, axis=0)
        moves = itertools.chain(
            itertools.islice(self._trades(theta, n_modes, rng), count),
            itertools.islice(self._rescues(theta, n_modes), count),
        )
        for start, (pivot, changes) in zip(starts, moves, strict=False):
            start += changes[..., None] * self._directions[pivot]
            if self._problem.data.layout.intercept:  # Rows at the usual value keep their fit.
                start[..., -1] -= changes * self._usual[pivot]
        return np.nan_to_num(conditioning.from_user(starts)).clip(-_FAR, _FAR)

    def _trades(
        self, theta: np.ndarray, n_modes: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Two modes exchange their predictions where a pivot fires, or else just their slopes."""
        pairs = rng.permutation(list(itertools.combinations(range(n_modes), 2)))
        pivots = rng.permutation(np.flatnonzero(self.sparse | self.binary))
        for whole, (one, other), pivot in itertools.product((True, False), pairs, pivots):
            along = self._offsets[pivot] if whole else self._directions[pivot]
            moves = self._x @ along if whole else along
            changes = np.zeros(theta.shape[:2])
            changes[one] = (theta[other] - theta[one]) @ moves / (along @ along + 1e-300)
            changes[other] = -changes[one]
            yield pivot, changes

    def _rescues(self, theta: np.ndarray, n_modes: int) -> Iterator[tuple[int, np.ndarray]]:
        """One mode is bent through a badly explained row in which a sparse pivot fires."""
        errors = self._y - theta[:n_modes] @ self._x
        sizes = np.abs(errors / self._problem.conditioning.scale[:, None]).sum(axis=1).min(axis=0)
        fires = self._away & self.sparse[:, None]
        rows = np.flatnonzero(fires.any(axis=0))
        for row in rows[np.argsort(-sizes[rows])]:
            for pivot, mode in itertools.product(np.flatnonzero(fires[:, row]), range(n_modes)):
                changes = np.zeros(theta.shape[:2])
                changes[mode] = errors[mode, :, row] / self._offsets[pivot, row]
                yield int(pivot), changes
