"""Algorithm 1 of Massucci, Lauer and Gilson (2020): structural risk minimization over K-LinReg."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxswitch.bounds import StructuralRisk, structural_risk
from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Batch, sample_size
from jaxswitch.estimators.errors import MinimumOfErrors
from jaxswitch.estimators.estimate import Settings
from jaxswitch.estimators.likelihood import fit_noise
from jaxswitch.estimators.paper import with_outcome
from jaxswitch.estimators.posing import pose
from jaxswitch.fitting.assembly import assemble
from jaxswitch.losses import Squared
from jaxswitch.model import Model
from jaxswitch.selection.ladder import Ladder
from jaxswitch.selection.request import Request
from jaxswitch.selection.result import Selection
from jaxswitch.switching import Arbitrary

_PASSES = 3
# An error this far below the first count's is an exact fit.
_EXACT = 1e-5


def by_structural_risk(
    request: Request, datasets: Sequence[Dataset], settings: Settings, placement: Placement
) -> list[Selection]:
    """Equation (23): choose the count with the least J(C)."""
    size, most = sample_size(datasets[0], settings.n_modes), settings.n_modes
    batch = Batch.of([pose(data, size, settings, placement) for data in datasets], placement)
    objectives = [MinimumOfErrors.of(each, most, most, Squared()) for each in batch.problems]
    ladder = Ladder(batch, objectives, settings)
    # C lines cut noise into C bands, which divides its size by about C.
    ladder.climb(lambda n, _: math.log(n / max(n - 1, 1)), _PASSES, request.progress.advance)

    risks: dict[int, StructuralRisk] = {}
    moved = list(range(len(batch)))
    while moved:
        for index in moved:
            thetas = [_theta(ladder, index, n) for n in range(1, most + 1)]
            risks[index] = _never_rising(structural_risk(thetas, datasets[index], **request.bound))
        counts = [int(risks[index].scores.argmin()) + 1 for index in range(len(batch))]
        moved = ladder.finish(counts)
    return [
        Selection(
            criterion="srm",
            counts=np.arange(1, most + 1),
            error=risk.empirical_risk,
            penalty=risk.penalty,
            scores=risk.scores,
            objections=("",) * most,
            fitted=_model(ladder.only(index), counts[index]) if request.models else None,
            notes=_notes(risk),
        )
        for index, risk in risks.items()
    ]


def _never_rising(risk: StructuralRisk) -> StructuralRisk:
    """Where a fit is worse than the one below it, score that one with a mode repeated."""
    error, penalty, radius = risk.empirical_risk.copy(), risk.penalty.copy(), risk.radius.copy()
    for n in range(1, len(error)):
        if error[n] > error[n - 1]:
            error[n], penalty[n], radius[n] = (
                error[n - 1],
                penalty[n - 1] * (n + 1) / n,
                radius[n - 1],
            )
    return replace(risk, empirical_risk=error, penalty=penalty, radius=radius)


def _theta(ladder: Ladder[MinimumOfErrors], index: int, n_modes: int) -> np.ndarray:
    """One problem's parameters in the user's units, (n_modes, regressors)."""
    conditioned = ladder.objectives[index].theta(ladder.rungs[n_modes - 1][index].point)
    return ladder.batch.problems[index].conditioning.to_user(conditioned[:n_modes])[:, 0]


def _model(ladder: Ladder[MinimumOfErrors], n_modes: int) -> Model:
    """Make the model that `fit` would make of one problem's K-LinReg fit."""
    (problem,), (found,) = ladder.batch.problems, ladder.rungs[n_modes - 1]
    settings = replace(ladder.settings, n_modes=n_modes)
    (estimate,) = fit_noise(ladder.batch, [_theta(ladder, 0, n_modes)[:, None]], settings)
    estimate = with_outcome(estimate, problem, ladder.objectives[0], found, settings.loss)
    return assemble(problem, estimate, Arbitrary(estimate.shares), settings)


def _notes(risk: StructuralRisk) -> tuple[str, ...]:
    best = int(risk.scores.argmin())
    error, penalty = risk.empirical_risk[best], risk.penalty[best : best + 2]
    # Either the bound is mostly penalty, or one more mode would have to halve the error to win.
    swamped = penalty[0] > error or penalty[-1] - penalty[0] > error / 2
    if not swamped or error <= _EXACT * risk.empirical_risk[0]:
        return ()
    return (
        f"the penalty ({' and then '.join(f'{each:.3g}' for each in penalty)}) swamps the error "
        f"({error:.3g}), so the count may be too low; criterion='auto' needs far fewer rows",
    )
