"""A scikit-learn regressor. Needs the `sklearn` extra."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np

from jaxswitch.data import Dataset, regression
from jaxswitch.fitting import FitWarning, fit
from jaxswitch.fitting.arguments import check_settings

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    error.add_note("SwitchedRegressor needs scikit-learn: pip install scikit-learn")
    raise


class SwitchedRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Switched linear regression, for pipelines and cross-validation.

    Args:
        n_modes: The number of modes. Where the rows are too few for them, fewer are fitted, with
            a `FitWarning`.
        switching: As in `jaxswitch.fit`, but `"piecewise"` by default: under the other laws `X`
            does not tell the mode, so `predict` is the modes' mean, which is linear.
        regions_by: As in `jaxswitch.fit`: names of columns, which are "x0", "x1", … for an array.
        estimator: As in `jaxswitch.fit`, like `loss`, `optimizer`, `noise`, `pooled_noise` and
            `restarts`.
        fit_intercept: Whether each mode has an intercept.
        random_state: The seed, or a `RandomState` or None from which to draw one.

    Attributes:
        model_: The fitted `jaxswitch.Model`. With no more samples than parameters, which leaves
            none to measure noise, it is None and the one mode is the least-norm solution.
        coef_: (n_modes, n_features), or (n_modes, n_outputs, n_features) for several outputs.
        intercept_: (n_modes,), or (n_modes, n_outputs).
    """

    def __init__(
        self,
        n_modes: int = 2,
        *,
        switching: str = "piecewise",
        regions_by: Any = None,
        estimator: str = "mixture",
        loss: Any = None,
        optimizer: Any = None,
        noise: str = "robust",
        pooled_noise: bool = False,
        restarts: int | None = None,
        fit_intercept: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.n_modes = n_modes
        self.switching = switching
        self.regions_by = regions_by
        self.estimator = estimator
        self.loss = loss
        self.optimizer = optimizer
        self.noise = noise
        self.pooled_noise = pooled_noise
        self.restarts = restarts
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to `X`, (n_samples, n_features), and `y`, (n_samples,) or (n_samples, n_outputs)."""
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        data, options = self._rows(X, y), self.get_params(deep=False)
        del options["fit_intercept"]
        seed, wanted = options.pop("random_state"), options.pop("n_modes")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        check_settings(wanted, seed=seed, **options)
        room = len(data) // (data.n_regressors + 1)
        if wanted > room:
            message = f"{len(data)} samples are too few for n_modes={wanted}: fitted {room or 1}"
            warnings.warn(message, FitWarning, stacklevel=2)
        self.model_ = fit(data, min(wanted, room), seed=seed, **options) if room else None
        theta = self.model_.theta if self.model_ else np.linalg.lstsq(data.X, data.y)[0].T[None]
        self.coef_ = theta[..., : X.shape[1]]
        self.intercept_ = theta[..., X.shape[1] :].sum(axis=-1)
        self._output_shape = y.shape[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the expected output for each row of `X`, shaped like the fitted `y`."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        y = self.model_.simulate(u=X) if self.model_ else X @ self.coef_[0].T + self.intercept_[0]
        return y.reshape(len(X), *self._output_shape)

    def modes(self, X: Any, y: Any) -> np.ndarray:
        """Return each row's likeliest mode after seeing its output, (n_samples,)."""
        check_is_fitted(self)
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, reset=False)
        return self.model_.modes(self._rows(X, y)) if self.model_ else np.zeros(len(X), int)

    def _rows(self, X: np.ndarray, y: np.ndarray) -> Dataset:
        table: Any = X
        if hasattr(self, "feature_names_in_"):
            import pandas as pd

            table = pd.DataFrame(X, columns=self.feature_names_in_)
        return regression(table, y, intercept=self.fit_intercept)
