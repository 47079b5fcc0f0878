"""Plots along time: the modes, the free run, and the residuals."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxswitch.plots import drawing
from jaxswitch.plots.drawing import ACCENT, FEW, GREY
from jaxswitch.plots.subject import Subject
from jaxswitch.validation.residuals import autocorrelation, innovations
from jaxswitch.validation.scores import Target, free_run
from jaxswitch.validation.wording import percent

_STRIP = 0.07  # The share of the axes' height that shows the modes.
_LAGS = 20


def plot_modes(subject: Subject, ax: Axes | None) -> Axes:
    """Draw the output coloured by mode, above a strip of the modes' shares along time."""
    ax, (time, unit) = drawing.axes(ax), subject.time
    _, (low, high) = drawing.scatter(ax, subject, time, subject.y)
    if len(time) <= FEW:
        drawing.trace(ax, subject, np.clip(subject.y, low, high), color="0.8", lw=0.6, zorder=1)
    ax.set_ylim(low - (high - low) * 1.3 * _STRIP, high)

    first, _ = drawing.bins(time)
    edges = np.append(time[first], time[-1] + 1) - 0.5
    sizes, floor = np.diff(first, append=len(time)), np.zeros(len(first))
    for mode in range(subject.model.n_modes):
        top = floor + _STRIP * np.add.reduceat(subject.modes == mode, first, dtype=int) / sizes
        ax.fill_between(
            edges.repeat(2)[1:-1],
            floor.repeat(2),
            top.repeat(2),
            color=drawing.colour(mode),
            lw=0,
            transform=ax.get_xaxis_transform(),
        )
        floor = top
    drawing.label(ax, "Likeliest mode", unit, subject.name)
    return ax


def plot_simulation(subject: Subject, ax: Axes | None) -> Axes:
    """Draw the measured output and the free run."""
    ax, (time, unit) = drawing.axes(ax), subject.time
    run, divergence = free_run(subject.model, subject.data)
    simulated = run[:, subject.output]
    # The measurements set the scale, so that a run that strays cannot flatten them.
    bounds = drawing.limits(drawing.tame(subject, subject.y), 0.5)
    shown = np.clip([subject.y, simulated], *bounds)
    inside = shown[(shown > bounds[0]) & (shown < bounds[1])]
    drawing.trace(ax, subject, shown[0], color="0.6", lw=2, label="measured")
    drawing.trace(ax, subject, shown[1], color=ACCENT, lw=1, label="simulated")
    title = "Free run" if subject.model.switching.gate is not None else "Expected free run"
    if divergence:
        ax.axvline(time[divergence.row], color="black", ls=":", lw=1, label="diverges")
        title += f": diverges from {unit} {time[divergence.row]}"
    else:
        _, (bfr,) = Target(subject.y[:, None]).accuracy(simulated[:, None])
        title += f": BFR {percent(bfr)}"
    if len(time) > FEW:
        title += " (mean and range in bins)"
    low, high = drawing.limits(inside)
    ax.set(xlim=drawing.limits(time, 0.02), ylim=(max(low, bounds[0]), min(high, bounds[1])))
    drawing.label(ax, title, unit, subject.name)
    return ax


def plot_residuals(subject: Subject, ax: Axes | None) -> Axes:
    """Draw the error of each row's likeliest mode."""
    ax, (time, unit) = drawing.axes(ax), subject.time
    drawing.scatter(ax, subject, time, subject.residuals)
    ax.axhline(0, color="black", lw=0.6)
    drawing.label(ax, "Residuals of the likeliest mode", unit, f"error in {subject.name}")
    return ax


def plot_autocorrelation(subject: Subject, ax: Axes | None) -> Axes:
    """Draw the residuals' autocorrelation, and the band of white residuals."""
    ax = drawing.axes(ax)
    found = autocorrelation(innovations(subject)[[subject.output]], subject.data, _LAGS)
    values, band = found.values[:, 0], found.band[:, 0]
    lags = np.arange(1, len(values) + 1)
    ax.use_sticky_edges = False
    ax.bar(lags, 2 * band, 1, -band, color="0.87", label="95% if white")
    ax.bar(lags, values, 0.4, color=GREY)
    ax.axhline(0, color="black", lw=0.6)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5]))
    drawing.label(ax, "Residual autocorrelation", "lag", f"correlation for {subject.name}")
    return ax
