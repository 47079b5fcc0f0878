"""Maximum likelihood of a mixture of linear modes, by expectation-maximisation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.descent import Guess, Objective, Update
from jaxswitch.engine.least_squares import beyond_rounding, solve
from jaxswitch.engine.problem import Problem
from jaxswitch.engine.rows import Block, Rows
from jaxswitch.estimators import noise
from jaxswitch.estimators.expectation import Densities, Statistics
from jaxswitch.pytrees import pytree, static

MASKED = -1e30
# How far a mode's noise level may stray from the modes' geometric mean, as a factor.
_LEVEL_RATIO, _SEARCH_LEVEL_RATIO = 50.0, 2.0
_FIRST_TAIL, _FIRST_OUTLIER_SHARE = 0.15, 0.1
# The parameters barely depend on the noise model, so it need not converge as tightly as they do.
_NOISE_METRIC = 0.1
_REGULAR_ROWS_PER_PARAMETER = 12


class Parameters(NamedTuple):
    """A mixture in conditioned coordinates.

    Attributes:
        theta: (modes, outputs, regressors).
        log_level: The logarithm of each noise level, (modes, outputs).
        root_shares: Square roots of each mode's share of the rows, and last of the outliers'. In
            roots, a step's length is its effect on the likelihood and a share can reach zero.
        tail: One over the degrees of freedom, (1,).
    """

    theta: Any
    log_level: Any
    root_shares: Any
    tail: Any

    def flat(self, xp: Any) -> Any:
        """Join the fields into the objective's vector, keeping any leading axes."""
        batch = self.tail.shape[:-1]
        return xp.concatenate([field.reshape(*batch, -1) for field in self], axis=-1)


