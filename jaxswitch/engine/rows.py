"""Conditioned rows in blocks, and the one way to pass over them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxswitch.pytrees import pytree, static

T = TypeVar("T")

# A block and its temporaries fit in a CPU core's cache, and a float32 sum over it keeps its digits.
BLOCK = 1024
SHORT_BLOCK = 256  # For data of up to two of these, on which a full block would be mostly padding.


class Block(NamedTuple):
    """Some conditioned rows, with the row axis last.

    Attributes:
        x: Regressors, (regressors, rows).
        y: Outputs, (outputs, rows).
        weight: 1 for a row that counts, and 0 for padding or a row set aside; (rows,).
    """

    x: Array
    y: Array
    weight: Array

    def residuals(self, theta: Array) -> Array:
        """Return y − θx, (..., outputs, rows), for `theta` of shape (..., outputs, regressors)."""
        return self.y - theta.astype(self.x.dtype) @ self.x


@pytree
class Rows:
    """The rows of one data set, or with a leading axis on each array, of several.

    A CPU visits the blocks from `first` to `stop` in turn. Those bounds are data, so one compiled
    program serves the search's sample and the full data, and padding costs nothing. An
    accelerator takes all the blocks at once.

    Attributes:
        values: (blocks, regressors + outputs + 1, rows); the last channel is the weight.
        first: The first block that counts.
        stop: One past the last block that counts.
        count: The sum of the weights.
        n_outputs: How many of the channels are outputs.
        wide: Whether work is spread over all blocks and starts at once.
    """

    values: Any
    first: Any
    stop: Any
    count: Any
    n_outputs: int = static()
    wide: bool = static()

    def block(self, values: Array) -> Block:
        """Name the channels of one block."""
        split = len(values) - self.n_outputs - 1
        return Block(values[:split], values[split:-1], values[-1])

    def total(self, function: Callable[..., T], *extras: Array) -> T:
        """Sum what `function(block, *extras)` returns for each block, in float64.

        Each of `extras` has one entry for each block of `values`.
        """

        @jax.jit  # Traced once, though it is asked both for its shapes and for its values.
        def term(values: Array, *extra: Array) -> T:
            terms = function(self.block(values), *extra)
            return jax.tree.map(lambda leaf: leaf.astype(float), terms)

        arrays = (self.values, *extras)
        if self.wide:
            return jax.tree.map(lambda leaf: leaf.sum(axis=0), jax.vmap(term)(*arrays))

        def add(index: Array, sums: T) -> T:
            return jax.tree.map(jax.lax.add, sums, term(*entries_at(arrays, index)))

        shapes = jax.eval_shape(term, *(jax.ShapeDtypeStruct(a.shape[1:], a.dtype) for a in arrays))
        zeros = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape), shapes)
        return jax.lax.fori_loop(self.first, self.stop, add, zeros)


def entries_at(arrays: tuple[Array, ...], index: Array) -> list[Array]:
    """Take one block's entry from each array."""
    return [
        jax.lax.dynamic_index_in_dim(array, index, 0, False, allow_negative_indices=False)
        for array in arrays
    ]
