"""Choose the sample that guides the search, and find what would mislead a likelihood.

Everything here looks at the sample first, and goes back to the full data only when the sample
shows a reason to.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxswitch.data import Dataset

# A value or a row is tied when it is at least this common among others that mostly differ.
_TIED_SHARE, _TIED_COUNT = 0.02, 20
# A sentinel's nearest other value is at least this many spreads away.
_SENTINEL_GAP, _MOST_CODES = 10.0, 3
_INTEGER_LIMITS = {2.0**bits - less for bits in (15, 16, 31, 32) for less in (0, 1)}


@dataclass(frozen=True)
class SetAside:
    """The rows that a robust fit did not count.

    Attributes:
        n_idle: How many rows were logged while the system rested.
        n_sentinel: How many rows held a sentinel.
        sentinels: The values taken for sentinels, such as -9999, each as (column, value).
    """

    n_idle: int = 0
    n_sentinel: int = 0
    sentinels: tuple[tuple[int, float], ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "sentinels", tuple(sorted(map(tuple, self.sentinels))))


@dataclass(frozen=True, eq=False)
class Screening:
    """What a first look at the data found.

    Attributes:
        sample: Random rows that are neither idle nor sentinels, (columns, rows), on the host.
        usable: Which rows are neither, (n_rows,), or None if all are.
        set_aside: The count of the others.
    """

    sample: np.ndarray
    usable: np.ndarray | None = None
    set_aside: SetAside = SetAside()


class Rest(NamedTuple):
    """A state in which the system nearly rests.

    Attributes:
        centre: Its regressors and outputs, (columns, 1).
        radius: How far each strays from it, (columns, 1). It is infinite for an output unless that
            is exactly constant, since choosing rows by their noise would bias the fit.
    """

    centre: np.ndarray
    radius: np.ndarray

    def holds(self, columns: Any) -> np.ndarray:
        """Which rows are at rest."""
        return np.asarray((abs(columns - self.centre) <= self.radius).all(axis=0))


def screen(
    data: Dataset,
    size: int,
    rng: np.random.Generator,
    genuine: Container[tuple[int, float]] | None,
    rest: Rest | None,
) -> Screening:
    """Draw up to `size` rows, leaving out sentinels, idle repeats and any rows at `rest`.

    `genuine` lists (column, value) pairs that are no sentinels; None means that none are.
    """
    columns, fewest = data.columns, 10 * data.n_regressors
    sample = draw(columns, data.n_rows, size, rng)
    ordered = np.sort(sample, axis=1)
    has_ties = (ordered[:, 1:] == ordered[:, :-1]).any(axis=1) & (ordered[:, 0] < ordered[:, -1])
    if not has_ties.any() and rest is None:
        return Screening(sample)

    suspects = () if genuine is None else _sentinels(data, sample, has_ties)
    sentinels = {pair for pair in suspects if pair not in (genuine or ())}
    usable = ~holds_sentinel(columns, sentinels)
    if usable.sum() < fewest:
        sentinels, usable = set(), np.ones(data.n_rows, bool)
    n_sentinel = data.n_rows - int(usable.sum())

    # Any mode through an idle row fits all its copies exactly, so only the first copy counts.
    active = usable.copy() if rest is None else usable & ~rest.holds(columns)
    for row in _tied_rows(sample) if has_ties[data.n_regressors :].all() else ():
        copies = np.flatnonzero(np.asarray((columns == row[:, None]).all(axis=0)))
        active[copies[1:]] = False
    if active.sum() >= fewest:
        usable = active
    if usable.all():
        return Screening(sample)
    aside = SetAside(data.n_rows - int(usable.sum()) - n_sentinel, n_sentinel, tuple(sentinels))
    return Screening(draw(columns, np.flatnonzero(usable), size, rng), usable, aside)


def holds_sentinel(columns: Any, sentinels: Iterable[tuple[int, float]]) -> np.ndarray:
    """Which rows, of (columns, rows), hold one of these (column, value) pairs."""
    holds = np.zeros(columns.shape[1], bool)
    for column, value in sentinels:
        holds |= np.asarray(columns[column] == value)
    return holds


def draw(columns: Any, rows: int | np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Fetch up to `size` of the given rows to the host. At random, since logs are ordered."""
    available = rows if isinstance(rows, int) else len(rows)
    if available == columns.shape[1] <= size:
        return np.asarray(columns, dtype=float)
    chosen = np.sort(rng.choice(rows, min(size, available), replace=False, shuffle=False))
    return np.asarray(columns.take(chosen, axis=1), dtype=float)


