"""Derivatives of each row's density under each mode.

Automatic differentiation takes them in the residual, the noise level and the tail. The residual is
linear in the parameters, so one small program serves every shape of model, and products with the
regressors do the rest.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.kernels import kernel
from jaxswitch.engine.screening import holds_sentinel
from jaxswitch.estimators import noise
from jaxswitch.parts import Parts

_AT_ONCE = 4096
# Values beyond this belong to rows of no weight, and are held where their powers stay finite.
_WILD = 1e30
_FEWEST_OUTLIERS = 1.0  # Fewer, and their share is as good as on its boundary.


class Slopes(NamedTuple):
    """Derivatives of some rows' densities p, in each mode's own parameters.

    Those are its coefficients, its log noise levels, the tail and the outliers' share.

    Attributes:
        score: ∇p / p, (modes, own parameters, rows).
        bend: The sum of ∇²p / p, weighted by each mode's probability; (modes, own, own).
        leverage: The sum of h w x xᵀ, for a row of weight w and leverage h; (modes, p, p).
        residual: The residuals as the likelihood feels them, (rows, outputs).
    """

    score: np.ndarray
    bend: np.ndarray
    leverage: np.ndarray
    residual: np.ndarray


class Densities:
    """A model's densities on the rows that it was fitted to.

    Attributes:
        evidence: Each row's log density under each mode, 0 if it does not count; (modes, rows).
        belief: The probability of each mode at each row, likewise.
        places: Where each mode's own parameters stand among all, (modes, own parameters). The
            coefficients come first, and the switching law's follow the last.
        free: Which of those lie inside their range. The others are held where they are.
        to_user: Maps a step in each mode's coordinates, in noise levels, to one in the user's
            coefficients; (modes, p, p). In them, a mode that knew its rows has unit information.
        counts: How many regular rows each mode has, (modes,).
    """

    def __init__(self, model: Parts) -> None:
        self.model, self.data = model, model.rows()
        self.columns = np.asarray(self.data.columns, float)
        counted = model.counted
        if counted is None:
            counted = ~holds_sentinel(self.columns, model.report.set_aside.sentinels)
        regular, outlier = model.noise.log_densities(model.coefficients, self.columns)
        evidence = np.logaddexp(regular, outlier)
        self.regular = np.exp(regular - evidence) * counted
        self.stray = np.exp(outlier - evidence) * counted
        self.evidence = np.where(counted, evidence, 0)
        self.belief = model.switching.hindsight(self.data, self.evidence)
        self.counts = (self.belief * self.regular).sum(axis=1)

        modes, q, p = model.coefficients.shape
        x, y = np.split(self.columns, [p])
        self.errors = _held((y - model.coefficients @ x) / model.noise.level[..., None])
        self.tail = 1 / model.noise.dof
        squared = np.square(self.errors).mean(axis=1)
        self.weight = self.belief * self.regular * (1 + self.tail) / (1 + self.tail * squared)
        maps = [_whiten(x, weight) for weight in self.weight]
        self.whiteners, self.to_user = map(np.array, zip(*maps, strict=True))

        n_theta, n_levels = modes * q * p, q if model.report.pooled_noise else modes * q
        levels = n_theta + np.arange(modes * q).reshape(modes, q) % n_levels
        shared = np.tile(n_theta + n_levels + np.arange(2), (modes, 1))
        self.places = np.hstack([np.arange(n_theta).reshape(modes, -1), levels, shared])
        self.free = np.ones(n_theta + n_levels + 2, bool)
        # A level far above its residuals rests on a floor, as when the data has no noise.
        spread = (self.weight[:, None] * np.square(self.errors)).sum(axis=-1)
        self.free[levels[spread < self.counts[:, None] / 2]] = False
        self.free[-2] = 1.001 * noise.LIGHTEST_TAIL < self.tail < noise.HEAVIEST_TAIL / 1.001
        self.free[-1] = (self.belief * self.stray).sum() > _FEWEST_OUTLIERS

    def slopes(self, rows: slice) -> Slopes:
        """Differentiate the densities of some of the rows."""
        modes, q, p = self.model.coefficients.shape
        share = self.model.noise.outlier_share
        x = _held(self.whiteners @ self.columns[:p, rows])
        first, second = _differentiate(self.errors[..., rows], self.tail)
        regular, n = self.regular[:, None, rows], x.shape[-1]
        owned = self.belief[:, None, rows] * regular

        by_coefficient = (first[0][:, :, None] * x[:, None]).reshape(modes, q * p, n)
        by_share = np.full((modes, 1, n), -1 / (1 - share))
        by_tail = first[2].sum(axis=1, keepdims=True)
        gradient = np.concatenate([by_coefficient, first[1], by_tail, by_share], axis=1)
        bend = (owned * gradient) @ gradient.mT
        bend[:, -1, -1] = 0  # The density is linear in the outliers' share.
        for output in range(q):
            curvature = second[:, :, :, output].transpose(2, 0, 1, 3) * owned[:, None]
            mixed = curvature[:, 1:, 0] @ x.mT
            places = np.array([*range(output * p, output * p + p), q * p + output, q * p + q])
            bend[:, places[:, None], places] += np.block(
                [
                    [(curvature[:, 0, :1] * x) @ x.mT, mixed.mT],
                    [mixed, curvature[:, 1:, 1:].sum(-1)],
                ]
            )

        gradient *= regular
        if share:
            gradient[:, -1] += self.stray[:, rows] / share
        weighted = np.sqrt(self.weight[:, None, rows]) * x
        leverage = (np.square(weighted).sum(axis=1, keepdims=True) * weighted) @ weighted.mT
        return Slopes(gradient, bend, leverage, (owned * first[0]).sum(axis=0).T)


def _whiten(x: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return W with Σ w (Wx)(Wx)ᵀ = I, and Wᵀ.

    A direction in which these rows do not vary is zero in the first, so that it gathers no
    information, and is kept in the second, to show which coefficients that leaves undetermined.
    """
    weighted = (x * np.sqrt(weight))[:, weight > 0]
    unit = np.abs(weighted).max(axis=1, initial=1e-150)
    triangle = np.linalg.qr(np.vstack([(weighted / unit[:, None]).T, np.zeros((len(x),) * 2)]), "r")
    _, singular, right = np.linalg.svd(triangle)
    varies = singular > 64 * len(x) * np.finfo(float).eps * singular[0]
    whitener = right / unit / np.where(varies, singular, singular[varies].min(initial=1))[:, None]
    return whitener * varies[:, None], whitener.T


