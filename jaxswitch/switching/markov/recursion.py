"""Forward-backward over many chunks of a record side by side, joined exactly.

Row t has a transfer matrix, M[i, j] = P(mode j at t | mode i at t − 1) · p(output t | mode j).
Filtering multiplies these from the left and smoothing from the right. Products are associative, so
each chunk's product is found by itself, the products give what enters each chunk from either side,
and the chunks are then swept together. Every vector and matrix is known only up to a factor.

Matrices have shape (rows, columns, ..., chunks), with the long axis last so that it vectorises.
Functions take an array module `xp`, so that kernels and float64 host code share them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add, mul
from typing import Any, NamedTuple

import jax
import numpy as np

# Up to this many terms a lane, a product written out compiles to faster code than a library call.
_MOST_FUSED = 256


class Chunks(NamedTuple):
    """Consecutive chunks of rows under one chain.

    No transition probability may be zero. That bounds the ratio of a product's rows, so that one
    scale serves the whole matrix and whatever underflows could not have mattered.

    Attributes:
        transition: (modes, modes).
        first: The probabilities of the modes at the start of a run, (modes,).
        likelihood: Each row's density under each mode over the largest, (steps, modes, chunks).
        continues: Whether each row follows on from the one before, (steps, chunks).
    """

    transition: Any
    first: Any
    likelihood: Any
    continues: Any

    def products(self, xp: Any, combine: Callable = add) -> Any:
        """Multiply out each chunk's transfer matrices; (modes, modes, chunks)."""

        # The products are held transposed. A last row of ones totals them, for a run that starts.
        onward = xp.vstack([self.transition.T, xp.ones_like(self.first)])

        def step(product: Any, row: tuple[Any, Any]) -> tuple[Any, None]:
            likelihood, continues = row
            moved = _mixed(onward, product, xp, combine)
            mixed = xp.where(continues, moved[:-1], moved[-1] * self.first[:, None, None])
            return mixed * (likelihood / reduce(add, moved[-1]))[:, None], None

        _, modes, n_chunks = self.likelihood.shape
        identity = xp.eye(modes, dtype=self.likelihood.dtype)[..., None]
        start = xp.broadcast_to(identity, (modes, modes, n_chunks))
        return _scaled(scan(step, start, (self.likelihood, self.continues), xp)[0].swapaxes(0, 1))

    def forward(self, entering: Any, xp: Any, combine: Callable = add) -> Any:
        """Filter from the beliefs that enter the chunks, (modes, chunks).

        Returns:
            The belief in the mode of the row before each, (steps, modes, chunks).
        """

        def step(belief: Any, row: tuple[Any, Any]) -> tuple[Any, Any]:
            likelihood, continues = row
            moved = _mixed(self.transition.T, belief, xp, combine) / reduce(add, belief)
            return xp.where(continues, moved, self.first[:, None]) * likelihood, belief

        return scan(step, entering, (self.likelihood, self.continues), xp)[1]

    def backward(self, leaving: Any, xp: Any) -> Any:
        """Return the likelihood of all later rows given each row's mode, likewise."""

        def step(later: Any, row: tuple[Any, Any]) -> tuple[Any, Any]:
            likelihood, continues = row
            moved = _mixed(self.transition, later * likelihood, xp) / reduce(add, later)
            return xp.where(continues, moved, 1), later

        return scan(step, leaving, (self.likelihood, self.continues), xp, reverse=True)[1]


def predict(transition: Any, first: Any, before: Any, continues: Any, xp: Any) -> tuple[Any, Any]:
    """From `forward`'s beliefs, (..., modes, rows), to probabilities for the last row and this."""
    before = before / before.sum(axis=-2, keepdims=True)
    return before, xp.where(continues[..., None, :], transition.T @ before, first[:, None])


def _mixed(matrix: Any, vectors: Any, xp: Any, combine: Callable = add) -> Any:
    """Apply one matrix to the first axis of `vectors`, with `combine` as in `times`."""
    if combine is add and (xp is np or len(vectors) ** vectors.ndim > _MOST_FUSED):
        return (matrix @ vectors.reshape(len(vectors), -1)).reshape(-1, *vectors.shape[1:])
    columns = matrix.T.reshape(*matrix.T.shape, *[1] * (vectors.ndim - 1))
    return reduce(combine, map(mul, columns, vectors))


def times(left: Any, right: Any, combine: Callable = add) -> Any:
    """Multiply matrices lane by lane. With the maximum as `combine`, follow the best path only."""
    return reduce(combine, (left[:, k, None] * right[k] for k in range(len(right))))


def surroundings(products: Any, xp: Any, combine: Callable = add) -> Any:
    """Multiply out what lies before each chunk and what lies after it, in log₂ chunks steps.

    Args:
        products: (modes, modes, chunks).
        xp: The array module.
        combine: As in `times`.

    Returns:
        Shape (modes, modes, 2, chunks): the product of the earlier chunks, and the transpose of
        the product of the later ones.
    """
    modes, _, n = products.shape
    both = xp.stack([products, products.swapaxes(0, 1)[..., ::-1]], axis=2)
    identity = xp.broadcast_to(xp.eye(modes, dtype=both.dtype)[..., None, None], both.shape)

    def delayed(matrices: Any, delay: Any) -> Any:
        padded = xp.concatenate([identity, matrices], axis=-1)
        if xp is np:
            return padded[..., n - delay : 2 * n - delay]
        return jax.lax.dynamic_slice_in_dim(padded, n - delay, n, 3, allow_negative_indices=False)

    def double(level: Any, running: Any) -> Any:
        return _scaled(times(delayed(running, 1 << level), running, combine))

    running, levels = delayed(both, 1), (n - 1).bit_length()
    if xp is np:
        for level in range(levels):
            running = double(level, running)
    else:
        running = jax.lax.fori_loop(0, levels, double, running)
    return xp.stack([running[:, :, 0], running[:, :, 1, ::-1]], axis=2)


def scan(step: Callable, carry: Any, rows: tuple[Any, ...], xp: Any, reverse: bool = False) -> Any:
    """Do what `jax.lax.scan` does, in either array module."""
    if xp is not np:
        return jax.lax.scan(step, carry, rows, reverse=reverse)
    outputs, direction = [], -1 if reverse else 1
    for row in zip(*(array[::direction] for array in rows), strict=True):
        carry, output = step(carry, row)
        outputs.append(output)
    return carry, np.array(outputs[::direction])


def _scaled(matrices: Any) -> Any:
    return matrices / matrices.sum(axis=(0, 1))
