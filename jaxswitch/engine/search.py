"""The restart driver: which starts are raced, in what order, and when to stop."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from jaxswitch.engine.descent import Guess, Objective, Optimizer, compiling
from jaxswitch.engine.moments import moment_starts, split_starts, stray_line
from jaxswitch.engine.pivots import Pivots
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.race import Race
from jaxswitch.engine.starts import (
    Misfit,
    fresh_starts,
    replacing_each,
    swap_starts,
)

_FEW_REGRESSORS = 6  # With more, starts from moments are both better and cheaper than lines.
_COINCIDING = 1.5  # In noise levels.
_MOST_PATIENCE = 36
_MANY_UNEXPLAINED, _DECISIVE, _SLICE = 0.03, 0.03, 0.1


class Search(Race):
    """A search for each problem's best point on its sample.

    Call `offer`, `restart`, `grow` and `swap` in any order, and then `finish`.

    Args:
        seed: Chooses the starts. Each problem gets the same fresh ones, whatever batch it is in.
    """

    def __init__(self, batch: Batch, objective: Objective, optimizer: Optimizer, seed: int) -> None:
        super().__init__(batch, objective, optimizer)
        self.width = 8 * math.ceil(objective.shape[0] / 4) if objective.shape[0] > 1 else 4
        self.rng = np.random.default_rng([seed, 1])
        self._lines_lead = int(objective.shape[-1] <= _FEW_REGRESSORS)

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
        if scouts < wanted and (active := ~self.beyond_doubt()).any():
            self._race(np.stack(list(islice(fresh, wanted - scouts)), axis=1), active)

    def swap(self) -> None:
        """Replace modes by new lines until that stops helping."""
        self._exchange()
        fruitless, rounds = np.zeros(len(self.batch)), len(self.raced)
        for _ in range(2 * self.n_modes + _MOST_PATIENCE):
            fit = self.fit
            # Among many outliers few lines are any good, so one fruitless round proves little.
            # Nor does it while two modes coincide, which is how a fit that lacks a rare one looks.
            least = np.where(self.separation < _COINCIDING, 2, 1)
            active = fruitless < np.maximum(least, np.floor(_MOST_PATIENCE * fit.unexplained**2))
            active &= ~self.beyond_doubt()
            if not active.any():
                break
            gained = self._mend_once(active & (fruitless == 0)) > self.worthwhile
            if (active & ~gained).any():
                gained |= self._swap_once(active & ~gained) > self.worthwhile
            fruitless = np.where(gained, 0, fruitless + 1)
        if len(self.raced) > rounds:
            self._exchange()
        if self.guide is not self.objective:
            self._release((self.fit.unexplained > _MANY_UNEXPLAINED) & ~self.beyond_doubt())

    def grow(self, point: np.ndarray) -> None:
        """Race starts that add one mode to each problem's fit with a mode fewer."""
        kept = np.tile(np.arange(self.objective.shape[0]) < self.n_modes - 1, (self.width, 1))
        fit = self._misfit(point, self.n_modes - 1)
        self._rebuild(point, fit, kept, np.ones(len(self.batch), bool))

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

    def _exchange(self) -> None:
        """Mend the coefficients of sparse and binary regressors, while that helps."""
        active = np.array([self.n_modes > 1 and each.is_clustered for each in self.batch.problems])
        if not active.any():
            return
        with np.errstate(over="ignore", invalid="ignore"):
            pivots = [Pivots(problem) for problem in self.batch.problems]
        binary = ~self.beyond_doubt() & [each.binary.any() for each in pivots]
        active &= binary | [each.sparse.any() for each in pivots]
        for _ in range(self.n_modes * self.objective.shape[-1]):
            if not active.any():
                break
            pairs, before = zip(pivots, self.objective.theta(self.best), strict=True), self.cost
            given = self.n_modes, self.width, self.rng
            with np.errstate(over="ignore", invalid="ignore"):
                starts = np.stack([each.starts(theta, *given) for each, theta in pairs])
            self._race(self.objective.start(Guess(starts, self.fit.level[:, None, None])), active)
            active &= self.cost < before - self.worthwhile

    def _mend_once(self, active: np.ndarray) -> np.ndarray:
        """Split a mode that stands for two, or adopt the outliers' line; return the gains."""
        before, theta = self.cost, self.objective.theta(self.best)
        if self.n_modes > 1 and active.any() and (due := active & self.split.evident).any():
            self._race(self.objective.start(split_starts(theta, self.n_modes, self.split)), due)
        due = active & (self.fit.unexplained * self.batch.sample.count > 2 * theta.shape[-1])
        if not self._lines_lead and due.any():
            self._adopt_strays(due)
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
        guide, self.guide = self.guide, self.objective
        self.cost = np.where(active, np.inf, self.cost)
        self._final(self.best[:, None], active[:, None])
        self._if_it_gains(self._asked_of_strays(), self._adopt_strays, active)
        for _ in range(self.n_modes):
            if not (active := self._if_it_gains(_DECISIVE, self._swap_once, active)).any():
                break
        self.guide = guide

    def _if_it_gains(
        self, gain: Any, move: Callable[[np.ndarray], Any], active: np.ndarray
    ) -> np.ndarray:
        """Make a move where it gains this much per row, and return where that was."""
        cost = self.cost
        self.cost = needed = cost - gain
        move(active)
        moved = self.cost < needed
        self.cost = np.where(moved, self.cost, cost)
        return moved

    def _adopt_strays(self, active: np.ndarray) -> None:
        """Replace each mode in turn by the line that the most unexplained rows follow."""
        theta, level = self.objective.theta(self.best), self.fit.level
        line = stray_line(self.batch, theta[:, : self.n_modes], level)
        self._race(self.objective.start(replacing_each(theta, level, self.n_modes, *line)), active)

    def _asked_of_strays(self) -> np.ndarray:
        """What their line must gain per row to become a mode: usually `_DECISIVE`.

        But a mode far louder than the others rules the plain linear fit, about which outliers
        scatter. It then gains next to nothing by being a mode, and a thin slice of it gains as
        much by chance. In place of such a slice, the line may even lose a mode's price by BIC.
        """
        sliced = self.fit.smallest_share < _SLICE * self.fit.unexplained
        if sliced.any():
            sliced &= [problem.is_nearly_linear for problem in self.batch.problems]
        count, size = self.batch.sample.count, self.objective.shape[-1] + 2
        return np.where(sliced, -size * np.log(count) / (2 * count), _DECISIVE)

    def _rebuild(
        self, point: np.ndarray, fit: Misfit, kept: np.ndarray, active: np.ndarray
    ) -> None:
        theta = self.objective.theta(point)
        guess = swap_starts(self.batch, theta, fit, kept, self.n_modes, self.rng)
        self._race(self.objective.start(guess), active)
