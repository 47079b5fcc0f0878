"""The numbers of the validation report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxswitch.checks import whole_number
from jaxswitch.data import Dataset, Layout
from jaxswitch.dynamics import linear, stability
from jaxswitch.parts import Parts, Reading
from jaxswitch.parts.sentinels import without_sentinels
from jaxswitch.validation import wording
from jaxswitch.validation.residuals import (
    MAX_LAG,
    Autocorrelation,
    autocorrelation,
    innovations,
    transition_counts,
)
from jaxswitch.validation.scores import Score, contest

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """How a model does on some data, as returned by `Model.validate`. Print it to read it.

    Attributes:
        layout: The model's names and lags.
        switching: The name of its switching law.
        on_fitted_data: Whether the data is the very one that the model was fitted to.
        one_step: The one-step `Score` of "model", of "linear" (least squares on the fitted data)
            and of "last value".
        free_run: Their free-run scores. Here "last value" holds the output before each run.
        autocorrelation: That of the residuals.
        mode_rows: How many rows are likeliest in each mode, (n_modes,).
        transitions: How often each mode (columns) follows each (rows), (n_modes, n_modes).
        n_outliers: How many rows no mode explains.
        n_sentinel: How many more rows held one of the fit's sentinels, and were taken as gaps.
        poles: As `Model.poles`.
        static_gains: As `Model.static_gains`, but always (n_modes, n_outputs, n_inputs).
        mean_square_radius: As `Model.mean_square_radius`; None where that is refused.
    """

    layout: Layout
    switching: str
    on_fitted_data: bool
    one_step: dict[str, Score]
    free_run: dict[str, Score]
    autocorrelation: Autocorrelation
    mode_rows: np.ndarray
    transitions: np.ndarray
    n_outliers: int
    n_sentinel: int
    poles: np.ndarray
    static_gains: np.ndarray
    mean_square_radius: float | None

    @property
    def n_rows(self) -> int:
        """How many rows were scored."""
        return int(self.mode_rows.sum())

    @property
    def n_switches(self) -> int:
        """How often the likeliest mode changes from one row of a run to the next."""
        return int(self.transitions.sum() - self.transitions.trace())

    def to_pandas(self) -> pd.DataFrame:
        """Return the scores: a column for each measure, by output, horizon and predictor."""
        import pandas as pd

        measures = ["bfr", "rmse", "trimmed_bfr", "trimmed_rmse"]
        rows = [
            (name, horizon, predictor, *(getattr(score, each)[output] for each in measures))
            for output, name in enumerate(self.layout.outputs)
            for horizon, scores in (("one-step", self.one_step), ("free-run", self.free_run))
            for predictor, score in scores.items()
        ]
        index = ["output", "horizon", "predictor"]
        return pd.DataFrame(rows, columns=index + measures).set_index(index)

    def __repr__(self) -> str:
        return wording.as_text(self)

    def _repr_html_(self) -> str:
        return wording.as_html(self)


def validate(model: Parts, data: Dataset, max_lag: int) -> Validation:
    """Make the report for data in the model's layout."""
    max_lag = whole_number("max_lag", max_lag, 1, MAX_LAG)
    theta, na, law = model.coefficients, linear.lags(model.layout), model.switching
    given, data = data, without_sentinels(data, model.report.set_aside)
    reading = Reading(model, data)
    one_step, free_run = contest(reading)
    return Validation(
        layout=model.layout,
        switching=law.name,
        on_fitted_data=given is model.data,
        one_step=one_step,
        free_run=free_run,
        autocorrelation=autocorrelation(innovations(reading), data, max_lag),
        mode_rows=np.bincount(reading.modes, minlength=model.n_modes),
        transitions=transition_counts(reading.modes, model.n_modes, data),
        n_outliers=int(reading.outliers.sum()),
        n_sentinel=len(given) - len(data),
        poles=linear.poles(theta, na),
        static_gains=linear.static_gains(theta, model.layout),
        mean_square_radius=(
            None if stability.obstacle(model) else stability.mean_square_radius(model)
        ),
    )
