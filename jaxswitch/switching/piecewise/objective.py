"""The likelihood of a mixture whose modes are chosen by a softmax gate on the regressors.

With gate probabilities g and densities p, a row costs −(1/β) ln Σ g pᵝ. At β = 1 that is the
likelihood of a mixture of experts, which finds the modes from afar but is content with a vague
gate. As β falls it tends to the cost of obeying the gate, whose minimum is a hard partition.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.descent import Guess, Update
from jaxswitch.engine.rows import Block, Rows
from jaxswitch.estimators import noise
from jaxswitch.estimators.expectation import Statistics
from jaxswitch.estimators.mixture import MASKED, Mixture, Parameters
from jaxswitch.pytrees import pytree
from jaxswitch.switching.piecewise.boundaries import Boundaries

_HARD = 0.25
_SMOOTH_LEVEL = 3e-4
_SORTING_TRUST, _SORTING_RIDGE = 16.0, 1e-4
_LEVEL_RATIO = 100.0
# While starts compete, a prior of this precision keeps boundaries mobile and favours wide margins.
_SEARCH_RIDGE = 1.5
# The precision of a vague prior that each mode is the plain linear fit. It decides only what a
# region's rows leave open, such as the effect of an input that is constant there.
_LIKE_LINEAR = 0.04


class _Sums(NamedTuple):
    modes: Statistics
    boundaries: Boundaries


@pytree
class GatedMixture(Mixture):
    """A mixture with a gate, (modes, features), at the end of its vector.

    Attributes:
        features: Maps the conditioned `[x, 1]` to the gate's features.
        trust: β, the say that a row's output has in choosing its mode.
        ridge: The precision of the gate's prior, which bounds its sharpness.
        fit_gate: 1, or 0 to hold the gate.
        writes_off: Whether a row may be an outlier.
    """

    # The gate takes Newton steps, which can overshoot.
    monotone: ClassVar[bool] = False

    features: Any
    trust: Any
    ridge: Any
    fit_gate: Any
    writes_off: Any

    @classmethod
    def around(cls, mixture: Mixture, features: np.ndarray, n_rows: int) -> Self:
        """Add a gate, whose boundaries may become as thin as the gap between two rows."""
        return cls(
            **vars(mixture),
            features=features,
            trust=_HARD,
            ridge=1 / n_rows**2,
            fit_gate=1.0,
            writes_off=True,
        )

    def for_search(self) -> Self:
        return replace(super().for_search(), ridge=np.full_like(self.ridge, _SEARCH_RIDGE))

    def smooth_entries(self, size: int) -> np.ndarray:
        # Beside a sharp boundary, a step that looks tiny can move it across many rows.
        return np.arange(size) < self.size

    def for_race(self) -> Self:
        # A start from lines has no gate yet, so the outputs alone must sort its rows.
        tails = super().for_race().tail_range
        return replace(
            self,
            trust=np.ones_like(self.trust),
            tail_range=np.where(np.asarray(self.writes_off)[..., None], tails, self.tail_range),
        )

    def least_squares(self) -> Self:
        """Return the variant in which every row counts in full. It compiles to the same code."""
        return replace(
            self,
            ratio=np.ones_like(self.ratio),
            tail_range=np.full_like(self.tail_range, noise.LIGHTEST_TAIL),
            writes_off=np.zeros_like(self.writes_off),
        )

    def smoothed(self) -> Self:
        """Keep the noise above float32's rounding, whose jitter would stall the gate."""
        return replace(self, floor=np.maximum(self.floor, _SMOOTH_LEVEL))

    def sorting(self) -> Self:
        """Return the variant in which the outputs all but decide the modes.

        The gate is then a logistic regression, which every row pulls on however far astray it is.
        """
        return replace(
            self,
            trust=np.full_like(self.trust, _SORTING_TRUST),
            ridge=np.full_like(self.ridge, _SORTING_RIDGE),
        )

    def with_gate_held(self) -> Self:
        """Return the plain likelihood of the modes and the noise, under a given gate."""
        return replace(
            self,
            trust=np.ones_like(self.trust),
            fit_gate=np.zeros_like(self.fit_gate),
            # Within fixed regions a broad mode cannot take the others' rows.
            ratio=np.where(self.ratio > 1, _LEVEL_RATIO, 1.0),
        )

    def start(self, guess: Guess, gate: Any = 0.0) -> np.ndarray:
        """Make points from guesses, and from gates, (..., modes, features), if there are any."""
        points = super().start(guess)
        gate = np.broadcast_to(gate, (*points.shape[:-1], self.shape[0], self.features.shape[-2]))
        return np.concatenate([points, gate.reshape(*points.shape[:-1], -1)], axis=-1)

    def gate(self, point: Any) -> Any:
        """Read the gates, (..., modes, features), out of points."""
        return point[..., self.size :].reshape(*point.shape[:-1], self.shape[0], -1)

    def update(self, point: Array, rows: Rows) -> Update:
        precision = rows.values.dtype
        now, gate = self.unpack(point, precision, jnp), self.gate(point)
        _, weigh = self.prepare(now, rows)
        features, trust = self.features.astype(precision), self.trust.astype(precision)
        unused = jnp.where(self.in_use(), 0, MASKED).astype(precision)[:, None]
        forbidden = jnp.where(self.writes_off, 0, MASKED).astype(precision)

        def expect(block: Block) -> _Sums:
            z = features[:, :-1] @ block.x + features[:, -1:]
            scores = gate.astype(precision) @ z + unused
            densities = weigh(block)
            evidence = densities.regular
            if densities.outlier is not None:
                odds = evidence - (densities.outlier + forbidden)
                both = jnp.log(1 + jnp.exp(-jnp.abs(odds)))
                regular = jnp.exp(jnp.minimum(odds, 0) - both)
                evidence = jnp.maximum(evidence, densities.outlier + forbidden) + both

            scores -= scores.max(axis=0)
            prior, posterior, gained = _updated(scores, scores + trust * evidence)
            belief = posterior * block.weight
            if densities.outlier is not None:
                outliers = (belief * (1 - regular)).sum(axis=0, keepdims=True)
                belief = jnp.concatenate([belief * regular, outliers])
            return _Sums(
                densities.statistics(block, belief, block.weight * gained / trust),
                Boundaries.of(z, block.weight, prior, posterior),
            )

        sums = rows.total(expect)
        modes = _with_prior(sums.modes, now)
        cost, end, metric = self.maximise(now, modes, rows)
        # The metric assumes white regressors. Inside one region some may barely vary.
        moved, felt = self.theta(end) - now.theta, self.theta(metric)
        gain = (moved * modes.equations[:, :, -1]).sum(axis=-1) * jnp.exp(-2 * now.log_level)
        felt *= _worth(gain / rows.count, felt * moved)[..., None]
        step, pull, diagonal = map(
            jnp.ravel, sums.boundaries.step(gate, self.trust, self.ridge, rows)
        )
        # Sharpening a boundary is a long step of little effect, which the diagonal overrates.
        scale = jnp.sqrt(diagonal)
        scale *= _worth((step * pull).sum() / rows.count, scale * step)
        return Update(
            cost + self.ridge * jnp.square(gate).sum() / (2 * rows.count),
            jnp.concatenate([end, gate.ravel() + step * self.fit_gate]),
            jnp.concatenate([felt.ravel(), metric[felt.size :], scale * self.fit_gate]),
        )


