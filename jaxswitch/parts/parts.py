"""The numbers that make up a model, and what they say of each row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxswitch.data import Dataset, Layout
from jaxswitch.engine.conditioning import least_squares
from jaxswitch.engine.screening import holds_sentinel
from jaxswitch.estimators.noise import Noise
from jaxswitch.parts.report import Report
from jaxswitch.parts.sentinels import without_sentinels
from jaxswitch.switching import Law


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """A switched linear model in the user's units. `Model` adds what can be done with one.

    Modes are numbered from 0 by falling share of the rows. Where a method's `data` is left out,
    it is the data that the model was fitted to.

    Attributes:
        coefficients: The parameters as (n_modes, n_outputs, n_regressors), however many outputs.
        layout: The names and lags of the regressors and outputs.
        noise: The noise model.
        switching: The switching law.
        report: How the model was fitted, and how that went.
        data: The data that it was fitted to; None once it has been saved and loaded.
        counted: Which of those rows the fit counted, or None if it counted all.
    """

    coefficients: np.ndarray
    layout: Layout
    noise: Noise
    switching: Law
    report: Report
    data: Dataset | None = None
    counted: np.ndarray | None = None

    def __post_init__(self) -> None:
        for array in (self.coefficients, self.noise.level, self.switching.shares):
            array.flags.writeable = False

    @property
    def n_modes(self) -> int:
        """The number of modes."""
        return len(self.coefficients)

    @property
    def theta(self) -> np.ndarray:
        """The parameters: (n_modes, n_regressors), or (n_modes, n_outputs, n_regressors)."""
        return self._per_output(self.coefficients)

    @property
    def noise_level(self) -> np.ndarray:
        """Each mode's noise scale, (n_modes,) or (n_modes, n_outputs).

        It is the standard deviation of Gaussian noise, and the scale of Student-t noise.
        """
        return self._per_output(self.noise.level)

    @property
    def shares(self) -> np.ndarray:
        """Each mode's share of the rows that are not outliers, (n_modes,)."""
        return self.switching.shares

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of the fitted data, summed over its rows."""
        return self.report.log_likelihood

    @property
    def converged(self) -> bool:
        """Whether the optimizer met its tolerance."""
        return self.report.converged

    def modes(self, data: Dataset | None = None) -> np.ndarray:
        """Return each row's likeliest mode after seeing its output, (n_rows,).

        ME, PE and algebraic models give each row to the mode with the smallest error.
        """
        if self.report.estimator == "mixture":
            return self.probabilities(data).argmax(axis=1)
        x, y = np.split(np.asarray(self.rows(data).columns, float), [len(self.layout.regressors)])
        return np.hypot.reduce(np.abs(y - self.coefficients @ x), axis=1).argmin(axis=0)

    def probabilities(self, data: Dataset | None = None) -> np.ndarray:
        """Return each mode's probability at each row given the outputs, (n_rows, n_modes)."""
        data = self.rows(data)
        return self.switching.hindsight(data, self.evidence(data)).T

    def outliers(self, data: Dataset | None = None) -> np.ndarray:
        """Return which rows are likelier outliers than regular rows of any mode, (n_rows,)."""
        data = self.rows(data)
        regular, outlier = self._log_densities(data)
        evidence = np.logaddexp(regular, outlier)
        chance = (self.switching.hindsight(data, evidence) * np.exp(outlier - evidence)).sum(axis=0)
        return chance > 0.5

    def score(self, data: Dataset | None = None) -> float:
        """Return the log-likelihood of `data`, summed over its rows."""
        data = self.rows(data)
        return self.switching.log_likelihood(data, self.evidence(data))

    def evidence(self, data: Dataset | None = None) -> np.ndarray:
        """Return each row's log density under each mode, outliers included; (n_modes, n_rows)."""
        return np.logaddexp(*self._log_densities(self.rows(data)))

    def baseline(self) -> np.ndarray:
        """Return least squares on the fitted rows with no sentinel, (n_outputs, n_regressors)."""
        if self.report.baseline is not None:
            return np.array(self.report.baseline)
        data = without_sentinels(self.rows(), self.report.set_aside)
        return least_squares(np.asarray(data.columns, float), data.n_outputs, self.layout.intercept)

    def rows(self, data: Dataset | None = None) -> Dataset:
        """Return `data` with its columns in this model's order.

        Raises:
            ValueError: If its columns or orders are not the model's.
        """
        data = self.data if data is None else data
        if data is None:
            raise ValueError("pass data: a loaded model does not hold the rows it was fitted to")
        if not isinstance(data, Dataset):
            raise TypeError(f"data must come from arx or regression, got {type(data).__name__}")
        return data.matching(self.layout)

    def _per_output(self, array: np.ndarray) -> np.ndarray:
        """Drop an array's second axis, which counts the outputs, if there is only one."""
        return array[:, 0] if len(self.layout.outputs) == 1 else array

    def _log_densities(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        columns = np.asarray(data.columns, float)
        regular, outlier = self.noise.log_densities(self.coefficients, columns)
        # A sentinel stands for a missing sample: it is certainly no regular row, and tells nothing.
        missing = holds_sentinel(columns, self.report.set_aside.sentinels)
        regular[:, missing], outlier[missing] = -np.inf, 0.0
        return regular, outlier
