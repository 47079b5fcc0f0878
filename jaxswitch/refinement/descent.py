"""Take the free-run error downhill, by Levenberg–Marquardt or by Adam."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from jaxswitch.precision import double_precision
from jaxswitch.refinement.coordinates import Coordinates, Trajectory
from jaxswitch.refinement.shooting import Shots

# Beyond this many parameters, a Jacobian costs more than the steps that it saves.
_MOST_FOR_NEWTON = 400
_ADAM_STEPS_PER_STEP = 5
_FIRST_RATE = 0.03
_TOLERANCE, _MOST_DAMPING = 1e-4, 1e12
_TINY = 1e-30


class Iterate(NamedTuple):
    """A move, and the cost there."""

    move: np.ndarray
    cost: float


class Bowl(NamedTuple):
    """Half a cost's gradient, and the eigenvalues and eigenvectors of half its Hessian."""

    gradient: np.ndarray
    curvatures: np.ndarray
    axes: np.ndarray

    def step(self, damping: float) -> np.ndarray:
        """Return the step to the bottom, with every curvature raised by `damping`."""
        return -self.axes @ (self.gradient @ self.axes / (np.abs(self.curvatures) + damping))


class Cost(NamedTuple):
    """The logarithm of the squared free-run error, plus a ridge on the modes' moves.

    The ridge keeps a mode that few rows visit from turning wild outside them.
    """

    coordinates: Coordinates
    shots: list[Shots]
    ridge: float

    def at(self, move: np.ndarray) -> tuple[float, list[Trajectory]]:
        """Return the cost, which is infinite where a run has overflowed, and the runs."""
        with np.errstate(all="ignore"):
            runs = [run for each in self.shots for run in self.coordinates.run(move, each)]
            value = np.log(sum(run.cost() for run in runs) + _TINY) + self._ridges @ move**2
        return float(np.fmin(value, np.inf)), runs

    def gradient(self, move: np.ndarray, runs: list[Trajectory]) -> np.ndarray | None:
        """Return half the gradient, unless it overflows."""
        with np.errstate(all="ignore"):
            total = sum(run.gradient() for run in runs) / (sum(run.cost() for run in runs) + _TINY)
        return total + self._ridges * move if np.isfinite(total).all() else None

    def bowl(self, move: np.ndarray, runs: list[Trajectory]) -> Bowl | None:
        """Return the Gauss–Newton approximation, unless it overflows."""
        with np.errstate(all="ignore"):
            total = reduce(np.add, (run.products() for run in runs))
            total /= total[-1, -1] + _TINY
        if not np.isfinite(total).all():
            return None
        hessian = total[:-1, :-1] + np.diag(self._ridges)
        return Bowl(total[-1, :-1] + self._ridges * move, *np.linalg.eigh(hessian))

    @property
    def _ridges(self) -> np.ndarray:
        theta = self.coordinates.theta
        return self.ridge / len(theta) * (np.arange(self.coordinates.size) < theta.size)


def descend(cost: Cost, move: np.ndarray, steps: int) -> Iterator[Iterate]:
    """Yield the start and then ever better iterates, by the method that suits their size."""
    return (levenberg_marquardt if len(move) <= _MOST_FOR_NEWTON else adam)(cost, move, steps)


def levenberg_marquardt(cost: Cost, move: np.ndarray, steps: int) -> Iterator[Iterate]:
    """Take damped Gauss–Newton steps, which cross the narrow valleys that slow poles make."""
    value, runs = cost.at(move)
    yield Iterate(move, value)
    if not math.isfinite(value) or (bowl := cost.bowl(move, runs)) is None:
        return
    damping = 1.0
    for _ in range(steps):
        trial = move + bowl.step(damping)
        after, runs = cost.at(trial)
        if 0 < value - after < _TOLERANCE:
            yield Iterate(trial, after)
            return
        if after < value and (onward := cost.bowl(trial, runs)) is not None:
            yield Iterate(trial, after)
            move, value, bowl, damping = trial, after, onward, damping / 3
        elif (damping := 5 * damping) > _MOST_DAMPING:
            return


def adam(cost: Cost, move: np.ndarray, steps: int) -> Iterator[Iterate]:
    """Take Adam's steps, which need no Jacobian."""
    import optax

    optimizer, total = optax.scale_by_adam(), steps * _ADAM_STEPS_PER_STEP
    with double_precision():
        state = optimizer.init(move)
    best, rate = Iterate(move, math.inf), _FIRST_RATE
    for step in range(total):
        value, runs = cost.at(move)
        if value < best.cost or not step:
            yield (best := Iterate(move, value))
        gradient = cost.gradient(move, runs) if value < best.cost + 1 else None
        if gradient is None:  # It has overshot, or diverged.
            move, rate = best.move, rate / 2
            continue
        with double_precision():
            direction, state = optimizer.update(gradient, state)
        move = move - rate * (1 - step / total) * np.asarray(direction)
