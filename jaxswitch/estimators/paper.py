"""Run the 2011 paper's estimators: ME, PE and the algebraic method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxswitch.engine.descent import stack
from jaxswitch.engine.polish import Found
from jaxswitch.engine.problem import Batch, Problem
from jaxswitch.engine.search import Search
from jaxswitch.engine.starts import points_at
from jaxswitch.estimators import wild
from jaxswitch.estimators.algebraic import algebraic
from jaxswitch.estimators.errors import Errors
from jaxswitch.estimators.estimate import Estimate, Settings
from jaxswitch.estimators.exploration import conditioned, explore
from jaxswitch.estimators.likelihood import fit_noise, maximise_likelihood
from jaxswitch.estimators.posing import repose
from jaxswitch.losses import Loss
from jaxswitch.losses.shape import suits_reweighting
from jaxswitch.optimizers import Alternating, Annealed, Multilevel
from jaxswitch.optimizers.box import Box
from jaxswitch.optimizers.surface import ROUNDING
from jaxswitch.text import counted

# In noise-free data a threshold must stay well above rounding, as a share of the outputs' scale.
_LEAST_NOISE = 1e-4
_MANY_MODES = 4
_NOTABLE = 1e-3  # A gain in the cost per row.
_NAMED = 4


def minimise_errors(kind: type[Errors], batch: Batch, settings: Settings) -> list[Estimate]:
    """Minimise the ME or PE cost of each problem."""
    assert settings.loss is not None
    n, losses, hints = settings.n_modes, [settings.loss] * len(batch), None
    if settings.loss.needs_noise:
        pilots = _pilots(batch, settings)
        pairs = zip(batch.problems, pilots, strict=True)
        losses = [settings.loss.with_noise(_noise_sd(*pair)) for pair in pairs]
        hints = conditioned(batch, [pilot.theta for pilot in pilots])
    objectives = [
        kind.of(problem, n, n, loss, _box(problem, settings))
        for problem, loss in zip(batch.problems, losses, strict=True)
    ]
    if settings.chooses_optimizer and not kind.multiplies and _is_rugged(settings):
        settings = replace(settings, optimizer=Annealed(settings.optimizer))
    search = _search(batch, objectives, settings, hints)
    results = [
        _second_look(search, index, objectives[index], settings, found)
        for index, found in enumerate(search.finish())
    ]
    if not all(np.isfinite(found.cost) for found, _ in results):
        raise ValueError(f"loss {settings.loss!r} is not finite at any start that was tried")

    thetas = [
        _to_user(problem, objective, found)
        for problem, objective, (found, _) in zip(batch.problems, objectives, results, strict=True)
    ]
    estimates = []
    for index, estimate in enumerate(fit_noise(batch, thetas, settings)):
        problem, objective, (found, notes) = (
            batch.problems[index],
            objectives[index],
            results[index],
        )
        notes += _edge_notes(problem, objective.box, estimate.theta)
        estimate = with_outcome(estimate, problem, objective, found, losses[index])
        estimates.append(replace(estimate, notes=notes))
    return estimates


def with_outcome(
    estimate: Estimate, problem: Problem, objective: Errors, found: Found, loss: Loss | None
) -> Estimate:
    """Make what `fit_noise` returned report the search for the ME or PE minimum, not its own."""
    return replace(
        estimate,
        converged=found.converged,
        n_starts=found.n_starts,
        n_agreed=found.n_agreed,
        cost=objective.in_user_units(found.cost, problem.data.n_rows),
        loss=loss,
    )


def solve_algebraically(batch: Batch, settings: Settings) -> list[Estimate]:
    """Estimate each problem's modes in closed form."""
    thetas = []
    for problem in batch.problems:
        conditioning = problem.conditioning
        rows = conditioning.matrix @ np.asarray(problem.data.columns, float)
        varying = np.flatnonzero(conditioning.whitener.any(axis=1))
        theta = np.zeros((settings.n_modes, 1, problem.data.n_regressors))
        theta[:, 0, varying] = algebraic(rows[:-1][varying].T, rows[-1], settings.n_modes)
        thetas.append(conditioning.to_user(theta))
    return [replace(each, converged=True) for each in fit_noise(batch, thetas, settings)]


