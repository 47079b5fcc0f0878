"""What a model makes of each row of some data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.data.blocks import blocks
from jaxswitch.engine.screening import holds_sentinel
from jaxswitch.parts.parts import Parts


@dataclass(frozen=True, eq=False)
class Reading:
    """Works each thing out once, however many scores and plots ask for it.

    Attributes:
        model: The model.
        data: Rows in its layout.
    """

    model: Parts
    data: Dataset

    @cached_property
    def columns(self) -> np.ndarray:
        """The data's columns, on the host in float64."""
        return np.asarray(self.data.columns, float)

    @property
    def evidence(self) -> np.ndarray:
        """Each row's log density under each mode, outliers included; (modes, rows)."""
        return self._log_densities[0]

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Each mode's probability at each row, given all the outputs; (modes, rows)."""
        return self.model.switching.hindsight(self.data, self.evidence)

    @cached_property
    def modes(self) -> np.ndarray:
        """Each row's likeliest mode, or the nearest if the fit was not the mixture's; (rows,)."""
        if self.model.report.estimator == "mixture":
            return self.probabilities.argmax(axis=0)
        return np.concatenate(
            [
                np.hypot.reduce(np.abs(self.errors(rows)), axis=1).argmin(axis=0)
                for rows in self.blocks
            ]
        )

    @cached_property
    def outliers(self) -> np.ndarray:
        """Which rows are likelier outliers than regular rows of any mode, (rows,)."""
        chances = (
            (self.probabilities[:, rows] * self.stray(rows)).sum(axis=0) for rows in self.blocks
        )
        return np.concatenate([chance > 0.5 for chance in chances])

    def stray(self, rows: slice) -> np.ndarray:
        """Return the probability that a row is an outlier, given its mode; (modes, rows)."""
        evidence, outlier = self._log_densities
        return np.exp(outlier[rows] - evidence[:, rows])

    def errors(self, rows: slice) -> np.ndarray:
        """Return each mode's errors at some rows, (modes, outputs, rows)."""
        p = self.data.n_regressors
        return self.columns[p:, rows] - self.model.coefficients @ self.columns[:p, rows]

    @property
    def blocks(self) -> list[slice]:
        """The rows, in blocks whose errors stay in the cache."""
        return blocks(len(self.data), self.model.noise.level.size)

    @cached_property
    def _log_densities(self) -> tuple[np.ndarray, np.ndarray]:
        """The evidence, and the part of it that is the outliers', (rows,)."""
        model, n_rows = self.model, len(self.data)
        evidence, outlier = np.empty((model.n_modes, n_rows)), np.empty(n_rows)
        for rows in self.blocks:
            regular, outlier[rows] = model.noise.log_densities(
                model.coefficients, self.columns[:, rows]
            )
            evidence[:, rows] = _log_sum(regular, outlier[rows])
        # A sentinel stands for a missing sample: it is certainly no regular row, and tells nothing.
        missing = np.flatnonzero(holds_sentinel(self.columns, model.report.set_aside.sentinels))
        evidence[:, missing] = outlier[missing] = 0
        return evidence, outlier


def _log_sum(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`np.logaddexp`, from functions that NumPy vectorises. One side must be finite."""
    return np.maximum(left, right) + np.log1p(np.exp(-np.abs(left - right)))
