"""A fit with some number of modes, as far as the criteria need to know it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.problem import Problem
from jaxswitch.estimators.conclusion import in_user_units
from jaxswitch.estimators.mixture import Mixture
from jaxswitch.estimators.noise import Noise
from jaxswitch.switching import Arbitrary, Law, Markov
from jaxswitch.switching.markov.objective import HiddenChain


def law_at(problem: Problem, objective: Mixture, point: np.ndarray, shares: np.ndarray) -> Law:
    """Read the law of the modes in use out of a mixture's or a chain's vector."""
    if not isinstance(objective, HiddenChain):
        return Arbitrary(shares)
    n = len(shares)
    return Markov(shares, objective.transition(point, problem.n_counted, np)[:n, :n])


class Candidate(NamedTuple):
    """Modes, noise and switching law in the user's units, without the checks that make a `Model`.

    Attributes:
        theta: (modes, outputs, regressors).
        noise: The noise model.
        law: The switching law.
    """

    theta: np.ndarray
    noise: Noise
    law: Law

    @classmethod
    def at(
        cls, problem: Problem, objective: Mixture, point: np.ndarray, precision: np.dtype
    ) -> Candidate:
        """Read the modes in use out of a mixture's vector."""
        theta, noise, shares = in_user_units(problem, objective, point, precision)
        return cls(theta, noise, law_at(problem, objective, point, shares))

    def n_parameters(self, pooled_noise: bool) -> int:
        """Count coefficients, noise levels, the law's own, and the tail and outlier share."""
        levels = self.noise.level[0].size if pooled_noise else self.noise.level.size
        return self.theta.size + levels + self.law.n_parameters + 2 * math.isfinite(self.noise.dof)

    def weigh(self, data: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weigh the given rows, each from the rows before it alone.

        Returns:
            Each mode's log probability, (modes, rows); the log density of a regular row of each
            mode, likewise; and the log density of an outlier, (rows,).
        """
        if isinstance(self.law, Arbitrary):  # The other rows have no say.
            data, rows = data.take(rows), np.arange(len(rows))
        regular, outlier = self.noise.log_densities(self.theta, np.asarray(data.columns, float))
        prior = self.law.forecast(data, np.logaddexp(regular, outlier))
        return prior[:, rows], regular[:, rows], outlier[rows]

    def log_likelihood(self, data: Dataset) -> float:
        """Return the log density of the outputs, as `Model.score` does."""
        densities = self.noise.log_densities(self.theta, np.asarray(data.columns, float))
        return self.law.log_likelihood(data, np.logaddexp(*densities))
