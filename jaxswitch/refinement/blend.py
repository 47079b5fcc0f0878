"""The free run of a piecewise model whose boundaries are blurred, and each row's derivatives.

A blend can fit what no choice of one mode can. So a row also pays for the modes' scatter about
the blend, and then costs what it would if it drew one mode by the gate's weights.

Only the run itself is compiled. The rest is a few products over the rows, which NumPy does as fast
and with no wait for a compiler.
"""

from __future__ import annotations

from functools import reduce
from operator import add, mul
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.dynamics.recursion import Lags, shifted
from jaxswitch.engine.kernels import kernel
from jaxswitch.pytrees import pytree, static
from jaxswitch.refinement.sensitivity import Feedback
from jaxswitch.refinement.shooting import Stretch


@pytree
class Blurred:
    """Modes `theta`, whose outputs are blended by the softmax of `gate @ [x, 1]`."""

    theta: np.ndarray
    gate: np.ndarray
    na: Lags = static()


@kernel
def past_outputs(model: Blurred, x: Array, restart: Array) -> Array:
    """Run stretches free, and return the past outputs that each row reads.

    Args:
        model: The modes and their gate.
        x: The measured regressors, (stretches, rows, regressors).
        restart: Where a run starts anew from `x`, (stretches, rows).

    Returns:
        Shape (rows, lags, stretches).
    """
    (modes, q, p), n = model.theta.shape, sum(model.na)
    weights = jnp.vstack([model.gate[:, :-1], model.theta.reshape(-1, p)])
    offsets, x = jnp.pad(model.gate[:, -1:], ((0, modes * q), (0, 0))), x.transpose(1, 2, 0)

    # Sums are written out, so that a step is a few fused operations.
    def step(past: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        drive, measured, restart = row
        both = reduce(add, map(mul, weights.T[:n, :, None], past), drive)
        odds = jnp.exp(both[:modes] - reduce(jnp.maximum, both[:modes]))
        y = reduce(add, map(mul, odds, both[modes:].reshape(modes, q, -1))) / reduce(add, odds)
        return jnp.where(restart, measured, shifted(past.T, y.T, model.na).T), past

    drive = jnp.einsum("kp,rps->rks", weights[:, n:], x[:, n:]) + offsets
    following = (jnp.roll(each, -1, axis=0) for each in (x[:, :n], restart.T))
    return jax.lax.scan(step, x[0, :n], (drive, *following))[1]


class Slopes(NamedTuple):
    """The terms of a stretch's cost, row after row along the last axis, and their derivatives.

    Attributes:
        terms: Their values.
        by_output: Their derivatives in each mode's outputs, (modes, outputs, terms).
        by_score: Those in each mode's score, (modes, terms).
        x: The regressors that each read, (regressors, terms).
        feedback: What joins them.
    """

    terms: np.ndarray
    by_output: np.ndarray
    by_score: np.ndarray
    x: np.ndarray
    feedback: Feedback


class Blend:
    """The rows of one stretch in a free run. Arrays end in an axis over the rows.

    Attributes:
        x: The regressors that the run read.
        chances: The gate's weights, (modes, rows).
        errors: The blended outputs' weighted errors, (outputs, rows).
        deviations: Each mode's outputs less the blended ones, (modes, outputs, rows).
        scatter: The root mean square of the weighted deviations, (rows,).
    """

    def __init__(self, model: Blurred, stretch: Stretch, past: np.ndarray) -> None:
        self.model, self.stretch = model, stretch
        self.x = np.vstack([past, stretch.x[len(past) :]])
        scores, outputs = model.gate[:, :-1] @ self.x + model.gate[:, -1:], model.theta @ self.x
        # The floor keeps exp on its fast path, and products clear of subnormal numbers.
        odds = np.exp(np.maximum(scores - scores.max(axis=0), -200))
        self.chances = odds / odds.sum(axis=0)
        y = (self.chances[:, None] * outputs).sum(axis=0)
        self.errors, self.deviations = (y - stretch.y) * stretch.weight, outputs - y
        self._squares = np.square(self.deviations * stretch.weight).sum(axis=1)
        self.scatter = np.sqrt((self.chances * self._squares).sum(axis=0) + 1e-40)

    def cost(self) -> float:
        """The sum of the squared errors and the squared scatter."""
        return float(np.square(self.errors).sum() + np.square(self.scatter).sum())

    def linearised(self, with_scatter: bool) -> Slopes:
        """Differentiate each row's errors, and its scatter if asked."""
        weight, chances = self.stretch.weight, self.chances
        theta, na, n = self.model.theta, self.model.na, sum(self.model.na)
        deviations, terms = self.deviations * weight, list(self.errors)
        by_output = [each[:, None] * chances[:, None] for each in np.diag(weight[:, 0])]
        by_score = list(chances * deviations.swapaxes(0, 1))
        if with_scatter:
            share = chances / self.scatter
            terms.append(self.scatter)
            by_output.append(share[:, None] * deviations * weight)
            by_score.append(share * (self._squares - np.square(self.scatter)) / 2)
        values, outputs, scores = (_interleaved(each) for each in (terms, by_output, by_score))

        # The recursion runs on the weighted outputs.
        past = np.tensordot(theta[..., :n], outputs, ((0, 1), (0, 1)))
        past += self.model.gate[:, :n].T @ scores
        past /= np.repeat(weight[: len(na)], na, axis=0)
        feedback = Feedback(past.reshape(n, len(self.scatter), len(terms)), self.stretch.age, na)
        return Slopes(values, outputs, scores, self.x.repeat(len(terms), axis=1), feedback)


def _interleaved(arrays: list[np.ndarray]) -> np.ndarray:
    return np.stack(arrays, axis=-1).reshape(*arrays[0].shape[:-1], -1)