def _held(values: np.ndarray) -> np.ndarray:
    return np.fmax(np.fmin(values, _WILD), -_WILD)


def _differentiate(errors: np.ndarray, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients, (3, ...), and Hessians, (3, 3, ...), at errors of any shape."""
    padded = np.zeros((math.ceil(errors.size / _AT_ONCE), _AT_ONCE))
    padded.flat[: errors.size] = errors.ravel()
    parts = [_derivatives(part, np.float64(tail) if tail else None) for part in padded]
    both = np.concatenate(parts, axis=-1)[..., : errors.size].reshape(4, 3, *errors.shape)
    return both[0], both[1:]


@kernel
def _derivatives(errors: Array, tail: Array | None) -> Array:
    """The gradient, above the Hessian, in the prediction, the log noise level and the tail."""

    def log_density(shift: Array, log_level: Array, change: Array) -> Array:
        moved = None if tail is None else tail + change
        squared = jnp.square((errors - shift) * jnp.exp(-log_level))
        peak = 0.0 if moved is None else noise.log_peak(moved, jnp)
        return peak - log_level - noise.surprise(squared, moved, jnp)

    def gradient(step: Array) -> tuple[Array, Array]:
        slope = jax.jacfwd(lambda step: log_density(*step))(step).T
        return slope, slope

    hessian, slope = jax.jacfwd(gradient, has_aux=True)(jnp.zeros(3))
    return jnp.concatenate([slope[None], hessian.transpose(2, 0, 1)])
