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

from jaxswitch.data.blocks import blocks
from jaxswitch.engine.kernels import kernel
from jaxswitch.engine.screening import holds_sentinel
from jaxswitch.estimators import noise
from jaxswitch.parts import Parts, Reading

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
        residual: The residuals as the likelihood feels them, (outputs, rows).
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
        self.model, self.data, self.tail = model, model.rows(), 1 / model.noise.dof
        self.reading, counted = Reading(model, self.data), model.counted
        if counted is None:
            counted = ~holds_sentinel(self.reading.columns, model.report.set_aside.sentinels)
        self.counted, self.evidence = counted, self.reading.evidence
        if not counted.all():
            self.evidence = np.where(counted, self.evidence, 0)
        self.belief = model.switching.hindsight(self.data, self.evidence)

        modes, q, p = model.coefficients.shape
        self.counts, spread, n_outliers = np.zeros(modes), np.zeros((modes, q)), 0.0
        triangles = np.zeros((modes, p, p))
        for rows in blocks(len(self.data), modes * p, 4096):
            errors, regular, stray, weight = self._weigh(rows)
            self.counts += np.vecdot(self.belief[:, rows], regular)
            n_outliers += np.vecdot(self.belief[:, rows], stray).sum()
            spread += np.vecdot(weight[:, None], np.square(errors))
            for triangle, root in zip(triangles, np.sqrt(weight), strict=True):
                weighted = np.hstack([triangle.T, self.reading.columns[:p, rows] * root])
                triangle[:] = np.linalg.qr(weighted.T, "r")
        self.whiteners, self.to_user = map(np.array, zip(*map(_whiten, triangles), strict=True))

        n_theta, n_levels = modes * q * p, q if model.report.pooled_noise else modes * q
        levels = n_theta + np.arange(modes * q).reshape(modes, q) % n_levels
        shared = np.tile(n_theta + n_levels + np.arange(2), (modes, 1))
        self.places = np.hstack([np.arange(n_theta).reshape(modes, -1), levels, shared])
        self.free = np.ones(n_theta + n_levels + 2, bool)
        # A level far above its residuals rests on a floor, as when the data has no noise.
        self.free[levels[spread < self.counts[:, None] / 2]] = False
        self.free[-2] = 1.001 * noise.LIGHTEST_TAIL < self.tail < noise.HEAVIEST_TAIL / 1.001
        self.free[-1] = n_outliers > _FEWEST_OUTLIERS

    def slopes(self, rows: slice) -> Slopes:
        """Differentiate the densities of some of the rows."""
        modes, q, p = self.model.coefficients.shape
        share = self.model.noise.outlier_share
        errors, regular, stray, weight = self._weigh(rows)
        x = _held(self.whiteners @ self.reading.columns[:p, rows])
        first, second = _differentiate(errors, self.tail)
        regular, n = regular[:, None], x.shape[-1]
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
            gradient[:, -1] += stray / share
        weighted = np.sqrt(weight[:, None]) * x
        leverage = (np.square(weighted).sum(axis=1, keepdims=True) * weighted) @ weighted.mT
        return Slopes(gradient, bend, leverage, (owned * first[0]).sum(axis=0))

    def _weigh(self, rows: slice) -> tuple[np.ndarray, ...]:
        """Return some rows' errors in noise levels, (modes, outputs, rows), and for each mode
        their chances of being regular and of being outliers, and their weights in its fit."""
        errors = _held(self.reading.errors(rows) / self.model.noise.level[..., None])
        stray = self.reading.stray(rows) * self.counted[rows]
        regular = self.counted[rows] - stray
        pull = (1 + self.tail) / (1 + self.tail * np.square(errors).mean(axis=1))
        return errors, regular, stray, self.belief[:, rows] * regular * pull


def _whiten(triangle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return W with Σ w (Wx)(Wx)ᵀ = I, and Wᵀ, given the R of the weighted rows' QR.

    A direction in which these rows do not vary is zero in the first, so that it gathers no
    information, and is kept in the second, to show which coefficients that leaves undetermined.
    """
    unit = np.abs(triangle).max(axis=0)
    unit[unit == 0] = 1e-150
    _, singular, right = np.linalg.svd(triangle / unit)
    varies = singular > 64 * len(unit) * np.finfo(float).eps * singular[0]
    whitener = right / unit / np.where(varies, singular, singular[varies].min(initial=1))[:, None]
    return whitener * varies[:, None], whitener.T


def _held(values: np.ndarray) -> np.ndarray:
    return np.fmax(np.fmin(values, _WILD), -_WILD)


def _differentiate(errors: np.ndarray, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients, (3, ...), and Hessians, (3, 3, ...), at errors of any shape."""
    padded = np.zeros((math.ceil(errors.size / _AT_ONCE), _AT_ONCE))
    padded.ravel()[: errors.size] = errors.ravel()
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
