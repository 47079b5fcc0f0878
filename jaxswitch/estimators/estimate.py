"""What an estimator is asked, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxswitch.data import Layout
from jaxswitch.engine.descent import Optimizer
from jaxswitch.engine.screening import SetAside
from jaxswitch.estimators.noise import Noise
from jaxswitch.losses import Loss


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of `fit`, checked and with their defaults filled in.

    Attributes:
        n_modes: The number of modes.
        estimator: The estimator's name.
        loss: The loss of `"me"` or `"pe"`, else None.
        optimizer: Takes starts downhill.
        switching: The switching law's name.
        regions_by: The regressors that a piecewise law may partition, or None for all.
        robust: Whether the noise is Student-t with outliers, or Gaussian.
        pooled_noise: Whether the modes share one noise level.
        restarts: How many fresh starts to race, or None for the default.
        seed: Chooses the sample and the starts.
        start: The user's start, (modes, outputs, regressors), or None.
        start_layout: The start's names, if it was a model.
        bounds: Lower and upper bounds that broadcast to that shape, or None.
        chooses_optimizer: Whether `optimizer` is only the default, which the estimator may improve.
    """

    n_modes: int
    estimator: str
    loss: Loss | None
    optimizer: Optimizer
    switching: str
    regions_by: tuple[str, ...] | None
    robust: bool
    pooled_noise: bool
    restarts: int | None
    seed: int
    start: np.ndarray | None
    start_layout: Layout | None = None
    bounds: tuple[np.ndarray, np.ndarray] | None = None
    chooses_optimizer: bool = False

    @property
    def counts_all_rows(self) -> bool:
        """Whether the cost is a textbook one, which must count idle rows and sentinels too."""
        return self.estimator != "mixture" or not self.robust

    @property
    def searches(self) -> bool:
        """Whether to look for starts, and not only to refine the user's."""
        return self.start is None or self.restarts is not None


@dataclass(frozen=True, eq=False)
class Estimate:
    """One data set's fit in the user's units, with its modes in no particular order.

    Attributes:
        theta: (modes, outputs, regressors).
        noise: The noise model.
        shares: Each mode's share of the rows that are not outliers, (modes,).
        log_likelihood: Summed over the rows, or None if it has yet to be worked out.
        converged: Whether the optimizer met its tolerance.
        n_starts: How many starts were tried.
        n_agreed: How many reached this fit.
        counted: Which rows the likelihood counted, (n_rows,), or None if all.
        set_aside: What the others were.
        spare_mode: A mode that the data does not need, if there is one.
        cost: The value of (8) or (9), for those estimators, if float64 can hold it.
        loss: Their loss, with any estimated threshold filled in.
        notes: What the user should be warned of.
    """

    theta: np.ndarray
    noise: Noise
    shares: np.ndarray
    log_likelihood: float | None
    converged: bool
    n_starts: int
    n_agreed: int
    counted: np.ndarray | None
    set_aside: SetAside
    spare_mode: int | None = None
    cost: float | None = None
    loss: Loss | None = None
    notes: tuple[str, ...] = ()
