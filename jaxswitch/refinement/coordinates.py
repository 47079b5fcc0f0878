"""A model as a function of a vector whose entries all matter about equally, and its free run."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from jaxswitch.dynamics.recursion import Lags
from jaxswitch.engine.problem import Problem
from jaxswitch.model import Model
from jaxswitch.pytrees import pytree, static
from jaxswitch.refinement.shooting import Shots


class Trajectory(Protocol):
    """The free run of one stretch. Its cost is a sum of squared terms."""

    def cost(self) -> float:
        """Return the cost."""

    def gradient(self) -> np.ndarray:
        """Return half its gradient in the move."""

    def products(self) -> np.ndarray:
        """Return AᵀA, where A is the terms' Jacobian with the terms as one more column."""


@pytree
class Coordinates:
    """Moves away from a model: zero is the model itself, and the modes' moves come first.

    Attributes:
        theta: The model's parameters, (modes, outputs, regressors).
        stride: The change in them for a unit move, (outputs, regressors, regressors). It changes
            the one-step predictions by about the error of a plain linear fit.
    """

    theta: Any
    stride: Any
    na: Lags = static()

    @property
    def size(self) -> int:
        """The length of a move."""
        return self.theta.size

    def coefficients(self, move: np.ndarray) -> np.ndarray:
        """Return the parameters after a move, in the user's units."""
        steps = move[: self.theta.size].reshape(*self.theta.shape, 1)
        return self.theta + (steps * self.stride).sum(axis=-2)

    def model(self, original: Model, move: np.ndarray) -> Model:
        """Return the model after a move, still with the original's noise and report."""
        return replace(original, coefficients=self.coefficients(move))

    def run(self, move: np.ndarray, shots: Shots) -> list[Trajectory]:
        """Run each of the stretches free."""
        raise NotImplementedError


def stride(problem: Problem) -> np.ndarray:
    """Return `Coordinates.stride` for a problem's rows."""
    return problem.conditioning.scale[:, None, None] * problem.conditioning.whitener
