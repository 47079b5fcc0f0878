"""Take the best point of a search to its minimum over all the rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxswitch.engine.descent import Objective, Optimizer
from jaxswitch.engine.problem import Batch

POLISH_STEPS = 300
_SAMPLE_STEPS, _SAMPLE_TOLERANCE = 50, 1e-6


class Found(NamedTuple):
    """The best fit of one problem.

    Attributes:
        point: The objective's vector.
        cost: Its cost per row.
        converged: Whether it met the tolerance.
        n_starts: How many starts were tried.
        n_agreed: How many of them reached this fit.
    """

    point: np.ndarray
    cost: float
    converged: bool
    n_starts: int
    n_agreed: int


def polish(
    batch: Batch,
    objective: Objective,
    optimizer: Optimizer,
    points: np.ndarray,
    steps: int = POLISH_STEPS,
) -> list[Found]:
    """Take each problem's point, (problems, size), to its minimum over all the rows.

    The last step is at most one standard error long, and leaves about a tenth of one to go. On
    few rows, where steps are cheap, it is far shorter.
    """
    count = batch.rows.count[:, None]
    tolerance = np.minimum(1 / count, np.maximum(1e-8, 4e-12 * count))
    # Steps on the sample are nearly free, and each saves one over all the rows.
    worthwhile = (batch.rows.count > 2 * batch.sample.count)[:, None]
    starts = points[:, None]
    if worthwhile.any():
        starts = optimizer.descend(
            objective, batch.sample, starts, _SAMPLE_STEPS * worthwhile, _SAMPLE_TOLERANCE
        ).point
    run = optimizer.descend(objective, batch.rows, starts, steps, tolerance)
    return [
        Found(point[0], float(cost[0]), bool(converged[0]), 1, 1)
        for point, cost, converged in zip(*run[:2], run.remaining <= tolerance, strict=True)
    ]
