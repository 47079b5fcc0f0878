"""The classical losses of least-squares and robust regression."""

from __future__ import annotations

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxswitch.losses.base import (
    Loss,
    floats,
    floored_size,
    relative_threshold,
    require_positive,
)


class Squared(Loss):
    """The squared loss r²."""

    regular = True

    def __call__(self, residual: ArrayLike) -> Array:
        return jnp.square(floats(residual))

    def weight(self, residual: ArrayLike) -> Array:
        return jnp.ones_like(floats(residual))

    def in_units_of(self, scale: float) -> tuple[Loss, float]:
        return self, 2 * math.log(scale)


class Absolute(Loss):
    """The absolute loss |r|."""

    regular = True

    def __call__(self, residual: ArrayLike) -> Array:
        return jnp.abs(floats(residual))

    def in_units_of(self, scale: float) -> tuple[Loss, float]:
        return self, math.log(scale)


class EpsilonInsensitive(Loss):
    """The loss max(0, |r| − eps) of support vector regression (Remark 2 of the 2011 paper).

    Args:
        eps: Half the width of the tube in which errors are free; zero or more.
    """

    regular = True
    eps: float

    def __post_init__(self) -> None:
        require_positive(self, "eps", or_zero=True)

    def __call__(self, residual: ArrayLike) -> Array:
        return jax.nn.relu(jnp.abs(floats(residual)) - self.eps)

    # The loss is (|r − eps| + |r + eps|) / 2 − eps, and each term is bounded by its own parabola.
    # Rows inside the tube then pull nowhere but still damp the step. By `weight` alone they
    # would drop out, and the fit would jump between the rows on either side for ever.
    def weight(self, residual: ArrayLike) -> Array:
        size = floored_size(residual)
        near, far = size - self.eps, size + self.eps
        return (near / floored_size(near) + far / floored_size(far)) / (4 * size)

    def curvature(self, residual: ArrayLike) -> Array:
        size = jnp.abs(floats(residual))
        return (1 / floored_size(size - self.eps) + 1 / floored_size(size + self.eps)) / 4

    def in_units_of(self, scale: float) -> tuple[Loss, float]:
        return EpsilonInsensitive(relative_threshold(self.eps, scale)), math.log(scale)


class _Thresholded(Loss):
    """A loss that is quadratic near zero and changes its shape at `delta`."""

    regular = True
    delta: float | None = None
    _delta_per_sd: ClassVar[float]

    def __post_init__(self) -> None:
        if self.delta is not None:
            require_positive(self, "delta")

    @property
    def _threshold(self) -> float:
        if self.delta is None:
            name = type(self).__name__
            raise ValueError(
                f"{name}() has no threshold yet: write {name}(delta), call .with_noise(sd), "
                "or pass it to fit, which estimates delta from the data"
            )
        return self.delta

    @property
    def needs_noise(self) -> bool:
        return self.delta is None

    def with_noise(self, sd: float) -> Loss:
        return type(self)(self._delta_per_sd * sd) if self.needs_noise else self

    def in_units_of(self, scale: float) -> tuple[Loss, float]:
        delta = None if self.delta is None else relative_threshold(self.delta, scale)
        return type(self)(delta), 2 * math.log(scale)


class Huber(_Thresholded):
    """Huber's loss: r²/2 up to `delta`, and delta (|r| − delta/2) beyond.

    Args:
        delta: The threshold. If None, `fit` uses 1.345 noise standard deviations, which is 95%
            as efficient as least squares under Gaussian noise.
    """

    _delta_per_sd = 1.345

    def __call__(self, residual: ArrayLike) -> Array:
        residual = floats(residual)
        inner = jnp.clip(residual, -self._threshold, self._threshold)
        return inner * (residual - inner / 2)

    def weight(self, residual: ArrayLike) -> Array:
        return 0.5 / jnp.maximum(jnp.abs(floats(residual)) / self._threshold, 1.0)


class Hampel(_Thresholded):
    """Equation (14) of the 2011 paper: δ²/π (1 − cos(π r/δ)) up to δ, and 2δ²/π beyond.

    Args:
        delta: The residual beyond which a row has no influence. If None, `fit` uses 4.2057 noise
            standard deviations, which is 95% as efficient as least squares under Gaussian noise.
    """

    redescending = True
    # The root of E[l'']² / E[l'²] = 0.95 for a standard normal residual.
    _delta_per_sd = 4.2057

    def __call__(self, residual: ArrayLike) -> Array:
        residual, delta = floats(residual), self._threshold
        # 1 − cos x = 2 sin²(x/2), and only the second keeps the digits of a small x.
        inner = jnp.where(jnp.abs(residual) >= delta, delta, residual)
        return math.pi / 2 * jnp.square(inner * _half_sinc(inner / delta))

    def weight(self, residual: ArrayLike) -> Array:
        # This is sin(π phase) / 2 phase, by sin 2x = 2 sin x sin(π/2 − x).
        phase = jnp.minimum(jnp.abs(floats(residual)) / self._threshold, 1.0)
        return math.pi**2 / 4 * (1 - phase) * _half_sinc(phase) * _half_sinc(1 - phase)


def _half_sinc(phase: Array) -> Array:
    """Return sin(x) / x at x = π phase / 2, for |phase| ≤ 1, to within rounding.

    On a CPU, XLA takes sines one at a time, which is ten times slower than this Taylor series.
    """
    n_terms = 11 if phase.dtype == jnp.float64 else 7
    square, series = jnp.square(math.pi / 2 * phase), jnp.zeros_like(phase)
    for k in reversed(range(n_terms)):
        series = series * square + (-1) ** k / math.factorial(2 * k + 1)
    return series
