"""Run an estimator on a batch, and make models of its answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Batch, Problem, sample_size
from jaxswitch.engine.screening import resolution
from jaxswitch.estimators.estimate import Estimate, Settings
from jaxswitch.estimators.one_mode import least_squares_if_plain
from jaxswitch.estimators.posing import pose
from jaxswitch.model import Model, Report
from jaxswitch.switching import LAWS, Arbitrary, Law
from jaxswitch.text import counted

_NEARLY_ALL = 0.88
_COARSE = 1.5  # A step in an output, in its standard deviations.


class FitWarning(UserWarning):
    """A fit is finite, but something about it needs the user's attention."""


def fit_batch(datasets: Sequence[Dataset], settings: Settings, placement: Placement) -> list[Model]:
    """Fit checked data sets of one shape together."""
    size = sample_size(datasets[0], settings.n_modes)
    problems = [pose(data, size, settings, placement) for data in datasets]
    results: list[Any] = [_closed_form(problem, settings) for problem in problems]
    if not all(results):
        # The batch stays whole, so that it keeps the shape that was compiled.
        searched = LAWS[settings.switching].estimate(Batch.of(problems, placement), settings)
        results = [known or found for known, found in zip(results, searched, strict=True)]
    return [
        assemble(problem, estimate, law, settings)
        for problem, (estimate, law) in zip(problems, results, strict=True)
    ]


def _closed_form(problem: Problem, settings: Settings) -> tuple[Estimate, Law] | None:
    asked = (settings.n_modes, settings.estimator, settings.switching, settings.restarts)
    if asked != (1, "mixture", Arbitrary.name, None) or settings.start is not None:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        estimate = least_squares_if_plain(problem, settings)
    return None if estimate is None else (estimate, Arbitrary(estimate.shares))


def assemble(problem: Problem, estimate: Estimate, law: Law, settings: Settings) -> Model:
    """Put the modes in their documented order, and record how the fit went."""
    data, theta = problem.data, estimate.theta
    if not (np.isfinite(theta).all() and np.isfinite(estimate.noise.level).all()):
        raise ValueError(
            "the fit left the range of float64: rescale the data, or check that the loss is finite"
        )
    # Shares are rounded to whole rows, so that rounding error cannot decide between equals.
    rows = np.round(law.shares * data.n_rows)
    order = np.lexsort([*theta.reshape(len(theta), -1).T[::-1], -rows])
    if settings.bounds is not None and any(
        _differs_by_mode(side, data) for side in settings.bounds
    ):
        order = np.arange(len(theta))
    report = Report(
        estimator=settings.estimator,
        loss=None if estimate.loss is None else repr(estimate.loss),
        pooled_noise=settings.pooled_noise,
        n_rows=data.n_rows,
        n_dropped=data.n_dropped,
        set_aside=estimate.set_aside,
        log_likelihood=estimate.log_likelihood or 0.0,
        cost=estimate.cost,
        converged=estimate.converged,
        n_starts=estimate.n_starts,
        n_agreed=estimate.n_agreed,
        notes=(*_notes(problem, estimate, order), *estimate.notes),
    )
    noise = replace(estimate.noise, level=estimate.noise.level[order])
    model = Model(
        theta[order], data.layout, noise, law.reordered(order), report, data, estimate.counted
    )
    if estimate.log_likelihood is None:
        return replace(model, report=replace(report, log_likelihood=model.score()))
    return model


def _differs_by_mode(bound: np.ndarray, data: Dataset) -> bool:
    """Whether a bound names its modes, which must then keep their numbers."""
    has_mode_axis = bound.ndim == 3 or (bound.ndim == 2 and data.n_outputs == 1)
    return has_mode_axis and bool((bound != bound[:1]).any())


def _notes(problem: Problem, estimate: Estimate, order: np.ndarray) -> list[str]:
    data, notes = problem.data, []
    outputs = problem.sample[data.n_regressors :]
    for index in np.flatnonzero(outputs.min(axis=1) == outputs.max(axis=1)):
        y = data.columns[data.n_regressors + index]
        if y.min() == y.max():
            notes.append(f"the output {data.layout.outputs[index]!r} is constant")
    # A level below the floor that rounding sets shows that the outputs are exact, not rounded.
    rounded = (problem.least_noise > 0) & (estimate.noise.level[0] > problem.least_noise / 2)
    for index in np.flatnonzero(rounded & (len(order) > 1)):
        if (step := resolution(outputs[index])) > _COARSE * outputs[index].std():
            notes.append(
                f"the output {data.layout.outputs[index]!r} moves in steps of {step:.3g}, too "
                "coarse beside its spread to tell modes apart"
            )
    if estimate.noise.outlier_share > _NEARLY_ALL:
        notes.append(f"no mode explains {estimate.noise.outlier_share:.0%} of the rows")
    if estimate.set_aside.n_sentinel and estimate.loss and not estimate.loss.redescending:
        notes.append(
            f"this cost counts the {counted(estimate.set_aside.n_sentinel, 'row')} with a "
            "sentinel; mark them as NaN, or use the default estimator"
        )
    if estimate.spare_mode is not None:
        rows = (
            estimate.shares[estimate.spare_mode] * data.n_rows * (1 - estimate.noise.outlier_share)
        )
        state = "is empty" if rows < 0.5 else f"({counted(round(rows), 'row')}) is not needed"
        notes.append(
            f"the data supports fewer than {len(order)} modes: mode "
            f"{list(order).index(estimate.spare_mode)} {state}; try select_modes"
        )
    elif not estimate.converged:
        notes.append("the fit did not converge, so its parameters may be inaccurate")
    return notes
