"""Maximum likelihood of modes that follow a Markov chain, by the Baum-Welch form of EM."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswitch.engine.descent import Guess, Update
from jaxswitch.engine.rows import Block, Rows
from jaxswitch.estimators.expectation import Densities, Statistics
from jaxswitch.estimators.mixture import MASKED, Mixture
from jaxswitch.estimators.noise import FEWEST_ROWS
from jaxswitch.pytrees import pytree
from jaxswitch.switching.markov.smoothing import Evidence, Smoother
from jaxswitch.switching.markov.stretches import LinkedRows
from jaxswitch.switching.markov.transition import refit, stationary

# The chance that a start's mode is kept and not drawn afresh. Starts take these in turn.
_PERSISTENCE = np.array([0.9, 0.98, 0.0, 0.7, 0.9])


@pytree
class HiddenChain(Mixture):
    """The negative log-likelihood under Markov switching, with a stationary start for each run.

    The vector ends with the square roots of the transition probabilities. A row of weight 0 is a
    time step whose output was not seen.
    """

    def start(self, guess: Guess, persistence: np.ndarray | None = None) -> np.ndarray:
        """Make points from guesses, and from each one's chance of keeping its mode if known."""
        point = super().start(guess)
        shares = np.square(self.split(point).root_shares[..., None, :-1])
        if persistence is None:
            persistence = np.resize(_PERSISTENCE, point.shape[1] if point.ndim > 2 else 1)
        stay = persistence[..., None, None]
        redrawn = shares / shares.sum(axis=-1, keepdims=True)
        transition = stay * np.eye(self.shape[0]) + (1 - stay) * redrawn
        return np.concatenate([point, np.sqrt(transition).reshape(*point.shape[:-1], -1)], axis=-1)

    def transition(self, point: Any, n_rows: Any, xp: Any) -> Any:
        """Read the transition matrix out of one vector. No mode leads to a masked one."""
        modes = self.shape[0]
        odds = xp.square(point[self.size :].reshape(modes, modes)) + FEWEST_ROWS / n_rows
        odds = odds * (xp.arange(modes) < self.n_modes)
        return odds / odds.sum(axis=1, keepdims=True)

    def update(self, point: Array, rows: Rows) -> Update:
        assert isinstance(rows, LinkedRows)
        precision = rows.values.dtype
        now = self.unpack(point, precision, jnp)
        transition = self.transition(point, rows.count, jnp)
        first = stationary(transition, jnp, rows.wide)
        _, weigh = self.prepare(now, rows)
        smoother = Smoother(
            transition.astype(precision),
            first.astype(precision),
            lambda block: self._evidence(block, weigh(block)),
        )
        sums, pairs, starts = smoother.total(rows)
        cost, end, metric = self.maximise(now, sums, rows)

        moves = pairs * transition
        after = refit(transition, first, moves, starts, rows.wide)
        weight = jnp.sqrt((moves.sum(axis=1) + starts) / rows.count)
        return Update(
            cost,
            jnp.concatenate([end, jnp.sqrt(after).ravel()]),
            jnp.concatenate([metric, jnp.repeat(weight, len(weight))]),
        )

    def _evidence(self, block: Block, densities: Densities) -> Evidence:
        """Weigh a block under the modes in use. An outlier may belong to any of them."""
        logs = jnp.where(self.in_use()[:, None], densities.regular, MASKED)
        if densities.outlier is not None:
            logs = jnp.concatenate([logs, densities.outlier[None]])
        top = logs.max(axis=0)
        odds = jnp.exp(logs - top)
        likelihood = odds if densities.outlier is None else odds[:-1] + odds[-1]

        def statistics(prior: Array, scale: Array) -> Statistics:
            prior *= block.weight
            if densities.outlier is not None:
                prior = jnp.concatenate([prior, prior.sum(axis=0, keepdims=True)])
            return densities.statistics(block, prior * odds, block.weight * (top + jnp.log(scale)))

        return Evidence(jnp.where(block.weight > 0, likelihood, 1), statistics)
