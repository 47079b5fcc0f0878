"""Fit one data set."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.fitting.arguments import check_data, check_settings
from jaxswitch.fitting.assembly import FitWarning, fit_batch
from jaxswitch.model import Model


def fit(
    data: Dataset,
    n_modes: int,
    *,
    estimator: str = "mixture",
    loss: Any = None,
    optimizer: Any = None,
    switching: str = "arbitrary",
    regions_by: str | Sequence[str] | None = None,
    noise: str = "robust",
    pooled_noise: bool = False,
    restarts: int | None = None,
    seed: int = 0,
    start: Any = None,
    bounds: tuple[Any, Any] | None = None,
    devices: Sequence[Any] | None = None,
) -> Model:
    """Identify a switched linear system with a given number of modes.

    The defaults need no threshold, start or scaling. The same call gives the same answer.

    Args:
        data: From `arx` or `regression`.
        n_modes: The number of modes. `select_modes` chooses it from the data.
        estimator: `"mixture"` (maximum likelihood), or the 2011 paper's `"me"`, `"pe"` or
            `"algebraic"`.
        loss: For `"me"` and `"pe"`: one of `jaxswitch.losses`, or any JAX function of the
            residual. The default is the squared loss.
        optimizer: `"alternating"`, or for `"me"` and `"pe"` also `"gradient"`, `"coordinate"`,
            `"mcs"` or an optax optimizer, or for `"me"` also `"annealed"`. None chooses well.
        switching: `"arbitrary"`, `"markov"` (persistent modes) or `"piecewise"` (the regressors
            decide the mode). The last two need the mixture estimator.
        regions_by: For `"piecewise"`: the names of the regressors, or of whole channels, that the
            regions depend on. The default is all.
        noise: `"robust"` (Student-t, with outliers) or `"gaussian"` (the textbook model).
        pooled_noise: Whether all modes share one noise level.
        restarts: How many fresh starts to race before modes are swapped; None to choose well.
        seed: Chooses the starts, and the rows that guide the search.
        start: Parameters shaped like `Model.theta`, or a `Model`. They alone are refined, unless
            `restarts` is given too.
        bounds: For `"me"` and `"pe"`: `(lower, upper)` on the parameters, in the user's units.
            Each is a number or an array that broadcasts to `Model.theta`, and may be infinite.
        devices: JAX devices to share the rows between. The default is the data's own device.

    Returns:
        The model, with its modes ordered by falling share of the rows.

    Raises:
        ValueError: If an option is unknown, a combination makes no sense, or rows are too few.
        TypeError: If an argument is of the wrong kind.

    Warns:
        FitWarning: If the fit did not converge, the data supports fewer modes, an output is
            constant or too coarse, the log calls for `"markov"`, or a parameter lies on a bound.
    """
    settings = check_settings(
        n_modes,
        estimator=estimator,
        loss=loss,
        optimizer=optimizer,
        switching=switching,
        regions_by=regions_by,
        noise=noise,
        pooled_noise=pooled_noise,
        restarts=restarts,
        seed=seed,
        start=start,
        bounds=bounds,
    )
    data = check_data(data, settings)
    (model,) = fit_batch([data], settings, Placement.choose(data.columns, devices))
    for note in model.report.notes:
        warnings.warn(note, FitWarning, stacklevel=2)
    return model
