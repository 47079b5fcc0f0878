"""One data set's fits with each number of modes, as the criteria on likelihoods see them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from jaxswitch.engine.descent import Guess, stack
from jaxswitch.engine.polish import polish
from jaxswitch.engine.problem import Problem
from jaxswitch.estimators.conclusion import conclude, mean_surprise
from jaxswitch.estimators.estimate import Settings
from jaxswitch.fitting.assembly import assemble, fit_batch
from jaxswitch.model import Model
from jaxswitch.selection.candidate import Candidate, law_at
from jaxswitch.selection.ladder import Ladder
from jaxswitch.switching import Arbitrary
from jaxswitch.switching.steady_states import may_be_misled


class Fits:
    """One data set's fits.

    Attributes:
        problem: The data set.
        candidates: The fit with n modes is at n − 1.
        errors: Their negative log-likelihoods per counted row.
    """

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        self.candidates: list[Candidate] = []
        self.errors: list[float] = []

    def bic_penalties(self) -> np.ndarray:
        """Return each count's k ln(n) / 2, per row."""
        sizes = [each.n_parameters(self.settings.pooled_noise) for each in self.candidates]
        return np.array(sizes) * math.log(self.problem.n_counted) / (2 * self.problem.n_counted)

    def past_best(self) -> int:
        """How many counts lie above the one with the best BIC."""
        return int(np.argmin((self.errors + self.bic_penalties())[::-1]))

    def is_suspect(self, n_modes: int) -> bool:
        """Whether arbitrary switching may have taken steady states for one of a count's modes."""
        fit = self.candidates[n_modes - 1]
        return isinstance(fit.law, Arbitrary) and may_be_misled(fit.theta, fit.noise, self.problem)

    def finish(self, n_modes: int) -> None:
        """Take one count's fit to its end."""

    def model(self, n_modes: int) -> Model:
        """Return one count's fit as a model."""
        raise NotImplementedError

    def reduce(
        self, n_modes: int, kept: Sequence[int], approve: Callable[[Candidate], bool]
    ) -> bool:
        """Refit some modes of one fit, and if that is approved, let it stand for its count."""
        return False


class WholeFits(Fits):
    """A finished model for each count."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.models: list[Model] = []

    def add(self, model: Model) -> None:
        """Take the next count's model."""
        data, counted = self.problem.data, self.problem.counted
        data = data if counted is None else data.take(counted)
        self.models.append(model)
        self.candidates.append(Candidate(model.coefficients, model.noise, model.switching))
        self.errors.append(-self.candidates[-1].log_likelihood(data) / data.n_rows)

    def model(self, n_modes: int) -> Model:
        return self.models[n_modes - 1]


class LadderFits(Fits):
    """The rungs of one problem's ladder, of mixtures or of chains."""

    def __init__(self, ladder: Ladder, settings: Settings) -> None:
        super().__init__(ladder.batch.problems[0], settings)
        self.ladder = ladder
        for n in range(1, settings.n_modes + 1):
            self._read(n)

    def finish(self, n_modes: int) -> None:
        self.ladder.finish([n_modes])
        self._read(n_modes)

    def model(self, n_modes: int) -> Model:
        ladder, settings = self.ladder, replace(self.settings, n_modes=n_modes)
        if settings.estimator != "mixture" or self.is_suspect(n_modes):
            return fit_batch([self.problem.data], settings, ladder.batch.placement)[0]
        (found,), objective = ladder.rungs[n_modes - 1], ladder.objective(0, n_modes)
        estimate = conclude(ladder.batch, 0, objective, found)
        law = law_at(self.problem, objective, found.point, estimate.shares)
        return assemble(self.problem, estimate, law, settings)

    def reduce(
        self, n_modes: int, kept: Sequence[int], approve: Callable[[Candidate], bool]
    ) -> bool:
        ladder, objective = self.ladder, self.ladder.objective(0, len(kept))
        fitted = objective.split(ladder.rungs[n_modes - 1][0].point)
        order = np.resize(kept, objective.shape[0])
        level, shares = np.exp(fitted.log_level.mean(axis=1)), np.square(fitted.root_shares)
        start = objective.start(Guess(fitted.theta[order], level[order], shares[order]))
        (found,) = polish(ladder.batch, stack([objective]), ladder.settings.optimizer, start[None])
        if not approve(
            Candidate.at(self.problem, objective, found.point, ladder.batch.points.dtype)
        ):
            return False
        ladder.rungs[len(kept) - 1] = [found]
        self._read(len(kept))
        return True

    def _read(self, n: int) -> None:
        (found,), objective = self.ladder.rungs[n - 1], self.ladder.objective(0, n)
        precision = self.ladder.batch.points.dtype
        self.errors[n - 1 : n] = [mean_surprise(self.problem, objective, found, precision)]
        self.candidates[n - 1 : n] = [Candidate.at(self.problem, objective, found.point, precision)]
