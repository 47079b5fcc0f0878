"""Copy signals, shifted by their lags, into the columns of a data set."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxswitch.data.blocks import blocks
from jaxswitch.data.layout import Layout


def lagged(arrays: list[Any], layout: Layout) -> list[Any]:
    """View each column of the layout in the signals `[y, u]`; None stands for the intercept."""
    channels = [array[:, channel] for array in arrays for channel in range(array.shape[1])]
    start, stop = layout.max_lag, len(arrays[0])
    regressors = [channels[channel][start - lag : stop - lag] for channel, lag in layout.terms]
    outputs = [channel[start:] for channel in channels[: len(layout.outputs)]]
    return regressors + [None] * layout.intercept + outputs


def stack(arrays: list[Any], layout: Layout, usable: np.ndarray | None) -> Any:
    """Copy the usable rows, or all of them, into the array that a `Dataset` owns."""
    if not isinstance(arrays[0], np.ndarray):
        return stack_on_device(arrays, layout, None if usable is None else np.flatnonzero(usable))
    sources = lagged(arrays, layout)
    n_rows = len(sources[-1]) if usable is None else np.count_nonzero(usable)
    columns, stop = np.empty((len(sources), n_rows)), 0
    # Going block by block reads a row-major table from memory once, not once a column.
    for rows in blocks(len(sources[-1]), len(sources), 2048):
        kept = slice(None) if usable is None else usable[rows]
        start, stop = stop, stop + len(sources[-1][rows][kept])
        for column, source in zip(columns, sources, strict=True):
            column[start:stop] = 1.0 if source is None else source[rows][kept]
    return columns


@partial(jax.jit, static_argnames="layout")
def stack_on_device(arrays: list[Any], layout: Layout, index: Any = None) -> jax.Array:
    """A `Dataset`'s columns from the signals `[y, u]`, as one JAX program."""
    floats = [array.astype(jnp.promote_types(array.dtype, jnp.float32)) for array in arrays]
    sources = lagged(floats, layout)
    ones = jnp.ones_like(sources[-1])
    columns = jnp.stack([ones if source is None else source for source in sources])
    return columns if index is None else columns[:, index]
