"""Problems whose rows keep their order in time, with samples made of contiguous stretches."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Batch, Problem
from jaxswitch.engine.rows import Rows
from jaxswitch.pytrees import pytree

PADDING, STARTS, CONTINUES = 0, 1, 2


@pytree
class LinkedRows(Rows):
    """Rows in their order in time.

    Attributes:
        links: Whether each row is `PADDING`, `STARTS` a run or `CONTINUES` one; (blocks, rows).
    """

    links: Any


class LinkedBatch(Batch):
    """A batch whose samples are stretches of rows, spread evenly over time.

    Stretches from one run are joined as if they were adjacent. That overstates how often modes
    switch, which the polish on all the rows corrects, and it lets a mode that lasts for many
    stretches gather its evidence from them all.
    """

    @classmethod
    def of(cls, problems: Sequence[Problem], placement: Placement) -> LinkedBatch:
        """Lay the problems out, with stretches in place of their random samples."""
        chosen = [_stretches(problem) for problem in problems]
        problems = [
            replace(problem, sample=np.asarray(problem.data.columns.take(index, axis=1), float))
            for problem, index in zip(problems, chosen, strict=True)
        ]
        points, sample, rows = placement.lay_out(problems)
        alone = len(problems) == 1

        def linked(view: Rows, links: list[np.ndarray], axis: int | None) -> LinkedRows:
            _, n_blocks, _, length = view.values.shape
            padded = np.full((len(links), n_blocks * length), PADDING, np.int8)
            for target, first, source in zip(padded, view.first, links, strict=True):
                target[first * length :][: len(source)] = source
            blocks = placement.put(padded.reshape(len(links), -1, length), axis if alone else 0)
            return LinkedRows(**vars(view), links=blocks)

        some = [_links_at(each.data, index) for each, index in zip(problems, chosen, strict=True)]
        every = [np.where(~each.data.restarts, CONTINUES, STARTS) for each in problems]
        return cls(
            tuple(problems), placement, points, linked(sample, some, None), linked(rows, every, 1)
        )

    def only(self, index: int) -> Batch:
        return self if len(self) == 1 else self.of([self.problems[index]], self.placement.alone())


def _stretches(problem: Problem) -> np.ndarray:
    """Choose as many counted rows as the problem's sample has, in stretches."""
    size, available = problem.sample.shape[1], problem.n_counted
    length = 1 << (math.isqrt(size).bit_length() - 1)
    count = math.ceil(size / length)
    # Even spacing finds every long episode, and the jitter keeps it from locking onto a period.
    jitter = np.modf(np.arange(count) ** 2 * (math.sqrt(5) - 1) / 2)[0]
    skipped = ((np.arange(count) + jitter) * (available - size) / count).astype(int)
    index = np.arange(size) + np.repeat(skipped, length)[:size]
    return index if problem.counted is None else np.flatnonzero(problem.counted)[index]


def _links_at(data: Dataset, index: np.ndarray) -> np.ndarray:
    run = np.searchsorted(np.cumsum(data.runs[:, 2]), index, side="right")
    return np.where(np.diff(run, prepend=-1) == 0, CONTINUES, STARTS)
