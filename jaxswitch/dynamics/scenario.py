"""Turn a history and inputs that the user gives into rows to simulate."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxswitch.checks import whole_number
from jaxswitch.data import Dataset, Layout
from jaxswitch.data.layout import MAX_REGRESSORS, default_names
from jaxswitch.data.regressors import check_size
from jaxswitch.data.signals import read_signal
from jaxswitch.data.stacking import stack


def scenario(layout: Layout, u: Any, y0: Any, u0: Any, steps: Any) -> Dataset:
    """Return one row for each step to come. The arguments are those of `Model.simulate`."""
    inputs = _future(layout, u, steps)
    q, lag = len(layout.outputs), layout.max_lag
    if y0 is None and u0 is None:
        y0 = u0 = 0.0
    y_lag = max((k for channel, k in layout.terms if channel < q), default=0)
    u_lag = max((k for channel, k in layout.terms if channel >= q), default=0)
    y_all = np.zeros((lag + len(inputs), q))
    u_all = np.vstack([np.zeros((lag, len(layout.inputs))), inputs])
    y_all[lag - y_lag : lag] = _history("y0", y0, layout.outputs, y_lag)
    u_all[lag - u_lag : lag] = _history("u0", u0, layout.inputs, u_lag)
    return Dataset(stack([y_all, u_all], layout, None), layout, np.array([[0, 0, len(inputs)]]))


def _future(layout: Layout, u: Any, steps: Any) -> np.ndarray:
    if not layout.inputs:
        if u is not None or steps is None:
            raise ValueError("the model has no inputs: give the number of steps, and no u")
        check_size(whole_number("steps", steps, 1), layout)
        return np.zeros((steps, 0))
    if u is None:
        raise ValueError(f"u is needed: the model has the inputs {list(layout.inputs)}")
    inputs = _finite("u", _channels("u", u, layout.inputs))
    if not len(inputs):
        raise ValueError("u holds no samples")
    if steps is not None and whole_number("steps", steps, 1) != len(inputs):
        raise ValueError(f"steps is {steps} but u has {len(inputs)} samples; u alone is enough")
    check_size(len(inputs), layout)
    return inputs


def _history(argument: str, value: Any, names: tuple[str, ...], needed: int) -> np.ndarray:
    """The last `needed` samples of a history. One number stands for a constant one."""
    if not needed:
        return np.zeros((0, len(names)))
    if value is None:
        raise ValueError(
            f"{argument} is needed too: the model looks {needed} sample(s) back in {list(names)}"
        )
    if np.isscalar(value) or getattr(value, "shape", None) == ():
        value = np.full((needed, len(names)), value)
    samples = _channels(argument, value, names)
    if len(samples) < needed:
        raise ValueError(
            f"{argument} has {len(samples)} sample(s) but the model looks {needed} back"
        )
    return _finite(argument, samples[-needed:])


def _channels(argument: str, value: Any, names: tuple[str, ...]) -> np.ndarray:
    """Read one record as (samples, channels), by name if both it and the model have names."""
    signal = read_signal(argument, value, MAX_REGRESSORS)
    if len(signal.records) > 1:
        raise ValueError(f"{argument} must be one record, got {len(signal.records)}")
    samples, labels = np.asarray(signal.records[0], float), signal.labels
    if labels and sorted(labels) == sorted(names):
        return samples[:, [labels.index(name) for name in names]]
    unnamed = any(names == default_names(symbol, len(names)) for symbol in "yux")
    if signal.n_channels != len(names) or (labels and not unnamed):
        held = f"the columns {list(labels)}" if labels else f"{signal.n_channels} channel(s)"
        raise ValueError(f"{argument} has {held} but the model needs {list(names)}")
    return samples


def _finite(argument: str, samples: np.ndarray) -> np.ndarray:
    if bad := np.count_nonzero(~np.isfinite(samples)):
        raise ValueError(f"{argument} holds {bad} missing or infinite value(s) that the run needs")
    return samples
