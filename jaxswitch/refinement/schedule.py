"""The order in which a model is tuned: short runs before long, soft boundaries before hard."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from functools import partial

import numpy as np

from jaxswitch.engine.problem import Problem
from jaxswitch.model import Model
from jaxswitch.refinement.averaged import Averaged
from jaxswitch.refinement.coordinates import Coordinates
from jaxswitch.refinement.descent import Cost, Iterate, descend
from jaxswitch.refinement.partitioned import Partitioned
from jaxswitch.refinement.shooting import WHOLE, Shots, shoot, spreads
from jaxswitch.switching.piecewise.features import Features, regressors_in

# Tuned on one trajectory alone, regions learn it by heart and fail from any other first state.
_HORIZONS = (WHOLE, 128, 128)
_SHORT_HORIZONS = (4, 16, 64)
_SHARPNESSES = (5.0, 15.0, 50.0)
_RIDGE = 0.01
_STEPS, _FINAL_STEPS = 25, 50
_STRETCHES, _FINAL_STRETCHES = 3, 32
_MOST_CUTS, _FINALISTS = 6, 2

Stage = Generator[Model, None, Iterate]


class Schedule:
    """Yields the iterates of tuning `model` on a problem's rows."""

    def __init__(self, model: Model, problem: Problem) -> None:
        self.model, self.problem = model, problem
        self.shoot = partial(shoot, problem.data, spreads(problem.data))
        self.varied = self.shoot(_HORIZONS, _STRETCHES)
        self.whole = self.shoot([WHOLE], _FINAL_STRETCHES)

    def __iter__(self) -> Iterator[Model]:
        gate = self.model.switching.gate
        if gate is None or not regressors_in(gate):
            coordinates = Averaged.of(self.model, self.problem)
            yield from self._finish(coordinates, self._steadied(coordinates))
            return
        columns = regressors_in(gate)
        z = Features.of(self.problem, columns, len(columns) + 1)
        own = Partitioned.of(self.model.coefficients, gate @ z.to_user, self.problem, z)
        # The regions may be right as they are, and blurring them would then only do harm.
        held = own.hard(np.zeros(own.size))
        yield from self._finish(held, self._steadied(held))

        raced = []
        for start in (own, *self._cuts(z, len(columns))):
            start = start.at(_SHARPNESSES[0])
            *_, last = descend(Cost(start, self.varied, _RIDGE), self._steadied(start), _STEPS)
            raced.append((start, last))
        finalists = []
        for start, last in sorted(raced, key=lambda pair: pair[1].cost)[:_FINALISTS]:
            for sharpness in _SHARPNESSES[1:]:
                last = yield from self._stage(start.at(sharpness), last.move, self.varied)
            hard = start.hard(last.move)
            move = last.move[: hard.size]
            finalists.append((hard, (yield from self._stage(hard, move, self.varied))))
        hard, last = min(finalists, key=lambda pair: pair[1].cost)
        yield from self._finish(hard, last.move)

    def _stage(
        self,
        coordinates: Coordinates,
        move: np.ndarray,
        shots: list[Shots],
        ridge: float = _RIDGE,
        steps: int = _STEPS,
    ) -> Stage:
        for last in descend(Cost(coordinates, shots, ridge), move, steps):
            yield coordinates.model(self.model, last.move)
        return last

    def _finish(self, coordinates: Coordinates, move: np.ndarray) -> Stage:
        return self._stage(coordinates, move, self.whole, 0.0, _FINAL_STEPS)

    def _steadied(self, coordinates: Coordinates) -> np.ndarray:
        """Return a move from which the free run is better than a constant, if one is in reach.

        A run that diverges has no useful gradient, so it is first tuned over short horizons.
        """
        move = np.zeros(coordinates.size)
        for horizon in _SHORT_HORIZONS:
            if Cost(coordinates, self.varied, 0.0).at(move)[0] < 0:
                break
            short = self.shoot([horizon], _STRETCHES)
            *_, (move, _) = descend(Cost(coordinates, short, _RIDGE), move, _STEPS)
        return move

    def _cuts(self, z: Features, n_columns: int) -> Iterator[Partitioned]:
        """Yield starts that cut one regressor into slabs, each with the plain linear fit.

        Regions that predict best one step ahead may be far from those that simulate best.
        """
        n, sample = self.model.n_modes, self.problem.sample[: self.problem.data.n_regressors]
        features = z.from_user[:, :-1] @ sample + z.from_user[:, -1:]
        theta = np.repeat(self.problem.conditioning.reference[None], n, axis=0)
        for index in np.unique(np.linspace(0, n_columns - 1, _MOST_CUTS).round().astype(int)):
            values = z.standardised[index] @ features
            levels = np.quantile(values, (np.arange(2 * n) + 0.5) / (2 * n)).reshape(n, 2).mean(1)
            if levels[0] < levels[-1]:
                gate = np.outer(levels, z.standardised[index]) - np.outer(levels**2 / 2, z.one)
                yield Partitioned.of(theta, gate, self.problem, z)
