"""The restart driver: race starts on the sample, swap modes while that helps, polish the winner."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from jaxswitch.engine.descent import Guess, Objective, Optimizer, Run, compiling
from jaxswitch.engine.moments import Split, find_split, moment_starts, split_starts, stray_line_starts
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.starts import Misfit, exchange_starts, fresh_starts, misfit, swap_starts

_RACE_STEPS, _FINAL_STEPS, POLISH_STEPS = 12, 50, 300
_FINALISTS = 2
_FEW_REGRESSORS = 6  # With more, starts from moments are both better and cheaper than lines.
_DISTINCT = 4.0  # Modes this many noise levels apart are not two halves of one.
_COINCIDING = 1.5
_MOST_PATIENCE = 36
_SEARCH_TOLERANCE = 1e-5
# A swap must gain this many nats over the whole sample to earn another round.
_WORTHWHILE = 1.0
_MANY_UNEXPLAINED, _DECISIVE, _SLICE = 0.03, 0.03, 0.1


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
            objective, batch.sample, starts, _FINAL_STEPS * worthwhile, _SEARCH_TOLERANCE / 10
        ).point
    run = optimizer.descend(objective, batch.rows, starts, steps, tolerance)
    return [
        Found(point[0], float(cost[0]), bool(converged[0]), 1, 1)
        for point, cost, converged in zip(*run[:2], run.remaining <= tolerance, strict=True)
    ]


class Search:
    """A search for each problem's best point on its sample.

    Call `offer`, `restart`, `grow` and `swap` in any order, and then `finish`.

    Args:
        batch: The problems.
        objective: Their objectives, with a leading axis over problems on each leaf.
        optimizer: Takes the starts downhill.
        seed: Chooses the starts. Each problem gets the same fresh ones, whatever batch it is in.
    """

    def __init__(self, batch: Batch, objective: Objective, optimizer: Optimizer, seed: int) -> None:
        self.batch, self.objective, self.optimizer = batch, objective, optimizer
        self.guide = objective.for_search()
        self.n_modes = int(objective.n_modes[0])
        self.width = 8 * math.ceil(objective.shape[0] / 4) if objective.shape[0] > 1 else 4
        self.rng = np.random.default_rng([seed, 1])
        self.best = objective.start(Guess(np.zeros((len(batch), *objective.shape))))
        self.cost = np.full(len(batch), np.inf)
        self.raced: list[Run] = []
        self._is_mixture = objective.level(self.best) is not None
        self._lines_lead = int(objective.shape[-1] <= _FEW_REGRESSORS)
        self._examined: tuple[np.ndarray, Split] | None = None
        self._judged: tuple[np.ndarray, Misfit] | None = None

    def restart(self, count: int | None = None) -> None:
        """Race fresh starts. By default a few scouts go first, and the others if doubt remains."""
        batch, active = self.batch, np.ones(len(self.batch), bool)
        fresh, wanted = self._fresh(), count or self.width * 5 // 4
        # One mode has no other to be distinct from, so nothing puts its scouts beyond doubt.
        hasty = count is None and self._is_mixture and self.n_modes > 1
        scouts = self.width // 4 + self._lines_lead if hasty else wanted
        with compiling(self.optimizer, self.guide, self.best, batch.sample, batch.rows):
            points = np.stack(list(islice(fresh, scouts)), axis=1)
        self._race(points, active)
        if scouts < wanted and (active := ~self._beyond_doubt()).any():
            self._race(np.stack(list(islice(fresh, wanted - scouts)), axis=1), active)

    def offer(self, points: np.ndarray) -> None:
        """Take given points, (problems, starts, size), downhill, and keep any that is best."""
        self.raced.append(self._final(points, np.ones(points.shape[:2], bool)))

    def swap(self) -> None:
        """Replace modes by new lines until that stops helping."""
        self._exchange()
        fruitless, rounds = np.zeros(len(self.batch)), len(self.raced)
        worthwhile = _WORTHWHILE / self.batch.sample.count
        for _ in range(2 * self.n_modes + _MOST_PATIENCE):
            fit = self.fit
            # Among many outliers few lines are any good, so one fruitless round proves little.
            # Nor does it while two modes coincide, which is how a fit that lacks a rare one looks.
            least = np.where(self._separation() < _COINCIDING, 2, 1)
            active = fruitless < np.maximum(least, np.floor(_MOST_PATIENCE * fit.unexplained**2))
            active &= ~self._beyond_doubt()
            if not active.any():
                break
            gained = self._mend_once(active & (fruitless == 0)) > worthwhile
            if (active & ~gained).any():
                gained |= self._swap_once(active & ~gained) > worthwhile
            fruitless = np.where(gained, 0, fruitless + 1)
        if len(self.raced) > rounds:
            self._exchange()
        if self.guide is not self.objective:
            self._release((self.fit.unexplained > _MANY_UNEXPLAINED) & ~self._beyond_doubt())

    def grow(self, point: np.ndarray) -> None:
        """Race starts that add one mode to each problem's fit with a mode fewer."""
        kept = np.tile(np.arange(self.objective.shape[0]) < self.n_modes - 1, (self.width, 1))
        fit = self._misfit(point, self.n_modes - 1)
        self._rebuild(point, fit, kept, np.ones(len(self.batch), bool))

    def finish(self, steps: int = POLISH_STEPS) -> list[Found]:
        """Polish each problem's best point on all its rows, and count the starts that agreed."""
        votes = self.votes()
        found = polish(self.batch, self.objective, self.optimizer, self.best, steps)
        return [
            each._replace(n_starts=max(int(n_starts), 1), n_agreed=max(int(n_agreed), 1))
            for each, n_starts, n_agreed in zip(found, *votes, strict=True)
        ]

    @property
    def fit(self) -> Misfit:
        """How well the best points explain their samples."""
        if self._judged is None or self._judged[0] is not self.best:
            self._judged = self.best, self._misfit(self.best, self.n_modes)
        return self._judged[1]

    @property
    def split(self) -> Split:
        """Which mode of each best point may stand for two."""
        if self._examined is None or self._examined[0] is not self.best:
            theta = self.objective.theta(self.best)[:, : self.n_modes]
            self._examined = self.best, find_split(self.batch, theta)
        return self._examined[1]

    def votes(self) -> tuple[np.ndarray, np.ndarray]:
        """How many starts were tried, and how many reached the best point."""
        ran = np.isfinite(np.hstack([run.cost for run in self.raced]))
        points = np.hstack([run.point for run in self.raced])
        return ran.sum(axis=1), (ran & self._same(points, self.best, self.fit)).sum(axis=1)

    def _fresh(self) -> Iterator[np.ndarray]:
        """Yield starts, (problems, size), from moments and from lines; the likeliest first."""
        given = self.batch, self.objective.shape, self.n_modes

        def draw(method: Callable[..., Guess], count: int) -> Iterator[np.ndarray]:
            yield from self.objective.start(method(*given, count, self.rng)).swapaxes(0, 1)

        while True:
            lines = draw(fresh_starts, self.width)
            yield from islice(lines, self._lines_lead)
            yield from draw(moment_starts, self.width // 4)
            yield from lines

    def _beyond_doubt(self) -> np.ndarray:
        """Where distinct, common modes explain nearly all rows, no other start can do better.

        That fails where the regressors cluster, and for costs that one wild row can rule. There
        most starts must agree too.
        """
        fit, counts = self.fit, self.batch.sample.count
        # A mixture's outliers could be a mode, but so few would not be worth any that it has.
        spare = fit.smallest_share / 5 * (self._is_mixture and self.n_modes > 1)
        plain = (
            (fit.unexplained < np.maximum(spare, np.maximum(0.005, 1.5 / counts)))
            & (fit.smallest_share > 0.4 / self.n_modes)
            & (self._separation() > _DISTINCT)
        )
        if self.n_modes == 1 or not plain.any():
            return plain
        sure = np.array([self._is_mixture and not p.is_clustered for p in self.batch.problems])
        if sure.any():
            sure &= ~self.split.evident
        if sure.all():
            return plain
        n_starts, n_agreed = self.votes()
        return plain & (sure | (n_agreed >= np.maximum(0.75 * n_starts, 4)))

    def _separation(self) -> np.ndarray:
        """How many noise levels lie between the predictions of the two closest modes."""
        theta = self.objective.theta(self.best)[:, : self.n_modes]
        gaps = _squared_distances(theta, theta) + np.diag([np.inf] * self.n_modes)
        return np.sqrt(gaps.min(axis=(1, 2))) / self.fit.level

    def _exchange(self) -> None:
        """Let modes exchange the coefficients of sparse regressors, while that helps."""
        sparse = [p.is_clustered and len(p.sparse_regressors[0]) > 0 for p in self.batch.problems]
        active = np.array(sparse) & (self.n_modes > 1)
        for _ in range(self.n_modes * self.objective.shape[-1]):
            if not active.any():
                break
            theta, before = self.objective.theta(self.best), self.cost
            starts = exchange_starts(self.batch, theta, self.n_modes, self.width, self.rng)
            self._race(self.objective.start(Guess(starts, self.fit.level[:, None, None])), active)
            active &= self.cost < before - _WORTHWHILE / self.batch.sample.count

    def _mend_once(self, active: np.ndarray) -> np.ndarray:
        """Split a mode that stands for two, or adopt the outliers' line; return the gains."""
        before, theta = self.cost, self.objective.theta(self.best)
        if self.n_modes > 1 and active.any() and (due := active & self.split.evident).any():
            self._race(self.objective.start(split_starts(theta, self.n_modes, self.split)), due)
        due = active & (self.fit.unexplained > _MANY_UNEXPLAINED)
        if not self._lines_lead and due.any():
            theta = self.objective.theta(self.best)
            guess = stray_line_starts(self.batch, theta, self.n_modes, self.fit.level)
            self._race(self.objective.start(guess), due)
        return before - self.cost

    def _swap_once(self, active: np.ndarray) -> np.ndarray:
        """Race one round of swaps, and return each problem's gain per row."""
        slots, starts = np.arange(self.objective.shape[0]), np.arange(self.width)[:, None]
        dropped = slots == starts % self.n_modes
        # Two modes that share their rows badly can only be mended together.
        second = self.rng.integers(self.n_modes, size=(self.width, 1))
        dropped |= (slots == second) & (starts >= max(self.n_modes, self.width * 3 // 4))
        before = self.cost
        self._rebuild(self.best, self.fit, (slots < self.n_modes) & ~dropped, active)
        return before - self.cost

    def _release(self, active: np.ndarray) -> None:
        """Swap under the full objective, for a mode that is too unlike the others for the guide.

        Such a mode must gain decisively, or it may only be soaking up outliers.
        """
        if not active.any():
            return
        guide, cost, self.guide, released = self.guide, self.cost, self.objective, active
        self.cost = np.where(active, np.inf, cost)
        self._final(self.best[:, None], active[:, None])
        for _ in range(self.n_modes):
            if not (active := self._decisively(self._swap_once, active)).any():
                break
        # A mode far louder than the others rules the plain linear fit, about which outliers
        # scatter. It then gains next to nothing by being a mode, and a slice of it as much.
        sliced = self.fit.smallest_share < _SLICE * self.fit.unexplained
        if (sliced := sliced & [p.is_nearly_linear for p in self.batch.problems]).any():
            count = self.batch.sample.count
            price = (self.objective.shape[-1] + 2) * np.log(count) / (2 * count)
            self._decisively(self._adopt_once, sliced & released, -price)
        self.guide = guide

    def _decisively(
        self, move: Callable[[np.ndarray], Any], active: np.ndarray, gain: Any = _DECISIVE
    ) -> np.ndarray:
        """Make a move where it gains this much per row, and return where that was."""
        cost = self.cost
        self.cost = needed = cost - gain
        move(active)
        moved = self.cost < needed
        self.cost = np.where(moved, self.cost, cost)
        return moved

    def _adopt_once(self, active: np.ndarray) -> None:
        """Replace each mode in turn by a broad one, which is the plain linear fit."""
        replaced = np.eye(self.n_modes, self.objective.shape[0], dtype=bool)
        theta = self.objective.theta(self.best)[:, None] * ~replaced[..., None, None]
        level = np.where(replaced, 1, self.fit.level[:, None, None])
        worthy = active[:, None].repeat(self.n_modes, axis=1)
        self._final(self.objective.start(Guess(theta, level)), worthy)

    def _rebuild(
        self, point: np.ndarray, fit: Misfit, kept: np.ndarray, active: np.ndarray
    ) -> None:
        theta = self.objective.theta(point)
        guess = swap_starts(self.batch, theta, fit, kept, self.n_modes, self.rng)
        self._race(self.objective.start(guess), active)

    def _race(self, points: np.ndarray, active: np.ndarray) -> None:
        """Run all starts briefly, and the best few that differ from one another to the end."""
        run = self.optimizer.descend(
            self.guide.for_race(),
            self.batch.sample,
            points,
            _RACE_STEPS * active[:, None],
            10 * _SEARCH_TOLERANCE,
        )
        self.raced.append(run)
        each, cost = np.arange(len(points)), run.cost
        leader = run.point[each, cost.argmin(axis=1)]
        fit = self._misfit(leader, self.n_modes)
        # Modes that look alike may yet differ at a few far rows, which the cost then shows.
        no_better = cost > (self.cost - _WORTHWHILE / self.batch.sample.count)[:, None]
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
            _SEARCH_TOLERANCE,
        )
        winner = np.arange(len(points)), run.cost.argmin(axis=1)
        better = run.cost[winner] < self.cost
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
