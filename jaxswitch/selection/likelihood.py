"""The criteria that put a price on a fit's likelihood: "auto" and "bic"."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Problem
from jaxswitch.estimators.estimate import Settings
from jaxswitch.selection.candidate import Candidate
from jaxswitch.selection.counts import as_mixture, fit_counts
from jaxswitch.selection.fits import Fits
from jaxswitch.selection.flaws import FEW_ROWS, STEADY_STATES, find_flaws, starved
from jaxswitch.selection.progress import Progress
from jaxswitch.selection.request import Request
from jaxswitch.selection.result import Selection
from jaxswitch.switching import Markov

# No system is exactly linear, so with enough rows any mode is significant. It must also gain this
# many nats a row, as a clear mode does with one row in 500.
LEAST_GAIN = 0.004
_REDUCTIONS = 3
# A mode is narrow if its noise is below this share of the plain linear fit's error.
_NARROW = 0.25


def by_penalty(
    request: Request, datasets: Sequence[Dataset], settings: Settings, placement: Placement
) -> list[Selection]:
    """Choose by "auto" or "bic"."""
    return [
        _score_last(request, fits) if request.fixed else _choose(request, fits, placement)
        for fits in fit_counts(request, datasets, settings, placement)
    ]


def _score_last(request: Request, fits: Fits) -> Selection:
    n_modes = len(fits.errors)
    fits.finish(n_modes)
    error, penalty = np.array(fits.errors[-1:]), fits.bic_penalties()[-1:]
    return Selection(request.criterion, np.array([n_modes]), error, penalty, error + penalty, ("",))


def _choose(request: Request, fits: Fits, placement: Placement) -> Selection:
    if request.criterion == "auto":
        best, objections = _best_without_flaws(fits)
        recount = _past_steady_states(request, fits, best + 1, placement)
        if recount <= best:
            objections[recount - 1 : best + 1] = ["", *[STEADY_STATES] * (best + 1 - recount)]
            best = recount - 1
        penalty = np.array([_auto_penalty(fits.problem, each) for each in fits.candidates])
    else:
        objections = [
            FEW_ROWS * starved(fits.problem, each).any().item() for each in fits.candidates
        ]
        penalty = fits.bic_penalties()
        best = int(np.where(np.array(objections) == "", fits.errors + penalty, np.inf).argmin())
    counts = np.arange(1, len(penalty) + 1)

    fits.finish(best + 1)
    # More modes include fewer, so a search that fell short is credited with the fit below it.
    error = np.array(fits.errors)
    error[best:] = np.minimum.accumulate(error[best:])
    error[:best] = np.minimum.accumulate(error[:best])
    scores = error + penalty
    for index in np.flatnonzero((scores <= scores[best]) & (counts != best + 1)).tolist():
        extra = abs(penalty[index] - penalty[best])
        scores[index] = np.nextafter(scores[best] + extra, np.inf)
    return Selection(
        criterion=request.criterion,
        counts=counts,
        error=error,
        penalty=penalty,
        scores=scores,
        objections=tuple(objections),
        fitted=fits.model(best + 1) if request.models else None,
    )


def _auto_penalty(problem: Problem, fit: Candidate) -> float:
    """Return BIC's price per row, with a price on narrow modes and a floor under each mode's.

    BIC takes every parameter to be known to 1/√n of its range. A narrow mode's are pinned far more
    finely, and had that many more ways to meet a few rows by chance. The noise levels pay only
    for that, since the fit draws them together.
    """
    narrowness = np.log(np.maximum(_NARROW * problem.conditioning.scale / fit.noise.level, 1))
    nats = fit.n_parameters(pooled_noise=True) * np.log(problem.n_counted) / 2
    nats += (problem.data.n_regressors + 1) * narrowness.sum()
    return float(nats / problem.n_counted + LEAST_GAIN * len(fit.theta))


def _auto_score(fits: Fits, index: int) -> float:
    return fits.errors[index] + _auto_penalty(fits.problem, fits.candidates[index])


def _best_without_flaws(fits: Fits) -> tuple[int, list[str]]:
    """Return the place of the best fit whose modes are all real, and what rules out others."""
    best, objections, score = 0, [""] * len(fits.candidates), partial(_auto_score, fits)

    def flaws(candidate: Candidate) -> Iterator[tuple[int, str]]:
        # Too few modes can look flawed too, so a sound fit clears the record of those below it.
        wary = any(objections[best + 1 : len(candidate.theta) - 1])
        return find_flaws(fits.problem, candidate, fits.settings.seed, wary)

    for index in range(1, len(objections)):
        if score(index) < score(best):
            objections[index] = next((why for _, why in flaws(fits.candidates[index])), "")
            best = best if objections[index] else index

    # A fit may spend one mode on a flaw and still hold a true mode that the smaller fits missed.
    flawed = [index for index in range(best + 2, len(objections)) if objections[index]]
    for index in flawed[:_REDUCTIONS]:
        kept = sorted(set(range(index + 1)) - {mode for mode, _ in flaws(fits.candidates[index])})
        if len(kept) > best + 1 and fits.reduce(index + 1, kept, lambda fit: not any(flaws(fit))):
            objections[len(kept) - 1] = ""
            best = min(best, len(kept) - 1, key=score)
    return best, objections


def _past_steady_states(request: Request, fits: Fits, n_modes: int, placement: Placement) -> int:
    """Count again under a Markov law, if one mode may only be the others' steady states."""
    settings = as_mixture(fits.settings)
    if settings.counts_all_rows or not fits.is_suspect(n_modes):
        return n_modes
    chains = replace(settings, switching=Markov.name, n_modes=n_modes)
    aside = replace(request, models=False, progress=Progress(False))
    (recount,) = by_penalty(aside, [fits.problem.data], chains, placement.alone())
    # Where modes do not persist, a chain pays for idle transitions, and so counts too few.
    better = recount.scores.min() < _auto_score(fits, n_modes - 1)
    return recount.n_modes if better else n_modes
