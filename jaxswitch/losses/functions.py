"""A user's own JAX function of the residual, checked and made into a loss."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxswitch.losses.base import Loss, ResidualFunction, floats
from jaxswitch.pytrees import static


class _Function(Loss):
    """A user's function of the residual."""

    function: ResidualFunction = static()

    def __call__(self, residual: ArrayLike) -> Array:
        return self.function(floats(residual))

    def __repr__(self) -> str:
        return f"as_loss({function_name(self.function)})"


def as_loss(loss: Loss | ResidualFunction) -> Loss:
    """Return a `Loss` unchanged, or wrap a JAX function of the residual in one.

    Raises:
        TypeError: If `loss` is a class, is not callable, or cannot be traced by JAX.
        ValueError: If it does not act on each residual by itself.
    """
    if isinstance(loss, Loss):
        return loss
    require_elementwise(loss, "loss")
    return _Function(loss)


def require_elementwise(function: Any, name: str) -> None:
    if isinstance(function, type):
        raise TypeError(f"{name} is the class {function.__name__}; write {function.__name__}(...)")
    if not callable(function):
        raise TypeError(
            f"{name} must be a JAX function of the residual or an object such as "
            f"jaxswitch.losses.Huber(), got {function!r}"
        )
    probe = np.array([[-2.0, -0.5, 0.1], [0.3, 1.0, 3.0]], np.float32)
    try:
        shape = getattr(jax.eval_shape(lambda r: function(r), probe), "shape", None)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} {function_name(function)} must take one JAX array of residuals: "
            f"use jax.numpy, and jnp.where in place of if. It raised {type(error).__name__}"
        ) from error
    wanted = f"{name} {function_name(function)} must act on each residual by itself"
    if shape != probe.shape:
        raise ValueError(f"{wanted}, but it turned shape {probe.shape} into {shape}")
    # Reverse the residuals and replace half of them: the losses of the others must only move.
    other = np.stack([7 * probe[0], probe[0, ::-1]])
    with jax.ensure_compile_time_eval():
        first, second = function(jnp.asarray(probe)), function(jnp.asarray(other))
    if isinstance(first, jax.core.Tracer):
        return
    kept, moved = np.asarray(first)[0], np.asarray(second)[1, ::-1]
    if not np.allclose(kept, moved, rtol=1e-4, atol=0, equal_nan=True):
        raise ValueError(f"{wanted}, but its value for one residual depends on the others")


def function_name(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)
