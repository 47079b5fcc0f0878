"""A second search, for ME and PE costs that a few rows rule.

Under an unbounded loss one wild row can outweigh all the others, and the minimum then spends a
mode on it. A random sample says little about that minimum, and no line is drawn there for the
number of rows it covers.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from jaxswitch.engine.descent import Guess, Optimizer, Run, stack
from jaxswitch.engine.polish import Found
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.rows import Rows
from jaxswitch.engine.search import Search
from jaxswitch.engine.starts import fresh_starts
from jaxswitch.estimators.errors import Errors
from jaxswitch.pytrees import pytree

# In conditioned units, where ordinary values are of order one.
_WILD = 50.0
# Half the logarithm of a ratio of mean costs that chance alone seldom gives between two samples.
_MISLEADING = 0.2
_EXACT = np.log(1e-5)
_SUBSETS = (1, 2, 3, 4, 6, 8, 12, 16)


def has_wild_rows(batch: Batch, index: int) -> bool:
    """Whether a problem's sample shows a wild value, or one elsewhere has called for float64."""
    return bool(batch.points.dtype == float or np.abs(batch.points[index]).max() > _WILD)


def was_misled(batch: Batch, index: int, sample_cost: float, cost: float) -> bool:
    """Whether the least cost on all of a problem's rows is unlike that on its sample."""
    partial = batch.sample.count[index] < batch.rows.count[index]
    exact = cost < min(_EXACT, sample_cost + 2)  # Two costs made of rounding need not agree.
    return bool(partial and not exact and abs(cost - sample_cost) > _MISLEADING)


def with_worst_rows(batch: Batch, index: int, theta: np.ndarray) -> Batch:
    """Return one problem, with the rows that `theta` or one line explains worst in its sample."""
    problem = batch.problems[index]
    if problem.sample.shape[1] == problem.data.n_rows:
        return batch.only(index)
    columns, p, most = np.asarray(problem.data.columns, float), theta.shape[-1], _SUBSETS[-1]
    worst = []
    for modes in (theta, problem.conditioning.reference[None]):
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.abs(columns[p:] - modes @ columns[:p]).sum(axis=1).min(axis=0)
        worst.append(np.argpartition(-errors, most)[:most])
    extra = columns[:, np.union1d(*worst)]
    sample = np.hstack([extra, problem.sample[:, extra.shape[1] :]])
    return Batch.of([replace(problem, sample=sample)], batch.placement.alone())


def search_all_rows(
    batch: Batch, objective: Errors, optimizer: Optimizer, found: Found, seed: int
) -> Found:
    """Try to better what was found for a batch of one problem, judging on all its rows."""
    stacked = stack([objective])
    search = Search(batch, stacked, _OnAllRows(optimizer, batch.rows), seed)
    search.offer(found.point[None, None])
    if has_wild_rows(batch, 0):
        search.offer(stacked.start(_wild_starts(batch, objective, search.rng)))
    search.swap()
    (second,) = search.finish()
    return second._replace(n_starts=found.n_starts + second.n_starts - 1)


def _wild_starts(batch: Batch, objective: Errors, rng: np.random.Generator) -> Guess:
    """Fresh starts, with modes bent through the wild rows.

    In some, one mode takes the few wildest rows. In the others, they are dealt out at random.
    """
    n, p, count = objective.n_modes, objective.shape[-1], len(_SUBSETS)
    theta = np.tile(fresh_starts(batch, objective.shape, n, count, rng).theta, (1, 3, 1, 1, 1))
    rows = batch.points[0, :-1].T.astype(float)
    sizes = np.abs(rows).max(axis=1)
    rows = rows[np.argsort(-sizes)[: min(max((sizes > _WILD).sum(), 1), _SUBSETS[-1])]]
    owners = rng.integers(n, size=(3 * count, len(rows)))
    owners[:count] = np.where(np.arange(len(rows)) < np.c_[list(_SUBSETS)], n - 1, -1)
    for start, owner in zip(theta[0], owners, strict=True):
        for mode in np.unique(owner[owner >= 0]):
            x, y = np.hsplit(rows[owner == mode], [p])
            start[mode] += np.linalg.lstsq(x, y - x @ start[mode].T)[0].T
    return Guess(theta)


@pytree
class _OnAllRows(Optimizer):
    """Descends over all the rows, even when it is handed the sample."""

    inner: Optimizer
    rows: Rows

    def descend(
        self, objective: Any, rows: Rows, points: np.ndarray, steps: Any, tolerance: Any
    ) -> Run:
        return self.inner.descend(objective, self.rows, points, steps, tolerance)
