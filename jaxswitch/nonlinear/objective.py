"""The ME and PE costs of nonlinear submodels. Alternating on them is the Gauss-Newton method."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array

from jaxswitch.engine.rows import Block
from jaxswitch.estimators.errors import Errors, MinimumOfErrors, ProductOfErrors, Sums
from jaxswitch.nonlinear.submodel import Submodel
from jaxswitch.pytrees import pytree, static

# Stands in for the residual where a submodel is not defined or overflows.
_FAR = 1e30


@pytree
class Nonlinear(Errors):
    """A cost over rows in the user's units. Its `theta` is (modes, 1, parameters).

    Attributes:
        scale: What the residuals are divided by.
        submodel: The user's function.
    """

    scale: float
    submodel: Submodel = static()

    def residuals(self, theta: Array, block: Block) -> Array:
        predictions = jax.vmap(lambda flat: self.submodel.predict(flat, block.x))(theta[:, 0])
        residuals = (block.y - predictions) / self.scale
        return jnp.where(jnp.abs(residuals) < _FAR, residuals, _FAR)

    def regress(self, sums: Sums, theta: Array, block: Block, weight: Array, pull: Array) -> Array:
        def one_mode(flat: Array, weight: Array, pull: Array) -> Array:
            # All outputs depend on the same parameters, so they count as further rows.
            jacobian = self.submodel.jacobian(flat, block.x).reshape(len(flat), -1) / self.scale
            rows = block._replace(x=jnp.where(jnp.abs(jacobian) < _FAR, jacobian, 0))
            return sums(rows, weight.reshape(1, 1, -1), pull.reshape(1, 1, -1))[0]

        return jax.vmap(one_mode)(theta[:, 0], weight, pull)


@pytree
class NonlinearMinimum(Nonlinear, MinimumOfErrors):
    """Equation (8)."""


@pytree
class NonlinearProduct(ProductOfErrors, Nonlinear):
    """Equation (9)."""
