"""Tell whether a fit has more modes than its data holds."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from jaxswitch.engine.descent import Guess, stack
from jaxswitch.engine.polish import Found
from jaxswitch.engine.problem import Batch
from jaxswitch.estimators.mixture import Mixture
from jaxswitch.optimizers.alternating import Alternating

# Modes this many noise levels apart, each with this many rows a parameter, are plainly needed.
_APART, _ROWS_PER_PARAMETER = 5.0, 3
_STEPS, _TOLERANCE = 20, 1e-6


def spare_mode(batch: Batch, index: int, objective: Mixture, found: Found) -> int | None:
    """Return a mode of one problem's fit that does not pay its price by BIC, if there is one."""
    n, (_, outputs, regressors) = int(objective.n_modes), objective.shape
    n_rows, size = batch.problems[index].n_counted, outputs * (regressors + 1) + 1
    fitted = objective.unpack(found.point, batch.points.dtype, np)
    theta, level = fitted.theta, np.exp(fitted.log_level)
    counts = np.square(fitted.root_shares[:n]) * n_rows

    gaps = np.square(theta[:n, None] - theta[:n]).sum(axis=-1)
    gaps = (gaps / np.maximum(level[:n, None], level[:n]) ** 2).sum(axis=-1)
    rank = np.argsort(np.argsort(counts))
    price = size * math.log(n_rows) / 2
    # Telling apart two modes that are d noise levels apart gains at least d⁴/200 a row.
    evident = (gaps > _APART**2) | ((gaps > 1.5**2) & (counts[:, None] * gaps**2 / 200 > 4 * price))
    overshadowed = ~evident & (rank[:, None] < rank)
    suspects = np.flatnonzero(overshadowed.any(axis=1) | (counts < _ROWS_PER_PARAMETER * size))
    if n == 1 or not len(suspects):
        return None

    batch = batch.only(index)
    fewer = replace(objective, n_modes=n - 1, fit_theta=1.0)
    orders = np.array(
        [np.argsort(np.arange(len(theta)) == mode, kind="stable") for mode in suspects]
    )
    points = fewer.start(Guess(theta[orders], level.mean(axis=1)[orders]))[None]
    descend = Alternating().descend
    whole = descend(stack([objective]), batch.sample, found.point[None, None], 1, _TOLERANCE)
    run = descend(stack([fewer]), batch.sample, points, _STEPS, _TOLERANCE)
    weakest = int(run.cost.argmin())
    count, precision = batch.sample.count.item(), batch.points.dtype
    # The penalty on the noise levels depends on the number of modes, and is no part of BIC.
    shift = objective.penalty_at(found.point, precision)
    shift -= fewer.penalty_at(run.point[0, weakest], precision)
    loss = (run.cost.min() - whole.cost.item()) * count + shift
    if loss < price and n_rows > count:
        run = descend(stack([fewer]), batch.rows, run.point[:, [weakest]], _STEPS, 0.01 / n_rows)
        loss = (run.cost.item() - found.cost) * n_rows + shift
    return int(suspects[weakest]) if loss < price else None