def resolution(y: np.ndarray) -> float:
    """The step between the values of a quantised output, or 0 if no value repeats."""
    gaps = np.diff(np.sort(y))
    steps = gaps[gaps > 0]
    if not 0 < len(steps) < len(gaps):
        return 0.0
    return float(np.partition(steps, len(steps) // 10)[len(steps) // 10])


def stuck_rows(sample: np.ndarray, n_outputs: int) -> np.ndarray:
    """Which of a sample's rows have an output that sits at one value, as in saturation."""
    stuck = np.zeros(sample.shape[1], bool)
    for y in sample[-n_outputs:]:
        ordered = np.sort(y)
        if (ordered[_TIED_COUNT - 1 :] == ordered[: 1 - _TIED_COUNT]).any():
            values, counts = np.unique(y, return_counts=True)
            stuck |= np.isin(y, values[_tied(counts)])
    return stuck


def find_rest(sample: np.ndarray, n_outputs: int) -> Rest | None:
    """Find a state near which a fifth of the sample or more lies, far quieter than the others.

    Failing that, find an output that is constant in a fifth of it.
    """
    p, span, constant = len(sample) - n_outputs, sample.shape[1] // 5, None
    for column, y in enumerate(sample[p:], start=p):
        ordered = np.sort(y)
        widths = ordered[span:] - ordered[: len(y) - span]
        low, width = ordered[widths.argmin()], widths.min()
        far = np.abs(y - low) > 10 * width
        if far.sum() < _TIED_COUNT:
            continue
        resting = sample[:, (y >= low) & (y <= low + width)]
        centre = np.sort(resting, axis=1)[:, resting.shape[1] // 2, None]
        jitter = np.median(np.abs(resting - centre)[:p], axis=1)
        motion = np.quantile(np.abs(sample[:p, far] - centre[:p]), 0.9, axis=1) / 2
        radius = np.full_like(centre, np.inf)
        if motion.any() and (8 * jitter <= motion).all():
            radius[:p, 0] = np.maximum(8 * jitter, motion / 20)
            return Rest(centre, radius)
        if width == 0 and stuck_rows(y[None], 1).any():
            radius[column] = 0
            constant = Rest(centre, radius)
    return constant


def _tied(counts: np.ndarray) -> np.ndarray:
    """Which of these counts stand out. Where most values repeat, the data is merely discrete."""
    common = counts >= max(_TIED_COUNT, _TIED_SHARE * counts.sum())
    others = counts[~common]
    return common & (2 * (others == 1).sum() >= others.sum())


def _tied_rows(sample: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(sample.T) + 0.0  # Adding zero turns −0 into 0.
    packed = rows.view(np.dtype((np.void, rows.strides[0]))).ravel()
    _, first, counts = np.unique(packed, return_index=True, return_counts=True)
    return rows[first[_tied(counts)]]


def _sentinels(data: Dataset, sample: np.ndarray, has_ties: np.ndarray) -> set[tuple[int, float]]:
    """Find repeated values that stand far from all the others, as (column, value)."""
    lagged = [channel for channel, _ in data.layout.terms]
    channels = np.array(lagged + [-1] * data.layout.intercept + list(range(data.n_outputs)))
    found = {
        (int(lag), value)
        for column in np.flatnonzero(has_ties)
        for value in _far_ties(*np.unique(sample[column], return_counts=True))
        if value or channels[column] < data.n_outputs  # An input at zero is merely off.
        for lag in np.flatnonzero(channels == channels[column])
    }
    # A logger uses one code for all its channels, even for one that is seldom lost.
    for code in {value for _, value in found if _looks_like_a_code(abs(value))}:
        others = np.where(sample == code, 0, np.abs(sample))
        far = (np.quantile(others, 0.99, axis=1) * _SENTINEL_GAP < abs(code)) & (channels >= 0)
        found |= {(int(column), code) for column in np.flatnonzero(far)}
    return found


def _far_ties(values: np.ndarray, counts: np.ndarray) -> list[float]:
    if len(values) < 8:  # Among a few levels, only a logger's code stands out.
        codes = np.array([_looks_like_a_code(abs(value)) for value in values])
        largest = np.abs(values[~codes]).max(initial=0) or np.inf
        return values[codes & (np.abs(values) > _SENTINEL_GAP * largest)].tolist()
    deviations = np.abs(values - values[len(values) // 2])
    gap = _SENTINEL_GAP * np.median(deviations)
    suspect = (deviations > gap) & (counts > 1)
    if not suspect.any():
        return []
    # Codes come in families, such as -9999 and -9998, but a far mode has many values.
    near = np.abs(values[suspect, None] - values) <= gap
    alone = (near.sum(axis=1) <= _MOST_CODES) & ~(near & (deviations <= gap)).any(axis=1)
    return values[suspect][alone].tolist()


def _looks_like_a_code(size: float) -> bool:
    return size >= 1e20 or size in _INTEGER_LIMITS or bool(re.fullmatch(r"99+\.?9*", f"{size:.7g}"))
