"""Turn a data set into a problem for the kernels: a sample, coordinates and blocks of rows."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.conditioning import Conditioning, condition, excites
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.rows import BLOCK, Rows
from jaxswitch.engine.screening import Rest, Screening, draw, resolution, screen

_ROWS_PER_PARAMETER, _ROWS_PER_PAIR = 24, 30
_SMALLEST_SAMPLE = 2 * BLOCK
_CHUNK = 2**16
SPARSE = 0.65  # The share of rows near its usual value that makes a regressor sparse.
# The median step between quantiles, over their mean, is 1 for a uniform regressor and 0.75 for a
# Gaussian one.
_QUANTILES, _EVEN = np.linspace(0.03, 0.97, 18), 0.5
# A row is rare if its whitened regressors have a squared length this far above the usual.
_LEVERAGE = 60.0
# A density above one over the resolution would reward a mode for sitting on ties.
_LEVEL_PER_RESOLUTION = 0.4


@dataclass(frozen=True, eq=False)
class Problem:
    """One data set, screened and conditioned.

    Attributes:
        data: The user's data.
        screening: What the first look at it found.
        sample: The rows that guide the search, in the user's units; (columns, rows).
        conditioning: The coordinates that the kernels work in.
        counted: Which of the data's rows count, (n_rows,), or None if all do.
        least_noise: The lowest noise level that the data can show, in the user's units; (outputs,).
    """

    data: Dataset
    screening: Screening
    sample: np.ndarray
    conditioning: Conditioning
    counted: np.ndarray | None
    least_noise: np.ndarray

    @property
    def n_counted(self) -> int:
        """How many of the data's rows count."""
        return self.data.n_rows if self.counted is None else int(self.counted.sum())

    @cached_property
    def held(self) -> list[int]:
        """The regressors that mostly equal the next one, as do the lags of an input that steps."""
        channels, x = [channel for channel, _ in self.data.layout.terms], self.sample
        lags = (i for i in range(len(channels) - 1) if channels[i] == channels[i + 1])
        return [i for i in lags if SPARSE < np.count_nonzero(x[i] == x[i + 1]) / x.shape[1] < 1]

    @cached_property
    def is_clustered(self) -> bool:
        """Whether some regressor keeps to a few places, as a binary, held or pulsed input does.

        Two modes can then trade rows in one of those places, and still explain every row.
        """
        x = np.sort(self.sample[: self.data.n_regressors], axis=1)
        quantiles = x[:, (_QUANTILES * x.shape[1]).astype(int)]
        steps = np.sort(quantiles[:, 1:] - quantiles[:, :-1], axis=1)
        even = steps[:, steps.shape[1] // 2] > _EVEN * steps.mean(axis=1)
        return bool(self.held) or not (even | (x[:, 0] == x[:, -1])).all()

    @property
    def is_nearly_linear(self) -> bool:
        """Whether the plain linear fit explains nine tenths of each output's variance."""
        swings = self.sample[self.data.n_regressors :] / self.conditioning.scale[:, None]
        return bool((np.diff(np.quantile(swings, [0.16, 0.84], axis=1), axis=0) > 6).all())


def sample_size(data: Dataset, n_modes: int) -> int:
    """How many rows guide the search: enough for each parameter, and for a mode of 2%."""
    wanted = _ROWS_PER_PARAMETER * n_modes * (data.n_regressors + 1)
    # Many modes crowd one another, so each row tells less.
    crowded = min(_ROWS_PER_PAIR * n_modes**2, 8 * _SMALLEST_SAMPLE)
    return BLOCK * math.ceil(max(wanted, crowded, _SMALLEST_SAMPLE) / BLOCK)


def prepare(
    data: Dataset,
    size: int,
    seed: int,
    *,
    count_all: bool = False,
    genuine: Container[tuple[int, float]] | None = (),
    rest: Rest | None = None,
) -> Problem:
    """Screen and condition a data set.

    Args:
        data: The data.
        size: The most rows that the sample may hold.
        seed: Chooses the sample.
        count_all: Whether idle rows and sentinels count, as the paper's costs demand.
        genuine: The (column, value) pairs that are no sentinels; None if none are.
        rest: A state near which rows count as idle.
    """
    rng = np.random.default_rng(seed)
    q, intercept = data.n_outputs, data.layout.intercept
    with np.errstate(over="ignore", invalid="ignore"):
        screening = screen(data, size, rng, genuine, rest)
        sample, usable = screening.sample, screening.usable
        conditioning = condition(sample, q, intercept)
        least_noise = _LEVEL_PER_RESOLUTION * np.array([resolution(y) for y in sample[-q:]])
        if count_all and screening.set_aside.n_sentinel:
            sample, usable = draw(data.columns, data.n_rows, size, rng), None

        # After a long idle stretch, a random sample holds few of the rows that tell the most.
        while sample.shape[1] == size < data.n_rows and _lacks_rare_rows(conditioning, sample):
            rare = _rare_rows(conditioning, data.columns)
            rare = np.flatnonzero(rare if usable is None else rare & usable)
            if not len(rare):
                break
            extra = draw(data.columns, rare, size // 8, rng)
            sample = np.hstack([extra, rng.permutation(sample, axis=1)])[:, :size]
            before, conditioning = conditioning, condition(sample, q, intercept)
            if len(conditioning.dependent) >= len(before.dependent):
                break
    counted = None if count_all else screening.usable
    return Problem(data, screening, sample, conditioning, counted, least_noise)


def _lacks_rare_rows(conditioning: Conditioning, sample: np.ndarray) -> bool:
    return bool(len(conditioning.dependent) or _has_leverage(conditioning, sample, 2).any())


def _has_leverage(conditioning: Conditioning, columns: np.ndarray, factor: float) -> np.ndarray:
    white = conditioning.whitener @ columns[: len(conditioning.whitener)]
    return np.einsum("pn,pn->n", white, white) > factor * (_LEVERAGE + 2 * len(white))


def _rare_rows(conditioning: Conditioning, columns: Any) -> np.ndarray:
    """Which rows move the regressors in a way that the sample's rows seldom or never do."""
    masks = []
    for start in range(0, columns.shape[1], _CHUNK):
        chunk = np.asarray(columns[:, start : start + _CHUNK], float)
        masks.append(excites(conditioning, chunk) | _has_leverage(conditioning, chunk, 1))
    return np.concatenate(masks)


@dataclass(frozen=True, eq=False)
class Batch:
    """Problems of one shape, ready for the kernels. Each array's first axis counts the problems.

    Attributes:
        problems: The problems.
        placement: Where their rows live.
        points: The samples on the host, (problems, regressors + outputs + 1, rows); the last
            channel is the weight.
        sample: The samples' rows.
        rows: All the rows.
    """

    problems: tuple[Problem, ...]
    placement: Placement
    points: np.ndarray
    sample: Rows
    rows: Rows

    @classmethod
    def of(cls, problems: Sequence[Problem], placement: Placement) -> Batch:
        """Condition all the rows of these problems, and lay them out in blocks."""
        points, sample, rows = placement.lay_out(problems)
        return cls(tuple(problems), placement, points, sample, rows)

    def __len__(self) -> int:
        return len(self.problems)

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        """The samples' residuals, (problems, modes, outputs, rows), for conditioned parameters."""
        p, points = theta.shape[-1], self.points[:, None]
        return points[..., p:-1, :] - theta.astype(points.dtype) @ points[..., :p, :]

    def error_sizes(self, theta: np.ndarray) -> np.ndarray:
        """Each sampled row's mean absolute error under each mode, (problems, modes, rows)."""
        return np.abs(self.residuals(theta)).mean(axis=2)

    def only(self, index: int) -> Batch:
        """Return one of the problems as a batch of its own."""
        if len(self) == 1:
            return self
        return Batch.of([self.problems[index]], self.placement.alone())

    def sampled(self) -> Batch:
        """Return the batch with its samples in place of its full rows."""
        return replace(self, rows=self.sample)
