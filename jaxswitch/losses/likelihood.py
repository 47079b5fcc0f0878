"""Losses −ln p(r), which turn the ME estimator into the ML estimator (6) of the 2011 paper."""

from __future__ import annotations

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxswitch.losses.base import (
    Loss,
    ResidualFunction,
    floats,
    relative_threshold,
    require_positive,
)
from jaxswitch.losses.functions import function_name, require_elementwise
from jaxswitch.pytrees import static


class Gaussian(Loss):
    """The maximum-likelihood loss (6) for Gaussian noise: r² / 2 sd².

    Args:
        sd: The standard deviation of the noise.
    """

    regular = True
    sd: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "sd")

    def __call__(self, residual: ArrayLike) -> Array:
        return jnp.square(floats(residual) / self.sd) / 2

    def in_units_of(self, scale: float) -> tuple[Loss, float]:
        return Gaussian(1.0), 2 * math.log(scale / self.sd)


class Laplace(Loss):
    """The maximum-likelihood loss (6) for Laplace noise: |r| / scale.

    Args:
        scale: The mean absolute value of the noise.
    """

    regular = True
    scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "scale")

    def __call__(self, residual: ArrayLike) -> Array:
        return jnp.abs(floats(residual)) / self.scale

    def in_units_of(self, scale: float) -> tuple[Loss, float]:
        return Laplace(1.0), math.log(scale / self.scale)


class StudentT(Loss):
    """The maximum-likelihood loss (6) for Student-t noise: (dof + 1)/2 ln(1 + r² / dof scale²).

    Args:
        dof: The degrees of freedom; fewer mean heavier tails.
        scale: The width of the density.
    """

    redescending = regular = True
    dof: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "dof")
        require_positive(self, "scale")

    def __call__(self, residual: ArrayLike) -> Array:
        return (self.dof + 1) / 2 * jnp.log1p(jnp.square(floats(residual) / self.scale) / self.dof)

    def weight(self, residual: ArrayLike) -> Array:
        return (self.dof + 1) / 2 / (self.dof * self.scale**2 + jnp.square(floats(residual)))

    def in_units_of(self, scale: float) -> tuple[Loss, float]:
        narrow = StudentT(self.dof, relative_threshold(self.scale, scale))
        # Far wider than the noise, the density gives tiny losses, which need a factor too.
        return (narrow, 0.0) if narrow.scale < 100 else super().in_units_of(scale)


class FromLogDensity(Loss):
    """The maximum-likelihood loss (6) for any noise density p: ln p(0) − ln p(r).

    The constant ln p(0) leaves the minimum of (6) in place and makes l(0) = 0, as the product
    of errors requires. The density should peak at zero.

    Args:
        log_density: An elementwise JAX function that returns ln p(r), up to a constant.
    """

    log_density: ResidualFunction = static()

    def __post_init__(self) -> None:
        require_elementwise(self.log_density, "log_density")

    def __call__(self, residual: ArrayLike) -> Array:
        residual = floats(residual)
        return self.log_density(jnp.zeros_like(residual)) - self.log_density(residual)

    def __repr__(self) -> str:
        return f"FromLogDensity({function_name(self.log_density)})"
