"""The rows that free runs are tuned on, cut into stretches that start from measured outputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.dynamics.prediction import measured_outputs, measured_regressors
from jaxswitch.precision import double_precision

WHOLE = 2**62  # A horizon that never ends a run.
_SHORTEST, LONGEST = 512, 4096  # A stretch is padded to a power of two between these.
# A step of a compiled loop takes about as long for this many stretches as for one.
_LANES = 4
_GOLDEN = (math.sqrt(5) - 1) / 2


class Stretch(NamedTuple):
    """Consecutive rows.

    Attributes:
        x: The measured regressors, (regressors, rows).
        y: The measured outputs, (outputs, rows).
        age: How many rows ago the run started anew from `x`, (rows,).
        weight: What each output's errors are multiplied by, (outputs, 1).
    """

    x: np.ndarray
    y: np.ndarray
    age: np.ndarray
    weight: np.ndarray

    def padded(self, size: int) -> Stretch:
        """Return the stretch with rows of zeros, each a restart, up to `size` rows."""
        extra = 0, size - len(self.age)
        x, y = (np.pad(each, ((0, 0), extra)) for each in (self.x, self.y))
        return Stretch(x, y, np.pad(self.age, extra), self.weight)


class Shots(NamedTuple):
    """A few stretches, and the same padded to one shape, so that a kernel runs them side by side.

    Attributes:
        stretches: The stretches.
        x: Their regressors, (lanes, rows, regressors).
        restart: Where their runs start anew, (lanes, rows).
    """

    stretches: Sequence[Stretch]
    x: Any
    restart: Any

    @classmethod
    def of(cls, stretches: Sequence[Stretch], size: int) -> Shots:
        """Pad stretches to `size` rows."""
        x, restart = np.zeros((_LANES, size, len(stretches[0].x))), np.ones((_LANES, size), bool)
        for lane, each in enumerate(stretches):
            x[lane, : len(each.age)], restart[lane, : len(each.age)] = each.x.T, each.age == 0
        with double_precision():
            return cls(stretches, *jax.device_put((x, restart)))


def spreads(data: Dataset) -> np.ndarray:
    """Return each output's standard deviation, or 1 where it is constant; (outputs,)."""
    deviations = (y := measured_outputs(data)) - y.mean(axis=0)
    peak = np.abs(deviations).max(axis=0)
    peak[peak == 0] = 1  # Dividing by the peak keeps the squares in range.
    spread = peak * np.sqrt(np.square(deviations / peak).mean(axis=0))
    return np.where(spread > 0, spread, 1)


def spaced(n_rows: int, count: int) -> list[np.ndarray]:
    """Return the rows of up to `count` stretches: all there are, or some spread evenly."""
    needed = math.ceil(n_rows / LONGEST)
    kept = np.arange(needed)
    if needed > count:
        kept = ((np.arange(count) + _GOLDEN) * (needed - 1) / count).astype(int)
    firsts = (kept * LONGEST).tolist()
    return [np.arange(first, min(first + LONGEST, n_rows)) for first in firsts]


def shoot(data: Dataset, spread: np.ndarray, horizons: Sequence[int], count: int) -> list[Shots]:
    """Lay out up to `count` stretches, which restart after each of the horizons in turn.

    A short record is repeated, so that every horizon gets a stretch. The squared errors, as
    weighted, sum to the share of the outputs' variance that the runs leave unexplained.
    """
    chosen = spaced(len(data), count)
    if len(chosen) < count:
        chosen *= len(horizons)
    weight = 1 / (spread[:, None] * math.sqrt(sum(map(len, chosen)) * data.n_outputs))
    x, y, stretches = measured_regressors(data), measured_outputs(data).T, []
    for turn, rows in enumerate(chosen):
        horizon, steps = horizons[turn % len(horizons)], np.arange(len(rows))
        # Copies are staggered, so that they restart from different states.
        restart = data.restarts[rows] | ((steps + int(turn * _GOLDEN % 1 * horizon)) % horizon == 0)
        age = steps - np.maximum.accumulate(steps * restart)
        stretches.append(Stretch(x.take(rows, axis=1), y.take(rows, axis=1), age, weight))
    size = min(max(1 << (len(data) - 1).bit_length(), _SHORTEST), LONGEST)
    return [Shots.of(stretches[i : i + _LANES], size) for i in range(0, len(chosen), _LANES)]
