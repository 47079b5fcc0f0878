"""Fit every number of modes by maximum likelihood, in the way that suits the switching law."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Batch, Problem, sample_size
from jaxswitch.engine.search import Search
from jaxswitch.estimators.estimate import Settings
from jaxswitch.estimators.exploration import mixtures
from jaxswitch.estimators.mixture import Mixture
from jaxswitch.estimators.posing import pose
from jaxswitch.fitting.assembly import fit_batch
from jaxswitch.optimizers import Alternating
from jaxswitch.selection.fits import Fits, LadderFits, WholeFits
from jaxswitch.selection.ladder import Ladder
from jaxswitch.selection.request import Request
from jaxswitch.switching import Arbitrary, Markov
from jaxswitch.switching.markov.objective import HiddenChain
from jaxswitch.switching.markov.search import ChainSearch
from jaxswitch.switching.markov.smoothing import with_own_sample
from jaxswitch.switching.markov.stretches import LinkedBatch

# A pilot with every mode that is allowed would overfit, and so set too low a floor on the noise.
_PILOT_MODES = 4
# A chain pays dearly for masked modes, so it has room for this many until it is short of spares.
_FIRST_ROOM, _SPARE_COUNTS = 6, 2
# Each whole fit compiles anew, so they stop this far past the best.
_PATIENCE = 3
# Over a long record. The less a criterion asks of a mode, the more exactly each count is fitted.
_PASSES = {"auto": 2, "holdout": 4, "bic": 8}


def as_mixture(settings: Settings) -> Settings:
    """Return the settings under which modes are counted: ME and PE fits have biased likelihoods."""
    if settings.estimator == "mixture":
        return settings
    return replace(settings, estimator="mixture", loss=None, optimizer=Alternating(), bounds=None)


def posed(data: Dataset, settings: Settings, placement: Placement) -> Problem:
    """Prepare a data set once for all the counts, so that all are scored on the same rows."""
    pilot = replace(as_mixture(settings), n_modes=min(settings.n_modes, _PILOT_MODES))
    return pose(data, sample_size(data, settings.n_modes), pilot, placement)


def fit_counts(
    request: Request, datasets: Sequence[Dataset], settings: Settings, placement: Placement
) -> Iterator[Fits]:
    """Fit 1 to `settings.n_modes` modes to each of a batch of data sets.

    Under a switching law, the counts may stop once they are well past the best.
    """
    problems = [posed(data, settings, placement) for data in datasets]
    if settings.switching == Arbitrary.name:
        batch = Batch.of(problems, placement)
        yield from _climb(request, batch, settings, Mixture, Search, request.progress.advance)
    # Rows that are all apart make no chain, and a whole fit says so.
    elif settings.switching == Markov.name and not any(d.restarts.all() for d in datasets):
        yield from _chains(request, LinkedBatch.of(problems, placement), settings)
    else:
        placement = placement if len(problems) == 1 else placement.alone()
        yield from (_one_by_one(request, problem, settings, placement) for problem in problems)


def _climb(
    request: Request,
    batch: Batch,
    settings: Settings,
    objective: type[Mixture],
    search: type[Search],
    tick: Callable[[int], None],
) -> Iterator[Fits]:
    data, counting = batch.problems[0].data, as_mixture(settings)
    size = data.n_outputs * (data.n_regressors + 1) + 1

    def price(_: int, n_rows: np.ndarray) -> Any:
        return -np.inf if request.fixed else size * np.log(n_rows) / (2 * n_rows)

    ladder = Ladder(batch, mixtures(batch, counting, objective), counting)
    ladder.climb(price, _PASSES[request.criterion], tick, search)
    return (LadderFits(ladder.only(index), settings) for index in range(len(batch)))


def _chains(request: Request, batch: Batch, settings: Settings) -> list[Fits]:
    most = settings.n_modes
    tick: Callable[[int], None] = request.progress.advance
    first = room = most if request.fixed else min(most, _FIRST_ROOM)
    while True:
        own, some = with_own_sample(batch, room), replace(settings, n_modes=room)
        fits = list(_climb(request, own, some, HiddenChain, ChainSearch, tick))
        if room == most or all(each.past_best() >= _SPARE_COUNTS for each in fits):
            request.progress.advance((most - first) * len(batch))
            return fits
        room, tick = min(2 * room, most), lambda _: None


def _one_by_one(
    request: Request, problem: Problem, settings: Settings, placement: Placement
) -> Fits:
    fits = WholeFits(problem, settings)
    for n in range(1, settings.n_modes + 1):
        fits.add(fit_batch([problem.data], replace(settings, n_modes=n), placement)[0])
        request.progress.advance(1)
        if fits.past_best() >= _PATIENCE and not request.fixed:
            request.progress.advance(settings.n_modes - n)
            break
    return fits
