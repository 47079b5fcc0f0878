"""Coordinate search, from values of the cost alone.

A step probes both ways along every coordinate and puts a parabola through each triple. Then it
tries the best probe, the move to all the parabolas' minima, and that move added to the last one,
which follows a valley that no coordinate does.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.descent import Run
from jaxswitch.engine.rows import Rows
from jaxswitch.optimizers.surface import ROUNDING, Patient, Surface
from jaxswitch.pytrees import pytree

# Multiples of the parabolas' move, and of the last step.
_MOVES = np.array([[0.1, 0], [0.4, 0], [1, 0], [2.5, 0], [0.5, 1], [1, 0.5], [1, 2]])
_REACH = 4.0  # In spacings: how far a parabola is trusted, and how fast a spacing grows.
_CLOSING = 64.0  # The most by which one step lowers the rise that the probes aim for.
_LEAST_RISE = 30 * ROUNDING


class _Memory(NamedTuple):
    spacing: Array  # Of the probes along each coordinate.
    rise: Any  # How much a probe should raise the cost.
    last: Array  # The last step.


@pytree
class Coordinate(Patient):
    """A pattern search whose probes draw closer as its gains shrink."""

    effort = 2
    max_parameters = 256

    def begin(self, objective: Any, point: Array) -> _Memory:
        return _Memory(0.05 * (1 + jnp.abs(point)), np.float64(0.1), jnp.zeros_like(point))

    def step(self, objective: Any, rows: Rows, run: Run, memory: _Memory) -> tuple[Run, _Memory]:
        assert isinstance(objective, Surface)
        point, spacing = objective.confine(run.point, rows), memory.spacing
        offsets = jnp.concatenate(
            [jnp.zeros((1, len(point))), jnp.diag(spacing), -jnp.diag(spacing)]
        )
        costs = objective.values(point + offsets, rows)
        # Parabolas suit the mean cost better than its logarithm.
        up, down = jnp.expm1(2 * jnp.minimum(costs[1:] - costs[0], 20)).reshape(2, -1) / 2
        bend = jnp.maximum(up + down, jnp.abs(up - down) / (2 * _REACH)) + ROUNDING / 100
        move = spacing * (down - up) / (2 * bend)

        steps = jnp.vstack([_MOVES @ jnp.stack([move, memory.last]), offsets[costs.argmin()]])
        stiffness = bend / spacing**2
        trials = jax.vmap(lambda step: objective.confine(point + step, rows, stiffness))(steps)
        results = objective.values(trials, rows)
        cost = jnp.minimum(results.min(), costs[0])
        best = jnp.where(cost < costs[0], trials[results.argmin()], point)

        gain = jnp.nan_to_num(costs[0] - cost)
        rise = jnp.maximum(jnp.clip(gain, memory.rise / _CLOSING, 1), _LEAST_RISE)
        spacing *= jnp.clip(jnp.nan_to_num(jnp.sqrt(rise / bend)), _REACH**-2, _REACH)
        size = 1 + jnp.abs(best)
        spacing = jnp.clip(spacing, 4 * float(jnp.finfo(rows.values.dtype).eps) * size, size)
        remaining = jnp.where(rise > _LEAST_RISE, rise, gain * (gain > ROUNDING))
        return Run(best, cost, remaining), _Memory(spacing, rise, best - point)
