"""Fit one mode, then two, and so on, with one compiled program for all the counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Generic

import numpy as np

from jaxswitch.engine.descent import AnyObjective, stack
from jaxswitch.engine.polish import Found, polish
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.search import Search
from jaxswitch.estimators.estimate import Settings
from jaxswitch.selection.effort import Price, search_in_turn

# Fits with too many modes crawl, so each count gets about this many row visits on all the rows.
_VISITS, _MOST_STEPS = 2**19, 40
_HASTE = 8  # A count that cannot win gets this many times fewer.


class Ladder(Generic[AnyObjective]):
    """The best fits of a batch of problems, for each number of modes.

    Args:
        batch: The problems.
        objectives: One for each problem, with room for `settings.n_modes` modes.
        settings: How to search.

    Attributes:
        rungs: `rungs[n - 1][i]` is problem i's fit with n modes. Its cost is over all the rows.
    """

    def __init__(
        self, batch: Batch, objectives: Sequence[AnyObjective], settings: Settings
    ) -> None:
        self.batch, self.objectives, self.settings = batch, objectives, settings
        self.rungs: list[list[Found]] = []
        self._polished: set[tuple[int, int]] = set()

    def objective(self, index: int, n_modes: int) -> AnyObjective:
        """Return one problem's objective with all but `n_modes` modes masked."""
        return replace(self.objectives[index], n_modes=n_modes)

    def climb(
        self, price: Price, passes: int, tick: Callable[[int], None], kind: type[Search] = Search
    ) -> None:
        """Fit each count, and score it on all the rows.

        Args:
            price: What a mode must gain. Counts past the last that does get a shorter search.
            passes: How many passes over all the rows a count that may win is allowed, however
                long the data.
            tick: Is told how many fits have just been made.
            kind: The search that suits the objectives.
        """
        batch, settings = self.batch, self.settings
        affordable = _MOST_STEPS if batch.placement.wide else _VISITS // batch.rows.count.max()
        steps = int(np.clip(affordable, passes, _MOST_STEPS))
        searches = [
            kind(batch, self._stacked([n] * len(batch)), settings.optimizer, settings.seed)
            for n in range(1, settings.n_modes + 1)
        ]
        least, paid = np.inf, True
        for search, searched in search_in_turn(searches, price, settings.restarts, settings.seed):
            self.rungs.append(search.finish(steps if searched or paid else -(-steps // _HASTE)))
            # A long record can pay for a mode that its sample cannot.
            cost = np.array([fit.cost for fit in self.rungs[-1]])
            paid = any(least - cost > price(search.n_modes, batch.rows.count))
            least = np.minimum(least, cost)
            tick(len(batch))

    def finish(self, counts: Sequence[int]) -> list[int]:
        """Take each problem's fit with its given count to the end, and return whose had to move."""
        fits = [self.rungs[n - 1][index] for index, n in enumerate(counts)]
        due = [
            index
            for index, n in enumerate(counts)
            if not fits[index].converged and (n, index) not in self._polished
        ]
        if due:
            points = np.stack([fit.point for fit in fits])
            found = polish(self.batch, self._stacked(counts), self.settings.optimizer, points)
            for index in due:
                self._polished.add((counts[index], index))
                self.rungs[counts[index] - 1][index] = found[index]._replace(
                    n_starts=fits[index].n_starts, n_agreed=fits[index].n_agreed
                )
        return due

    def only(self, index: int) -> Ladder[AnyObjective]:
        """Return one of the problems as a ladder of its own."""
        ladder = Ladder(self.batch.only(index), [self.objectives[index]], self.settings)
        ladder.rungs = [[rung[index]] for rung in self.rungs]
        return ladder

    def _stacked(self, counts: Sequence[int]) -> AnyObjective:
        return stack([self.objective(index, n) for index, n in enumerate(counts)])
