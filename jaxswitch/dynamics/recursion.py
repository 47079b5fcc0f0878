"""The free run as pure JAX functions, for `jit`, `vmap` and `grad`.

Throughout, `theta` is (modes, outputs, regressors) and `x` is (rows, regressors). The first
`sum(na)` regressors are past outputs, which the run replaces with its own except at the rows
where `restart`, (rows,), is true. The first row must restart. A regression has `na=()`.
"""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax

Lags = tuple[int, ...]


def expected_run(
    theta: Array, x: Array, restart: Array, na: Lags, transition: Array, start: Array
) -> Array:
    """Return the exact mean of the free run, (rows, outputs), when the modes are a Markov chain.

    `transition[i, j]` is the probability of mode j after mode i, and `start`, (modes,), is the
    distribution of the mode at a restart. For arbitrary switching every row of it is `start`.
    """
    moments = jnp.zeros((len(theta), sum(na) + 1), jnp.result_type(theta, x, transition, start))
    return continue_expected_run(moments, theta, x, restart, na, transition, start)[1]


def continue_expected_run(
    moments: Array,
    theta: Array,
    x: Array,
    restart: Array,
    na: Lags,
    transition: Array,
    start: Array,
) -> tuple[Array, Array]:
    """Carry `expected_run` on from `moments`, and return the next moments and the outputs.

    The mean alone obeys no recursion, since the past outputs and the next mode both depend on the
    last mode. The moments E[(past outputs, 1) · 1{mode = j}], (modes, sum(na) + 1), do.
    """
    n = sum(na)

    def step(moments: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        x, restart = row
        chance = jnp.where(restart, start[:, None], moments[:, n:])
        past = jnp.where(restart, chance * x[:n], moments[:, :n])
        regressors = jnp.concatenate([past, chance * x[n:]], axis=1)
        y = (theta * regressors[:, None]).sum(axis=-1)
        moments = jnp.concatenate([shifted(past, y, na), chance], axis=1)
        return (transition[:, :, None] * moments[:, None]).sum(axis=0), y.sum(axis=0)

    return lax.scan(step, moments, (x, restart))


def own_regressors(past: Array, x: Array, restart: Array) -> Array:
    """Put the run's own `past` outputs into one row of measured regressors, unless it restarts."""
    return jnp.concatenate([jnp.where(restart, x[: len(past)], past), x[len(past) :]])


def shifted(regressors: Array, y: Array, na: Lags) -> Array:
    """Return the next row's past outputs, (..., sum(na)), from this row's regressors and `y`."""
    pieces, first = [regressors[..., :0]], 0
    for output, order in enumerate(na):
        if order:
            pieces += [y[..., output, None], regressors[..., first : first + order - 1]]
        first += order
    return jnp.concatenate(pieces, axis=-1)
