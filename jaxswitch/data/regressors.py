"""Turn signals into rows: lagged for an ARX model, or as they are for a regression."""

from __future__ import annotations

from functools import lru_cache, partial, reduce
from operator import and_
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxswitch.data.dataset import Dataset
from jaxswitch.data.layout import MAX_OUTPUTS, MAX_REGRESSORS, Layout, Orders
from jaxswitch.data.signals import Signal, check_aligned, read_signal
from jaxswitch.data.stacking import lagged, stack

MAX_VALUES = 2**30

# Many short data sets share one layout, and naming it would be much of their cost.
_layout = lru_cache(Layout.build)


def arx(
    y: Any, u: Any = None, *, na: Any, nb: Any = 0, nk: Any = 1, intercept: bool = True
) -> Dataset:
    """Build the rows of an ARX model from logged outputs and inputs.

    The regressors are `y[t-1] … y[t-na], u[t-nk] … u[t-nk-nb+1], 1`, channel by channel and all
    with a plus sign. A row that needs a missing (NaN) sample is dropped and counted.

    Args:
        y: The outputs, of shape (T,) or (T, channels), as NumPy, JAX, lists or pandas.
            A list of arrays is several records; no lag reaches from one into another.
        u: The inputs, in the same forms, or None.
        na: How many past samples of the outputs to use: one number, or one for each channel.
        nb: How many samples of the inputs to use, likewise.
        nk: The inputs' delay, likewise. With 0, `u[t]` acts on `y[t]`.
        intercept: Whether to add the constant 1 as the last regressor.

    Returns:
        The usable rows, in time order.

    Raises:
        TypeError: If a signal holds anything but real numbers, or an order is not whole.
        ValueError: For unequal lengths or indexes, infinities, negative orders, inputs that no
            regressor uses, no usable row, or more than 256 regressors, 32 outputs or 2³⁰ values.
    """
    outputs = read_signal("y", y, MAX_OUTPUTS)
    inputs = None if u is None else read_signal("u", u, MAX_REGRESSORS)
    orders = arx_orders(na, nb, nk, outputs.n_channels, inputs.n_channels if inputs else 0)
    return _build(outputs, inputs, orders, intercept)


def regression(X: Any, y: Any, *, intercept: bool = True) -> Dataset:
    """Build the rows of a regression from given regressors.

    A row with a missing (NaN) value is dropped and counted.

    Args:
        X: The regressors, of shape (N,) or (N, columns), as NumPy, JAX, lists or pandas; or None
            for the intercept alone. A list of arrays is several records.
        y: The outputs, of shape (N,) or (N, outputs), in the same forms.
        intercept: Whether to add the constant 1 as the last regressor.

    Returns:
        The usable rows, in their given order.

    Raises:
        TypeError: If an argument holds anything but real numbers.
        ValueError: For unequal lengths or indexes, infinities, no usable row, or more than
            256 regressors, 32 outputs or 2³⁰ values.
    """
    inputs = None if X is None else read_signal("X", X, MAX_REGRESSORS)
    return _build(read_signal("y", y, MAX_OUTPUTS), inputs, None, intercept)


def arx_orders(na: Any, nb: Any, nk: Any, n_outputs: int, n_inputs: int) -> Orders:
    """Check the orders that a user gave, and spell them out for each channel."""
    if not n_inputs and np.count_nonzero(nb):
        raise ValueError(f"nb={nb} asks for inputs, but u holds none")
    orders = Orders(
        _per_channel("na", na, "y", n_outputs),
        _per_channel("nb", nb, "u", n_inputs),
        _per_channel("nk", nk, "u", n_inputs),
    )
    if n_inputs and not any(orders.nb):
        raise ValueError("u is given but nb=0 uses none of it: set nb to 1 or more, or leave u out")
    return orders


def _per_channel(name: str, order: Any, signal: str, n_channels: int) -> tuple[Any, ...]:
    if hasattr(order, "tolist"):
        order = order.tolist()
    if not isinstance(order, list | tuple | range):
        return (order,) * n_channels
    if len(order) != n_channels:
        raise ValueError(f"{name} has {len(order)} entries but {signal} has {n_channels} channels")
    return tuple(order)


