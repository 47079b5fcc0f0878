"""The expectation step under a Markov chain: forward-backward over blocks of rows.

A block's chunks are swept side by side. To join them, a CPU hands a vector from each to the next.
An accelerator would wait on every such step, so it multiplies out their products by doubling.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.problem import Batch
from jaxswitch.engine.rows import Block, entries_at
from jaxswitch.estimators.expectation import Statistics
from jaxswitch.switching.markov.recursion import Chunks, predict, surroundings, times
from jaxswitch.switching.markov.stretches import CONTINUES, STARTS, LinkedRows

# Longer chunks mean less arithmetic, and shorter ones fewer steps in sequence.
_STEPS, _WIDE_STEPS = 32, 8
_MOST_CLEARED = 2**19


class Evidence(NamedTuple):
    """What a block's outputs say of the modes.

    Attributes:
        likelihood: Each row's density under each mode, over the largest; (modes, rows).
        statistics: Sums the block, given the modes' probabilities over `likelihood`, and each
            row's likelihood given the earlier rows.
    """

    likelihood: Array
    statistics: Callable[[Array, Array], Statistics]


class Counts(NamedTuple):
    """What smoothing gathers.

    Attributes:
        modes: The mixture's sums.
        pairs: The expected number of each move, over its probability; (modes, modes).
        starts: The expected number of runs that start in each mode, (modes,).
    """

    modes: Statistics
    pairs: Array
    starts: Array


class Smoother(NamedTuple):
    """A chain, with `transition` and `first` as in `Chunks`, and a way to `weigh` a block."""

    transition: Array
    first: Array
    weigh: Callable[[Block], Evidence]

    def total(self, rows: LinkedRows) -> Counts:
        """Pass over the rows twice: to join the blocks, and then to smooth and sum."""
        return self._side_by_side(rows) if rows.wide else self._in_turn(rows)

    def _in_turn(self, rows: LinkedRows) -> Counts:
        n_blocks, _, length = rows.values.shape
        modes, n_chunks, ones = len(self.first), length // _STEPS, jnp.ones_like(self.first)

        def look_ahead(index: Array, state: Any) -> Any:
            belief, stored = state
            values, links = entries_at((rows.values, rows.links), index)
            products = self._cut(self.weigh(rows.block(values)), links, _STEPS).products(jnp)
            belief, entering = _across(belief, products.transpose(2, 0, 1))
            store = partial(jax.lax.dynamic_update_index_in_dim, index=index, axis=0)
            return belief, jax.tree.map(store, stored, (products, entering))

        stored = tuple(jnp.zeros((n_blocks, *[modes] * n, n_chunks), ones.dtype) for n in (2, 1))
        _, stored = jax.lax.fori_loop(rows.first, rows.stop, look_ahead, (ones, stored))

        @jax.jit  # Traced once, though it is asked both for its shapes and for its values.
        def gather(index: Array, later: Array) -> tuple[Array, Counts]:
            values, links, products, entering = entries_at(
                (rows.values, rows.links, *stored), index
            )
            later, leaving = _across(later, products.transpose(2, 1, 0), reverse=True)
            return later, self._gather(rows.block(values), links, entering, leaving)

        def look_back(index: Array, state: tuple[Array, Counts]) -> tuple[Array, Counts]:
            later, counts = gather(rows.first + rows.stop - 1 - index, state[0])
            return later, jax.tree.map(jnp.add, state[1], counts)

        _, shapes = jax.eval_shape(gather, rows.first, ones)
        zeros = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape), shapes)
        return jax.lax.fori_loop(rows.first, rows.stop, look_back, (ones, zeros))[1]

    def _side_by_side(self, rows: LinkedRows) -> Counts:
        def multiply(values: Array, links: Array) -> tuple[Array, Array]:
            products = self._cut(self.weigh(rows.block(values)), links, _WIDE_STEPS).products(jnp)
            around = surroundings(products, jnp)
            return around, times(around[:, :, 0, -1], products[..., -1])

        def gather(block: Block, links: Array, around: Array, ends: Array) -> Counts:
            entering, leaving = times(ends[None, ..., None], around)[0].swapaxes(0, 1)
            return self._gather(block, links, entering, leaving)

        around, products = jax.vmap(multiply, out_axes=(0, 2))(rows.values, rows.links)
        ends = surroundings(products / products.sum(axis=(0, 1)), jnp).sum(axis=0)
        return rows.total(gather, rows.links, around, ends.transpose(2, 0, 1))

    def _cut(self, evidence: Evidence, links: Array, steps: int) -> Chunks:
        by_step = evidence.likelihood.reshape(len(self.first), -1, steps).transpose(2, 0, 1)
        return Chunks(self.transition, self.first, by_step, links.reshape(-1, steps).T == CONTINUES)

    def _gather(self, block: Block, links: Array, entering: Array, leaving: Array) -> Counts:
        """Smooth a block, given what enters its chunks from either side, (modes, chunks)."""
        evidence, continues = self.weigh(block), links == CONTINUES
        chunks = self._cut(evidence, links, len(links) // entering.shape[1])
        before = _by_row(chunks.forward(entering, jnp))
        later = _by_row(chunks.backward(leaving, jnp))
        before, ahead = predict(self.transition, self.first, before, continues, jnp)
        seen = ahead * evidence.likelihood
        later = later / (seen * later).sum(axis=0)
        return Counts(
            evidence.statistics(ahead * later, seen.sum(axis=0)),
            before @ jnp.where(continues, evidence.likelihood * later, 0).T,
            jnp.where(links == STARTS, seen * later, 0).sum(axis=1),
        )


def with_own_sample(batch: Batch, n_modes: int) -> Batch:
    """Move the samples out of the array that they share with all the rows, if that is long.

    A pass clears room for every block's products, whether or not it visits the block. Over a
    whole search, that would cost more than a second compilation does.
    """
    sample = batch.sample
    assert isinstance(sample, LinkedRows)
    _, n_blocks, _, length = sample.values.shape
    if sample.wide or n_blocks * length // _STEPS * n_modes**2 <= _MOST_CLEARED:
        return batch
    kept = [np.asarray(each)[:, : sample.stop.max()] for each in (sample.values, sample.links)]
    values, links = batch.placement.put(kept)
    return replace(batch, sample=replace(sample, values=values, links=links))


def _across(vector: Array, matrices: Array, reverse: bool = False) -> tuple[Array, Array]:
    """Multiply by each matrix in turn. Return the result, and what entered each as a column."""

    def step(vector: Array, matrix: Array) -> tuple[Array, Array]:
        return (vector[:, None] * matrix).sum(axis=0) / vector.sum(), vector

    vector, entering = jax.lax.scan(step, vector, matrices, reverse=reverse)
    return vector, entering.T


def _by_row(by_step: Array) -> Array:
    return by_step.transpose(1, 2, 0).reshape(by_step.shape[1], -1)