@pytree
class Mixture(Objective):
    """The negative log-likelihood of a mixture.

    A switching law subclasses this. It appends its own parameters to the vector, and puts its own
    probabilities for each row's mode between `prepare` and `maximise`.

    Attributes:
        n_rows: How many of the data's rows count.
        floor: The least noise level of each output.
        ratio: How far a mode's level may stray from the others'; 1 pools them.
        prior_rows: The weight, in rows, that draws the modes' levels together.
        tail_range: The lightest and the heaviest tail allowed.
        fit_theta: 1, or 0 to hold `theta` and fit the noise alone.
        robust: Whether the noise is Student-t with outliers, or plainly Gaussian.
    """

    n_rows: Any
    floor: Any
    ratio: Any
    prior_rows: Any
    tail_range: Any
    fit_theta: Any
    robust: bool = static()

    @classmethod
    def of(
        cls, problem: Problem, n_modes: int, capacity: int, *, robust: bool, pooled: bool
    ) -> Self:
        """Set the mixture up for one problem, with room for `capacity` modes."""
        data, conditioning = problem.data, problem.conditioning
        return cls(
            n_modes=n_modes,
            shape=(capacity, data.n_outputs, data.n_regressors),
            n_rows=float(problem.n_counted),
            floor=np.maximum(problem.least_noise, conditioning.rounding) / conditioning.scale,
            ratio=1.0 if pooled else _LEVEL_RATIO,
            prior_rows=float(data.n_regressors + 2) * robust,
            tail_range=np.array([noise.LIGHTEST_TAIL, noise.HEAVIEST_TAIL]),
            fit_theta=1.0,
            robust=robust,
        )

    def for_search(self) -> Self:
        # With free levels, a broad mode that soaks up outliers can beat a true one.
        return replace(self, ratio=np.minimum(self.ratio, _SEARCH_LEVEL_RATIO))

    def for_race(self) -> Self:
        # With free tails, a poor start hides its misfit in them.
        return replace(self, tail_range=np.full_like(self.tail_range, _FIRST_TAIL))

    def start(self, guess: Guess) -> np.ndarray:
        axes, outliers = guess.theta.shape[:-2], _FIRST_OUTLIER_SHARE * self.robust
        shares = np.broadcast_to(guess.share, axes) * (np.arange(axes[-1]) < np.max(self.n_modes))
        shares = shares * (1 - outliers) / shares.sum(axis=-1, keepdims=True)
        return Parameters(
            guess.theta,
            np.broadcast_to(np.log(guess.level)[..., None], guess.theta.shape[:-1]),
            np.sqrt(np.concatenate([shares, np.full((*axes[:-1], 1), outliers)], axis=-1)),
            np.full((*axes[:-1], 1), _FIRST_TAIL),
        ).flat(np)

    def level(self, point: np.ndarray) -> np.ndarray:
        fields = self.split(point)
        shares = np.square(fields.root_shares[..., :-1]) + 1e-30
        return np.exp((shares * fields.log_level.mean(axis=-1)).sum(axis=-1) / shares.sum(axis=-1))

    def split(self, point: Any) -> Parameters:
        """Name the parts of points, (..., size)."""
        modes, outputs, regressors = self.shape
        levels = slice(modes * outputs * regressors, modes * outputs * (regressors + 1))
        tail = levels.stop + modes + 1
        return Parameters(
            self.theta(point),
            point[..., levels].reshape(*point.shape[:-1], modes, outputs),
            point[..., levels.stop : tail],
            point[..., tail : tail + 1],
        )

    def unpack(self, point: Any, precision: np.dtype, xp: Any) -> Parameters:
        """Split one vector, and bring what an extrapolation has overshot back into range."""
        raw = self.split(point)
        return raw._replace(
            log_level=xp.maximum(raw.log_level, xp.log(self.least_level(raw.theta, precision, xp))),
            tail=xp.minimum(xp.maximum(raw.tail, self.tail_range[0]), self.tail_range[1]),
        )

    def least_level(self, theta: Any, precision: np.dtype, xp: Any) -> Any:
        """The least noise level, (modes, outputs), that the data and the arithmetic can show."""
        rounding = max(16 * float(np.finfo(precision).eps), 1e-11)
        return xp.maximum(self.floor, rounding * (1 + xp.abs(theta).max(axis=-1)))

    @property
    def size(self) -> int:
        """The length of the vector, not counting what a switching law appends to it."""
        modes, outputs, regressors = self.shape
        return modes * outputs * (regressors + 1) + modes + 2

    def update(self, point: Array, rows: Rows) -> Update:
        now = self.unpack(point, rows.values.dtype, jnp)
        log_shares, weigh = self.prepare(now, rows)

        def expect(block: Block) -> Statistics:
            densities = weigh(block)
            return densities.statistics(block, *densities.beliefs(block, log_shares[:, None]))

        return self.maximise(now, rows.total(expect), rows)

    def prepare(self, now: Parameters, rows: Rows) -> tuple[Array, Callable[[Block], Densities]]:
        """Return the modes' log shares, and a function that weighs a block under each mode."""
        precision = rows.values.dtype
        shares = jnp.square(now.root_shares) + noise.FEWEST_ROWS / rows.count
        modes, outliers = shares[:-1] * self.in_use(), shares[-1] * self.robust
        regular = modes.sum()
        log_shares = jnp.where(self.in_use(), jnp.log(shares[:-1] / regular), MASKED)

        peak = noise.log_peak(now.tail if self.robust else 0.0, jnp)
        offset = (peak - now.log_level).sum(axis=1) + jnp.log(regular / (regular + outliers))
        width = noise.outlier_width(now.log_level, modes, jnp)
        outlier_offset = jnp.log(shares[-1] / (regular + outliers)) - jnp.log(width).sum()
        tail = now.tail.astype(precision) if self.robust else None

        def weigh(block: Block) -> Densities:
            residuals = block.residuals(now.theta)
            squared = jnp.square(residuals * jnp.exp(-now.log_level).astype(precision)[..., None])
            surprise = noise.surprise(squared, tail, jnp)
            outlier = None
            if self.robust:
                deviations = block.y * (1 / width[:, None]).astype(precision)
                outlier = outlier_offset.astype(precision)
                outlier += noise.log_outlier_density(deviations, jnp)
            regular = offset.astype(precision)[:, None] - surprise.sum(axis=1)
            return Densities(regular, outlier, residuals, squared, surprise, tail)

        return log_shares.astype(precision), weigh

    def maximise(self, now: Parameters, sums: Statistics, rows: Rows) -> Update:
        """The maximisation step: refit the modes, the noise and the shares."""
        precision = rows.values.dtype
        counts, energy, _ = sums.moments
        step = solve(sums.equations, precision, rows.wide) * self.fit_theta
        felt = beyond_rounding(step, now.theta, precision)
        tail = self._next_tail(now.tail, sums.moments) if self.robust else now.tail
        # The modes must keep many more rows than they have parameters. Otherwise a short record
        # is best explained as modes that pass exactly through a few rows, and outliers.
        regular = _REGULAR_ROWS_PER_PARAMETER * self.n_modes * (self.shape[2] + 1) / rows.count
        allowed = jnp.clip(1 - regular / 6, 0, 0.2)
        outliers = jnp.minimum(sums.totals[1] / rows.count, jnp.maximum(1 - regular, allowed))
        shares = jnp.append(counts[:, 0] * (1 - outliers) / (counts[:, 0].sum() + 1e-30), outliers)
        weight = jnp.sqrt(shares[:-1, None])

        variance = jnp.exp(2 * now.log_level)
        explained = (step * sums.equations[:, :, -1]).sum(axis=-1)
        # Dividing by the sum of the t weights, not of the rows, has the same fixed point and
        # reaches it sooner.
        weights = counts + self.robust * now.tail * (counts - energy)
        log_level = self._next_level(
            jnp.maximum(energy * variance - explained, 0), weights, variance
        )
        log_level -= (tail - now.tail) / (1 + now.tail)
        floor = jnp.log(self.least_level(now.theta, precision, jnp))

        after = Parameters(now.theta + step, jnp.maximum(log_level, floor), jnp.sqrt(shares), tail)
        metric = Parameters(
            felt * (weight * jnp.exp(-now.log_level))[..., None],
            jnp.broadcast_to(_NOISE_METRIC * weight, log_level.shape),
            np.full(len(shares), 2 * _NOISE_METRIC),
            np.full(1, _NOISE_METRIC),
        )
        cost = (self.penalty(now.log_level, jnp) - sums.totals[0]) / rows.count
        return Update(cost, after.flat(jnp), metric.flat(jnp))

    def penalty(self, log_level: Any, xp: Any) -> Any:
        """What the robust cost adds to the negative log-likelihood.

        Each variance has an inverse-gamma prior about their harmonic mean. A mode can then not
        shrink onto a few rows, and yet a quiet mode is not drawn up to a loud one.

        As in restricted maximum likelihood, each mode also gives back one row for each regressor.
        It can pass through that many exactly, and would otherwise gain without limit by doing so
        and calling all other rows outliers.
        """
        in_use = (xp.arange(self.shape[0]) < self.n_modes)[:, None]
        precision = (in_use * xp.exp(-2 * log_level)).sum(axis=0) / self.n_modes
        prior = self.prior_rows * (log_level + xp.log(precision) / 2)
        return (in_use * (prior - self._spent_rows(xp) * log_level)).sum()

    def penalty_at(self, point: np.ndarray, precision: np.dtype) -> float:
        """The penalty of one vector, on the host."""
        return float(self.penalty(self.unpack(point, precision, np).log_level, np))

    def _spent_rows(self, xp: Any) -> Any:
        """How many rows each mode gives back.

        That favours broad modes, which can cost a true one among many outliers. So it fades as the
        rows grow too many to be written off.
        """
        p = self.shape[2]
        needed = 2 * _REGULAR_ROWS_PER_PARAMETER * self.n_modes * (p + 1)
        return p * self.robust * xp.minimum(needed / self.n_rows, 1) ** 2

    def _next_level(self, squares: Array, weights: Array, variance: Array) -> Array:
        """The log noise levels that best explain each mode's weighted squared residuals."""
        tiny = 1e-100
        harmonic = self.n_modes / (self.in_use()[:, None] / variance).sum(axis=0)
        spent = self._spent_rows(jnp)
        free = weights + (self.prior_rows - spent) + tiny
        own = (squares + self.prior_rows * harmonic + tiny) / free
        total = weights.sum(axis=0) + tiny
        left = jnp.maximum(total - self.n_modes * spent, 1)
        log_own, log_pooled = jnp.log(own) / 2, jnp.log(squares.sum(axis=0) / left + tiny) / 2
        centre = jnp.where(self.ratio == 1, log_pooled, (weights * log_own).sum(axis=0) / total)
        return jnp.clip(log_own, centre - jnp.log(self.ratio), centre + jnp.log(self.ratio))

    def _next_tail(self, tail: Array, moments: Array) -> Array:
        """One step of Fisher scoring, allowing for the move in the level that goes with it.

        EM's own update of the degrees of freedom needs hundreds of passes.
        """
        count, energy, surprise = moments.sum(axis=(1, 2))
        energy, surprise = energy / (count + 1e-30), surprise / (count + 1e-30)
        _, slope = jax.jvp(lambda t: noise.log_peak(t, jnp), (tail,), (jnp.ones_like(tail),))
        score = slope + surprise / (tail * (1 + tail)) - energy / (2 * tail)
        information = 1.5 / (1 + 2.8 * tail)  # Within 5% over the whole range.
        settled = 1 - self.n_modes * self.shape[1] * self._spent_rows(jnp) / (count + 1e-30)
        step = jnp.clip((score - (energy - settled) / (1 + tail)) / information, -0.1, 0.1)
        return jnp.clip(tail + step, self.tail_range[0], self.tail_range[1])
