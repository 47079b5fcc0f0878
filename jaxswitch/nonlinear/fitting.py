"""Fit nonlinear submodels to one data set."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from jaxswitch.checks import one_of
from jaxswitch.data import Dataset
from jaxswitch.engine.descent import stack
from jaxswitch.engine.polish import Found
from jaxswitch.engine.problem import Batch
from jaxswitch.engine.rows import BLOCK
from jaxswitch.estimators.estimate import Settings
from jaxswitch.fitting import FitWarning
from jaxswitch.fitting.arguments import as_bounds, check_settings, check_size
from jaxswitch.losses import Absolute, Loss
from jaxswitch.nonlinear.model import NonlinearModel, errors, predictions
from jaxswitch.nonlinear.objective import NonlinearMinimum, NonlinearProduct
from jaxswitch.nonlinear.rows import lay_out
from jaxswitch.nonlinear.search import WIDTH, search
from jaxswitch.nonlinear.submodel import Submodel
from jaxswitch.optimizers import Multilevel
from jaxswitch.optimizers.box import Box

_COSTS = {"me": NonlinearMinimum, "pe": NonlinearProduct}
_SD_PER_MEDIAN = 1.4826


def fit_nonlinear(
    data: Dataset,
    n_modes: int,
    f: Callable[[Any, Array], Any],
    init: Callable[[Array], Any],
    *,
    estimator: str = "me",
    loss: Any = None,
    optimizer: Any = None,
    bounds: tuple[Any, Any] | None = None,
    restarts: int | None = None,
    seed: int = 0,
) -> NonlinearModel:
    """Identify a switched system whose modes share one function and differ in its parameters.

    The work is in float64. Pass the same `f` and `init` objects again, and nothing is recompiled.

    Args:
        data: From `arx` or `regression`.
        n_modes: The number of modes.
        f: `f(params, x)`, a JAX function that gives one row's output, or its (n_outputs,) outputs,
            from its regressors `x`, (n_regressors,). Those end in 1 if the data has an intercept.
        init: `init(key)`, a JAX function that draws one mode's parameters, as any pytree. The
            draws should spread over all the values that are plausible.
        estimator: `"me"` or `"pe"`.
        loss: As in `fit`.
        optimizer: Any of `fit`'s except `"mcs"`; `"gradient"` if None. Here `"alternating"` is
            the Gauss-Newton method, which is faster but stalls where parameters are redundant.
        bounds: `(lower, upper)` for every mode, each a number or a pytree like the parameters.
        restarts: How many fresh starts to race before modes are swapped; 32 if None.
        seed: Chooses the starts, and the rows that guide the search.

    Returns:
        The model, with its modes ordered by falling share of the rows.

    Raises:
        ValueError: If an option is unknown, `f` returns the wrong shape or nothing finite, or
            rows are too few.
        TypeError: If an argument is of the wrong kind, or `f` cannot be traced.

    Warns:
        FitWarning: If the fit did not converge, a mode has no rows, or a parameter is on a bound.
    """
    one_of("estimator", estimator, _COSTS)
    optimizer = "gradient" if optimizer is None else optimizer
    settings = check_settings(
        n_modes, estimator=estimator, loss=loss, optimizer=optimizer, restarts=restarts, seed=seed
    )
    if isinstance(settings.optimizer, Multilevel):
        raise ValueError("optimizer='mcs' is for linear submodels; 'coordinate' needs no gradient")
    if not isinstance(data, Dataset):
        raise TypeError(f"data must come from arx or regression, got {type(data).__name__}")
    submodel = Submodel.checked(f, init, data.n_regressors, data.n_outputs)
    n, q, size = settings.n_modes, data.n_outputs, settings.n_modes * submodel.size
    check_size(settings.optimizer, size)
    if data.n_rows * q <= size:
        raise ValueError(f"too few rows: data has {data.n_rows}, for {size} parameters")
    box = None if bounds is None else _box(bounds, submodel, n)

    rng = np.random.default_rng(settings.seed)
    columns = np.asarray(data.columns, float)
    batch = lay_out(data, size, rng)
    probes = submodel.draw(init, WIDTH * n, rng)
    submodel = submodel.with_cheaper_mode(probes, batch.points[0, : data.n_regressors, :BLOCK], q)
    fitter = _Fitter(batch, submodel, init, box, settings, rng)
    assert settings.loss is not None
    chosen = settings.loss
    if chosen.needs_noise:
        chosen = chosen.with_noise(fitter.noise_sd())
    theta, cost, found = fitter.minimise(estimator, chosen)

    misses = errors(submodel, theta, columns, q)
    if n_lost := int(np.isinf(misses.min(axis=0)).sum()):
        raise ValueError(f"f is not finite on {n_lost} rows, in any mode of the best fit")
    counts = np.bincount(misses.argmin(axis=0), minlength=n)
    doubts = {
        "the fit did not converge, so its parameters may be inaccurate": not found.converged,
        f"a mode has no rows: the data may support fewer than {n} modes": not counts.all(),
        "the answer lies on the edge of the bounds": box and box.is_met(theta[:, None]).any(),
    }
    for note in filter(doubts.get, doubts):
        warnings.warn(note, FitWarning, stacklevel=2)
    order = np.argsort(-counts, kind="stable")
    return NonlinearModel(
        theta=theta[order],
        submodel=submodel,
        layout=data.layout,
        shares=counts[order] / data.n_rows,
        estimator=estimator,
        loss=chosen,
        cost=cost,
        converged=found.converged,
        n_starts=found.n_starts,
        n_agreed=found.n_agreed,
    )


class _Fitter:
    """Minimises any cost over one data set and one submodel."""

    def __init__(
        self,
        batch: Batch,
        submodel: Submodel,
        init: Callable[[Array], Any],
        box: Box | None,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.batch, self.submodel, self.init, self.box = batch, submodel, init, box
        self.settings, self.rng, self.n_outputs = settings, rng, batch.rows.n_outputs
        self.sample = batch.points[0, :-1]
        y = self.sample[-self.n_outputs :]
        spread = np.abs(y - np.median(y, axis=1, keepdims=True))
        self.scale = float(np.median(spread, axis=1).max() or spread.max() or 1.0)

    def minimise(self, estimator: str, loss: Loss) -> tuple[np.ndarray, float | None, Found]:
        """Return the parameters, (modes, size), their cost in the user's units, and the search."""
        settings, box, n = self.settings, self.box, self.settings.n_modes
        objective = _COSTS[estimator].scaled(
            np.full(self.n_outputs, self.scale),
            loss,
            n,
            shape=(n, 1, self.submodel.size),
            box=box,
            scale=self.scale,
            submodel=self.submodel,
        )

        def draw() -> np.ndarray:
            return self.submodel.draw(self.init, WIDTH * n, self.rng).reshape(WIDTH, n, -1)

        restarts = settings.restarts or WIDTH
        found = search(self.batch, stack([objective]), settings.optimizer, restarts, draw, self.rng)
        theta = objective.theta(found.point)
        theta = theta if box is None else box.to_user(box.entered(theta))
        return theta[:, 0], objective.in_user_units(found.cost, self.batch.rows.count[0]), found

    def noise_sd(self) -> float:
        """Estimate the loudest output's noise, from a fit that large errors sway little."""
        q, (theta, _, _) = self.n_outputs, self.minimise("me", Absolute())
        nearest = errors(self.submodel, theta, self.sample, q).argmin(axis=0)
        outputs = predictions(self.submodel, theta, self.sample[:-q])
        sizes = np.abs(self.sample[-q:].T - outputs[nearest, :, np.arange(len(nearest))])
        sd = np.inf
        for _ in range(3):  # Outliers raise the median, so it is taken again without them.
            kept = sizes[(sizes <= 4 * sd).all(axis=1)]
            sd = max(_SD_PER_MEDIAN * np.median(kept, axis=0).max(), 1e-4 * self.scale)
        return float(sd)


def _box(bounds: Any, submodel: Submodel, n_modes: int) -> Box:
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise TypeError(f"bounds must be (lower, upper), got {bounds!r:.60}")
    sides = as_bounds([submodel.flatten("bounds", side) for side in bounds])
    return Box.upright(*(np.tile(side, (n_modes, 1, 1)) for side in sides))
