"""Newton's step for a softmax gate, from sums over the rows for each pair of modes."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.least_squares import solve
from jaxswitch.engine.rows import Rows

# Where two modes predict alike, their rows still hold the boundary with this share of their weight.
_LEAST_CURVATURE = 0.1


class Boundaries(NamedTuple):
    """The normal equations that move the boundary between each pair of modes.

    Attributes:
        curvature: (pairs, features, features).
        pull: (pairs, features).
    """

    curvature: Array
    pull: Array

    @classmethod
    def of(cls, z: Array, weight: Array, prior: Array, posterior: Array) -> Self:
        """Sum rows with features `z`, given the modes' probabilities before and after the output.

        EM would weigh a row by the product of the pair's priors. The true curvature is also no
        more than the row's pull, and using that bound moves a boundary between like modes far
        sooner.
        """
        pairs, weighted = np.triu_indices(len(prior), 1), z * weight
        pull, both = posterior[:, None] * prior - posterior * prior[:, None], prior[:, None] * prior
        curvature = jnp.clip(jnp.abs(pull), _LEAST_CURVATURE * both, both)
        curvature, pull = curvature[pairs], pull[pairs]
        # Whichever product over the rows is the smaller is formed.
        if len(pull) < len(z):
            return cls((curvature[:, None] * weighted) @ z.T, pull @ weighted.T)
        squares = (z[:, None] * weighted).reshape(-1, len(weight))
        return cls((curvature @ squares.T).reshape(-1, len(z), len(z)), pull @ weighted.T)

    def step(self, gate: Array, trust: Array, ridge: Array, rows: Rows) -> tuple[Any, Any, Any]:
        """Move all the boundaries of a gate, (modes, features), under a prior of precision `ridge`.

        A shift that all the modes share moves no boundary, so the prior alone settles it, at zero.
        Leaving it out of the equations saves most of their cost where modes are few.

        Returns:
            The step, the pull that it answers, and the Hessian's diagonal; each like `gate`.
        """
        (modes, size), identity = gate.shape, np.eye(len(gate))
        first, second = np.triu_indices(modes, 1)
        sides = identity[first] - identity[second]
        pull = sides.T @ self.pull / trust - ridge * gate
        diagonal = np.abs(sides.T) @ (self.curvature * np.eye(size)).sum(axis=1) / trust + ridge
        if modes == 1:
            return -gate, pull, diagonal

        # An orthonormal basis of the moves that sum to zero over the modes.
        basis = np.linalg.qr(identity[:, :-1] - 1 / modes)[0]
        sides, free = sides @ basis, (modes - 1) * size
        hessian = jnp.einsum("bjk,bfg->jfkg", sides[:, :, None] * sides[:, None], self.curvature)
        hessian = hessian.reshape(free, free) / trust + ridge * np.eye(free)
        step = solve(jnp.vstack([hessian, (basis.T @ pull).ravel()]), rows.values.dtype, rows.wide)
        return basis @ step.reshape(-1, size) - gate.mean(axis=0), pull, diagonal
