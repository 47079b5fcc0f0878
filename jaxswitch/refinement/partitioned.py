"""The coordinates of a piecewise model: its modes, and its boundaries at a chosen width."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from jaxswitch.dynamics.linear import lags
from jaxswitch.engine.problem import Problem
from jaxswitch.model import Model
from jaxswitch.pytrees import pytree
from jaxswitch.refinement.blend import Blend, Blurred, Slopes, past_outputs
from jaxswitch.refinement.coordinates import Coordinates, Trajectory, stride
from jaxswitch.refinement.shooting import Shots
from jaxswitch.switching import Piecewise
from jaxswitch.switching.piecewise.features import Features

# A tuned gate is stored this sharp, so that its probabilities agree with its regions.
_STORED_SHARPNESS = 1e3


@pytree
class Partitioned(Coordinates):
    """For a piecewise law. Hard regions have no gradient, so the run blends modes near boundaries.

    Attributes:
        gate: The model's gate on the features, of unit length; (modes, features).
        turns: The change in it for a unit move, (features, features). These follow the
            standardised regressors. Along whitened ones a boundary could chase the noise between
            two nearly equal lags. With no rows here, the gate is held.
        features: Gives the features from `[x, 1]`.
        sharpness: The length that the gate is held at; a boundary's width is about its inverse.
    """

    gate: Any
    turns: Any
    features: Any
    sharpness: Any

    @classmethod
    def of(cls, theta: np.ndarray, gate: np.ndarray, problem: Problem, z: Features) -> Self:
        """Set the coordinates up around given modes, and a gate on the features `z`."""
        turns = np.vstack([z.standardised[:-1] / 2, z.one])
        na = lags(problem.data.layout)
        return cls(theta, stride(problem), na, _unit(gate), turns, z.from_user, 1.0)

    @property
    def size(self) -> int:
        return self.theta.size + len(self.gate) * len(self.turns)

    def at(self, sharpness: float) -> Self:
        """Return the same coordinates with boundaries of another width."""
        return replace(self, sharpness=float(sharpness))

    def hard(self, move: np.ndarray) -> Self:
        """Return coordinates of the modes alone, in hard regions where `move` puts them."""
        return replace(self, gate=self._gate(move), turns=self.turns[:0], sharpness=1e12)

    def model(self, original: Model, move: np.ndarray) -> Model:
        scores = _STORED_SHARPNESS * self._gate(move) @ self.features
        law = Piecewise(original.shares, scores)
        return replace(original, coefficients=self.coefficients(move), switching=law)

    def blurred(self, move: np.ndarray) -> Blurred:
        """Return what is run after a move, in the user's units."""
        gate = self.sharpness * self._gate(move) @ self.features
        return Blurred(self.coefficients(move), gate, self.na)

    def run(self, move: np.ndarray, shots: Shots) -> list[Trajectory]:
        model = self.blurred(move)
        pasts = np.asarray(past_outputs(model, shots.x, shots.restart)).T
        return [
            _BlendedRun(self, move, Blend(model, each, past[:, : len(each.age)]))
            for each, past in zip(shots.stretches, pasts, strict=False)
        ]

    def turning(self, move: np.ndarray) -> np.ndarray:
        """Differentiate the gate on the features in the gate's moves, (gate's size, moves).

        Shifts that all the modes share are left in, since the softmax ignores them.
        """
        modes, turned = len(self.gate), self._turned(move)
        unit, slopes = _unit(turned).ravel(), np.kron(np.eye(modes), self.turns.T)
        return (slopes - np.outer(unit, unit @ slopes) / modes) * self.sharpness / _length(turned)

    def _gate(self, move: np.ndarray) -> np.ndarray:
        return _unit(self._turned(move))

    def _turned(self, move: np.ndarray) -> np.ndarray:
        steps = move[self.theta.size :].reshape(len(self.gate), len(self.turns))
        return self.gate + steps @ self.turns


class _BlendedRun(NamedTuple):
    """A `Trajectory`. Each row is differentiated by itself, and a linear recursion joins them."""

    coordinates: Partitioned
    move: np.ndarray
    blend: Blend

    def cost(self) -> float:
        return self.blend.cost()

    def gradient(self) -> np.ndarray:
        slopes, white, z = self._linearised()
        pull = slopes.feedback.backward(slopes.terms)
        modes = white @ (slopes.by_output * pull)[..., None]
        gate = (slopes.by_score * pull) @ z.T
        return np.append(modes, gate.ravel() @ self.coordinates.turning(self.move))

    def products(self) -> np.ndarray:
        (slopes, white, z), size = self._linearised(), self.coordinates.size
        n = self.coordinates.theta.size

        def direct(span: slice, out: np.ndarray) -> None:
            modes = out[:n].reshape(*self.coordinates.theta.shape, -1)
            np.multiply(slopes.by_output[:, :, None, span], white[..., span], out=modes)
            if size > n:
                gate = out[n:].reshape(*self.coordinates.gate.shape, -1)
                np.multiply(slopes.by_score[:, None, span], z[:, span], out=gate)

        total, pull = np.zeros((size, size)), np.zeros(size)
        for span, jacobian in slopes.feedback.forward(direct, size):
            total += jacobian @ jacobian.T
            pull += jacobian @ slopes.terms[span]
        total = np.block([[total, pull[:, None]], [pull, slopes.terms @ slopes.terms]])
        if size > n:
            turning = self.coordinates.turning(self.move)
            total[n:-1] = turning.T @ total[n:-1]
            total[:, n:-1] = total[:, n:-1] @ turning
        return total

    def _linearised(self) -> tuple[Slopes, np.ndarray, np.ndarray]:
        """The slopes, what a mode's moves multiply at each term, and the gate's features there."""
        slopes = self.blend.linearised(with_scatter=bool(len(self.coordinates.turns)))
        stride, features = self.coordinates.stride, self.coordinates.features
        return slopes, stride @ slopes.x, features[:, :-1] @ slopes.x + features[:, -1:]


def _unit(gate: np.ndarray) -> np.ndarray:
    """Fix a gate's length, so that `sharpness` alone sets the width of its boundaries."""
    return (gate - gate.mean(axis=0)) / _length(gate)


def _length(gate: np.ndarray) -> float:
    return math.sqrt(gate.var(axis=0).sum() + 1e-30)
