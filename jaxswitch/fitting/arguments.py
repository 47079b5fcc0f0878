"""Check the arguments of `fit`, and refuse combinations that make no sense."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxswitch.checks import one_of, whole_number
from jaxswitch.data import Dataset
from jaxswitch.engine.descent import Optimizer
from jaxswitch.estimators import ESTIMATORS
from jaxswitch.estimators.estimate import Settings
from jaxswitch.losses import Loss, Squared, as_loss
from jaxswitch.losses.shape import suits_reweighting
from jaxswitch.optimizers import OPTIMIZERS
from jaxswitch.optimizers.transformation import Transformation
from jaxswitch.switching import LAWS

MAX_MODES = 64
MAX_RESTARTS = 10_000
MAX_PARAMETERS = 4096


def check_settings(
    n_modes: Any,
    *,
    estimator: Any = "mixture",
    loss: Any = None,
    optimizer: Any = None,
    switching: Any = "arbitrary",
    regions_by: Any = None,
    noise: Any = "robust",
    pooled_noise: Any = False,
    restarts: Any = None,
    seed: Any = 0,
    start: Any = None,
    bounds: Any = None,
    **unknown: Any,
) -> Settings:
    """Check all that can be checked without the data. The arguments are those of `fit`."""
    if unknown:
        raise TypeError(f"fit has no option {min(unknown)!r}")
    n_modes = whole_number("n_modes", n_modes, 1, MAX_MODES)
    one_of("estimator", estimator, ESTIMATORS)
    one_of("switching", switching, LAWS)
    one_of("noise", noise, ("robust", "gaussian"))
    if not isinstance(pooled_noise, bool | np.bool_):
        raise TypeError(f"pooled_noise must be True or False, got {pooled_noise!r}")

    takes_loss = estimator in ("me", "pe")
    for name, value in (("loss", loss), ("bounds", bounds)):
        if value is not None and not takes_loss:
            raise ValueError(f"{name} is for estimator='me' or 'pe', not estimator={estimator!r}")
    if takes_loss:
        loss = Squared() if loss is None else as_loss(loss)
    if switching != "arbitrary" and estimator != "mixture":
        raise ValueError(f"switching={switching!r} needs estimator='mixture', not {estimator!r}")
    if regions_by is not None and switching != "piecewise":
        raise ValueError(f"regions_by is for switching='piecewise', not switching={switching!r}")
    if estimator == "algebraic":
        for name, value in (("optimizer", optimizer), ("restarts", restarts), ("start", start)):
            if value is not None:
                raise ValueError(f"estimator='algebraic' is a closed form, and takes no {name}")
    return Settings(
        n_modes=n_modes,
        estimator=estimator,
        loss=loss,
        optimizer=as_optimizer(optimizer, estimator, loss),
        switching=switching,
        regions_by=None if regions_by is None else _as_names(regions_by),
        robust=noise == "robust",
        pooled_noise=bool(pooled_noise),
        restarts=None if restarts is None else whole_number("restarts", restarts, 1, MAX_RESTARTS),
        seed=whole_number("seed", seed),
        start=None if start is None else _as_start(start, n_modes),
        start_layout=getattr(start, "layout", None),
        bounds=None if bounds is None else as_bounds(bounds),
        chooses_optimizer=optimizer is None,
    )


def check_data(data: Any, settings: Settings) -> Dataset:
    """Return `data` if it can be fitted with these settings."""
    if not isinstance(data, Dataset):
        raise TypeError(
            "data must come from jaxswitch.arx(y, u, ...) or jaxswitch.regression(X, y), "
            f"got {type(data).__name__}"
        )
    if settings.start_layout is not None and settings.start_layout.named and data.layout.named:
        data = data.matching(settings.start_layout)
    n, q, p = shape = (settings.n_modes, data.n_outputs, data.n_regressors)
    if data.n_rows < n * (p + 1):
        lost = f" ({data.n_dropped} more were lost to missing samples)" if data.n_dropped else ""
        raise ValueError(
            f"too few rows: data has {data.n_rows}{lost}, and n_modes={n} with {p} regressors "
            f"needs at least {n * (p + 1)}"
        )
    if n * q * p > MAX_PARAMETERS:
        raise ValueError(
            f"n_modes={n} with {q} outputs and {p} regressors makes {n * q * p} parameters, "
            f"and the limit is {MAX_PARAMETERS}"
        )
    if settings.estimator == "algebraic" and q > 1:
        raise ValueError(f"estimator='algebraic' takes one output, and data has {q}")
    if settings.start is not None and settings.start.shape != shape:
        raise ValueError(
            f"start has (outputs, regressors) = {settings.start.shape[1:]}, but data has "
            f"{(q, p)}: {list(data.layout.regressors)}"
        )
    check_size(settings.optimizer, n * q * p)
    for side in settings.bounds or ():
        wanted = (n, p) if q == 1 and side.ndim < 3 else shape
        if side.ndim > 3 or any(
            size not in (1, full)
            for size, full in zip(side.shape[::-1], wanted[::-1], strict=False)
        ):
            raise ValueError(
                f"bounds has shape {side.shape}, which does not broadcast to theta's {wanted}; "
                f"the regressors are {list(data.layout.regressors)}"
            )
    return data


def as_optimizer(optimizer: Any, estimator: str, loss: Loss | None) -> Optimizer:
    """Return the optimizer that was asked for, or the best one for this loss."""
    if optimizer is None:
        optimizer = "alternating" if loss is None or suits_reweighting(loss) else "gradient"
    if isinstance(optimizer, str):
        chosen = OPTIMIZERS[one_of("optimizer", optimizer, OPTIMIZERS)]
    elif all(callable(getattr(optimizer, name, None)) for name in ("init", "update")):
        chosen = Transformation(optimizer)
    else:
        raise TypeError(
            f"optimizer must be one of {', '.join(map(repr, OPTIMIZERS))} or an optax optimizer "
            f"such as optax.adam(0.01); got {optimizer!r:.60}"
        )
    name = f"optimizer={optimizer!r}" if isinstance(optimizer, str) else "an optax optimizer"
    if loss is None and optimizer != "alternating":
        raise ValueError(f"{name} is for estimator='me' or 'pe', not estimator={estimator!r}")
    if optimizer == "annealed" and estimator != "me":
        raise ValueError(f"{name} softens a minimum, so it needs estimator='me', not {estimator!r}")
    return chosen


def check_size(optimizer: Optimizer, n_parameters: int) -> None:
    """Refuse more parameters than a derivative-free optimizer can search."""
    limit = getattr(optimizer, "max_parameters", MAX_PARAMETERS)
    if n_parameters > limit:
        raise ValueError(
            f"the model has {n_parameters} parameters, and the limit for this optimizer is {limit}"
        )


def as_bounds(bounds: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return `(lower, upper)` as float arrays of one shape."""
    try:
        lower, upper = (np.asarray(side).astype(float, casting="same_kind") for side in bounds)
    except (TypeError, ValueError):
        raise TypeError(
            "bounds must be (lower, upper), each a number or an array, with an infinity for no "
            f"bound; got {bounds!r:.60}"
        ) from None
    try:
        lower, upper = np.broadcast_arrays(lower, upper)
    except ValueError:
        raise ValueError(f"bounds has shapes {lower.shape} and {upper.shape}") from None
    if not (valid := (lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        raise ValueError(
            f"bounds leaves no room between lower {lower[~valid][0]} and upper {upper[~valid][0]}"
        )
    return lower, upper


def _as_names(names: Any) -> tuple[str, ...]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not listed or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"regions_by must name one or more regressors, got {names!r:.60}")
    return tuple(listed)


def _as_start(start: Any, n_modes: int) -> np.ndarray:
    try:
        theta = np.array(getattr(start, "theta", start), dtype=float)
    except (TypeError, ValueError):
        raise TypeError(
            f"start must be a Model or an array of numbers, got {start!r:.60}"
        ) from None
    if theta.ndim not in (2, 3) or len(theta) != n_modes:
        raise ValueError(
            f"start has shape {theta.shape}, but n_modes={n_modes} needs ({n_modes}, regressors) "
            f"or ({n_modes}, outputs, regressors)"
        )
    if not np.isfinite(theta).all():
        raise ValueError("start holds NaN or an infinity")
    return theta if theta.ndim == 3 else theta[:, None]
