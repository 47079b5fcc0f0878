"""The driver of multilevel coordinate search: sweeps, local searches and when to stop."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxswitch.checks import whole_number
from jaxswitch.optimizers.mcs.basket import Basket
from jaxswitch.optimizers.mcs.objective import WORST, Objective
from jaxswitch.optimizers.mcs.tree import Tree

_EDGE = 1e-9


class Result(NamedTuple):
    """The outcome of `minimize`.

    Attributes:
        x: The best point evaluated, (dimensions,).
        cost: Its cost.
        evaluations: How many points were evaluated.
        converged: Whether the search ended because it had stopped improving, and not because
            its evaluations were spent. This is no proof that the minimum is global.
        on_edge: Whether a coordinate of `x` lies on a bound, so that a wider box may hold a
            lower cost. Coordinates with equal bounds do not count.
    """

    x: np.ndarray
    cost: float
    evaluations: int
    converged: bool
    on_edge: bool


def minimize(
    costs: Callable[[np.ndarray], ArrayLike],
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    start: ArrayLike | None = None,
    levels: int | None = None,
    patience: int | None = None,
    max_evaluations: int | None = None,
    tolerance: float = 1e-7,
) -> Result:
    """Look for the global minimum of a function over a box, from its values alone.

    The search is deterministic, and evaluates no point outside the box. Below, n is the number
    of coordinates that are free to move.

    Args:
        costs: Maps float64 points (points, dimensions) to their costs (points,). The number of
            points varies from call to call. NaN counts as worse than any number.
        lower: Finite lower bounds, (dimensions,).
        upper: Finite upper bounds, (dimensions,). Equal bounds hold a coordinate fixed.
        start: A point of the box for the initialisation list; by default its centre. The result
            is never worse than this point.
        levels: The level at which a box counts as small; by default 5n + 10.
        patience: Stop after this many sweeps without a gain; by default 15n + 30.
        max_evaluations: Stop soon after this many points; by default 20 000 n. The step under
            way is completed.
        tolerance: A gain below this fraction of the cost's size is no gain. The default suits
            costs computed in float32.

    Returns:
        A `Result`.

    Raises:
        TypeError: If a limit is not a whole number.
        ValueError: If the box, the start or a limit is invalid, if `costs` returns the wrong
            shape, or if it is finite nowhere that was tried.
    """
    lower, upper, start = _checked_box(lower, upper, start)
    n = int((lower < upper).sum())
    levels = _limit("levels", levels, 5 * n + 10)
    patience = _limit("patience", patience, 15 * n + 30)
    max_evaluations = _limit("max_evaluations", max_evaluations, 20_000 * max(n, 1))
    if not 0 <= tolerance < 1:
        raise ValueError(f"tolerance must be at least 0 and below 1, got {tolerance}")

    objective = Objective(costs, lower, upper, max_evaluations)
    if n:
        _search(objective, start[objective.free], levels, patience, tolerance)
    else:
        objective(np.empty((1, 0)))
    if objective.best_cost >= WORST:
        raise ValueError(f"costs was NaN or infinite at all {objective.evaluations} points tried")
    x = objective.best_point
    room = np.minimum(x - lower, upper - x)[objective.free]
    on_edge = bool((room <= _EDGE * objective.width).any())
    return Result(x, objective.best_cost, objective.evaluations, not objective.exhausted, on_edge)


def _search(
    objective: Objective, start: np.ndarray, levels: int, patience: int, tolerance: float
) -> None:
    tree, basket = Tree(objective, start, levels), Basket(objective, tolerance)
    # Small boxes gather over as many sweeps as a box needs to pass all levels.
    sweeps, idle = min(levels, patience), 0
    while idle < patience and not objective.exhausted:
        before = objective.best_cost
        for _ in range(sweeps):
            if not objective.exhausted:
                tree.sweep()
        basket.offer(tree.take_finished())
        basket.search()
        improved = before - objective.best_cost > 100 * tolerance * abs(before)
        idle = 0 if improved else idle + sweeps


def _checked_box(
    lower: ArrayLike, upper: ArrayLike, start: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lower, upper = np.array(lower, np.float64), np.array(upper, np.float64)
    if lower.ndim != 1 or lower.shape != upper.shape or not lower.size:
        raise ValueError(
            f"lower and upper must be vectors of one length, got {lower.shape} and {upper.shape}"
        )
    if not (valid := np.isfinite(lower) & np.isfinite(upper) & (lower <= upper)).all():
        i = valid.argmin()
        raise ValueError(
            f"bounds must be finite with lower <= upper, but coordinate {i} has "
            f"lower {lower[i]} and upper {upper[i]}"
        )
    start = lower + (upper - lower) / 2 if start is None else np.array(start, np.float64)
    if start.shape != lower.shape:
        raise ValueError(f"start must have shape {lower.shape}, got {start.shape}")
    if not (inside := (lower <= start) & (start <= upper)).all():
        i = inside.argmin()
        raise ValueError(f"start[{i}] = {start[i]} lies outside [{lower[i]}, {upper[i]}]")
    # Bounds a few floats apart leave nothing to search between them.
    is_point = upper - lower < 16 * np.spacing(np.abs(start))
    return np.where(is_point, start, lower), np.where(is_point, start, upper), start


def _limit(name: str, value: int | None, default: int) -> int:
    return default if value is None else whole_number(name, value, least=1)
