"""Search for one mode, then two, and so on, with as much effort as each count deserves.

The choice is made where one more mode stops paying its price, so the counts there get a full
search. Those far below it go without swaps, and those above it get a glance, which becomes a full
search if it pays after all.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxswitch.engine.descent import Guess
from jaxswitch.engine.search import Search
from jaxswitch.engine.starts import fresh_starts

# From a count and a number of rows, the gain per row that its last mode could make on noise alone.
Price = Callable[[int, np.ndarray], Any]

# Each width of a race compiles anew, so there are two: this one, and one for many modes.
_WIDTH, _FEW_MODES = 8, 6
_GLANCE_STEPS, _GLANCE_TOLERANCE = 12, 1e-4
_GLANCE_LEVEL, _NEW_SHARE = 0.3, 0.1
_DECISIVE = 0.03  # A gain per row.


def search_in_turn(
    searches: Sequence[Search], price: Price, restarts: int | None, seed: int
) -> Iterator[tuple[Search, bool]]:
    """Run the searches for 1, 2, … modes on their samples, each afresh and from the one below.

    Args:
        searches: One for each count, not yet begun.
        price: What a mode must gain.
        restarts: The user's number of fresh starts, which every count then gets; or None.
        seed: Chooses the starts of the glances.

    Yields:
        Each search once it is ready to finish, and whether it was more than a glance.
    """
    most, least, wanted, lines = len(searches), np.inf, True, None
    unswapped: list[Search] = []
    for below, search in itertools.pairwise([searches[0], *searches]):
        n = search.n_modes
        search.width = min(search.width, _WIDTH if n <= _FEW_MODES else 4 * math.ceil(most / 3))
        needed = price(n, search.batch.sample.count)
        if not wanted:
            lines = _spare_lines(search, seed) if lines is None else lines
            _glance(search, below, lines)
        searched = wanted or bool(np.any(least - search.cost > needed))
        if searched:
            search.restart(restarts)
        if searched and n > 1:
            search.grow(below.best)
        if n < most and np.all(least - search.cost > needed + _DECISIVE):
            unswapped.append(search)
        elif searched:
            _swap_downwards(unswapped)
            yield from ((each, True) for each in unswapped)
            if unswapped and np.any(least - below.cost > _DECISIVE):
                search.grow(below.best)
            least, unswapped = np.minimum(least, below.cost), []
            search.swap()
        if not unswapped:
            yield search, searched
        wanted = restarts is not None or bool(np.any(least - search.cost > needed))
        least = np.minimum(least, search.cost)


def _swap_downwards(searches: Sequence[Search]) -> None:
    """Swap the last two, and any before them until one proves to have been no poor fit.

    A count may have gained decisively only because the fit below it was stuck.
    """
    for depth, search in enumerate(reversed(searches)):
        before = search.cost
        search.swap()
        if depth and np.all(before - search.cost < _DECISIVE):
            break


def _spare_lines(search: Search, seed: int) -> np.ndarray:
    """Fresh starts with every mode, (problems, starts, modes, outputs, regressors).

    Their lines are chosen greedily, so the first n of each make a start for n modes.
    """
    shape, rng = search.objective.shape, np.random.default_rng([seed, 3])
    return fresh_starts(search.batch, shape, shape[0], _WIDTH, rng).theta


def _glance(search: Search, below: Search, lines: np.ndarray) -> None:
    """Take a few steps from one fresh start, and from the fit below with a line added."""
    n, objective, batch = search.n_modes, search.objective, search.batch
    slots = np.arange(objective.shape[0])
    fresh = lines[:, n % _WIDTH] * (slots < n)[:, None, None]
    theta = objective.theta(below.best)
    grown = Guess(
        np.where((slots == n - 1)[:, None, None], fresh, theta),
        below.fit.level[:, None],
        np.where(slots == n - 1, _NEW_SHARE, 1),
    )
    starts = np.stack([objective.start(each) for each in (Guess(fresh, _GLANCE_LEVEL), grown)], 1)
    run = search.optimizer.descend(
        search.guide, batch.sample, starts, _GLANCE_STEPS, _GLANCE_TOLERANCE
    )
    winner = np.arange(len(batch)), run.cost.argmin(axis=1)
    search.best, search.cost = run.point[winner], run.cost[winner]
    search.raced.append(run)
