"""What a plot is about: a model, some rows and one output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxswitch.checks import whole_number
from jaxswitch.data import Dataset
from jaxswitch.dynamics.prediction import outputs_of
from jaxswitch.parts import Parts, Reading
from jaxswitch.parts.sentinels import without_sentinels
from jaxswitch.validation.scores import root_mean_square


def locate(argument: str, choice: int | str, names: Sequence[str]) -> int:
    """Return the place among `names` of a name or a number, or refuse it."""
    if not isinstance(choice, str):
        return whole_number(argument, choice, 0, len(names) - 1)
    if choice not in names:
        raise ValueError(f"{argument} must be one of {list(names)}, got {choice!r}")
    return names.index(choice)


@dataclass(frozen=True, eq=False)
class Subject(Reading):
    """Works out once what several plots share. Its arrays have one entry for each row."""

    output: int

    @classmethod
    def of(cls, model: Parts, data: Dataset | None, output: int | str = 0) -> Subject:
        """Check the user's choice of data and output. Sentinels become gaps."""
        rows = without_sentinels(model.rows(data), model.report.set_aside)
        return cls(model, rows, locate("output", output, model.layout.outputs))

    @property
    def name(self) -> str:
        return self.model.layout.outputs[self.output]

    @property
    def theta(self) -> np.ndarray:
        """The output's parameters, (modes, regressors)."""
        return self.model.coefficients[:, self.output]

    @property
    def x(self) -> np.ndarray:
        """The regressors, (regressors, rows)."""
        return self.columns[: self.data.n_regressors]

    @property
    def y(self) -> np.ndarray:
        return self.columns[self.data.n_regressors + self.output]

    @cached_property
    def regular(self) -> np.ndarray:
        """The rows that set the axes' limits: all but the outliers, if that leaves any."""
        return ~self.outliers | self.outliers.all()

    @cached_property
    def residuals(self) -> np.ndarray:
        """The error of each row's likeliest mode."""
        return self.y - outputs_of(self.theta[:, None], self.modes, self.x)[:, 0]

    @property
    def time(self) -> tuple[np.ndarray, str]:
        """The horizontal axis and its label: samples of one record, or else rows."""
        if self.data.runs[0, 0] == self.data.runs[-1, 0]:
            return self.data.position, "sample"
        return np.arange(len(self.data)), "row"

    @cached_property
    def spreads(self) -> np.ndarray:
        """The standard deviation of each regressor but the intercept, over regular rows."""
        columns = (column[self.regular] for column in self.x[: len(self.model.layout.terms)])
        return np.array([root_mean_square(column - column.mean()) for column in columns])
