"""Standard errors and intervals. The work is done, and imported, on first use."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np

from jaxswitch.checks import whole_number
from jaxswitch.data import Dataset
from jaxswitch.model.modes import Modes

# Rows times squared parameters. Beyond this, saving does not wait for the standard errors.
_MOST_WORK_ON_SAVING = 5e9
_NAMED = 4
_LARGEST_ROOT = 1e153


class UncertaintyWarning(UserWarning):
    """The data does not determine some parameters, so they have no standard error."""


class Errors(NamedTuple):
    """The standard errors of a model, which are saved with it.

    Attributes:
        stderr: (n_modes, n_outputs, n_regressors); NaN where the data determines nothing.
        dof: The degrees of freedom of each, likewise.
        lag: How many rows apart residuals were allowed to be correlated.
    """

    stderr: np.ndarray
    dof: np.ndarray
    lag: int


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty(Modes):
    """How well the data determines `theta`.

    The figures allow for the unknown modes, the estimated noise and switching law, and residuals
    that are correlated within a run. They measure scatter, not bias.

    Attributes:
        saved_errors: Those that a loaded model was saved with.
    """

    saved_errors: Errors | None = None

    @property
    def stderr(self) -> np.ndarray:
        """The standard errors, shaped like `theta`. They are worked out once, when first read.

        Raises:
            ValueError: If the model has no valid ones: it is an ME, PE, algebraic or refined one,
                its fit gave a warning, or its regions are blurred.

        Warns:
            UncertaintyWarning: If the data does not determine some parameters. Theirs are NaN.
        """
        self._warn_of_undetermined(self._errors.stderr)
        return self._per_output(self._errors.stderr)

    @property
    def correlation_lag(self) -> int:
        """How many rows apart `stderr` lets residuals be correlated; 0 if they showed no sign."""
        return self._errors.lag

    def intervals(self, level: float = 0.95) -> np.ndarray:
        """Return a confidence interval for each parameter, from `stderr` and Student's t.

        Args:
            level: The probability that an interval holds the true value.

        Returns:
            The lower and the upper ends, (2, *theta.shape): `low, high = model.intervals()`.

        Raises:
            ValueError: If `level` is not between 0 and 1, or as for `stderr`.
        """
        from scipy.special import stdtrit

        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}")
        errors = self._errors
        self._warn_of_undetermined(errors.stderr)
        half = self._per_output(-stdtrit(errors.dof, (1 - float(level)) / 2) * errors.stderr)
        return np.stack([self.theta - half, self.theta + half])

    def covariance(
        self, data: Dataset | None = None, *, sandwich: bool = True, lag: int | None = None
    ) -> np.ndarray:
        """Return the covariance of `theta.ravel()`. By default, its diagonal is `stderr` squared.

        Args:
            data: For a loaded model, the data that it was fitted to.
            sandwich: False gives the inverse of the observed information, which is the textbook
                figure, and is right only if the noise is independent and as the model says.
            lag: How many rows apart residuals may be correlated, or None to choose from the data.

        Returns:
            Shape (theta.size, theta.size).

        Raises:
            ValueError: If `data` is not the fitted data, `lag` does not suit, the units put a
                variance outside the range of float64, or as for `stderr`.
        """
        from jaxswitch.information import covariance

        self._check_valid()
        rows = self.rows(data)
        if rows is not self.data and not (
            rows.n_rows == self.report.n_rows
            and math.isclose(self.score(rows), self.log_likelihood, abs_tol=1e-4 * rows.n_rows)
        ):
            raise ValueError(
                f"data must be what the model was fitted to: {self.report.n_rows} rows with a "
                f"log-likelihood of {self.log_likelihood:.2f}, not {rows.n_rows} with "
                f"{self.score(rows):.2f}"
            )
        if self.report.set_aside.n_idle and self.counted is None:
            raise ValueError(
                "a loaded model does not know which rows were idle: "
                "refit with start=model to get the covariance"
            )
        if lag is not None and not sandwich:
            raise ValueError("lag is for the sandwich, and sandwich=False assumes no correlation")
        if lag is not None:
            lag = whole_number("lag", lag, 0, rows.n_rows // 10)
        root = covariance(replace(self, data=rows), sandwich=sandwich, lag=lag).root
        self._warn_of_undetermined(root[:, 0].reshape(self.coefficients.shape))
        self._check_squares(np.hypot.reduce(root, axis=1).reshape(self.coefficients.shape))
        return root @ root.T

    def _errors_to_save(self) -> Errors | None:
        """Return the standard errors if they are valid, and are known or cheap. Never raises."""
        size = self.coefficients.size + self.switching.n_parameters
        costly = self.data is not None and self.data.n_rows * size**2 > _MOST_WORK_ON_SAVING
        if costly and "_errors" not in vars(self):
            return None
        try:
            return self._errors
        except Exception:  # The model matters more, and reading `stderr` shows what went wrong.
            return None

    @cached_property
    def _errors(self) -> Errors:
        self._check_valid()
        if self.data is None:
            if self.saved_errors is None:
                raise ValueError(
                    "this model was saved without standard errors, as too costly or not valid; "
                    "pass the fitted data to covariance"
                )
            return self.saved_errors
        from jaxswitch.information import covariance

        found, shape = covariance(self), self.coefficients.shape
        stderr = np.hypot.reduce(found.root, axis=1).reshape(shape)
        stderr.flags.writeable = False
        return Errors(stderr, found.dof.reshape(shape), found.lag)

    def _check_valid(self) -> None:
        report = self.report
        if report.estimator != "mixture":
            raise ValueError(
                f"estimator={report.estimator!r} has no valid standard errors, since it is biased "
                "where noise blurs the modes; fit(data, n_modes, start=model) has them"
            )
        if report.refined:
            raise ValueError(
                "a refined model has no valid standard errors, since it no longer maximises the "
                "likelihood; the model before refine has them"
            )
        if report.notes:
            raise ValueError(f"this fit has no valid standard errors: {report.notes[0]}")

    def _check_squares(self, stderr: np.ndarray) -> None:
        beyond = (stderr > _LARGEST_ROOT) | ((stderr > 0) & (stderr < 1 / _LARGEST_ROOT))
        if beyond.any():
            mode, output, column = np.argwhere(beyond)[0]
            raise ValueError(
                f"the standard error of {self.layout.regressors[column]!r} in mode {mode} is "
                f"{stderr[mode, output, column]:.2g}, and float64 cannot hold its square: "
                "rescale the data, or use stderr and intervals, which take any units"
            )

    def _warn_of_undetermined(self, stderr: np.ndarray) -> None:
        lost = np.argwhere(np.isnan(stderr).any(axis=1))
        if len(lost):
            names = [f"{self.layout.regressors[column]!r} in mode {mode}" for mode, column in lost]
            more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
            warnings.warn(
                f"the data does not determine {', '.join(names[:_NAMED])}{more}, so their standard "
                "errors are NaN: regressors are collinear there, or a mode has too few rows of "
                "its own",
                UncertaintyWarning,
                stacklevel=3,
            )
