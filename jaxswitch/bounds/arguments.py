"""Check the arguments that the bounds share."""

from numbers import Real
from typing import Any

import numpy as np

DEFAULT_RADII = 1.01 ** np.arange(-2100, 2101)
"""The default radius grid: steps of 1% from about 1e-9 to 1e9, the same for all data."""
DEFAULT_RADII.flags.writeable = False


def real_number(name: str, value: Any) -> float:
    """Return `value` as a float, or refuse it under the argument's `name`."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return float(value)


def checked_output_bound(output_bound: Any) -> float:
    """Return M. Within these limits no term underflows by more than its margin for rounding."""
    bound = real_number("output_bound", output_bound)
    if not 1e-100 <= bound <= 1e100:
        raise ValueError(f"output_bound must lie in 1e-100 to 1e100, got {output_bound}")
    return bound


def checked_radii(radii: Any) -> np.ndarray:
    """Return the radius grid as float64."""
    grid = DEFAULT_RADII if radii is None else np.asarray(radii, dtype=np.float64)
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"radii must be a list of one or more radii, got shape {grid.shape}")
    if not ((grid > 0) & (grid <= 1e30)).all():
        raise ValueError(f"radii must lie in (0, 1e30], got {grid.min()} to {grid.max()}")
    return grid


def checked_theta(theta: Any, n_regressors: int) -> np.ndarray:
    """Return one model's parameters as float64, (modes, regressors)."""
    theta = np.asarray(theta, dtype=np.float64)
    if theta.ndim != 2 or theta.shape[1] != n_regressors or not len(theta):
        raise ValueError(f"theta must have shape (n_modes, {n_regressors}), got {theta.shape}")
    if not np.isfinite(theta).all():
        raise ValueError("theta must be finite")
    return theta
