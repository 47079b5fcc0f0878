"""The validation report: its numbers, and its text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxswitch import markup
from jaxswitch.checks import whole_number
from jaxswitch.data import Dataset, Layout
from jaxswitch.dynamics import linear, stability
from jaxswitch.parts import Parts, Reading
from jaxswitch.parts.sentinels import without_sentinels
from jaxswitch.text import counted, printable, table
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

_SHOWN_POLES = 6
_SIGNIFICANCE = 0.05
_MANY_OUTLIERS = 0.2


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
        blocks = [*map(table, _tables(self)), map(printable, _remarks(self))]
        return "\n\n".join([printable(_title(self)), *map("\n".join, blocks)])

    def _repr_html_(self) -> str:
        return markup.page(_title(self), _tables(self), _remarks(self))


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


def _title(report: Validation) -> str:
    title = f"Validation of {', '.join(report.layout.outputs)} on {counted(report.n_rows, 'row')}"
    return title + " (the fitted rows, not held-out ones)" * report.on_fitted_data


def _prefixes(layout: Layout) -> list[str]:
    return [f"{name}: " * (len(layout.outputs) > 1) for name in layout.outputs]


def _predictors(layout: Layout) -> dict[str, str]:
    rival = "linear ARX" if layout.orders else "linear regression"
    return {"model": "switched model", "linear": rival, "last value": "repeat last value"}


def _tables(report: Validation) -> list[list[list[str]]]:
    """The scores and the modes; and where outliers make half the squared error, trimmed scores."""
    score = report.one_step["model"]
    swamped = (score.rmse > np.sqrt(2) * score.trimmed_rmse).any()
    return [_scores(report, False), *[_scores(report, True)] * int(swamped), _modes(report)]


def _scores(report: Validation, trimmed: bool) -> list[list[str]]:
    rows = [
        [
            "without outliers" * trimmed,
            "one-step BFR",
            "one-step RMSE",
            "free-run BFR",
            "free-run RMSE",
        ]
    ]
    for output, prefix in enumerate(_prefixes(report.layout)):
        for key, label in _predictors(report.layout).items():
            rows.append([prefix + label])
            for score in (report.one_step[key], report.free_run[key]):
                bfr = score.trimmed_bfr if trimmed else score.bfr
                rmse = score.trimmed_rmse if trimmed else score.rmse
                cells = [percent(bfr[output]), f"{rmse[output]:.4g}"]
                rows[-1] += ["diverges"] * 2 if score.divergence else cells
    return rows


def percent(bfr: float) -> str:
    """Write a best fit rate, however bad."""
    return "undefined" if np.isnan(bfr) else f"{bfr:z.1f}%" if bfr > -1e4 else f"{bfr:.1e}%"


def _modes(report: Validation) -> list[list[str]]:
    stays = report.mode_rows - report.transitions.diagonal()
    rows = [
        ["", *(f"mode {mode}" for mode in range(len(stays)))],
        ["rows", *(f"{count:,}" for count in report.mode_rows)],
        ["mean stay", *(f"{n:,.1f}" for n in report.mode_rows / np.maximum(stays, 1))],
    ]
    for number, poles in enumerate(report.poles.T[:_SHOWN_POLES], 1):
        rows.append([f"pole {number}", *(f"{p if p.imag else p.real:.4g}" for p in poles)])
    if report.poles.size:
        rows.append(["stable", *np.where(np.abs(report.poles[:, 0]) < 1, "yes", "no")])
    for output, prefix in enumerate(_prefixes(report.layout)):
        for name, gains in zip(report.layout.inputs, report.static_gains[:, output].T, strict=True):
            rows.append([f"{prefix}static gain from {name}", *(f"{g:.4g}" for g in gains)])
    return rows


def _remarks(report: Validation) -> list[str]:
    switches = f"{report.n_switches:,} switch{'es' * (report.n_switches != 1)}"
    lines = [f"{switches}; {counted(report.n_outliers, 'outlier')}."]
    if report.n_outliers > _MANY_OUTLIERS * report.n_rows:
        lines.append(
            f"No mode explains {report.n_outliers / report.n_rows:.0%} of the rows: unless they "
            "are faulty, try more modes or another switching law."
        )
    if report.n_sentinel:
        lines.append(f"Not scored: {counted(report.n_sentinel, 'row')} with a sentinel.")
    if report.switching == "arbitrary" and len(report.mode_rows) > 1:
        lines.append(
            "Arbitrary switching cannot foretell a mode, so the scores are the mean mode's."
        )
    lines += _whiteness(report) + _stability(report)
    for key, label in _predictors(report.layout).items():
        if divergence := report.free_run[key].divergence:
            lines.append(f"Warning: for the {label}, {divergence}.")
    return lines


def _whiteness(report: Validation) -> list[str]:
    found, lines = report.autocorrelation, []
    for name, values, p in zip(report.layout.outputs, found.values.T, found.p_value, strict=True):
        if values.size:
            lag = int(np.abs(values).argmax())
            verdict = "are correlated" if p < _SIGNIFICANCE else "pass as white"
            chance = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
            lines.append(
                f"The residuals of {name} {verdict} ({chance} over {counted(len(values), 'lag')}); "
                f"the largest autocorrelation is {values[lag]:.2g}, at lag {lag + 1}."
            )
    return lines


def _stability(report: Validation) -> list[str]:
    radius = report.mean_square_radius
    if not report.poles.size:
        return []
    if radius is None:
        reason = (
            "switching is piecewise" if report.switching == "piecewise" else "order is too high"
        )
        return [f"Stability is untested, as the {reason}; stable modes do not ensure it."]
    verdict = "Mean-square stable" if radius < 1 else "Not mean-square stable"
    return [f"{verdict} under the fitted switching law (radius {radius:.6g})."]
