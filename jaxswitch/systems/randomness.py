"""The random parts of a simulation: modes, noise and outliers.

Each is a transform of uniform draws, so that a program holds the generator once: every further
copy of it would add to the time to compile.
"""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxswitch.checks import one_of
from jaxswitch.pytrees import pytree, static
from jaxswitch.systems.recursion import autoregress, markov_chain

DISTRIBUTIONS = ("gaussian", "laplace", "student")
OUTLIER_KINDS = ("feedback", "measurement")
MAX_MODES = 256
MAX_FILTER_ORDER = 32


def real_array(name: str, value: Any, *shapes: tuple[int, ...]) -> np.ndarray:
    """Return finite float64 values, in one of the shapes if any are given, or refuse them."""
    try:
        array = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise TypeError(f"{name} must hold real numbers, got {value!r:.60}") from None
    if shapes and array.shape not in shapes:
        raise ValueError(
            f"{name} must have shape {' or '.join(map(str, shapes))}, got {array.shape}"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}")
    return array


def uniform_draws(seed: Array, shape: tuple[int, ...]) -> Array:
    """Draw float64 values strictly between 0 and 1, whichever generator is JAX's default."""
    key = jax.random.key(seed, impl="threefry2x32")
    return jax.random.uniform(key, shape, jnp.float64) + 2.0**-53


def gaussian(draws: Array) -> Array:
    """Standard normal values from uniform ones."""
    return math.sqrt(2) * lax.erf_inv(2 * draws - 1)


@pytree
class Switching:
    """Random modes. `edges` cuts (0, 1) into one interval a mode.

    It has one row for independent modes. A Markov chain has a row for each mode that it leaves,
    and a last one for its stationary start.
    """

    edges: Any

    @classmethod
    def checked(cls, n_modes: int, shares: Any, transition: Any = None) -> Switching:
        if transition is not None:
            matrix = _probabilities("transition", transition, (n_modes, n_modes))
            balance = np.vstack([matrix.T - np.eye(n_modes), np.ones(n_modes)])
            stationary = np.linalg.lstsq(balance, np.eye(n_modes + 1)[-1])[0]
            rows = np.vstack([matrix, stationary])
        elif shares is not None:
            rows = _probabilities("shares", shares, (n_modes,))[None]
        else:
            rows = np.full((1, n_modes), 1 / n_modes)
        return cls(rows.cumsum(axis=1)[:, :-1])

    def sample(self, draws: Array, *, chunked: bool) -> Array:
        def successor(state: Any, draw: Array) -> Array:
            return (self.edges[state] < draw[..., None]).sum(axis=-1, dtype=jnp.int32)

        if len(self.edges) == 1:
            return successor(0, draws)
        return markov_chain(successor, len(self.edges), draws, chunked=chunked)


