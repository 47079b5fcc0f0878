"""The coordinates of a model whose law cannot know the next mode, and its expected run."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.dynamics.linear import lags
from jaxswitch.dynamics.prediction import mean_mode
from jaxswitch.dynamics.recursion import expected_run
from jaxswitch.dynamics.simulation import first_chances
from jaxswitch.engine.kernels import kernel
from jaxswitch.engine.problem import Problem
from jaxswitch.model import Model
from jaxswitch.pytrees import pytree
from jaxswitch.refinement.coordinates import Coordinates, Trajectory, stride
from jaxswitch.refinement.shooting import Shots, Stretch


@pytree
class Averaged(Coordinates):
    """The expected output is tuned, and the law is held.

    All the modes make the same move. The expected output hardly depends on their differences, so
    moving those would spoil the modes for next to no gain.

    Attributes:
        modes: The parameters that are run. For a law with no memory, that is the mean mode alone.
        transition: Between those modes.
        start: Their probabilities at a restart.
    """

    modes: Any
    transition: Any
    start: Any

    @classmethod
    def of(cls, model: Model, problem: Problem) -> Self:
        """Set the coordinates up on a problem's rows."""
        theta, mean = model.coefficients, mean_mode(model)
        if mean is None:
            chain = theta, model.switching.transition, first_chances(model, problem.data)
        else:
            chain = mean[None], np.ones((1, 1)), np.ones(1)
        return cls(theta, stride(problem), lags(model.layout), *chain)

    @property
    def size(self) -> int:
        return self.theta[0].size

    def coefficients(self, move: np.ndarray) -> np.ndarray:
        return self.theta + self._change(move)

    def run(self, move: np.ndarray, shots: Shots) -> list[Trajectory]:
        return [_ExpectedRun(self, move, each.padded(shots.x.shape[1])) for each in shots.stretches]

    def errors(self, move: Array, stretch: Stretch) -> Array:
        """Return the weighted errors of the expected run as one vector."""
        theta, x = self.modes + self._change(move), jnp.transpose(stretch.x)
        y = expected_run(theta, x, stretch.age == 0, self.na, self.transition, self.start)
        return ((y.T - stretch.y) * stretch.weight).ravel()

    def _change(self, move: Any) -> Any:
        return (move.reshape(*self.theta.shape[1:], 1) * self.stride).sum(axis=-2)


class _ExpectedRun(NamedTuple):
    """A `Trajectory`, which JAX differentiates."""

    coordinates: Averaged
    move: np.ndarray
    stretch: Stretch

    def cost(self) -> float:
        return float(_cost(*self))

    def gradient(self) -> np.ndarray:
        return np.array(_gradient(*self))

    def products(self) -> np.ndarray:
        return np.array(_products(*self))


@kernel
def _cost(coordinates: Averaged, move: Array, stretch: Stretch) -> Array:
    return jnp.square(coordinates.errors(move, stretch)).sum()


@kernel
def _gradient(coordinates: Averaged, move: Array, stretch: Stretch) -> Array:
    errors, pull_back = jax.vjp(lambda at: coordinates.errors(at, stretch), move)
    return pull_back(errors)[0]


@kernel
def _products(coordinates: Averaged, move: Array, stretch: Stretch) -> Array:
    twice = jax.jacfwd(lambda at: (coordinates.errors(at, stretch),) * 2, has_aux=True)
    both = jnp.column_stack(twice(move))
    return both.T @ both
