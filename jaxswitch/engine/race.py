"""Race starts on the sample, keep the best, and judge whether another could beat it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from jaxswitch.engine.descent import Guess, Objective, Optimizer, Run
from jaxswitch.engine.moments import Split, find_split
from jaxswitch.engine.polish import POLISH_STEPS, Found, polish
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.starts import LEAST_LEVEL, Misfit, misfit

_RACE_STEPS, _FINAL_STEPS, _FINALISTS = 12, 50, 2
_RACE_TOLERANCE, _FINAL_TOLERANCE = 1e-4, 1e-5
_DISTINCT = 4.0  # Modes this many noise levels apart are not two halves of one.


class Race:
    """Each problem's best point on its sample, and the starts that vied for it.

    Args:
        batch: The problems.
        objective: Their objectives, with a leading axis over problems on each leaf.
        optimizer: Takes the starts downhill.

    Attributes:
        guide: The variant of the objective that the starts race under.
        cost: The best points' costs per row under the guide, (problems,).
        worthwhile: The least gain in that which counts: one nat over the whole sample.
        raced: Where all the starts got to.
    """

    def __init__(self, batch: Batch, objective: Objective, optimizer: Optimizer) -> None:
        self.batch, self.objective, self.optimizer = batch, objective, optimizer
        self.guide = objective.for_search()
        self.n_modes = int(objective.n_modes[0])
        self.best = objective.start(Guess(np.zeros((len(batch), *objective.shape))))
        self.cost = np.full(len(batch), np.inf)
        self.worthwhile = 1 / batch.sample.count
        self.raced: list[Run] = []
        self._is_mixture = objective.level(self.best) is not None

    @property
    def best(self) -> np.ndarray:
        """The best points so far, (problems, size)."""
        return self._best

    @best.setter
    def best(self, points: np.ndarray) -> None:
        self._best = points
        for judgement in ("fit", "split", "separation"):
            vars(self).pop(judgement, None)

    @cached_property
    def fit(self) -> Misfit:
        """How well the best points explain their samples."""
        return self._misfit(self.best, self.n_modes)

    @cached_property
    def split(self) -> Split:
        """Which mode of each best point may stand for two."""
        return find_split(self.batch, self.objective.theta(self.best)[:, : self.n_modes])

    @cached_property
    def separation(self) -> np.ndarray:
        """How many noise levels lie between the predictions of the two closest modes."""
        return self._separation(self.fit.level[:, None])

    def offer(self, points: np.ndarray) -> None:
        """Take given points, (problems, starts, size), downhill, and keep any that is best."""
        self.raced.append(self._final(points, np.ones(points.shape[:2], bool)))

    def finish(self, steps: int = POLISH_STEPS) -> list[Found]:
        """Polish each problem's best point on all its rows, and count the starts that agreed."""
        votes = self.votes()
        found = polish(self.batch, self.objective, self.optimizer, self.best, steps)
        return [
            each._replace(n_starts=max(int(n_starts), 1), n_agreed=max(int(n_agreed), 1))
            for each, n_starts, n_agreed in zip(found, *votes, strict=True)
        ]

    def votes(self) -> tuple[np.ndarray, np.ndarray]:
        """How many starts were tried, and how many reached the best point."""
        ran = np.isfinite(np.hstack([run.cost for run in self.raced]))
        points = np.hstack([run.point for run in self.raced])
        return ran.sum(axis=1), (ran & self._same(points, self.best, self.fit)).sum(axis=1)

    def beyond_doubt(self) -> np.ndarray:
        """Where distinct, common modes explain nearly all rows, no other start can do better.

        That fails where the regressors cluster, and for costs that one wild row can rule. There
        most starts must agree too, unless the fit is exact.
        """
        fit, counts = self.fit, self.batch.sample.count
        # A mixture's outliers could be a mode, but so few would not be worth any that it has.
        spare = fit.smallest_share / 5 * self._is_mixture
        plain = (
            (fit.unexplained < np.maximum(spare, np.maximum(0.005, 1.5 / counts)))
            & (fit.smallest_share > 0.4 / self.n_modes)
            & (self.separation > _DISTINCT)
        )
        if not plain.any():
            return plain
        sure = np.array([self._is_mixture and not p.is_clustered for p in self.batch.problems])
        if sure.any():
            sure &= ~self.split.evident & (self._separation(self.split.levels) > _DISTINCT)
        sure |= (fit.level <= LEAST_LEVEL) & (fit.unexplained == 0)
        if sure.all():
            return plain
        n_starts, n_agreed = self.votes()
        return plain & (sure | (n_agreed >= np.maximum(0.75 * n_starts, 4)))

    def _separation(self, levels: np.ndarray) -> np.ndarray:
        theta, variances = self.objective.theta(self.best)[:, : self.n_modes], levels**2 / 2
        gaps = _squared_distances(theta, theta) + np.diag([np.inf] * self.n_modes)
        return np.sqrt((gaps / (variances[:, None] + variances[..., None])).min(axis=(1, 2)))

    def _race(self, points: np.ndarray, active: np.ndarray) -> None:
        """Run all starts briefly, and the best few that differ from one another to the end."""
        run = self.optimizer.descend(
            self.guide.for_race(),
            self.batch.sample,
            points,
            _RACE_STEPS * active[:, None],
            _RACE_TOLERANCE,
        )
        self.raced.append(run)
        each, cost = np.arange(len(points)), run.cost
        leader = run.point[each, cost.argmin(axis=1)]
        fit = self._misfit(leader, self.n_modes)
        # Modes that look alike may yet differ at a few far rows, which the cost then shows.
        no_better = cost > (self.cost - self.worthwhile)[:, None]
        known = self._same(run.point, self.best, fit) & no_better
        # A start that still trails one which found the known best is unlikely to pass it.
        hopeless = cost > np.where(known, cost, np.inf).min(axis=1, keepdims=True) + 0.05
        cost = np.where(known | hopeless, np.inf, cost)
        finalists, worthy = [], []
        for _ in range(_FINALISTS):
            index = cost.argmin(axis=1)
            finalists.append(run.point[each, index])
            worthy.append(np.isfinite(cost[each, index]))
            cost = np.where(self._same(run.point, finalists[-1], fit), np.inf, cost)
        if np.any(worthy):
            self._final(np.stack(finalists, axis=1), np.stack(worthy, axis=1))

    def _final(self, points: np.ndarray, worthy: np.ndarray) -> Run:
        run = self.optimizer.descend(
            self.guide,
            self.batch.sample,
            points,
            _FINAL_STEPS * worthy,
            _FINAL_TOLERANCE,
        )
        winner = np.arange(len(points)), run.cost.argmin(axis=1)
        if (better := run.cost[winner] < self.cost).any():
            self.best = np.where(better[:, None], run.point[winner], self.best)
            self.cost = np.where(better, run.cost[winner], self.cost)
        return run

    def _misfit(self, point: np.ndarray, n_modes: int) -> Misfit:
        return misfit(self.batch, self.objective.theta(point), n_modes, self.objective.level(point))

    def _same(self, points: np.ndarray, point: np.ndarray, fit: Misfit) -> np.ndarray:
        """Which points have the modes of `point`, in any order, to within half the noise."""
        many = self.objective.theta(points)[:, :, : self.n_modes]
        distance = _squared_distances(many, self.objective.theta(point)[:, None, : self.n_modes])
        farthest = np.maximum(distance.min(axis=2).max(axis=2), distance.min(axis=3).max(axis=2))
        return farthest < np.square(fit.level / 2)[:, None]


def _squared_distances(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Compare two sets of modes, (..., modes, outputs, regressors), to give (..., modes, modes).

    The regressors are white, so this is the mean squared difference of the predictions.
    """
    differences = some[..., None, :, :] - others[..., None, :, :, :]
    return np.square(differences).sum(axis=(-2, -1)) / some.shape[-2]
