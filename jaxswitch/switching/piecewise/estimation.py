"""Fit the modes and their regions together."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxswitch.engine.descent import Guess, stack
from jaxswitch.engine.polish import Found, polish
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.starts import points_at
from jaxswitch.estimators.conclusion import conclude
from jaxswitch.estimators.estimate import Estimate, Settings
from jaxswitch.estimators.exploration import conditioned, mixtures
from jaxswitch.optimizers import Alternating
from jaxswitch.switching.piecewise.features import Features, chosen_regressors, regressors_in
from jaxswitch.switching.piecewise.objective import GatedMixture
from jaxswitch.switching.piecewise.redundancy import spare_region
from jaxswitch.switching.piecewise.search import PartitionSearch, softened
from jaxswitch.switching.piecewise.sharpening import sharpen

MAX_GATE_PARAMETERS = 1024
# Noise with lighter tails and fewer outliers than these has hidden no rows from the fit.
_LIGHT_TAIL, _FEW_OUTLIERS = 0.05, 0.002
_CLEARLY_BETTER = 0.99


def fit_regions(batch: Batch, settings: Settings) -> list[tuple[Estimate, np.ndarray]]:
    """Return each problem's modes, and its gate in the user's units."""
    features = _features(batch, settings)
    objectives = [
        GatedMixture.around(*each)
        for each in zip(
            mixtures(batch, settings), features.from_conditioned, batch.rows.count, strict=True
        )
    ]
    smooth = [each.smoothed() for each in objectives]
    search, plain = _explore(batch, stack(smooth), settings, features)
    chosen = [each.least_squares() if plain[i] else each for i, each in enumerate(smooth)]
    sharp = sharpen(batch, stack(chosen), search.best, settings.seed)

    # Modes that were chosen for counting every row must not now be refitted to fewer.
    held = [
        replace(each.with_gate_held(), fit_theta=float(not (plain[i] and settings.robust)))
        for i, each in enumerate(objectives)
    ]
    found = _polish(batch, held, sharp)
    results = []
    for i, (n_starts, n_agreed) in enumerate(search.agreement()):
        estimate = replace(
            conclude(batch, i, held[i], found[i], find_spare=False),
            log_likelihood=None,  # The cost holds the priors, so the model works it out anew.
            n_starts=n_starts,
            n_agreed=n_agreed,
            spare_mode=spare_region(batch.only(i), chosen[i], sharp[i]),
        )
        results.append((estimate, held[i].gate(sharp[i]) @ features.from_user[i]))
    return results


def fit_noise_in_regions(
    batch: Batch, theta: np.ndarray, gate: np.ndarray, settings: Settings
) -> Estimate:
    """Fit the noise and the shares of one problem around given modes and a given gate."""
    (problem,), (mixture,), columns = batch.problems, mixtures(batch, settings), regressors_in(gate)
    z = Features.of(problem, columns, len(columns) + 1)
    objective = GatedMixture.around(mixture, z.from_conditioned, problem.n_counted)
    objective = replace(objective.with_gate_held(), fit_theta=0.0)
    points = objective.start(Guess(conditioned(batch, [theta])), gate @ z.to_user)
    (found,) = _polish(batch, [objective], points)
    return replace(conclude(batch, 0, objective, found), theta=theta, log_likelihood=None)


def _polish(batch: Batch, objectives: list[GatedMixture], points: np.ndarray) -> list[Found]:
    # These points already suit all the rows better than steps on the sample would leave them.
    return polish(replace(batch, sample=batch.rows), stack(objectives), Alternating(), points)


def _features(batch: Batch, settings: Settings) -> Features:
    chosen = [chosen_regressors(each.data.layout, settings.regions_by) for each in batch.problems]
    size = max(map(len, chosen)) + 1
    if settings.n_modes * size > MAX_GATE_PARAMETERS:
        raise ValueError(
            f"n_modes={settings.n_modes} with regions by {size - 1} regressors makes "
            f"{settings.n_modes * size} boundary parameters, and the limit is "
            f"{MAX_GATE_PARAMETERS}; name fewer regressors in regions_by"
        )
    features = [Features.of(*pair, size) for pair in zip(batch.problems, chosen, strict=True)]
    return Features(*map(np.stack, zip(*features, strict=True)))


def _explore(
    batch: Batch, objective: GatedMixture, settings: Settings, features: Features
) -> tuple[PartitionSearch, np.ndarray]:
    """Search the samples, and say for which problems least squares found the best point.

    A robust likelihood may gain by writing off a whole region as outliers, and yet users must
    predict there. So where it writes rows off, a fit that counts them all competes with it.
    """
    everyone, first = np.ones(len(batch), bool), objective
    if not settings.robust:  # With a level each, regions would sort the rows by their noise.
        first = objective.least_squares()
    search = PartitionSearch(batch, first, settings.seed, features)
    if settings.start is not None:
        theta = conditioned(batch, [settings.start] * len(batch))
        search.race(points_at(batch, first, theta)[:, None], everyone)
    if not settings.searches:
        return search, everyone & (not settings.robust)
    search.restart(settings.restarts)
    if settings.n_modes > 1:
        search.divide(search.in_doubt() | bool(settings.restarts), settings.restarts)
        search.swap()
        search.redivide(search.in_doubt())
    if not settings.robust or settings.n_modes == 1:
        return search, everyone & (not settings.robust)

    fitted = objective.split(search.best)
    doubtful = (fitted.tail[:, 0] > _LIGHT_TAIL) | (fitted.root_shares[:, -1] ** 2 > _FEW_OUTLIERS)
    if not doubtful.any():
        return search, doubtful
    rival = PartitionSearch(batch, objective.least_squares(), settings.seed + 1, features)
    gate = softened(objective.gate(search.best))
    rival.race(objective.start(Guess(fitted.theta), gate)[:, None], everyone)
    # Rows on the wrong side of a soft boundary pass for outliers too, but they hide no region.
    hidden = doubtful & search.in_doubt()
    rival.divide(hidden, settings.restarts)
    rival.redivide(hidden)
    plain = doubtful & (rival.prediction_error() < _CLEARLY_BETTER * search.prediction_error())
    search.best = np.where(plain[:, None], rival.best, search.best)
    search.raced += rival.raced
    return search, plain
