"""How hard each row pulls on a cost: equations (10) to (13) of the 2011 paper."""

from __future__ import annotations

from functools import partial
from typing import Literal, NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxswitch import costs
from jaxswitch.checks import one_of
from jaxswitch.losses import Loss, ResidualFunction, Squared, as_loss

_SQUARED = Squared()
_COSTS = {"me": costs.me, "pe": costs.pe}


class Influence(NamedTuple):
    """The derivatives of a cost with respect to the data.

    Attributes:
        output: With respect to each row's output, (10) or (12); the shape of `y`.
        regressors: With respect to each row's regressors, (11) or (13); the shape of `X`.
    """

    output: Array
    regressors: Array


def influence(
    theta: ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
    *,
    estimator: Literal["me", "pe"] = "me",
    loss: Loss | ResidualFunction = _SQUARED,
) -> Influence:
    """Differentiate the ME or PE cost with respect to each row's output and regressors.

    Under `Hampel` both derivatives are bounded, and zero for a row beyond `delta` of every mode.

    Args:
        theta: Parameters, (modes, regressors) or (modes, outputs, regressors).
        X: Regressors, (rows, regressors).
        y: Outputs, (rows,) or (rows, outputs).
        estimator: "me" for the cost (8), or "pe" for (9).
        loss: A `Loss`, or an elementwise JAX function of the residual.

    Returns:
        An `Influence`, which unpacks as `output, regressors`.

    Raises:
        ValueError: If the estimator is unknown or the shapes do not agree.
    """
    one_of("estimator", estimator, _COSTS)
    return _influence(*costs.as_floats(theta, X, y), as_loss(loss), estimator)


@partial(jax.jit, static_argnames="estimator")
def _influence(theta: Array, X: Array, y: Array, loss: Loss, estimator: str) -> Influence:
    # A row enters only its own term, so one gradient of the sum holds every row's derivative.
    return Influence(*jax.grad(_COSTS[estimator], argnums=(2, 1))(theta, X, y, loss))
