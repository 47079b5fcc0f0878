"""The validation report in tables and words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxswitch import markup
from jaxswitch.data import Layout
from jaxswitch.text import counted, printable, table

if TYPE_CHECKING:
    from jaxswitch.validation.report import Validation

_SHOWN_POLES = 6
_SIGNIFICANCE = 0.05
_MANY_OUTLIERS = 0.2


def as_text(report: Validation) -> str:
    """Return the title, the tables and the remarks."""
    blocks = [*map(table, _tables(report)), map(printable, _remarks(report))]
    return "\n\n".join([printable(_title(report)), *map("\n".join, blocks)])


def as_html(report: Validation) -> str:
    """Return the same for a notebook."""
    return markup.page(_title(report), _tables(report), _remarks(report))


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