def _search(
    batch: Batch, objectives: Sequence[Errors], settings: Settings, hints: np.ndarray | None
) -> Search:
    """Search the samples, and leave the search ready to finish."""
    objective, optimizer = stack(objectives), settings.optimizer
    search = explore(batch, objective, settings)
    if hints is not None and settings.searches:
        search.offer(points_at(batch, objective, hints)[:, None])
    if isinstance(optimizer, Multilevel):
        points = [
            optimizer.survey(each, batch.only(index).sample, search.best[index])
            for index, each in enumerate(objectives)
        ]
        search.offer(np.array(points)[:, None])
    if isinstance(optimizer, Annealed):
        search.optimizer = optimizer.cooled()
    return search


def _is_rugged(settings: Settings) -> bool:
    """Whether the ME cost has so many local minima that annealing repays its time."""
    assert settings.loss is not None
    rugged = settings.n_modes >= _MANY_MODES or not suits_reweighting(settings.loss)
    return rugged and settings.searches


def _second_look(
    search: Search, index: int, objective: Errors, settings: Settings, found: Found
) -> tuple[Found, tuple[str, ...]]:
    """Search again if a few rows rule the cost. Also return what the user should know of that."""
    batch, optimizer = search.batch, search.optimizer
    assert settings.loss is not None  # The objective's may be a rescaled copy, without the flag.
    ruled = wild.has_wild_rows(batch, index) and not settings.loss.redescending
    ruled = ruled or wild.was_misled(batch, index, search.cost[index], found.cost)
    if not (ruled and settings.searches and np.isfinite(found.cost)):
        return found, ()
    batch = wild.with_worst_rows(batch, index, _to_user(batch.problems[index], objective, found))
    # A wild row makes a valley so narrow that only whole normal equations can follow it.
    optimizer = Alternating() if wild.has_wild_rows(batch, 0) else optimizer
    second = wild.search_all_rows(batch, objective, optimizer, found, settings.seed)
    gain = found.cost - second.cost
    overruled = type(optimizer) is not type(search.optimizer) and not settings.chooses_optimizer
    if overruled and gain > _NOTABLE:
        return second, ("wild values stalled the optimizer, so alternation finished the fit",)
    return (second if gain > ROUNDING else found), ()


def _pilots(batch: Batch, settings: Settings) -> list[Estimate]:
    """Fit the robust mixture to the samples."""
    mixture = replace(
        settings,
        estimator="mixture",
        optimizer=Alternating(),
        robust=True,
        restarts=None,
        start=None,
    )
    return maximise_likelihood(repose(batch, mixture).sampled(), mixture)


def _noise_sd(problem: Problem, pilot: Estimate) -> float:
    """Pool the modes' noise. One threshold serves all outputs, so it follows the loudest."""
    scale = problem.conditioning.scale
    relative = np.sqrt(pilot.shares @ np.square(pilot.noise.core_sd / scale))
    return float((scale * np.maximum(relative, _LEAST_NOISE)).max())


def _box(problem: Problem, settings: Settings) -> Box | None:
    if settings.bounds is None:
        return None
    shape = (settings.n_modes, problem.data.n_outputs, problem.data.n_regressors)
    lower, upper = (
        np.broadcast_to(side[:, None] if side.ndim == 2 and shape[1] == 1 else side, shape)
        for side in settings.bounds
    )
    return Box.of(problem.conditioning, lower, upper)


def _to_user(problem: Problem, objective: Errors, found: Found) -> np.ndarray:
    theta, box = objective.theta(found.point), objective.box
    return problem.conditioning.to_user(theta) if box is None else box.to_user(box.entered(theta))


def _edge_notes(problem: Problem, box: Box | None, theta: np.ndarray) -> tuple[str, ...]:
    if box is None or not (met := box.is_met(theta)).any():
        return ()
    names = [repr(problem.data.layout.regressors[k]) for k in np.flatnonzero(met.any(axis=(0, 1)))]
    listed = ", ".join(names[:_NAMED] + ["…"] * (len(names) > _NAMED))
    return (
        f"the answer lies on the edge of the bounds, in {counted(int(met.sum()), 'parameter')} "
        f"(of {listed}); wider bounds may give a lower cost",
    )
