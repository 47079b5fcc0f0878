"""Tune a model on its free run, keep the best iterate, and describe it anew."""

from __future__ import annotations

import math
from dataclasses import replace

import jax
import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.dynamics.prediction import measured_outputs, measured_regressors
from jaxswitch.dynamics.simulation import host
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Batch, prepare, sample_size
from jaxswitch.estimators.estimate import Settings
from jaxswitch.estimators.likelihood import fit_noise
from jaxswitch.estimators.posing import pose
from jaxswitch.fitting.arguments import check_data, check_settings
from jaxswitch.fitting.assembly import assemble
from jaxswitch.model import Model
from jaxswitch.parts.sentinels import without_sentinels
from jaxswitch.refinement.judging import Judge
from jaxswitch.refinement.schedule import Schedule
from jaxswitch.refinement.shooting import spreads
from jaxswitch.switching.piecewise.estimation import fit_noise_in_regions

_MOST_SPIKES = 0.25


def refine(model: Model, data: Dataset, *, validation: Dataset | None = None) -> Model:
    """Tune a model on the error of its free run, as `Model.simulate` returns it.

    A fit minimises one-step errors, and those can add up over a long simulation. Refining moves
    the modes, and a piecewise model's regions, to shrink the simulation's own squared error. An
    arbitrary or Markov law stays as it is. Its expected output says little of how the modes
    differ, so they are moved together, and only for a gain that chance does not explain.

    Args:
        model: From `fit` or `load`.
        data: The rows to tune on, with the model's columns and orders. Runs restart after gaps,
            sentinels and gross outliers.
        validation: Other rows, on which to choose among the iterates in place of `data`.

    Returns:
        The iterate with the least free-run error, or `model` itself if none is better. Several
        outputs count in units of their standard deviations, and their plain sum of squares does
        not grow either. A tuned model's noise and log-likelihood are fitted to `data` anew.

    Raises:
        TypeError: If an argument is of the wrong kind.
        ValueError: If the data does not suit the model, or has too few rows.
    """
    if not isinstance(model, Model):
        raise TypeError(f"model must come from fit or load, got {type(model).__name__}")
    noise = "robust" if math.isfinite(model.noise.dof) else "gaussian"
    settings = check_settings(model.n_modes, noise=noise, pooled_noise=model.report.pooled_noise)
    data = check_data(model.rows(data), settings)
    if not isinstance(validation, Dataset | None):
        raise TypeError(
            f"validation must come from arx or regression, got {type(validation).__name__}"
        )
    aside = model.report.set_aside
    scored = without_sentinels(data if validation is None else model.rows(validation), aside)
    judged = _without_spikes(model, scored)
    rows = judged if validation is None else _without_spikes(model, without_sentinels(data, aside))

    problem = prepare(rows, sample_size(rows, model.n_modes), 0, count_all=True)
    with jax.default_device(host()):
        judge = Judge(model, judged)
        best = judge.best(
            Schedule(model, problem), None if judged is scored else Judge(model, scored)
        )
    is_random = model.n_modes > 1 and model.switching.gate is None
    if best is model or (is_random and not judge.beyond_chance(best)):
        return model
    best = _described(best, data, settings)
    return replace(best, report=replace(best.report, refined=True))


def _without_spikes(model: Model, data: Dataset) -> Dataset:
    """Make gaps of the outliers that every mode misses by more than the output's own spread.

    A few of them would decide a squared error. Where there are many, the model is at fault.
    """
    outliers = model.outliers(data)
    if outliers.all() or not outliers.any():
        return data
    misses = np.abs(measured_outputs(data).T - model.coefficients @ measured_regressors(data))
    spikes = outliers & (misses > spreads(data.take(~outliers))[:, None]).any(axis=1).all(axis=0)
    return data.take(~spikes) if 0 < spikes.mean() <= _MOST_SPIKES else data


def _described(tuned: Model, data: Dataset, settings: Settings) -> Model:
    """Fit the noise around tuned parameters, without changing what they simulate."""
    placement, law = Placement.choose(data.columns), tuned.switching
    problem = pose(data, sample_size(data, tuned.n_modes), settings, placement)
    batch = Batch.of([problem], placement)
    if law.gate is None:
        (estimate,) = fit_noise(batch, [tuned.coefficients], settings)
    else:
        estimate = fit_noise_in_regions(batch, tuned.coefficients, law.gate, settings)
        law = replace(law, shares=estimate.shares)
    before = tuned.report
    estimate = replace(
        estimate,
        log_likelihood=None,
        spare_mode=None,
        converged=True,
        n_starts=before.n_starts,
        n_agreed=before.n_agreed,
    )
    model = assemble(problem, estimate, law, settings)
    return replace(
        model, report=replace(model.report, estimator=before.estimator, loss=before.loss)
    )
