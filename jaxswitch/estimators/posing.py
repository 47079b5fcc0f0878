"""Pose a data set as the problem that an estimator needs: which rows count, and which guide."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Batch, Problem, prepare, sample_size
from jaxswitch.estimators.doubtful_rows import has_doubtful_rows, judged
from jaxswitch.estimators.estimate import Estimate, Settings
from jaxswitch.estimators.exploration import search_mixtures
from jaxswitch.optimizers.alternating import Alternating

T = TypeVar("T")

_SECOND_LOOK = 8  # How many times larger the sample is when a mode is sought again.
_FEW_ROWS = 3  # For each parameter.


def pose(
    data: Dataset, size: int, settings: Settings, placement: Placement, set_aside: bool = True
) -> Problem:
    """Prepare a data set, with a sample of up to `size` rows, for the estimator in `settings`.

    With `set_aside=False`, sentinels and resting states are taken for modes of their own.
    """
    prepared = partial(prepare, data, size, settings.seed)
    if settings.counts_all_rows:
        return prepared(count_all=True)

    def pilot(rows: np.ndarray) -> Estimate:
        part = Dataset(rows, data.layout, np.array([[0, 0, rows.shape[1]]]))
        batch = Batch.of([prepare(part, rows.shape[1], settings.seed)], placement.alone())
        plain = replace(settings, optimizer=Alternating(), start=None, restarts=None)
        return search_mixtures(batch, plain)[0]

    return judged(prepared, pilot, settings.n_modes, set_aside)


def repose(batch: Batch, settings: Settings) -> Batch:
    """Return the batch that a mixture needs, given one that was posed for another estimator."""
    if not (settings.robust and any(map(has_doubtful_rows, batch.problems))):
        return batch
    settings = replace(settings, estimator="mixture")
    size = sample_size(batch.problems[0].data, settings.n_modes)
    problems = [pose(each.data, size, settings, batch.placement) for each in batch.problems]
    return Batch.of(problems, batch.placement)


def with_second_look(
    search: Callable[[Batch], list[T]],
    batch: Batch,
    settings: Settings,
    estimate_of: Callable[[T], Estimate],
) -> list[T]:
    """Search a batch, and search anew for each fit that seems to have missed a mode."""
    fits = search(batch)
    for index, (problem, fit) in enumerate(zip(batch.problems, fits, strict=True)):
        if again := _posed_again(problem, estimate_of(fit), settings, batch.placement):
            (second,) = search(type(batch).of([again], batch.placement.alone()))
            old, new = estimate_of(fit), estimate_of(second)
            explains_more = new.noise.outlier_share < old.noise.outlier_share
            if new.spare_mode is None and (old.spare_mode is not None or explains_more):
                fits[index] = second
    return fits


def _posed_again(
    problem: Problem, estimate: Estimate, settings: Settings, placement: Placement
) -> Problem | None:
    """If a mode is spare or slight, pose the problem to show one that the search could not see.

    It may be a constant output or a resting state that was set aside, or too rare for the sample.
    """
    data, size = problem.data, sample_size(problem.data, settings.n_modes)
    spare, least = estimate.spare_mode is not None, estimate.shares.min()
    # A mode rarer than the outliers, and that few sampled rows show, may be a slice of them.
    slight = least < min(estimate.noise.outlier_share, _FEW_ROWS * (data.n_regressors + 1) / size)
    if not (settings.searches and (spare or slight)):
        return None
    if spare and estimate.counted is not None:
        return pose(data, size, settings, placement, set_aside=False)
    return pose(data, _SECOND_LOOK * size, settings, placement) if data.n_rows > size else None
