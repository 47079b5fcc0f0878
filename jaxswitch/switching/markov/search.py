"""Search for Markov modes."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from jaxswitch.engine.descent import stack
from jaxswitch.engine.problem import Batch, Problem
from jaxswitch.engine.search import Search
from jaxswitch.engine.starts import Misfit
from jaxswitch.estimators.conclusion import conclude
from jaxswitch.estimators.estimate import Estimate, Settings
from jaxswitch.estimators.exploration import explore, mixtures
from jaxswitch.estimators.posing import pose, with_second_look
from jaxswitch.switching.markov.objective import HiddenChain
from jaxswitch.switching.markov.smoothing import with_own_sample
from jaxswitch.switching.markov.stretches import LinkedBatch
from jaxswitch.switching.markov.windows import window_starts
from jaxswitch.switching.steady_states import has_still_mode

_STEPS, _TOLERANCE = 10, 3e-5
_SCOUTS = 4  # One in this many starts from windows always runs.
_SAME_LEVEL = 0.25  # As a difference of logarithms.
_FEW_OUTLIERS, _RARE = 5e-4, 0.01
_CLOSER = 8  # How many times larger the sample is when transients are sought.


class ChainSearch(Search):
    """A search that also starts from windows, and tells apart modes that overlap."""

    objective: HiddenChain

    def restart(self, count: int | None = None) -> None:
        """Race fresh starts, half from windows. By default few run where no doubt remains."""
        if count is None:
            super().restart()
            some = np.arange(self.width) % _SCOUTS == 0
            self._race_windows(some | ~self.beyond_doubt()[:, None])
            return
        super().restart(math.ceil(count / 2))
        if count > 1:
            self._race_windows(np.ones(count // 2, bool))

    def _race_windows(self, wanted: np.ndarray) -> None:
        """Race the `wanted` starts from windows, under the best fit's tails and outliers.

        Faint modes gain less than a first guess at the noise loses, so a race from that guess
        would rank the starts by chance.
        """
        objective, shape, count = self.objective, self.objective.shape, wanted.shape[-1]
        points = np.hstack(
            [
                objective.start(
                    *window_starts(self.batch, shape, self.n_modes, self.width, self.rng)
                )
                for _ in range(math.ceil(count / self.width))
            ]
        )[:, :count]
        fields, known = objective.split(points), objective.split(self.best[:, None])
        fields.tail[:], fields.root_shares[..., -1] = known.tail, known.root_shares[..., -1]
        run = self.optimizer.descend(
            self.guide, self.batch.sample, points, _STEPS * wanted, _TOLERANCE
        )
        self.raced.append(run)
        leaders = np.take_along_axis(run.point, run.cost.argsort(axis=1)[:, :2, None], axis=1)
        self._final(leaders, np.ones(leaders.shape[:2], bool))

    def _same(self, points: np.ndarray, point: np.ndarray, fit: Misfit) -> np.ndarray:
        many, one = (
            np.sort(self.objective.split(each).log_level[..., : self.n_modes, :], axis=-2)
            for each in (points, point[:, None])
        )
        alike = np.abs(many - one).max(axis=(-2, -1)) < _SAME_LEVEL
        return alike & super()._same(points, point, fit._replace(level=fit.level / 2))


def fit_chains(batch: Batch, settings: Settings) -> list[tuple[Estimate, np.ndarray]]:
    """Return each problem's estimate and transition matrix."""
    if any(problem.data.restarts.all() for problem in batch.problems):
        raise ValueError("switching='markov' needs consecutive rows, but each run here has one row")
    linked = LinkedBatch.of(batch.problems, batch.placement)
    search = partial(_search, settings=settings)
    fits = with_second_look(search, linked, settings, lambda fit: fit[0])
    for index, (problem, (estimate, _)) in enumerate(zip(linked.problems, fits, strict=True)):
        if settings.searches and _may_lack_transients(problem, estimate):
            again = pose(problem.data, _CLOSER * problem.sample.shape[1], settings, batch.placement)
            (second,) = search(LinkedBatch.of([again], batch.placement.alone()))
            fewer_outliers = second[0].noise.outlier_share < estimate.noise.outlier_share
            if fewer_outliers and second[0].spare_mode is None:
                fits[index] = second
    return fits


def _may_lack_transients(problem: Problem, estimate: Estimate) -> bool:
    """Whether the sample may hold a mode's steady states, and too little else to show what it is.

    The mode is then fitted as y[t] = y[t-1], and its transients are written off as outliers.
    """
    fitted, sample = (estimate.theta, estimate.noise, problem.data.layout), problem.sample
    return (
        problem.n_counted > sample.shape[1]
        and estimate.noise.outlier_share > _FEW_OUTLIERS
        and has_still_mode(*fitted, sample, _RARE)
    )


def _search(batch: Batch, settings: Settings) -> list[tuple[Estimate, np.ndarray]]:
    batch = with_own_sample(batch, settings.n_modes)
    objectives = mixtures(batch, settings, HiddenChain)
    search = explore(batch, stack(objectives), settings, ChainSearch)
    return [
        (
            conclude(batch, index, each, found),
            each.transition(found.point, batch.problems[index].n_counted, np),
        )
        for index, (each, found) in enumerate(zip(objectives, search.finish(), strict=True))
    ]
