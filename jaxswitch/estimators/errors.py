"""The minimum-of-errors (8) and product-of-errors (9) estimators of the 2011 paper."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch import costs
from jaxswitch.engine.descent import Guess, Update
from jaxswitch.engine.least_squares import beyond_rounding, normal_equations, solve
from jaxswitch.engine.problem import Problem
from jaxswitch.engine.rows import Block, Rows
from jaxswitch.losses import Loss
from jaxswitch.losses.shape import lowered
from jaxswitch.optimizers.box import Box
from jaxswitch.optimizers.surface import Slope, Surface
from jaxswitch.pytrees import pytree

Sums = Callable[[Block, Array, Array], Array]

_TINY = 1e-290
# The stiffness lent to a direction that no row feels, over the largest. It has to stand well above
# float64's rounding, or the nearest point of a box is left to chance.
_UNFELT = 1e-12


@pytree
class Errors(Surface):
    """A sum over rows of some combination of the modes' losses.

    The engine sees half the logarithm of the mean. For the squared loss that is a Gaussian
    log-likelihood, so one set of tolerances serves every estimator.

    Attributes:
        loss: The user's loss, for residuals in units of the largest output's scale.
        units: Each output's scale in those units, since losses are summed in the user's units.
        log_factor: The logarithm of a row's cost in the user's units, over its cost here.
        offset: What was then taken off each row's cost, so that none is negative.
        temperature: Of a soft minimum, or None for the cost as it is.
        multiplies: Whether a row's cost is a product.
    """

    monotone: ClassVar[bool] = False
    multiplies: ClassVar[bool] = False

    loss: Loss
    units: Any
    log_factor: Any
    offset: Any
    temperature: Any

    @classmethod
    def of(
        cls, problem: Problem, n_modes: int, capacity: int, loss: Loss, box: Box | None = None
    ) -> Self:
        """Set the cost up for one problem, with room for `capacity` modes."""
        shape = (capacity, problem.data.n_outputs, problem.data.n_regressors)
        return cls.scaled(problem.conditioning.scale, loss, n_modes, shape=shape, box=box)

    @classmethod
    def scaled(cls, scale: np.ndarray, loss: Loss, n_modes: int, /, **fields: Any) -> Self:
        """Set the cost up for residuals that are divided by `scale`, (outputs,).

        Raises:
            ValueError: If the loss cannot be minimised, or is negative in a product.
        """
        level, least = lowered(loss, scale.max(), for_product=cls.multiplies)
        relative, log_factor = level.in_units_of(scale.max())
        return cls(
            n_modes=n_modes,
            loss=relative,
            units=scale / scale.max(),
            log_factor=log_factor * (n_modes if cls.multiplies else 1),
            offset=least * len(scale),
            temperature=None,
            **fields,
        )

    def in_user_units(self, cost: float, n_rows: int) -> float | None:
        """Turn the engine's cost per row into the paper's sum, if float64 can hold that."""
        with np.errstate(over="ignore"):
            total = float(n_rows * (np.exp(2 * cost + self.log_factor) + self.offset))
        return total if np.isfinite(total) else None

    def combine(self, losses: Array) -> tuple[Array, Array]:
        """Return each row's cost, and its derivative in each of the (modes, rows) losses."""
        raise NotImplementedError

    def residuals(self, theta: Array, block: Block) -> Array:
        """Return the residuals as the loss takes them, (modes, outputs, rows)."""
        return block.residuals(theta) * self.units.astype(block.x.dtype)[:, None]

    def regress(self, sums: Sums, theta: Array, block: Block, weight: Array, pull: Array) -> Array:
        """Return `sums(block, weight, pull)`, with the residuals' derivatives as regressors."""
        result, units = sums(block, weight, pull), self.units[:, None, None]
        is_pull = np.arange(result.shape[-2])[::-1, None] == 0
        return result * jnp.where(is_pull, units, units**2)

    def start(self, guess: Guess) -> np.ndarray:
        theta = guess.theta if self.box is None else self.box.matched(guess.theta)
        return super().start(Guess(theta))

    def value(self, point: Array, rows: Rows) -> Array:
        def total(block: Block) -> Array:
            losses = self._loss(rows)(self.residuals(self.theta(point), block))
            return (self.combine(losses.sum(axis=1))[0] * block.weight).sum()

        return jnp.log(self._mean(rows.total(total), rows)) / 2

    def update(self, point: Array, rows: Rows) -> Update:
        theta, precision = self.theta(self.confine(point, rows)), rows.values.dtype
        mean, equations = self._pass(normal_equations, theta, rows)
        stiffness = jnp.diagonal(equations, axis1=-2, axis2=-1)
        # A product's equations may be far smaller than what `solve` takes for zero.
        equations /= stiffness.max(axis=-1)[..., None, None] + _TINY
        end = theta + solve(equations, precision, rows.wide)
        if self.box is not None:
            matrix = equations[..., :-1, :]
            ridge = jnp.where(matrix > 0, 32 * float(jnp.finfo(precision).eps) * matrix, _UNFELT)
            metric = matrix + ridge * jnp.eye(self.shape[-1])
            end = self.box.nearest(end, metric, rows.wide)
        metric = beyond_rounding(end - theta, theta, precision) * jnp.sqrt(stiffness / mean)
        return Update(jnp.log(mean) / 2, end.ravel(), metric.ravel())

    def slope(self, point: Array, rows: Rows) -> Slope:
        point = self.confine(point, rows)
        theta = self.theta(point)
        mean, sums = self._pass(_diagonal_equations, theta, rows)
        stiffness, pull = sums[..., 0, :], sums[..., 1, :]
        unfelt = _UNFELT * stiffness.max(axis=-1, keepdims=True)
        stiffness = (jnp.where(stiffness > 0, stiffness, unfelt) + _TINY).ravel()
        step = pull.ravel() / stiffness
        if self.box is not None:
            step = self.confine(point + step, rows, stiffness) - point
        felt = beyond_rounding(self.theta(step), theta, rows.values.dtype).ravel()
        gain = (felt * stiffness * step**2).sum() / mean
        return Slope(point, jnp.log(mean) / 2, mean, -stiffness * step, stiffness, gain)

    def _loss(self, rows: Rows) -> Loss:
        return jax.tree.map(lambda leaf: leaf.astype(rows.values.dtype), self.loss)

    def _mean(self, total: Array, rows: Rows) -> Array:
        """The mean cost, raised by that of a row fitted to within rounding, which is as good."""
        sizes = np.ones((self.shape[0], 1))
        sizes[0] = max(4 * np.finfo(rows.values.dtype).eps, 1e-13)
        losses = self.loss(jnp.asarray(sizes)) - self.loss(jnp.zeros(()))
        return jnp.maximum(total / rows.count, 0) + jnp.abs(self.combine(losses)[0][0]) + _TINY

    def _pass(self, sums: Sums, theta: Array, rows: Rows) -> tuple[Array, Array]:
        """Return the mean cost, and the mean of `sums` under the weights of reweighting."""
        loss, precision = self._loss(rows), rows.values.dtype
        count = jnp.asarray(rows.count, precision)

        def weigh(block: Block) -> tuple[Array, Array]:
            residuals = self.residuals(theta, block)
            cost, share = self.combine(loss(residuals).sum(axis=1))
            share, largest = (share * block.weight)[:, None], jnp.ones((1, 1, 1))
            if share.dtype != precision:
                # Products leave float32's range, so they meet the rows relative to their largest.
                largest = share.max(axis=-1, keepdims=True) + _TINY
                share = (share * (1 / largest)).astype(precision)
            # XLA stores a quotient, but would work a product out again for each regressor.
            weight = share * loss.curvature(residuals) / count
            pull = share * loss.weight(residuals) * residuals / count
            result = self.regress(sums, theta, block, weight, pull)
            return (cost * block.weight).sum(), result * largest[..., None]

        total, result = rows.total(weigh)
        return self._mean(total, rows), result


