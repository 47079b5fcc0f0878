"""The costs of the 2011 paper, as pure functions for `jit`, `vmap` and `grad`.

All take `theta` of shape (modes, regressors) with `y` of shape (rows,), or `theta` of shape
(modes, outputs, regressors) with `y` of shape (rows, outputs). `X` is (rows, regressors).
Several outputs share one mode: their losses are summed before the minimum or the product.

Each cost is `mode_losses`, then one of the `row_*` functions, then `total` or `log_total`.
"""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxswitch.losses import Loss, ResidualFunction, Squared, as_loss

_SQUARED = Squared()
_BLOCK_ROWS = 512


def me(
    theta: ArrayLike, X: ArrayLike, y: ArrayLike, loss: Loss | ResidualFunction = _SQUARED
) -> Array:
    """The minimum-of-errors cost (8): the sum over rows of the smallest loss of any mode.

    Args:
        theta: Parameters, (modes, regressors) or (modes, outputs, regressors).
        X: Regressors, (rows, regressors).
        y: Outputs, (rows,) or (rows, outputs).
        loss: A `Loss`, or an elementwise JAX function of the residual.

    Returns:
        A scalar.

    Raises:
        ValueError: If the shapes do not agree.
    """
    return _me(*as_floats(theta, X, y), as_loss(loss))


def pe(
    theta: ArrayLike, X: ArrayLike, y: ArrayLike, loss: Loss | ResidualFunction = _SQUARED
) -> Array:
    """The product-of-errors cost (9): the sum over rows of the product of all modes' losses.

    The arguments are those of `me`. With many modes the value itself may lie outside the range
    of float32; `log_pe` has the same minimiser and stays inside.
    """
    return _pe(*as_floats(theta, X, y), as_loss(loss))


def log_pe(
    theta: ArrayLike, X: ArrayLike, y: ArrayLike, loss: Loss | ResidualFunction = _SQUARED
) -> Array:
    """The natural logarithm of `pe`, computed without forming a product.

    The arguments are those of `me`. A loss of zero counts as the smallest positive float, so the
    value and its gradient are finite at an exact fit.
    """
    return _log_pe(*as_floats(theta, X, y), as_loss(loss))


def soft_me(
    theta: ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
    loss: Loss | ResidualFunction = _SQUARED,
    temperature: ArrayLike = 1.0,
) -> Array:
    """A smooth upper bound on `me`, at most `rows * temperature * ln(modes)` above it.

    The other arguments are those of `me`. `temperature` is in the units of the loss; lower it
    towards zero to anneal, which compiles nothing new.
    """
    return _soft_me(*as_floats(theta, X, y), as_loss(loss), temperature)


def mode_losses(theta: Array, X: Array, y: Array, loss: Loss) -> Array:
    """Return each mode's loss on each row, summed over the outputs: (modes, rows)."""
    _check_shapes(theta.shape, X.shape, y.shape)
    theta = theta if theta.ndim == 3 else theta[:, None]
    y = y if y.ndim == 2 else y[:, None]
    predictions = jnp.einsum("mop,np->mon", theta, X, precision=jax.lax.Precision.HIGHEST)
    return loss(y.T[None] - predictions).sum(axis=1)


def row_min(losses: Array) -> Array:
    """The terms of (8): (modes, rows) to (rows,)."""
    return losses.min(axis=0)


def row_product(losses: Array) -> Array:
    """The terms of (9): (modes, rows) to (rows,)."""
    return losses.prod(axis=0)


def row_log_product(losses: Array) -> Array:
    """The logarithms of the terms of (9), finite at a zero loss: (modes, rows) to (rows,)."""
    tiny = jnp.finfo(losses.dtype).tiny
    return jnp.log(jnp.where(losses <= tiny, tiny, losses)).sum(axis=0)


def row_soft_min(losses: Array, temperature: ArrayLike) -> Array:
    """The soft minimum −T ln mean exp(−l / T) over the modes: (modes, rows) to (rows,)."""
    temperature = jnp.maximum(temperature, math.sqrt(jnp.finfo(losses.dtype).tiny))
    # XLA may round `losses` differently in two places, and a low temperature would blow that up.
    # So the winner's gap is set to zero, and the others are kept from going below it.
    wins = jnp.arange(len(losses))[:, None] == losses.argmin(axis=0, keepdims=True)
    least = jnp.where(wins, losses, 0).sum(axis=0)
    gaps = jnp.where(wins, 0, losses - least[None])
    gaps -= jax.lax.stop_gradient(jnp.minimum(gaps, 0))
    # expm1 and log1p keep the digits of losses far below the temperature.
    return least - temperature * jnp.log1p(jnp.expm1(-gaps / temperature).mean(axis=0))


def total(terms: Array) -> Array:
    """Sum (rows,) in blocks: one running float32 sum would lose three digits on long records."""
    padded = jnp.pad(terms, (0, -terms.size % _BLOCK_ROWS))
    return padded.reshape(-1, _BLOCK_ROWS).sum(axis=1).sum()


def log_total(log_terms: Array) -> Array:
    """Return the logarithm of a sum from the logarithms of its terms, (rows,)."""
    largest = jax.lax.stop_gradient(log_terms.max())
    return largest + jnp.log(total(jnp.exp(log_terms - largest)))


@jax.jit
def _me(theta: Array, X: Array, y: Array, loss: Loss) -> Array:
    return total(row_min(mode_losses(theta, X, y, loss)))


@jax.jit
def _pe(theta: Array, X: Array, y: Array, loss: Loss) -> Array:
    return total(row_product(mode_losses(theta, X, y, loss)))


@jax.jit
def _log_pe(theta: Array, X: Array, y: Array, loss: Loss) -> Array:
    return log_total(row_log_product(mode_losses(theta, X, y, loss)))


@jax.jit
def _soft_me(theta: Array, X: Array, y: Array, loss: Loss, temperature: ArrayLike) -> Array:
    return total(row_soft_min(mode_losses(theta, X, y, loss), temperature))


def as_floats(theta: ArrayLike, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array, Array]:
    """Return the three as JAX arrays of one floating-point type."""
    theta, X, y = jnp.asarray(theta), jnp.asarray(X), jnp.asarray(y)
    dtype = jnp.result_type(theta, X, y, float)
    return theta.astype(dtype), X.astype(dtype), y.astype(dtype)


def _check_shapes(theta: tuple[int, ...], X: tuple[int, ...], y: tuple[int, ...]) -> None:
    if not (
        len(theta) in (2, 3)
        and len(X) == 2
        and len(y) in (1, 2)
        and (theta[-1], y[0]) == (X[1], X[0])
        and math.prod(theta[1:-1]) == math.prod(y[1:])
    ):
        raise ValueError(
            f"theta {theta}, X {X} and y {y} do not agree: expected (modes, regressors), "
            "(rows, regressors) and (rows,), or for several outputs (modes, outputs, regressors), "
            "(rows, regressors) and (rows, outputs)"
        )
