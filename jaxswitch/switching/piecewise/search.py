"""The restart driver, with starts that divide the regressors' space as well as those from lines."""

from __future__ import annotations

import numpy as np

from jaxswitch.engine.descent import Guess
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.search import Search
from jaxswitch.optimizers.alternating import Alternating
from jaxswitch.switching.piecewise.curvature import is_flat
from jaxswitch.switching.piecewise.features import Features
from jaxswitch.switching.piecewise.objective import GatedMixture

# How fast a start's scores part, per standard deviation of the regressors.
_SHARPNESS = 4.0
# A round of cuts must gain this much per row to earn another.
_WORTHWHILE = 0.003
_FAR_OFF = 3.0  # In errors of the plain linear fit.
_EXPLAINED = 4.0  # In noise levels.
# A partition is in doubt if no mode explains the first share of the rows, or if their own region's
# mode explains no more than the second.
_STRAY, _PLACED = 0.001, 0.95


class PartitionSearch(Search):
    """A search that can also `divide` and `redivide` the space.

    Lines find modes that truly are linear. Where pieces only approximate the system no line stands
    out, and it is better to cut the space first and to fit each piece after.

    Args:
        features: The problems' features, with a leading axis over problems on each field.
    """

    objective: GatedMixture

    def __init__(
        self, batch: Batch, objective: GatedMixture, seed: int, features: Features
    ) -> None:
        super().__init__(batch, objective, Alternating(), seed)
        self.features = features
        to_z, x = features.from_conditioned, batch.points[:, : objective.shape[-1]]
        self.z = (to_z[..., :-1] @ x + to_z[..., -1:]).swapaxes(1, 2)
        self.each = np.arange(len(batch))[:, None, None]

    def race(self, points: np.ndarray, active: np.ndarray) -> None:
        """Race given starts, (problems, starts, size), whose gates may be vague or missing."""
        self._race(points, active)

    def divide(self, active: np.ndarray, count: int | None = None) -> None:
        """Race starts whose regions are the cells around random rows."""
        if not active.any():
            return
        count = self.width if count is None else count
        rows = self.rng.random((count, self.n_modes)) * self.batch.sample.count[:, None, None]
        views = self._views(count)
        centres = self.z[self.each, rows.astype(int)] @ views.swapaxes(-1, -2)
        offsets = np.square(centres).sum(axis=-1, keepdims=True) / 2
        gate = centres @ views - offsets * self.features.one[:, None, None]
        theta = np.zeros((len(self.batch), count, *self.objective.shape))
        self._race(self.objective.start(Guess(theta), softened(gate)), active)

    def redivide(self, active: np.ndarray) -> None:
        """Move a mode to half of another's region, until that stops helping."""
        starts = np.arange(self.width)
        moved = starts % self.n_modes
        for _ in range(2 * self.n_modes):
            if not active.any():
                break
            gate = np.repeat(softened(self.objective.gate(self.best))[:, None], self.width, axis=1)
            theta = np.repeat(self.objective.theta(self.best)[:, None], self.width, axis=1)
            rows = self.rng.random((self.width, 1)) * self.batch.sample.count[:, None, None]
            through = self.z[self.each, rows.astype(int)][:, :, 0]
            scores = (gate * through[:, :, None]).sum(axis=-1)
            scores[:, starts, moved] = -np.inf
            host = self.each[..., 0], starts, scores.argmax(axis=-1)

            views = self._views(self.width)
            normal = (self.rng.normal(size=(*views.shape[1:3], 1)) * views).sum(axis=-2)
            normal *= _SHARPNESS / (np.linalg.norm(normal, axis=-1, keepdims=True) + 1e-9)
            offset = (normal * through).sum(axis=-1, keepdims=True)
            cut = (normal - offset * self.features.one[:, None]) / 2
            gate[:, starts, moved], theta[:, starts, moved] = gate[host] + cut, theta[host]
            gate[host] -= cut

            level = 2 * self.objective.level(self.best)[:, None, None]
            before = np.where(active, self.cost, 0)
            self._race(self.objective.start(Guess(theta, level), gate), active)
            active = active & (self.cost < before - _WORTHWHILE)

    def prediction_error(self) -> np.ndarray:
        """The mean absolute error of each best point's hard partition on its sample.

        Every row counts, though a wild one no more than one that is merely far off.
        """
        errors = np.minimum(np.abs(self._hard_errors()[1]), _FAR_OFF).mean(axis=1)
        return (errors * self.batch.points[:, -1]).sum(axis=1) / self.batch.sample.count

    def agreement(self) -> list[tuple[int, int]]:
        """How many starts each problem tried, and how many of them reached its best point."""
        n_starts, n_agreed = self.votes()
        return list(zip(n_starts.tolist(), np.maximum(n_agreed, 1).tolist(), strict=True))

    def in_doubt(self) -> np.ndarray:
        """For which problems other starts might still find a better partition."""
        return ~self.beyond_doubt()

    def beyond_doubt(self) -> np.ndarray:
        """Distinct modes explain the rows of any smooth system too, so they must also be flat."""
        sure = super().beyond_doubt() & (self.fit.unexplained < _STRAY)
        if not sure.any():
            return sure
        p, (regions, errors) = self.objective.shape[-1], self._hard_errors()
        for index in np.flatnonzero(sure):
            points = self.batch.points[index]
            near = np.abs(errors[index]).mean(axis=0) < _EXPLAINED * self.fit.level[index]
            placed = near & (points[-1] > 0)
            pieces = (points[:-1, placed & (regions[index] == k)] for k in range(self.n_modes))
            sure[index] = placed.sum() > _PLACED * self.batch.sample.count[index] and all(
                is_flat(piece[:p], piece[p:]) for piece in pieces
            )
        return sure

    def _hard_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each sampled row's region, (problems, rows), and errors, (problems, outputs, rows)."""
        p, points = self.objective.shape[-1], self.batch.points
        regions = (self.z @ self.objective.gate(self.best).swapaxes(1, 2)).argmax(axis=-1)
        outputs = self.objective.theta(self.best) @ points[:, None, :p]
        own = np.take_along_axis(outputs, regions[:, None, None], axis=1)[:, 0]
        return regions, points[:, p:-1] - own

    def _views(self, count: int) -> np.ndarray:
        """Ways to measure distance, (problems, count, features, features).

        They are, in turn: all the regressors whitened, all standardised, one alone, and a few.
        """
        standardised, one = self.features.standardised, self.features.one
        present = np.any(standardised[:, None], axis=-1)
        weights = self.rng.random((count, one.shape[-1])) * present
        kind = np.arange(count)[:, None] % 4
        alone = weights == weights.max(axis=-1, keepdims=True)
        weights = np.select([kind == 1, kind == 2], [1, alone], weights**2)
        white = np.eye(one.shape[-1]) - one[:, :, None] * one[:, None]
        return np.where(
            kind[..., None] == 0, white[:, None], weights[..., None] * standardised[:, None]
        )


def softened(gate: np.ndarray) -> np.ndarray:
    """Rescale gates, (..., modes, features), so that their boundaries are free to move."""
    gate = gate - gate.mean(axis=-2, keepdims=True)
    size = np.sqrt(np.square(gate).sum(axis=-1, keepdims=True).mean(axis=-2, keepdims=True))
    return gate * _SHARPNESS / (size + 1e-9)