def _build(y: Signal, inputs: Signal | None, orders: Orders | None, intercept: bool) -> Dataset:
    if not isinstance(intercept, bool | np.bool_):
        raise TypeError(f"intercept must be True or False, got {intercept!r}")
    signals = [y, inputs] if inputs and inputs.n_channels else [y]
    if inputs:
        check_aligned(y, inputs)
    layout = _layout(
        y.names,
        inputs.names if inputs else (),
        orders,
        intercept=bool(intercept),
        named=all(signal.labels for signal in signals),
    )
    lengths = [len(record) for record in y.records]
    runs = _whole_records(lengths, layout)

    on_device = all(_stays_on_device(record) for signal in signals for record in signal.records)
    xp: Any = jnp if on_device else np
    arrays = [
        xp.asarray(signal.records[0]) if len(lengths) == 1 else xp.concatenate(signal.records)
        for signal in signals
    ]
    complete = bool(_finite_on_device(arrays) if on_device else _finite(np, arrays))
    if complete and (len(lengths) == 1 or not layout.max_lag):
        return Dataset(stack(arrays, layout, None), layout, runs)

    # Rows are numbered by their output sample, in the records laid end to end.
    starts, history = np.cumsum(lengths) - lengths, np.minimum(lengths, layout.max_lag)
    stretches = np.column_stack([history, np.subtract(lengths, history)]).ravel()
    usable = np.tile([False, True], len(lengths)).repeat(stretches)
    n_possible = int(runs[:, 2].sum())
    if not complete:
        usable[layout.max_lag :] &= _rows_without_gaps(signals, arrays, layout, starts)
        if not usable.any():
            raise ValueError(
                f"no usable rows: each of the {n_possible} needs a missing (NaN) sample"
                + _empty_channels(signals, arrays)
            )
        runs = _runs_of(usable, starts)
    columns = stack(arrays, layout, usable[layout.max_lag :])
    return Dataset(columns, layout, runs, n_possible - columns.shape[1])


def _empty_channels(signals: list[Signal], arrays: list[Any]) -> str:
    return "".join(
        f"; {name!r} has no values"
        for signal, array in zip(signals, arrays, strict=True)
        for name, absent in zip(signal.names, (array != array).all(axis=0), strict=True)
        if absent
    )


def _runs_of(usable: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The unbroken stretches of usable samples, in records that begin at `starts`."""
    edges = np.union1d(np.flatnonzero(usable[1:] != usable[:-1]) + 1, [*starts, len(usable)])
    first, lengths = edges[:-1], np.diff(edges)
    record = np.searchsorted(starts, first, side="right") - 1
    return np.column_stack([record, first - starts[record], lengths])[usable[first]]


def check_size(n_rows: int, layout: Layout) -> None:
    """Refuse a data set of more than `MAX_VALUES` values."""
    width = len(layout.regressors) + len(layout.outputs)
    if n_rows * width > MAX_VALUES:
        raise ValueError(
            f"{n_rows} rows of {width} columns make {n_rows * width} values; "
            f"the limit is {MAX_VALUES}"
        )


def _whole_records(lengths: list[int], layout: Layout) -> np.ndarray:
    """The runs that the records give if no sample is missing."""
    lag = layout.max_lag
    runs = [(record, lag, length - lag) for record, length in enumerate(lengths) if length > lag]
    if not runs:
        needs = f"{layout.orders} needs" if layout.orders else "a row needs"
        longest = "y" if len(lengths) == 1 else f"the longest of the {len(lengths)} records of y"
        raise ValueError(
            f"no usable rows: {longest} has {max(lengths)} samples and {needs} at least {lag + 1}"
        )
    check_size(sum(length for _, _, length in runs), layout)
    return np.array(runs, dtype=np.int64)


def _stays_on_device(record: Any) -> bool:
    """Whether a record is on an accelerator, in a type whose values JAX's floats keep exactly."""
    if isinstance(record, np.ndarray):
        return False
    dtype = record.dtype
    return dtype.itemsize <= 2 or (dtype.kind == "f" and dtype == jnp.result_type(dtype))


def _finite(xp: Any, arrays: list[Any]) -> Any:
    return reduce(and_, [xp.isfinite(array).all() for array in arrays])


_finite_on_device = jax.jit(partial(_finite, jnp))


def _rows_without_gaps(
    signals: list[Signal], arrays: list[Any], layout: Layout, starts: np.ndarray
) -> np.ndarray:
    """Mark the rows whose samples are all there, and refuse infinities."""
    for signal, array in zip(signals, arrays, strict=True):
        infinite = array.__array_namespace__().isinf(array)
        if infinite.any():
            sample, channel = np.argwhere(np.asarray(infinite))[0]
            record = int(np.searchsorted(starts, sample, side="right")) - 1
            raise ValueError(
                f"{signal.where(record)} is infinite at sample {sample - starts[record]} of "
                f"{signal.names[channel]!r} ({int(infinite.sum())} in all); "
                "use NaN to mark a missing sample"
            )
    present = [np.asarray(array == array) for array in arrays]
    complete = np.ones(len(present[0]) - layout.max_lag, dtype=bool)
    for column in lagged(present, layout):
        if column is not None:
            complete &= column
    return complete
