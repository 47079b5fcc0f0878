"""Alternate between weighing the rows and refitting the modes: K-LinReg, reweighting, or EM.

Plain alternation crawls where modes overlap. Anderson's method extrapolates from the last few
steps, and an extrapolation that raises the cost is taken back.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.descent import Objective, Optimizer, Run
from jaxswitch.engine.least_squares import solve
from jaxswitch.engine.rows import Rows
from jaxswitch.optimizers.surface import ROUNDING
from jaxswitch.pytrees import pytree

_DEPTH = 4
_MODEST = 50  # A leap this much longer, in squares, than its promise is never taken unchecked.


class _Memory(NamedTuple):
    trial: Array  # The point to try next.
    share: Any  # The share of a plain step that led there, or 0 for an extrapolation.
    safe: Any  # Whether `trial` is a modest step from an accepted point.
    history: Any  # The last accepted points' (plain step, its end), newest first.


@pytree
class Alternating(Optimizer):
    """Accelerated alternation, for any objective. One step is one pass over the rows."""

    def begin(self, objective: Objective, point: Array) -> _Memory:
        return _Memory(point, np.float64(1), np.False_, np.zeros((_DEPTH + 1, 2, len(point))))

    def step(
        self, objective: Objective, rows: Rows, run: Run, memory: _Memory
    ) -> tuple[Run, _Memory]:
        cost, end, metric = objective.update(memory.trial, rows)
        plain = end - memory.trial
        trusted = (memory.share == 1) & objective.monotone
        length = jnp.square(metric * plain).sum()
        accepted = jnp.isfinite(cost + length) & ((cost <= run.cost + ROUNDING) | trusted)

        # Filling the history with one entry empties it, because only differences are used.
        newest = jnp.where(accepted, jnp.stack([plain, end]), memory.history[0])
        older = jnp.where(accepted & jnp.isfinite(run.cost), memory.history[:-1], newest)
        differences = newest - older
        scaled = jnp.concatenate([differences[:, 0], newest[:1]]) * metric
        equations = (scaled[:, None] * scaled[:-1]).sum(axis=-1)
        mix = solve(equations, np.dtype(np.float32), rows.wide)
        leap = plain - (mix[:, None] * differences[:, 1]).sum(axis=0)
        # Near a saddle the extrapolation points back at it, and the way out is a longer step.
        promise = (leap * plain * metric**2).sum()
        leap = jnp.where(promise > 0, leap, 2 * plain)

        share = jnp.where(accepted, 0, jnp.where(memory.share == 0, 1, memory.share / 2))
        share = jnp.where(accepted & ~jnp.isfinite(run.cost), 1, share)
        point = jnp.where(accepted, memory.trial, run.point)
        trial = point + jnp.where(accepted, leap, share * newest[0])
        modest = jnp.square(metric * leap).sum() <= _MODEST * jnp.maximum(promise, length)
        shrunk = run.remaining / jnp.where(share == 1, 1, 4)
        remaining = jnp.where(accepted, jnp.maximum(promise, length), shrunk)
        return (
            Run(point, jnp.where(accepted, cost, run.cost), remaining),
            _Memory(trial, share, accepted & modest, jnp.concatenate([newest[None], older])),
        )

    def settle(self, objective: Objective, run: Run, memory: _Memory) -> Run:
        # The last step is known and tiny, so it is taken without a pass to check it.
        known = memory.safe
        point = jnp.where(known & objective.smooth_entries(len(run.point)), memory.trial, run.point)
        return Run(point, run.cost - known * run.remaining / 2, run.remaining)
