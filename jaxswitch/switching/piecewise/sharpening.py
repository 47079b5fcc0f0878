"""Make a partition's boundaries thin, on all the rows.

That takes dozens of steps, and only the rows near a boundary have a say in them. So on a long
record most steps are taken on those rows, with a few others that stand for the rest.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxswitch.engine.placement import aligned_zeros
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.rows import Rows
from jaxswitch.optimizers import Alternating
from jaxswitch.switching.piecewise.objective import GatedMixture

_SORTING_STEPS, _STEPS, _NATS = 20, 100, 0.1
# The random rows number this many samples, and a record of this many times more is long.
_SAMPLES, _LONG = 4, 4
_NEAR = 0.04  # The share of the rows that count as near a boundary.
_ASTRAY = 4.0  # In noise levels.
_BLOCKS_IN_CACHE = 16


def sharpen(batch: Batch, objective: GatedMixture, points: np.ndarray, seed: int) -> np.ndarray:
    """Take each problem's point, (problems, size), to the minimum over all its rows."""
    rows, size = batch.rows, _SAMPLES * batch.sample.count[0]
    is_long = _LONG * size < rows.count[0] and objective.shape[0] > 1
    if rows.wide or len(batch) > 1 or not is_long:
        return _from_two_starts(rows, objective, points)

    # The sample leads the array. It holds the rare rows that the search may have built a region on.
    blocks, first = np.asarray(rows.values)[0, : rows.stop[0]], rows.first[0]
    lots = np.random.default_rng([seed, 2]).random(blocks[:, -1].shape, np.float32)
    lots[:first] = 0
    few = _weighted(batch, blocks, lots < size / rows.count[0])
    ridge = objective.ridge * np.square(rows.count / few.count)
    points = _from_two_starts(few, replace(objective, ridge=ridge), points)

    weights = _importance(objective, points, blocks[first:], lots[first:], size)
    points = _from_two_starts(_weighted(batch, blocks[first:], weights), objective, points)
    run = Alternating().descend(objective, rows, points[:, None], _STEPS, _NATS / rows.count[0])
    return run.point[:, 0]


def _from_two_starts(rows: Rows, objective: GatedMixture, points: np.ndarray) -> np.ndarray:
    """Sharpen the boundaries as they are, and after letting the outputs sort all the rows.

    Sharpened at once, a boundary leaves behind the rows that lie far on its wrong side, as where
    it ends on another in a T.
    """
    descend, tolerance = Alternating().descend, _NATS / rows.count[:, None]
    resorted = descend(objective.sorting(), rows, points[:, None], _SORTING_STEPS, tolerance)
    starts = np.concatenate([points[:, None], resorted.point], axis=1)
    run = descend(objective, rows, starts, _STEPS, tolerance)
    gain = (run.cost[:, 0] - run.cost[:, 1]) * rows.count
    decisive = gain > objective.gate(points)[0].size  # Chance alone gives a nat a parameter.
    return np.where(decisive[:, None], run.point[:, 1], run.point[:, 0])


def _importance(
    objective: GatedMixture, points: np.ndarray, blocks: np.ndarray, lots: np.ndarray, size: float
) -> np.ndarray:
    """Weigh the rows near a boundary by 1, and about `size` others so that they stand for the rest.

    Each region gives as many of those, so that a small one keeps enough for its mode.
    """
    pieces = np.array_split(blocks, -(-len(blocks) // _BLOCKS_IN_CACHE))
    located = [_located(objective, points, each) for each in pieces]
    regions, margins = map(np.vstack, zip(*located, strict=True))
    counted, modes = blocks[:, -1] > 0, objective.shape[0]
    chances = size / np.maximum(modes * np.bincount(regions[counted], minlength=modes), size)
    chances = chances.astype(np.float32)[regions]
    chances[margins <= np.quantile(margins[counted], _NEAR, method="lower")] = 1
    return (lots < chances) / chances


def _located(
    objective: GatedMixture, points: np.ndarray, blocks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's region, and how far it lies from the nearest face; (blocks, rows).

    That is zero for a row that another region's mode explains and its own does not.
    """
    (gate,), (to_z,), fitted = (
        objective.gate(points),
        objective.features,
        objective.split(points[0]),
    )
    x, y = np.split(blocks[:, :-1], [objective.shape[-1]], axis=1)
    scores = (gate @ to_z[:, :-1]) @ x + gate @ to_z[:, -1:]
    regions, top = scores.argmax(axis=1), scores.max(axis=1)
    lengths = np.linalg.norm(gate[:, None] - gate, axis=-1) + 1e-30
    margins, (explained, at_home) = np.full(top.shape, np.inf), np.zeros((2, *top.shape), bool)
    for mode, (theta, log_level) in enumerate(zip(fitted.theta, fitted.log_level, strict=True)):
        distance, inside = (top - scores[:, mode]) / lengths[mode].take(regions), regions == mode
        np.minimum(margins, distance, out=margins, where=~inside)
        fits = (np.abs(y - theta @ x) < _ASTRAY * np.exp(log_level)[:, None]).all(axis=1)
        explained, at_home = explained | fits, at_home | (fits & inside)
    return regions, np.where(explained & ~at_home, 0, margins)


def _weighted(batch: Batch, blocks: np.ndarray, weights: np.ndarray) -> Rows:
    """Gather the rows that have a weight, in an array of a shape that is compiled already."""
    weights = weights * blocks[:, -1]
    chosen, (_, channels, length) = np.nonzero(weights), blocks.shape
    stop = -(-len(chosen[0]) // length)
    gathered = np.zeros((stop * length, channels), blocks.dtype)
    gathered[: len(chosen[0])] = blocks[chosen[0], :, chosen[1]]
    gathered[: len(chosen[0]), -1] = weights[chosen]
    values = aligned_zeros(batch.rows.values.shape, blocks.dtype)
    values[0, :stop] = gathered.reshape(stop, length, channels).swapaxes(1, 2)
    count = np.array([weights.sum(dtype=float)])
    return replace(
        batch.rows,
        values=batch.placement.put(values),
        first=np.array([0]),
        stop=np.array([stop]),
        count=count,
    )
