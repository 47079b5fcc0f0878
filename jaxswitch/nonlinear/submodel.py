"""The user's function and its pytree of parameters, as a function of one flat vector."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.kernels import kernel
from jaxswitch.precision import double_precision

_MOST_FORWARD = 12  # Parameters for each output.


@dataclass(frozen=True)
class Submodel:
    """One mode's function. Equal ones share their compiled code.

    Attributes:
        function: `function(params, x)` for one row of regressors.
        structure: The tree of `params`.
        shapes: The shapes of its leaves.
        in_reverse: Whether rows are differentiated in reverse mode, one by one.
    """

    function: Callable[[Any, Array], Any]
    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    in_reverse: bool = False

    @classmethod
    def checked(cls, f: Any, init: Any, n_regressors: int, n_outputs: int) -> Submodel:
        """Trace the user's two functions, and refuse them if they do not suit the data."""
        for name, function in (("f", f), ("init", init)):
            if not callable(function):
                raise TypeError(f"{name} must be a function, got {function!r:.60}")
        with double_precision():
            leaves, structure = jax.tree.flatten(jax.eval_shape(init, jax.random.key(0)))
            submodel = cls(f, structure, tuple(leaf.shape for leaf in leaves))
            if not submodel.size:
                raise ValueError("init(key) must return at least one parameter")
            try:
                result = jax.eval_shape(
                    lambda flat, x: jnp.asarray(f(submodel.unflatten(flat), x)),
                    np.zeros(submodel.size),
                    np.zeros(n_regressors),
                )
            except (TypeError, ValueError) as error:
                raise TypeError(
                    f"f(params, x) must be a JAX function of init's parameters and one row x of "
                    f"shape ({n_regressors},). It raised {type(error).__name__}: {error!s:.200}"
                ) from error
        if result.ndim > 1 or result.size != n_outputs:
            raise ValueError(
                f"f(params, x) must return one row's {n_outputs} output(s), but for x of shape "
                f"({n_regressors},) it returned shape {result.shape}"
            )
        return submodel

    @property
    def size(self) -> int:
        """How many parameters a mode has."""
        return sum(map(math.prod, self.shapes))

    def unflatten(self, flat: Any) -> Any:
        """Give one mode's vector the structure of the user's parameters."""
        edges = np.cumsum([0, *map(math.prod, self.shapes)])
        spans = zip(edges, edges[1:], self.shapes, strict=False)
        return self.structure.unflatten([flat[a:b].reshape(shape) for a, b, shape in spans])

    def flatten(self, name: str, values: Any) -> np.ndarray:
        """Spread one number, or a tree like the parameters, over a mode's vector."""
        if np.isscalar(values):
            return np.full(self.size, values)
        try:
            pairs = zip(self.structure.flatten_up_to(values), self.shapes, strict=True)
            return np.concatenate([np.broadcast_to(*pair).ravel() for pair in pairs])
        except (TypeError, ValueError):
            raise ValueError(
                f"{name} must be a number or be shaped like init's parameters, got {values!r:.60}"
            ) from None

    def predict(self, flat: Array, x: Array) -> Array:
        """One mode's outputs, (outputs, rows), for regressors (regressors, rows)."""
        return jax.vmap(partial(self._one_row, self.unflatten(flat)), in_axes=1, out_axes=1)(x)

    def jacobian(self, flat: Array, x: Array) -> Array:
        """Differentiate `predict` in the parameters; (size, outputs, rows)."""
        if not self.in_reverse:
            return jnp.moveaxis(jax.jacfwd(self.predict)(flat, x), -1, 0)
        slopes = jax.vmap(jax.jacrev(self._one_row), (None, 1), -1)(self.unflatten(flat), x)
        leaves = [leaf.reshape(len(leaf), -1, x.shape[1]) for leaf in jax.tree.leaves(slopes)]
        return jnp.concatenate(leaves, axis=1).swapaxes(0, 1)

    def with_cheaper_mode(self, theta: np.ndarray, x: np.ndarray, n_outputs: int) -> Submodel:
        """Choose reverse mode if parameters far outnumber outputs, and the function allows it.

        Reverse mode cannot pass through a `while_loop`, and a branch of `where` that is NaN spoils
        it even where the other is taken. So it is tried at some parameters and regressors.
        """
        if self.size <= _MOST_FORWARD * n_outputs:
            return self
        reverse = replace(self, in_reverse=True)
        try:
            with double_precision():
                return reverse if _has_finite_slopes(reverse, theta, x) else self
        except (ValueError, NotImplementedError):
            return self

    def draw(
        self, init: Callable[[Array], Any], count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return `count` random vectors, (count, size)."""
        return np.asarray(_draw(jax.tree_util.Partial(init), rng.integers(2**31, size=count)))

    def _one_row(self, params: Any, row: Array) -> Array:
        return jnp.asarray(self.function(params, row), float).ravel()


@partial(jax.jit, static_argnums=0)
def _has_finite_slopes(submodel: Submodel, theta: Array, x: Array) -> Array:
    def one(flat: Array) -> Array:
        undefined = ~jnp.isfinite(submodel.predict(flat, x))
        return (jnp.isfinite(submodel.jacobian(flat, x)) | undefined).all()

    return jax.lax.map(one, theta).all()


@kernel
def _draw(init: Callable[[Array], Any], seeds: Array) -> Array:
    def one(seed: Array) -> Array:
        leaves = jax.tree.leaves(init(jax.random.key(seed)))
        return jnp.concatenate([jnp.asarray(leaf, float).ravel() for leaf in leaves])

    # Random numbers compile in half the time when they are drawn in turn.
    return jax.lax.map(one, seeds)
