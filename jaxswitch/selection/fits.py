"""Maximum-likelihood fits with each number of modes, for the criteria that compare likelihoods."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.descent import Guess, stack
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Batch, Problem, sample_size
from jaxswitch.engine.search import polish
from jaxswitch.estimators.conclusion import conclude, mean_surprise
from jaxswitch.estimators.estimate import Settings
from jaxswitch.estimators.exploration import mixtures
from jaxswitch.estimators.posing import pose
from jaxswitch.fitting.assembly import assemble, fit_batch
from jaxswitch.model import Model
from jaxswitch.optimizers import Alternating
from jaxswitch.selection.candidate import Candidate
from jaxswitch.selection.ladder import Ladder
from jaxswitch.selection.request import Request
from jaxswitch.switching import Arbitrary
from jaxswitch.switching.steady_states import has_still_mode

# A pilot with every mode that is allowed would overfit, and so set too low a floor on the noise.
_PILOT_MODES = 4
# A switching law compiles anew for each count, so the counts stop this far past the best.
_PATIENCE = 3


def as_mixture(settings: Settings) -> Settings:
    """Return the settings under which modes are counted: ME and PE fits have biased likelihoods."""
    if settings.estimator == "mixture":
        return settings
    return replace(settings, estimator="mixture", loss=None, optimizer=Alternating(), bounds=None)


def posed(data: Dataset, settings: Settings, placement: Placement) -> Problem:
    """Prepare a data set once for all the counts, so that all are scored on the same rows."""
    pilot = replace(as_mixture(settings), n_modes=min(settings.n_modes, _PILOT_MODES))
    return pose(data, sample_size(data, settings.n_modes), pilot, placement)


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

    def is_still(self, n_modes: int) -> bool:
        """Whether a mode of one count's fit may only be the others' steady states."""
        fit, problem = self.candidates[n_modes - 1], self.problem
        return has_still_mode(fit.theta, fit.noise, problem.data.layout, problem.sample)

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


def fit_counts(
    request: Request,
    datasets: Sequence[Dataset],
    settings: Settings,
    placement: Placement,
    passes: int,
) -> Iterator[Fits]:
    """Fit 1 to `settings.n_modes` modes to each of a batch of data sets."""
    problems = [posed(data, settings, placement) for data in datasets]
    if settings.switching != Arbitrary.name:
        placement = placement if len(problems) == 1 else placement.alone()
        yield from (_OneByOne(request, problem, settings, placement) for problem in problems)
        return
    batch, counting = Batch.of(problems, placement), as_mixture(settings)
    ladder = Ladder(batch, mixtures(batch, counting), counting)
    size, rows = datasets[0].n_outputs * (datasets[0].n_regressors + 1) + 1, batch.sample.count
    ladder.climb(lambda _: size * np.log(rows) / (2 * rows), passes, request.progress.advance)
    for index in range(len(batch)):
        yield _FromLadder(ladder, index, settings)


class _OneByOne(Fits):
    """A whole fit for each count, as a switching law needs."""

    def __init__(
        self, request: Request, problem: Problem, settings: Settings, placement: Placement
    ) -> None:
        super().__init__(problem, settings)
        data, self.models = problem.data, []
        counted = data if problem.counted is None else data.take(problem.counted)
        for n in range(1, settings.n_modes + 1):
            (model,) = fit_batch([data], replace(settings, n_modes=n), placement)
            self.models.append(model)
            self.candidates.append(Candidate(model.coefficients, model.noise, model.switching))
            self.errors.append(-self.candidates[-1].log_likelihood(counted) / counted.n_rows)
            request.progress.advance(1)
            past_best = n - 1 - np.argmin(self.errors + self.bic_penalties())
            if past_best >= _PATIENCE and not request.fixed:
                request.progress.advance(settings.n_modes - n)
                break

    def model(self, n_modes: int) -> Model:
        return self.models[n_modes - 1]


class _FromLadder(Fits):
    """One problem's part of a ladder of mixtures."""

    def __init__(self, ladder: Ladder, index: int, settings: Settings) -> None:
        super().__init__(ladder.batch.problems[index], settings)
        self.ladder = ladder.only(index)
        for n in range(1, settings.n_modes + 1):
            self._read(n)

    def finish(self, n_modes: int) -> None:
        self.ladder.finish([n_modes])
        self._read(n_modes)

    def model(self, n_modes: int) -> Model:
        ladder, settings = self.ladder, replace(self.settings, n_modes=n_modes)
        if settings.estimator != "mixture" or self.is_still(n_modes):
            return fit_batch([self.problem.data], settings, ladder.batch.placement)[0]
        (found,) = ladder.rungs[n_modes - 1]
        estimate = conclude(ladder.batch, 0, ladder.objective(0, n_modes), found)
        return assemble(self.problem, estimate, Arbitrary(estimate.shares), settings)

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
