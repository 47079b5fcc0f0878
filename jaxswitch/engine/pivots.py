"""Starts that mend the coefficients of pivots: regressors that are sparse or binary.

The few rows in which a pulse fires show its coefficients, but barely show whose is whose. And modes
that are otherwise alike can each take one level of a binary input from the other.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from jaxswitch.engine.problem import Problem

_SPARSE = 0.65  # The share of rows near its usual value that makes a regressor sparse.
_FAR = 1e9  # A mode that is bent through a wild row must not overflow the rows' precision.


class Pivots:
    """One problem's pivots.

    Attributes:
        usual: Each regressor's usual value.
        sparse: Which regressors seldom leave it.
        binary: Which have just one other.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.x, self.y = np.split(problem.sample, [problem.data.n_regressors])
        ordered = np.sort(self.x, axis=1)
        low, self.usual, high = ordered[:, [0, ordered.shape[1] // 2, -1]].T
        sizes = np.abs(self.x - self.usual[:, None])
        self._away = sizes >= sizes.mean(axis=1, keepdims=True) / 2
        self.sparse = self._away.mean(axis=1) < 1 - _SPARSE
        self.binary = ((low == self.x.T) | (high == self.x.T)).all(axis=0) & (low < high)

    def starts(
        self, best: np.ndarray, n_modes: int, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Vary conditioned parameters by up to `count` trades, and as many rescues.

        Returns:
            Shape (2 count, modes, outputs, regressors). Places left over repeat `best`.
        """
        conditioning = self.problem.conditioning
        theta = conditioning.to_user(best)
        starts = np.repeat(theta[None], 2 * count, axis=0)
        moves = itertools.chain(
            itertools.islice(self._trades(theta, n_modes, rng), count),
            itertools.islice(self._rescues(theta, n_modes), count),
        )
        for start, (column, changes) in zip(starts, moves, strict=False):
            start[..., column] += changes
            if self.problem.data.layout.intercept:  # Rows at the usual value keep their fit.
                start[..., -1] -= changes * self.usual[column]
        return np.nan_to_num(conditioning.from_user(starts)).clip(-_FAR, _FAR)

    def _trades(
        self, theta: np.ndarray, n_modes: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Two modes exchange their predictions at a binary pivot's other level, or their slopes."""
        pairs = rng.permutation(list(itertools.combinations(range(n_modes), 2)))
        columns = rng.permutation(np.flatnonzero(self.sparse | self.binary))
        for by_level, (one, other), column in itertools.product((True, False), pairs, columns):
            difference, changes = theta[other] - theta[one], np.zeros(theta.shape[:2])
            changes[one] = difference[:, column]
            if by_level and self.binary[column]:
                typical = np.median(self.x[:, self._away[column]], axis=1)
                changes[one] = difference @ typical / (typical[column] - self.usual[column])
            changes[other] = -changes[one]
            yield column, changes

    def _rescues(self, theta: np.ndarray, n_modes: int) -> Iterator[tuple[int, np.ndarray]]:
        """One mode is bent through a badly explained row in which a sparse pivot fires."""
        errors = self.y - theta[:n_modes] @ self.x
        sizes = np.abs(errors / self.problem.conditioning.scale[:, None]).sum(axis=1).min(axis=0)
        fires = self._away & self.sparse[:, None]
        for row in np.argsort(-sizes * fires.any(axis=0))[: fires.any(axis=0).sum()]:
            for column, mode in itertools.product(np.flatnonzero(fires[:, row]), range(n_modes)):
                changes = np.zeros(theta.shape[:2])
                changes[mode] = errors[mode, :, row] / (self.x[column, row] - self.usual[column])
                yield int(column), changes
