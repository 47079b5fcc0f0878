"""Bounds on the parameters, and the nearest point within them.

A box in the user's units is a slanted one in conditioned coordinates. Clipping would not find its
nearest point, so a small quadratic program does.
"""

from __future__ import annotations

from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.conditioning import Conditioning
from jaxswitch.engine.kernels import kernel
from jaxswitch.engine.least_squares import solve
from jaxswitch.pytrees import pytree

_BLOCK_PIVOTS = 6
# A parameter this near a bound, in units of the plain linear fit's error, is on it.
_EDGE = 1e-9


@pytree
class Box:
    """The conditioned `theta` for which `origin + unit * (theta @ axes)` lies within the bounds.

    Attributes:
        lower: In the user's units, (modes, outputs, regressors); may be infinite.
        upper: Likewise.
        origin: The user's parameters at the conditioned zero, (outputs, regressors).
        unit: The change in each of them that moves a prediction by about one, likewise.
        axes: (regressors, regressors).
        inverse: The inverse of `axes`.
    """

    lower: Any
    upper: Any
    origin: Any
    unit: Any
    axes: Any
    inverse: Any

    @classmethod
    def of(cls, conditioning: Conditioning, lower: np.ndarray, upper: np.ndarray) -> Box:
        """Restate the user's bounds for one problem."""
        size = np.hypot.reduce(conditioning.colourer, axis=1)
        size = np.where(size > 0, size, 1.0)
        # No row feels a direction that the whitener drops, but it may lead into the box.
        axes, unfelt = conditioning.whitener * size, conditioning.dependent * size
        axes[~axes.any(axis=1)] = unfelt / np.abs(unfelt).max(axis=1, keepdims=True)
        unit = conditioning.scale[:, None] / size
        return cls(lower, upper, conditioning.reference, unit, axes, np.linalg.inv(axes))

    @classmethod
    def upright(cls, lower: np.ndarray, upper: np.ndarray) -> Box:
        """Bound parameters that are not conditioned."""
        identity, shape = np.eye(lower.shape[-1]), lower.shape[1:]
        return cls(lower, upper, np.zeros(shape), np.ones(shape), identity, identity)

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        """Convert parameters in the box, and put those within rounding of a bound exactly on it."""
        user, slack = self.origin + self.unit * (theta @ self.axes), _EDGE * self.unit
        user = np.where(user <= self.lower + slack, self.lower, user)
        return np.where(user >= self.upper - slack, self.upper, user)

    def from_user(self, user: np.ndarray) -> np.ndarray:
        """Convert the user's parameters, (..., modes, outputs, regressors)."""
        return (user - self.origin) / self.unit @ self.inverse

    def is_met(self, user: np.ndarray) -> np.ndarray:
        """Which of the user's parameters lie on a bound. Those that equal bounds fix do not."""
        return ((user == self.lower) | (user == self.upper)) & (self.lower < self.upper)

    def entered(self, theta: np.ndarray) -> np.ndarray:
        """Return the nearest point of the box, on the host. An extrapolation may have left it."""
        return np.asarray(_nearest(self, theta))

    def matched(self, theta: np.ndarray) -> np.ndarray:
        """Order the modes of each start so that each lies nearest to its own bounds.

        The box's fields and `theta` count the problems first.
        """
        if (self.lower == self.lower[:, :1]).all() and (self.upper == self.upper[:, :1]).all():
            return theta
        from scipy.optimize import linear_sum_assignment

        starts = theta.reshape(len(theta), -1, *theta.shape[-3:]).copy()
        for problem, start in np.ndindex(starts.shape[:2]):
            box, modes = jax.tree.map(itemgetter(problem), self), starts[problem, start]
            user = box.origin + box.unit * (modes @ box.axes)
            beyond = (user - np.clip(user, box.lower[:, None], box.upper[:, None])) / box.unit
            distance = np.fmin(np.square(beyond).sum(axis=(2, 3)), 1e100)
            modes[:] = modes[linear_sum_assignment(distance - _EDGE * np.eye(len(modes)))[1]]
        return starts.reshape(theta.shape)

    def nearest(self, theta: Array, metric: Array, wide: bool) -> Array:
        """Return the point of the box with the least dᵀ metric d, where d is its offset.

        This is block principal pivoting: guess which bounds are met, solve for the other
        parameters, and correct the guess. Correcting one bound at a time cannot cycle.

        Args:
            theta: (modes, outputs, regressors).
            metric: Positive definite; broadcasts to (modes, outputs, regressors, regressors).
            wide: As in `Rows`.
        """
        p, position = theta.shape[-1], theta @ self.axes
        low = (self.lower - self.origin) / self.unit - position
        high = (self.upper - self.origin) / self.unit - position
        form = self.inverse @ metric @ self.inverse.T
        # Weighted float32 sums are not quite symmetric, and the pivoting would cycle on that.
        form = form + form.mT
        form = form / form.max(axis=(-2, -1), keepdims=True)

        def pivot(state: tuple[Any, Any, Any, Any]) -> tuple[Any, Any, Any, Any]:
            count, side, _, _ = state
            free = side == 0
            held = jnp.where(free, 0, jnp.where(side < 0, low, high))
            system = jnp.where(free[..., None] & free[..., None, :], form, jnp.eye(p))
            pull = -(form * held[..., None, :]).sum(axis=-1) * free
            equations = jnp.concatenate([system, pull[..., None, :]], axis=-2)
            offset = held + solve(equations, np.dtype(float), wide)
            released = side * (form * offset[..., None, :]).sum(axis=-1) > 0
            crossed = 1.0 * (offset > high + 1e-12) - (offset < low - 1e-12)
            better = jnp.where(free, crossed, jnp.where(released, 0, side))
            wrong = better != side
            chosen = (count < _BLOCK_PIVOTS) | (jnp.arange(p) == wrong.argmax(-1, keepdims=True))
            return count + 1, jnp.where(chosen, better, side), offset, wrong.any()

        side = 1.0 * (high < 0) - (low > 0)
        _, _, offset, _ = jax.lax.while_loop(
            lambda state: state[3] & (state[0] < _BLOCK_PIVOTS + 8 * p),
            pivot,
            (jnp.zeros(()), side, jnp.zeros(theta.shape), side.any()),
        )
        return theta + jnp.clip(offset, low, high) @ self.inverse


@kernel
def _nearest(box: Box, theta: Array) -> Array:
    return box.nearest(theta, jnp.eye(theta.shape[-1]), wide=False)
