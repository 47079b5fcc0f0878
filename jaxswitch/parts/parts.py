"""The numbers that make up a model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxswitch.data import Dataset, Layout
from jaxswitch.engine.conditioning import least_squares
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
