"""Describe a model in words and in a table."""

from __future__ import annotations

import math

from jaxswitch.estimators.noise import LIGHTEST_TAIL
from jaxswitch.parts.parts import Parts
from jaxswitch.parts.sentinels import listed
from jaxswitch.text import counted, printable, table


def as_text(model: Parts) -> str:
    """Return the title, the table and the remarks."""
    return "\n".join([printable(title(model)), "", *table(cells(model)), "", *remarks(model)])


def title(model: Parts) -> str:
    """Say in one line what the model is."""
    report = model.report
    method = report.estimator + (f", {report.loss}" if report.loss else "")
    method += ", refined" * report.refined
    return (
        f"Switched model of {', '.join(model.layout.outputs)}: {counted(model.n_modes, 'mode')}, "
        f"{model.switching.name} switching ({method})"
    )


def cells(model: Parts) -> list[list[str]]:
    """Return the table: a column for each mode, under a header row."""
    rows = [["", *(f"mode {mode}" for mode in range(model.n_modes))]]
    for output, name in enumerate(model.layout.outputs):
        prefix = f"{name}: " if len(model.layout.outputs) > 1 else ""
        for regressor, values in zip(
            model.layout.regressors, model.coefficients[:, output].T, strict=True
        ):
            rows.append([prefix + regressor, *(f"{value:#.5g}".rstrip(".") for value in values)])
        rows.append([f"{prefix}noise level", *(f"{v:.3g}" for v in model.noise.level[:, output])])
    return [*rows, ["share", *(f"{share:.1%}" for share in model.shares)]]


def remarks(model: Parts) -> list[str]:
    """Say what the data was, what the noise is, and how the fit went."""
    report, noise, aside = model.report, model.noise, model.report.set_aside
    rows = [counted(report.n_rows, "row")]
    if report.n_dropped:
        rows.append(f"{report.n_dropped:,} more lost to missing samples")
    counts_all = report.estimator != "mixture"
    if aside.n_idle and not counts_all:
        rows.append(f"{aside.n_idle:,} idle rows not counted")
    if aside.n_sentinel:
        fate = "" if counts_all else " set aside"
        rows.append(f"{aside.n_sentinel:,} with the sentinel {listed(aside)}{fate}")
    kind = "Gaussian noise"
    if math.isfinite(noise.dof):
        light = noise.dof > 0.99 / LIGHTEST_TAIL
        kind = "Nearly Gaussian noise" if light else f"Student-t noise, {noise.dof:.3g} dof"
        kind += f", outlier weight {noise.outlier_share:.1%}"
    cost = "" if report.cost is None else f"; cost {report.cost:.6g}"
    outcome = "Converged" if report.converged else "Did not converge"
    lines = [
        *model.switching.describe(model.layout),
        "; ".join(rows) + ".",
        f"{kind}; log-likelihood {report.log_likelihood:.2f}{cost}.",
        f"{outcome}; {report.n_agreed} of {counted(report.n_starts, 'start')} agreed.",
        *(f"Warning: {note}." for note in report.notes),
    ]
    return [printable(line) for line in lines]
