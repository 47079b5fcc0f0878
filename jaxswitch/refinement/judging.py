"""Choose among the iterates, by the free run that `Model.simulate` returns."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.dynamics.prediction import measured_outputs
from jaxswitch.dynamics.simulation import simulate
from jaxswitch.model import Model
from jaxswitch.refinement.shooting import LONGEST, spaced, spreads

# A smaller gain could be undone by rounding, when the modes are renumbered.
_LEAST_GAIN = 1 - 1e-9
_PARTS = 32
# Each heat on a long record has this many times the stretches of the last, and as many times
# fewer iterates.
_FIRST_STRETCHES, _HEAT = 8, 4


class Judge:
    """Measures free runs over some rows, against that of the `original` model."""

    def __init__(self, original: Model, data: Dataset, spread: np.ndarray | None = None) -> None:
        self.original, self.data = original, data
        self.spread = spreads(data) if spread is None else spread
        self.limits = self.errors(original)

    def errors(self, model: Model) -> np.ndarray:
        """Return the run's error in standard deviations, and in plain units."""
        with np.errstate(over="ignore", invalid="ignore"):
            each = np.linalg.norm(self._misses(model), axis=0)
            both = np.linalg.norm([each, each * (self.spread / self.spread.max())], axis=1)
        return np.fmin(both, np.inf)

    def best(self, iterates: Iterable[Model], second: Judge | None) -> Model:
        """Return the best iterate that a `second` judge finds no worse, or else the original."""
        scored = [(self.errors(each), each) for each in self._shortlist(list(iterates))]
        for (error, plain), model in sorted(scored, key=lambda pair: pair[0][0]):
            is_better = error < _LEAST_GAIN * self.limits[0] and plain <= self.limits[1]
            if is_better and (second is None or (second.errors(model) <= second.limits).all()):
                return model
        return self.original

    def beyond_chance(self, model: Model) -> bool:
        """Whether the run gains steadily along the rows, by a paired t-test over their parts.

        The error of an expected output is mostly the modes' own randomness. Fitting k parameters
        to that alone gives a t of about √k / 2.
        """
        first = np.unique(np.arange(_PARTS) * len(self.data) // _PARTS)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = [np.square(self._misses(each)).sum(axis=1) for each in (self.original, model)]
            old, new = np.log(np.fmin(np.add.reduceat(squares, first, axis=1), 1e300) + 1e-300)
        threshold = 2 + math.sqrt(model.coefficients[0].size) / 2
        return bool((old - new).mean() * math.sqrt(len(first) - 1) > threshold * (old - new).std())

    def _shortlist(self, models: list[Model]) -> list[Model]:
        """Thin the iterates out in heats on ever more of a long record."""
        count = _FIRST_STRETCHES
        while len(models) > _HEAT and 2 * count * LONGEST < len(self.data):
            part = self.data.take(np.concatenate(spaced(len(self.data), count)))
            heat = Judge(self.original, part, self.spread)
            ranked = sorted(models, key=heat._standing)
            models, count = ranked[: max(len(models) // _HEAT, _HEAT)], _HEAT * count
        return models

    def _standing(self, model: Model) -> tuple[bool, float]:
        error, plain = self.errors(model)
        return plain > self.limits[1], error

    def _misses(self, model: Model) -> np.ndarray:
        return (simulate(model, self.data) - measured_outputs(self.data)) / self.spread
