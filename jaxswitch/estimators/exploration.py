"""Run the search that the settings ask for."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxswitch.engine.descent import Objective, stack
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.search import Search
from jaxswitch.engine.starts import points_at
from jaxswitch.estimators.conclusion import conclude
from jaxswitch.estimators.estimate import Estimate, Settings
from jaxswitch.estimators.mixture import Mixture


def explore(
    batch: Batch, objective: Objective, settings: Settings, kind: type[Search] = Search
) -> Search:
    """Search the samples from the user's start, from fresh starts, or from both."""
    search = kind(batch, objective, settings.optimizer, settings.seed)
    if not settings.searches:
        search.guide = objective  # With no minima to tell apart, nothing need be held back.
    if settings.start is not None:
        theta = conditioned(batch, [settings.start] * len(batch))
        search.offer(points_at(batch, objective, theta)[:, None])
    if settings.searches:
        search.restart(settings.restarts)
        search.swap()
    return search


def conditioned(batch: Batch, thetas: list[np.ndarray]) -> np.ndarray:
    """Convert parameters for each problem from the user's units."""
    pairs = zip(batch.problems, thetas, strict=True)
    # A mode beyond this is far from every row, and would overflow the rows' precision.
    far = float(np.finfo(batch.points.dtype).max) ** 0.25
    with np.errstate(over="ignore", invalid="ignore"):
        found = np.stack([problem.conditioning.from_user(theta) for problem, theta in pairs])
    return np.nan_to_num(found, nan=far).clip(-far, far)


def mixtures(batch: Batch, settings: Settings, kind: type[Mixture] = Mixture) -> list[Any]:
    """Set up the mixture of each problem."""
    n = settings.n_modes
    return [
        kind.of(problem, n, n, robust=settings.robust, pooled=settings.pooled_noise)
        for problem in batch.problems
    ]


def search_mixtures(batch: Batch, settings: Settings) -> list[Estimate]:
    """Fit the mixture to each problem, just as it is posed."""
    objectives = mixtures(batch, settings)
    found = explore(batch, stack(objectives), settings).finish()
    return [conclude(batch, i, objectives[i], found[i]) for i in range(len(batch))]
