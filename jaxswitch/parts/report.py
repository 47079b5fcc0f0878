"""How a model was fitted, and how the fit went."""

from __future__ import annotations

from dataclasses import dataclass

from jaxswitch.engine.screening import SetAside


@dataclass(frozen=True)
class Report:
    """The record of a fit.

    Attributes:
        estimator: The estimator's name.
        loss: The loss of an ME or PE fit as text, with any estimated threshold; else None.
        pooled_noise: Whether the modes share one noise level.
        n_rows: How many rows the data had.
        n_dropped: How many more were lost to missing samples.
        set_aside: Idle rows and sentinels, which a robust fit does not count.
        log_likelihood: Summed over the rows, in the user's units.
        cost: The value of the paper's (8) or (9) for an ME or PE fit; else None.
        converged: Whether the optimizer met its tolerance.
        n_starts: How many starts were tried.
        n_agreed: How many of them reached this fit.
        notes: What is wrong with the fit, if anything. Each was also issued as a warning.
        refined: Whether `refine` has since tuned the model on free-run error.
        baseline: What `Model.baseline` returns, kept once the model no longer has its data.
    """

    estimator: str
    loss: str | None
    pooled_noise: bool
    n_rows: int
    n_dropped: int
    set_aside: SetAside
    log_likelihood: float
    cost: float | None
    converged: bool
    n_starts: int
    n_agreed: int
    notes: tuple[str, ...]
    refined: bool = False
    baseline: tuple[tuple[float, ...], ...] | None = None