def _worth(gain: Array, step: Array) -> Array:
    """The factor that makes the squared length of a step, (..., size), equal to its gain."""
    return jnp.sqrt(jnp.abs(gain) / (jnp.square(step).sum(axis=-1) + 1e-300))


def _with_prior(sums: Statistics, now: Parameters) -> Statistics:
    """Add the prior that draws each mode to the plain linear fit, which is at zero."""
    p = now.theta.shape[-1]
    prior = np.eye(p + 1, p) - np.eye(p + 1)[:, -1:] * now.theta[:, :, None]
    weight = _LIKE_LINEAR * jnp.exp(2 * now.log_level)[..., None, None]
    surprise = _LIKE_LINEAR * jnp.square(now.theta).sum() / 2
    return sums._replace(
        equations=sums.equations + weight * prior, totals=sums.totals - np.eye(2)[0] * surprise
    )


def _updated(scores: Array, joint: Array) -> tuple[Array, Array, Array]:
    """Return the softmax of each, and the log ratio of their normalisers. `scores` peak at 0."""
    top = joint.max(axis=0)
    # Taken apart, each would overwrite its operand, and the CPU's code is then not vectorised.
    odds = jnp.exp(jnp.stack([scores, joint - top]))
    totals = odds.sum(axis=1, keepdims=True)
    prior, posterior = odds * (1 / totals)
    return prior, posterior, top + jnp.log(totals[1, 0] / totals[0, 0])
