"""Check a fitted mixture, and convert it to the user's units."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from jaxswitch.engine.descent import stack
from jaxswitch.engine.polish import Found, polish
from jaxswitch.engine.problem import Batch, Problem
from jaxswitch.engine.screening import SetAside
from jaxswitch.estimators.estimate import Estimate
from jaxswitch.estimators.mixture import Mixture
from jaxswitch.estimators.noise import FEWEST_ROWS, Noise, outlier_width
from jaxswitch.estimators.redundancy import spare_mode
from jaxswitch.optimizers.alternating import Alternating


def in_user_units(
    problem: Problem, objective: Mixture, point: np.ndarray, precision: np.dtype
) -> tuple[np.ndarray, Noise, np.ndarray]:
    """Read the parameters, the noise and the shares of the modes in use out of a vector."""
    fitted, n = objective.unpack(point, precision, np), objective.n_modes
    conditioning, log_level = problem.conditioning, fitted.log_level[:n]
    weights = np.square(fitted.root_shares) + FEWEST_ROWS / problem.n_counted
    shares, outliers = weights[:n], weights[-1] * objective.robust
    if objective.ratio == 1:
        log_level = np.tile(log_level[shares.argmax()], (n, 1))
    noise = Noise(
        level=np.exp(log_level) * conditioning.scale,
        dof=1 / float(fitted.tail[0]) if objective.robust else math.inf,
        outlier_share=float(outliers / (outliers + shares.sum())),
        centre=conditioning.reference,
        width=conditioning.scale * outlier_width(log_level, shares, np),
    )
    return conditioning.to_user(fitted.theta[:n]), noise, shares / shares.sum()


def mean_surprise(problem: Problem, objective: Mixture, found: Found, precision: np.dtype) -> float:
    """The negative log-likelihood per counted row, in the user's units and without the penalty."""
    penalty = objective.penalty_at(found.point, precision) / problem.n_counted
    return float(found.cost + np.log(problem.conditioning.scale).sum() - penalty)


def conclude(
    batch: Batch, index: int, objective: Mixture, found: Found, find_spare: bool = True
) -> Estimate:
    """Check what was found for one of the batch's problems, and convert it to the user's units."""
    problem, precision = batch.problems[index], batch.points.dtype
    objective, found = _without_floor_if_exact(batch, index, objective, found)
    theta, noise, shares = in_user_units(problem, objective, found.point, precision)
    log_likelihood = -problem.n_counted * mean_surprise(problem, objective, found, precision)
    # Rows that were set aside are not in the cost, and float32 blurs an almost exact fit's.
    exact = problem.counted is None and (noise.level > 1e-3 * problem.conditioning.scale).all()
    return Estimate(
        theta=theta,
        noise=noise,
        shares=shares,
        log_likelihood=log_likelihood if exact else None,
        converged=found.converged,
        n_starts=found.n_starts,
        n_agreed=found.n_agreed,
        spare_mode=spare_mode(batch, index, objective, found) if find_spare else None,
        counted=problem.counted,
        set_aside=SetAside() if problem.counted is None else problem.screening.set_aside,
    )


def _without_floor_if_exact(
    batch: Batch, index: int, objective: Mixture, found: Found
) -> tuple[Mixture, Found]:
    """Lift the resolution floor if the modes then pass exactly through as many rows as before.

    Whole numbers may be a noise-free system's exact outputs, and not rounded ones.
    """
    problem, precision = batch.problems[index], batch.points.dtype
    before, n = objective.unpack(found.point, precision, np), objective.n_modes
    quantised = problem.least_noise.any()
    if not quantised or (before.log_level[:n] > np.log(1.01 * objective.floor + 1e-300)).any():
        return objective, found
    free = replace(objective, floor=problem.conditioning.rounding / problem.conditioning.scale)
    (exact,) = polish(batch.only(index), stack([free]), Alternating(), found.point[None])
    after = free.unpack(exact.point, precision, np)
    sharp = (after.log_level[:n] < before.log_level[:n] - math.log(100)).all()
    lost = after.root_shares[-1] ** 2 - before.root_shares[-1] ** 2
    if sharp and lost < 0.005:
        return free, exact._replace(n_starts=found.n_starts, n_agreed=found.n_agreed)
    return objective, found
