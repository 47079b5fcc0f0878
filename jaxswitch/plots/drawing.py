"""Marks that stay quick and legible however many rows there are."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxswitch.data.blocks import blocks
from jaxswitch.plots.subject import Subject
from jaxswitch.text import printable

# Okabe and Ito's colours, which colour-blind readers tell apart. Shapes vary with them, and the
# two lists differ in length so that further modes get new pairs.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
_MARKERS = "os^Dv<>Pph"
GREY, ACCENT = "#555555", "#B34700"
FEW = 5000  # Up to this many rows are drawn one by one.
_GRID = (300, 150)
_BINS = 600
_BULK = 12  # Median deviations.
_LONGEST_LEGEND = 12
_LONGEST_NAME = 60

Limits = tuple[float, float]


def colour(mode: int) -> str:
    """Return a mode's colour, which is the same in every plot."""
    return _COLOURS[mode % len(_COLOURS)]


def axes(ax: Axes | None) -> Axes:
    """Return the user's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=(8, 4), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}")
    return ax


def plain(text: str, longest: int = _LONGEST_NAME) -> tuple[str, dict[str, Any]]:
    """Return text and the options under which matplotlib shows it as it is, never as a formula."""
    text = printable(text)
    shown = text if len(text) <= longest else text[: longest - 1] + "…"
    return shown, {"parse_math": False, "usetex": False}


def label(ax: Axes, title: str, x: str, y: str) -> None:
    """Name a plot and its axes, and add a legend of what has a label."""
    text, options = plain(title)
    ax.set_title(text, loc="left", fontsize="medium", **options)
    ax.set_xlabel(plain(x)[0], **options)
    ax.set_ylabel(plain(y)[0], **options)
    ax.spines[["top", "right"]].set_visible(False)
    if 0 < len(ax.get_legend_handles_labels()[0]) <= _LONGEST_LEGEND:
        legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
        for handle in legend.get_lines():
            handle.set_markersize(5)


def limits(values: np.ndarray, margin: float = 0.04) -> Limits:
    """Return a range that holds the values, with a margin."""
    low, high = float(values.min()), float(values.max())
    pad = margin * (high - low if high - low > 1e-12 * abs(high) else abs(high) or 1)
    return low - pad, high + pad


def tame(subject: Subject, values: np.ndarray) -> np.ndarray:
    """Return the values that an axis should hold: all but those of far outliers.

    An outlier is near if it lies close to the regular rows, or to the bulk of all rows: a model
    that explains little must not push the data out of its own plot.
    """
    if subject.regular.all():
        return values
    low, high = limits(values[subject.regular], 0.5)
    near = (values >= low) & (values <= high)
    if not near.all():
        distance = np.abs(values - np.median(values))
        near |= distance <= _BULK * np.median(distance)
    return values[near]


def scatter(ax: Axes, subject: Subject, x: np.ndarray, y: np.ndarray) -> tuple[Limits, Limits]:
    """Mark the rows by mode, and return the limits that were set.

    Outliers do not stretch the axes: those beyond them are crosses on the edge.
    """
    frame = limits(tame(subject, x), 0.02), limits(tame(subject, y))
    x, y = np.clip(x, *frame[0]), np.clip(y, *frame[1])
    rows = np.arange(len(x)) if len(x) <= FEW else _one_in_each_cell(x, y, frame)
    size = float(np.interp(np.log10(len(x)), [2, 3, 4], [4.5, 2.8, 1.8]))
    groups = np.where(subject.outliers[rows], -1, subject.modes[rows])
    for mode in range(subject.model.n_modes):
        chosen, marker = rows[groups == mode], _MARKERS[mode % len(_MARKERS)]
        style: dict[str, Any] = {"color": colour(mode), "ms": size, "mew": 0, "snap": False}
        ax.plot(x[chosen], y[chosen], marker, label=f"mode {mode}", **style)
    if (chosen := rows[groups < 0]).size:
        style = {"color": GREY, "ms": size + 0.5, "mew": size / 5, "clip_on": False, "zorder": 1.9}
        ax.plot(x[chosen], y[chosen], "x", label="outlier", in_layout=False, **style)
    ax.set(xlim=frame[0], ylim=frame[1])
    return frame


def trace(ax: Axes, subject: Subject, y: np.ndarray, **style: Any) -> None:
    """Draw a signal as a line broken between runs or, if long, as its range and mean in bins."""
    time = subject.time[0]
    if len(y) <= FEW:
        breaks = subject.data.runs[:-1, 2].cumsum()
        ax.plot(*np.insert([time.astype(float), y], breaks, np.nan, axis=1), **style)
        return
    first, middle = bins(time)
    low, high = np.fmin.reduceat(y, first), np.fmax.reduceat(y, first)
    ax.fill_between(middle, low, high, color=style["color"], alpha=0.25, lw=0)
    ax.plot(middle, np.add.reduceat(y, first) / np.diff(first, append=len(y)), **style)


def bins(time: np.ndarray, count: int = _BINS) -> tuple[np.ndarray, np.ndarray]:
    """Cut the rows into at most `count` stretches; return each one's first row and mid time."""
    edges = np.linspace(0, len(time), min(count, len(time)) + 1).astype(int)
    return edges[:-1], (time[edges[:-1]] + time[edges[1:] - 1]) / 2


def _one_in_each_cell(x: np.ndarray, y: np.ndarray, frame: tuple[Limits, Limits]) -> np.ndarray:
    """Pick one row at random from each cell of a grid, so lone rows stay and colours mix fairly."""
    holder, random = np.full(_GRID, -1), np.random.default_rng(0)
    luck = np.zeros(holder.size)  # Of the row that holds each cell so far.
    for rows in blocks(len(x), 2):
        across, up = (
            ((values[rows] - low) / (high - low) * (count - 1)).astype(int)
            for values, (low, high), count in zip((x, y), frame, _GRID, strict=True)
        )
        cells, draws = across * _GRID[1] + up, random.random(len(up))
        np.maximum.at(luck, cells, draws)
        winners = np.flatnonzero(draws == luck[cells])
        holder.flat[cells[winners]] = rows.start + winners
    return holder[holder >= 0]