def _probabilities(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = real_array(name, value, shape)
    totals = array.sum(axis=-1, keepdims=True)
    if (array < 0).any():
        raise ValueError(f"{name} must not be negative, but holds {array.min()}")
    if np.abs(totals - 1).max() > 1e-6:
        each = "each row of " if array.ndim == 2 else ""
        raise ValueError(f"{each}{name} must sum to 1, got {totals.squeeze().round(7).tolist()}")
    return array / totals


@pytree
class Noise:
    """ARMA noise of unit variance: v[t] = ar · (v[t-1], …) + ma · (e[t], e[t-1], …)."""

    ar: Any
    ma: Any
    dof: Any
    distribution: str = static()

    @classmethod
    def checked(cls, distribution: str, dof: float | None, ar: Any = (), ma: Any = ()) -> Noise:
        one_of("distribution", distribution, DISTRIBUTIONS)
        if dof is not None and distribution != "student":
            raise ValueError(f"dof={dof} needs distribution='student', got {distribution!r}")
        dof = 3.0 if dof is None else float(real_array("dof", dof, ()))
        if dof <= 2:
            raise ValueError(f"dof must be above 2 for the noise to have an sd, got {dof}")
        ar, ma = real_array("noise_ar", ar).ravel(), real_array("noise_ma", ma).ravel()
        if (order := max(len(ar), len(ma))) > MAX_FILTER_ORDER:
            raise ValueError(f"the noise filter has order {order}; the limit is {MAX_FILTER_ORDER}")
        ma = np.append(1.0, ma)
        return cls(ar, ma / _arma_sd(ar, ma), dof, distribution)

    @property
    def n_draws(self) -> int:
        return 2 if self.distribution == "student" else 1

    def sample(self, draws: Array, *, chunked: bool) -> Array:
        """Turn uniform draws of shape (n_draws, T) into noise of shape (T,)."""
        white = self._innovations(draws)
        averaged = sum(weight * delayed(white, lag) for lag, weight in enumerate(self.ma))
        always = jnp.zeros(len(white), jnp.int32)
        return autoregress(self.ar[None], always, jnp.asarray(averaged), chunked=chunked)

    def _innovations(self, draws: Array) -> Array:
        if self.distribution == "gaussian":
            return gaussian(draws[0])
        if self.distribution == "laplace":
            centred = 2 * draws[0] - 1
            return -jnp.sign(centred) * jnp.log1p(-jnp.abs(centred)) / math.sqrt(2)
        # The polar form of Student's t needs no rejection loop, unlike a gamma draw.
        radius = jnp.sqrt((self.dof - 2) * jnp.expm1(-2 / self.dof * jnp.log(draws[0])))
        return radius * jnp.cos(2 * math.pi * draws[1])


def delayed(signal: Array, lag: int) -> Array:
    """signal[t - lag], which is zero before the start."""
    return jnp.pad(signal, (lag, 0))[: len(signal)]


def _arma_sd(ar: np.ndarray, ma: np.ndarray) -> float:
    """The filter's stationary sd for unit innovations, by its Lyapunov equation."""
    size = max(len(ar), len(ma))
    companion = np.eye(size, k=-1)
    companion[0, : len(ar)] = ar
    if (pole := np.abs(np.linalg.eigvals(companion)).max()) > 1 - 1e-9:
        raise ValueError(f"noise_ar={ar.tolist()} is not stable: it has a pole of size {pole:.4g}")
    lyapunov = np.eye(size**2) - np.kron(companion, companion)
    covariance = np.linalg.solve(lyapunov, np.eye(1, size**2)[0]).reshape(size, size)
    return math.sqrt(ma @ covariance[: len(ma), : len(ma)] @ ma)


def noise_levels(noise_sd: Any, n_modes: int) -> np.ndarray:
    """One noise sd for each mode."""
    levels = real_array("noise_sd", noise_sd, (), (n_modes,))
    if (levels < 0).any():
        raise ValueError(f"noise_sd must not be negative, got {noise_sd}")
    return np.broadcast_to(levels, n_modes)


@pytree
class Outliers:
    """Outputs forced, each with probability `share`, to a uniform value within `limits`."""

    share: Any
    limits: Any
    fed_back: bool = static()

    @classmethod
    def checked(cls, share: float, kind: str, limits: Any) -> Outliers:
        one_of("outlier_kind", kind, OUTLIER_KINDS)
        if not 0 <= real_array("outliers", share, ()) <= 1:
            raise ValueError(f"outliers is a share of the samples, from 0 to 1; got {share}")
        limits = real_array("outlier_range", limits, (2,))
        if limits[0] > limits[1]:
            raise ValueError(f"outlier_range must be (low, high), got {limits.tolist()}")
        return cls(float(share), limits, kind == "feedback")

    def sample(self, draws: Array) -> tuple[Array, Array]:
        """Which samples are forced, and to what."""
        forced = draws < self.share
        # A draw that is known to be below the share is still uniform below it.
        fraction = jnp.where(forced, draws / jnp.where(forced, self.share, 1), 0)
        return forced, self.limits[0] + fraction * (self.limits[1] - self.limits[0])