def _diagonal_equations(block: Block, curvature: Array, pull: Array) -> Array:
    """As `normal_equations`, with only the diagonal of the matrix: (modes, outputs, 2, p)."""
    return jnp.stack([curvature @ jnp.square(block.x).T, pull @ block.x.T], axis=-2)


@pytree
class MinimumOfErrors(Errors):
    """Equation (8). With the squared loss, its update is one step of K-LinReg."""

    def combine(self, losses: Array) -> tuple[Array, Array]:
        losses = jnp.where(self.in_use()[:, None], losses, jnp.inf)
        least, limits = costs.row_min(losses), jnp.finfo(losses.dtype)
        # Not by equality: the compiler may work a loss out twice, and round it differently.
        wins = losses <= least + 4 * limits.eps * jnp.abs(least)
        if self.temperature is None:
            return least, wins.astype(losses.dtype)
        # `costs.row_soft_min`, twice as fast: annealing never gets so warm as to need its digits.
        temperature = jnp.maximum(self.temperature.astype(losses.dtype), np.sqrt(limits.tiny))
        weights = jnp.exp(jnp.where(wins, 0, least - losses) * (1 / temperature))
        total = weights.sum(axis=0)
        return least - temperature * jnp.log(total / len(losses)), weights * (1 / total)


@pytree
class ProductOfErrors(Errors):
    """Equation (9). Each mode is refitted with the other modes' losses as its weights."""

    multiplies: ClassVar[bool] = True

    def combine(self, losses: Array) -> tuple[Array, Array]:
        limit = 10.0 ** (280 / len(losses))
        losses = jnp.clip(losses.astype(float), 1 / limit, limit)
        in_use = self.in_use()[:, None]
        product = costs.row_product(jnp.where(in_use, losses, 1))
        return product, in_use * product / losses
