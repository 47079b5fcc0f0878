"""What every loss is: a pytree with a weight, and a way to change its units."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import ClassVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxswitch.precision import double_precision
from jaxswitch.pytrees import register, static

ResidualFunction = Callable[[Array], Array]

# In units of the noise, a residual below this counts as zero: it bounds the weights at a kink.
_SMALLEST_RESIDUAL = 1e-5
# A threshold this far above the noise is never reached, and its square still fits in float32.
_LARGEST_THRESHOLD = 1e15
_SIZES = np.logspace(-6, 9, 15 * 64 + 1)
KNOTS = np.concatenate([-_SIZES[::-1], [0.0], _SIZES])


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, static))
class Loss:
    """A loss l(r), applied to each residual by itself.

    To make a new one, subclass this, annotate its parameters as in a dataclass and write
    `__call__`. The subclass becomes a frozen dataclass and a pytree. A field declared with
    `dataclasses.field(metadata={"static": True})` is compiled in; the others are leaves.

    Attributes:
        redescending: Whether l'(r) falls to zero for large residuals, so that gross errors
            lose their pull and the cost has local minima even for one mode.
        regular: Whether l is known to be least, and zero, at zero, and to lie below the parabolas
            of `curvature`. Other losses are examined before a fit.
    """

    redescending: ClassVar[bool] = False
    regular: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        register(dataclasses.dataclass(frozen=True)(cls))

    def __call__(self, residual: ArrayLike) -> Array:
        """Return the loss of each residual, in an array of the same shape."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(residual)")

    def weight(self, residual: ArrayLike) -> Array:
        """Return l'(r) / 2r, the weight of each residual in reweighted least squares.

        It is finite, and negative only where the loss falls away from zero. Residuals should be
        of order one (see `in_units_of`): those under 1e-5 are weighted as if they were that large.
        """
        residual = jnp.copysign(floored_size(residual), residual)
        _, slope = jax.jvp(self, (residual,), (jnp.ones_like(residual),))
        return jnp.nan_to_num(slope / (2 * residual), posinf=0.0, neginf=0.0)

    def curvature(self, residual: ArrayLike) -> Array:
        """Return the coefficient of r² in a parabola that touches l at r and lies above it.

        With `c = curvature(r)` and `w = weight(r)`, the step `solve(Xᵀ c X, Xᵀ (w r))` never
        raises the cost. Mostly `c` is `w`, and the step is plain reweighted least squares.
        """
        return jnp.abs(self.weight(residual))

    def in_units_of(self, scale: float) -> tuple[Loss, float]:
        """Restate the loss for residuals divided by `scale`. Runs on the host.

        Args:
            scale: A positive number of the size of the noise.

        Returns:
            A loss `l2` of order one and `log(factor)`, where `l(scale * r) = factor * l2(r)`.

        Raises:
            ValueError: If the loss is flat or not finite for residuals of that size.
        """
        return _rescale(self, float(scale))

    @property
    def needs_noise(self) -> bool:
        """Whether a threshold is still to be set by `with_noise`."""
        return False

    def with_noise(self, sd: float) -> Loss:
        """Return the loss with any missing threshold set from the noise's standard deviation."""
        return self


class _Rescaled(Loss):
    """The loss l(scale r) / factor."""

    loss: Loss
    scale: float
    factor: float

    def __call__(self, residual: ArrayLike) -> Array:
        return self.loss(self.scale * floats(residual)) / self.factor


class _Tabulated(Loss):
    """A loss interpolated between values that were computed in float64."""

    knots: np.ndarray
    values: np.ndarray

    def __call__(self, residual: ArrayLike) -> Array:
        return jnp.interp(floats(residual), self.knots, self.values, "extrapolate", "extrapolate")


@jax.jit
def _evaluate(loss: Loss, residual: Array) -> Array:
    return loss(residual)


def tabulate(loss: Loss, scale: float) -> np.ndarray:
    """Return the loss at `scale * KNOTS`, in float64."""
    with double_precision():
        return np.asarray(_evaluate(loss, scale * KNOTS))


def _rescale(loss: Loss, scale: float) -> tuple[Loss, float]:
    """Do `in_units_of` for a loss that is known only by its values."""
    knots, values, unscaled = KNOTS, tabulate(loss, scale), tabulate(loss, 1.0)
    usable = np.isfinite(values) & (np.abs(values) > 0) & (np.abs(knots) >= 1)
    if not usable.any():
        raise ValueError(f"loss {loss!r} is zero or not finite for residuals of {scale:.3g} and up")
    unit = np.argmin(np.where(usable, np.abs(knots), np.inf))
    factor = float(abs(values[unit]))

    # A power of the residual has the same shape in all units, and needs no rescaling.
    if 1e-3 < unscaled[unit] < 1e3:
        gain = factor / unscaled[unit]
        if np.allclose(values / gain, unscaled, rtol=1e-6, atol=0):
            return loss, math.log(gain)

    rescaled = _Rescaled(loss, scale, factor)
    typical = (np.abs(knots) > 0.1) & (np.abs(knots) < 10 * abs(knots[unit]))
    in_float32 = np.asarray(_evaluate(rescaled, knots.astype(np.float32)))
    if np.allclose(in_float32[typical], values[typical] / factor, rtol=1e-3, atol=1e-3):
        return rescaled, math.log(factor)
    # In float32 the function underflows or cancels at this scale, as ln(1 + r²) does at 1e-5.
    finite = np.abs(values) < 1e30 * factor
    return _Tabulated(knots[finite], values[finite] / factor), math.log(factor)


def floats(residual: ArrayLike) -> Array:
    residual = jnp.asarray(residual)
    return residual.astype(jnp.result_type(residual, float))


def floored_size(residual: ArrayLike) -> Array:
    return jnp.maximum(jnp.abs(floats(residual)), _SMALLEST_RESIDUAL)


def relative_threshold(threshold: float, scale: float) -> float:
    return min(float(threshold) / float(scale), _LARGEST_THRESHOLD)


def require_positive(loss: Loss, name: str, *, or_zero: bool = False) -> None:
    """Check a parameter, and store it as a float so that its type never causes a compilation."""
    value = getattr(loss, name)
    if isinstance(value, jax.core.Tracer):
        return
    where = f"{type(loss).__name__}: {name}"
    if np.ndim(value) != 0 or np.asarray(value).dtype.kind not in "iuf":
        raise TypeError(f"{where} must be one real number, got {value!r}")
    if not (math.isfinite(value) and (value > 0 or (or_zero and value == 0))):
        wanted = "zero or more" if or_zero else "positive"
        raise ValueError(f"{where} must be finite and {wanted}, got {value}")
    object.__setattr__(loss, name, float(value))
