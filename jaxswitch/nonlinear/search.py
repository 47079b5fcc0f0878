"""Search from the user's random parameters: race them, swap modes while that helps, and polish.

The linear search draws its modes through rows. Here only `init` can propose one.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jaxswitch.engine.descent import Objective, Optimizer
from jaxswitch.engine.polish import Found, polish
from jaxswitch.engine.problem import Batch
from jaxswitch.optimizers import Annealed

WIDTH = 32
_RACE_STEPS, _FINAL_STEPS, _FINALISTS = 20, 100, 4
_TOLERANCE = 1e-5
_PATIENCE = 2
# Costs per row this close count as one minimum.
_SAME = 1e-3


def search(
    batch: Batch,
    objective: Objective,
    optimizer: Optimizer,
    restarts: int,
    draw: Callable[[], np.ndarray],
    rng: np.random.Generator,
) -> Found:
    """Minimise the objective of a batch of one problem.

    Args:
        batch: The rows.
        objective: With a leading axis of one on each leaf.
        optimizer: Takes the starts downhill.
        restarts: How many fresh starts to race.
        draw: Returns fresh parameters, (WIDTH, modes, parameters).
        rng: Chooses the modes that are kept.
    """
    costs = []

    def race(starts: np.ndarray) -> tuple[np.ndarray, float]:
        points = starts.reshape(1, len(starts), -1)
        run = optimizer.descend(objective, batch.sample, points, _RACE_STEPS, 10 * _TOLERANCE)
        leaders = np.argsort(run.cost[0])[:_FINALISTS]
        points = run.point[:, leaders]
        final = optimizer.descend(objective, batch.sample, points, _FINAL_STEPS, _TOLERANCE)
        costs.extend([*np.delete(run.cost[0], leaders), *final.cost[0]])
        return final.point[0, final.cost.argmin()].reshape(starts.shape[1:]), final.cost.min()

    best, cost = race(np.vstack([draw() for _ in range(0, restarts, WIDTH)])[:restarts])
    n_modes, fruitless = len(best), 0
    for _ in range(4 * n_modes + _PATIENCE):
        # A new mode is either fresh, or a neighbour of one that may be serving two.
        fresh, share = draw(), rng.choice([1, 1, 0.3, 0.05], (WIDTH, 1, 1))
        fresh = share * fresh + (1 - share) * best[rng.integers(n_modes, size=(WIDTH, n_modes))]
        dropped = np.arange(n_modes) == np.arange(WIDTH)[:, None] % n_modes
        # Two modes that have crossed over can only be mended together.
        dropped |= rng.random((WIDTH, n_modes)) < 0.5 / n_modes
        rival, rival_cost = race(np.where(dropped[..., None], fresh, best))
        fruitless = 0 if rival_cost < cost - _SAME else fruitless + 1
        if rival_cost < cost:
            best, cost = rival, rival_cost
        if fruitless == _PATIENCE:
            break

    optimizer = optimizer.cooled() if isinstance(optimizer, Annealed) else optimizer
    (found,) = polish(batch, objective, optimizer, best.reshape(1, -1))
    return found._replace(n_starts=len(costs), n_agreed=int((np.array(costs) < cost + _SAME).sum()))
