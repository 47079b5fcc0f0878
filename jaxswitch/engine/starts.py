"""Starts: lines through minimal subsets of rows, combined greedily to cover the sample.

One move makes every start. It keeps some modes of the best fit so far and fills the other places
with lines. Keeping none gives a fresh start; keeping all but one swaps that mode for a line
through the worst-explained rows, which is how a rare mode is found.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.descent import Guess, Objective
from jaxswitch.engine.kernels import each_problem, kernel
from jaxswitch.engine.least_squares import solve
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.rows import Block, Rows

# With no fit to go by, a line covers rows within this share of the plain linear fit's error.
_FRESH_REACH = 0.2
_FRESH_LEVELS = np.array([0.1, 0.3, 0.2, 1.0, 0.1, 0.3, 0.2, 0.6])
LEAST_LEVEL = 1e-5  # Errors below this are rounding.
_LOWER_QUARTILE = 0.3186  # Of the absolute value of a standard normal variable.


class Misfit(NamedTuple):
    """How well fits explain their samples.

    Attributes:
        worst_first: The sample's rows by falling error, padding last; (problems, rows).
        level: A rough noise level that survives many outliers, (problems,).
        unexplained: The share of the rows that lie far beyond that noise, (problems,).
        smallest_share: The least share of the rows that any mode explains best, (problems,).
    """

    worst_first: np.ndarray
    level: np.ndarray
    unexplained: np.ndarray
    smallest_share: np.ndarray


def misfit(
    batch: Batch, theta: np.ndarray, n_modes: int, level: np.ndarray | None = None
) -> Misfit:
    """Rank each sample's rows under `theta`, (problems, modes, outputs, regressors).

    The noise level is estimated from the errors, unless it is given.
    """
    sizes = batch.error_sizes(theta[:, :n_modes])
    errors = np.where(batch.points[:, -1] > 0, sizes.min(axis=1), -1)
    worst_first = np.argsort(-errors, axis=1)
    if level is None:
        each = np.arange(len(batch))
        quartile = errors[each, worst_first[each, batch.sample.count.astype(int) * 3 // 4]]
        level = quartile.astype(float) / _LOWER_QUARTILE
    level = np.maximum(level, LEAST_LEVEL)
    beyond = errors > 4 * level[:, None]
    fewest = ((sizes == errors[:, None]) & ~beyond[:, None]).sum(axis=2).min(axis=1)
    count = batch.sample.count
    return Misfit(worst_first, level, beyond.sum(axis=1) / count, fewest / count)


def points_at(batch: Batch, objective: Objective, theta: np.ndarray) -> np.ndarray:
    """Make one point for each problem from given parameters, with noise levels to suit."""
    n_modes = int(objective.n_modes[0])
    levels = np.repeat(misfit(batch, theta, n_modes).level[:, None], theta.shape[1], axis=1)
    sizes = batch.error_sizes(theta[:, :n_modes])
    owned = (sizes == sizes.min(axis=1, keepdims=True)) & (batch.points[:, None, -1] > 0)
    # A loud mode that started at the others' level would lose its rows to the outliers.
    for problem, mode in np.argwhere(owned.any(axis=2)):
        own = np.quantile(sizes[problem, mode, owned[problem, mode]], 0.25) / _LOWER_QUARTILE
        levels[problem, mode] = max(levels[problem, mode], own)
    return objective.start(Guess(theta, levels))


def fresh_starts(
    batch: Batch, shape: tuple[int, ...], n_modes: int, count: int, rng: np.random.Generator
) -> Guess:
    """Return `count` starts for each problem."""
    n_lines = _n_lines(shape[-1])
    rows = rng.random((n_lines, shape[-1])) * batch.sample.count[:, None, None]
    # The first start may use any line; the others see ever fewer, so that they differ.
    offered = rng.random((count, n_lines)) < (1 / 16) ** (np.arange(count) / (count - 1))[:, None]
    theta = _fill(
        batch,
        rows.astype(int),
        offered,
        np.zeros((len(batch), count, *shape)),
        np.arange(shape[0]) < np.full((count, 1), n_modes),
        np.full(len(batch), _FRESH_REACH),
    )
    return Guess(theta, np.resize(_FRESH_LEVELS, count)[:, None])


def swap_starts(
    batch: Batch,
    best: np.ndarray,
    fit: Misfit,
    kept: np.ndarray,
    n_modes: int,
    rng: np.random.Generator,
) -> Guess:
    """Return starts that keep some of the best fit's modes.

    Args:
        batch: The problems.
        best: Their best parameters, (problems, modes, outputs, regressors).
        fit: How those explain the samples.
        kept: Which modes each start keeps, (starts, modes).
        n_modes: How many modes each start ends with.
        rng: Chooses the subsets.
    """
    count, p = len(kept), best.shape[-1]
    n_lines = _n_lines(p)
    n_rows = batch.sample.count[:, None]
    fewest = np.minimum(2 * p + 4, n_rows)
    pools = fewest * (n_rows / fewest) ** np.minimum(np.linspace(0, 4, n_lines), 1)
    ranks = (rng.random((n_lines, p)) * pools[..., None]).astype(int)
    rows = fit.worst_first[np.arange(len(batch))[:, None, None], ranks]
    # Some starts see only lines through the very worst rows, lest they restore what they dropped.
    limits = rng.permutation(np.resize([1, 0.1, 1, 0.2], count)) * n_lines
    offered = (np.arange(n_lines) < limits[:, None]) & (rng.random((count, n_lines)) < 0.7)

    order = np.argsort(~kept, axis=1, kind="stable")
    vacant = ~np.take_along_axis(kept, order, axis=1) & (np.arange(kept.shape[1]) < n_modes)
    reach = np.clip(2.5 * fit.level, _FRESH_REACH / 10, None)
    theta = _fill(batch, rows, offered, best[:, order], vacant, reach)
    # A rough line needs a wide noise level to gather its rows. A line through a rare mode needs
    # a narrow one and a small share, or its neighbours' rows draw it away.
    level = fit.level[:, None, None]
    rough = np.maximum(2 * level, rng.permutation(np.resize(_FRESH_LEVELS, count))[:, None])
    narrow = rng.permutation(count)[:, None] % 2 == 0
    return Guess(theta, np.where(vacant & ~narrow, rough, level), np.where(vacant & narrow, 0.1, 1))


def replacing_each(
    best: np.ndarray, level: np.ndarray, n_modes: int, line: np.ndarray, own_level: np.ndarray
) -> Guess:
    """Return starts in which each mode in turn gives way to one line, at its own noise level."""
    replaced = np.eye(n_modes, best.shape[1], dtype=bool)
    theta = np.where(replaced[..., None, None], line[:, None, None], best[:, None])
    return Guess(theta, np.where(replaced, own_level[:, None, None], level[:, None, None]))


def _n_lines(n_regressors: int) -> int:
    """Large subsets hardly ever come from one mode, so many of them would only cost time."""
    return 256 if n_regressors <= 12 else 64


def _fill(
    batch: Batch,
    rows: np.ndarray,
    offered: np.ndarray,
    theta: np.ndarray,
    vacant: np.ndarray,
    reach: np.ndarray,
) -> np.ndarray:
    subsets = batch.points[np.arange(len(batch))[:, None, None], :-1, rows].astype(float)
    # Only the layout of the rows is needed, and their number must not cause a compilation.
    points = Rows(batch.points, None, None, None, batch.sample.n_outputs, batch.sample.wide)
    with jax.default_device(batch.placement.devices[0]):
        return np.asarray(_cover(points, subsets, offered, theta, vacant, reach))


@kernel
def _cover(
    sample: Rows, subsets: Array, offered: Array, theta: Array, vacant: Array, reach: Array
) -> Array:
    """Fill each start's vacant modes, in turn, with the line that covers most new rows."""

    def one_problem(sample: Rows, subsets: Array, theta: Array, reach: Array) -> Array:
        block = sample.block(sample.values)
        p, unit = len(block.x), (1 / reach**2).astype(block.x.dtype)
        products = _products(subsets, p)
        systems = [
            jnp.concatenate([products[:, :p], products[:, p + output, None]], axis=1)
            for output in range(sample.n_outputs)
        ]
        lines = solve(jnp.stack(systems, axis=1), np.dtype(np.float32), sample.wide)
        covered = 1 / (1 + 4 * unit * _squared_errors(block, lines))

        def place(open_rows: Array, mode: tuple[Array, Array]) -> tuple[Array, Array]:
            given, is_vacant = mode
            gains = jnp.where(offered, open_rows @ covered.T, -1)
            chosen = jnp.where(is_vacant[:, None, None], lines[gains.argmax(axis=1)], given)
            beyond = jnp.clip(unit * _squared_errors(block, chosen) - 1, 0, 1)
            return open_rows * beyond * beyond, chosen

        open_rows = jnp.broadcast_to(block.weight, (len(theta), len(block.weight)))
        return jax.lax.scan(place, open_rows, (theta.swapaxes(0, 1), vacant.T))[1].swapaxes(0, 1)

    return each_problem(one_problem, sample, subsets, theta, reach)


def _products(subsets: Array, p: int) -> Array:
    """Each subset's Σ [x y] xᵀ. A matrix product pays for its call only once they are large."""
    if p > 12:
        return subsets.swapaxes(1, 2) @ subsets[..., :p]
    return (subsets[..., None] * subsets[..., None, :p]).sum(axis=1)


def _squared_errors(block: Block, lines: Array) -> Array:
    return jnp.square(block.residuals(lines)).mean(axis=-2)
