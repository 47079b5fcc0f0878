"""A model as pictures, as tables, and in other libraries. The work is imported on first use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxswitch.data import Dataset
from jaxswitch.model.forecasts import Forecasts
from jaxswitch.parts import summary

if TYPE_CHECKING:
    import control
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Views(Forecasts):
    """Ways to look at a model.

    In each plot, `output` is the name or number of the output to show. A plot draws on `ax`, or
    else on a new pyplot figure, and returns the axes.
    """

    def plot(
        self, data: Dataset | None = None, *, output: int | str = 0, figure: Figure | None = None
    ) -> Figure:
        """Draw the modes, the free run, the residuals, and the lines or regions on one page.

        Args:
            data: The rows to show.
            output: The name or number of the output to show.
            figure: An empty figure, which is resized and filled; by default a new pyplot one.

        Returns:
            The figure.
        """
        from jaxswitch import plots

        return plots.plot_overview(plots.Subject.of(self, data, output), figure)

    def plot_modes(
        self, data: Dataset | None = None, *, output: int | str = 0, ax: Axes | None = None
    ) -> Axes:
        """Draw the output coloured by likeliest mode, above a strip of the modes along time."""
        from jaxswitch import plots

        return plots.plot_modes(plots.Subject.of(self, data, output), ax)

    def plot_fit(
        self,
        data: Dataset | None = None,
        *,
        regressor: int | str | None = None,
        output: int | str = 0,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw each mode's line and rows against one regressor.

        Any other regressors' terms are taken out of each row, by its likeliest mode. The default
        `regressor` is the one on which the modes differ most.
        """
        from jaxswitch import plots

        return plots.plot_fit(plots.Subject.of(self, data, output), regressor, ax)

    def plot_regions(
        self,
        data: Dataset | None = None,
        *,
        regressors: Sequence[int | str] | None = None,
        output: int | str = 0,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw a piecewise model's rows by mode, against two regressors or one and the output.

        The regions are shaded if they depend on no other regressors. By default the axes are the
        regressors that matter most or, where more than two decide among up to three modes, the
        differences of the modes' scores.

        Raises:
            ValueError: If the model is not piecewise.
        """
        from jaxswitch import plots

        return plots.plot_regions(plots.Subject.of(self, data, output), regressors, ax)

    def plot_simulation(
        self, data: Dataset | None = None, *, output: int | str = 0, ax: Axes | None = None
    ) -> Axes:
        """Draw the measured output and the free run, with its BFR or where it diverges."""
        from jaxswitch import plots

        return plots.plot_simulation(plots.Subject.of(self, data, output), ax)

    def plot_residuals(
        self, data: Dataset | None = None, *, output: int | str = 0, ax: Axes | None = None
    ) -> Axes:
        """Draw the error of each row's likeliest mode along time."""
        from jaxswitch import plots

        return plots.plot_residuals(plots.Subject.of(self, data, output), ax)

    def plot_autocorrelation(
        self, data: Dataset | None = None, *, output: int | str = 0, ax: Axes | None = None
    ) -> Axes:
        """Draw the residual autocorrelation that `validate` reports, with its 95% band."""
        from jaxswitch import plots

        return plots.plot_autocorrelation(plots.Subject.of(self, data, output), ax)

    def to_pandas(self) -> pd.DataFrame:
        """Return the parameters, with a column for each mode and a row for each regressor.

        With several outputs, the rows are indexed by output and regressor.
        """
        import pandas as pd

        names = [list(self.layout.outputs), list(self.layout.regressors)]
        index = pd.MultiIndex.from_product(names, names=["output", "regressor"])
        return pd.DataFrame(
            self.coefficients.reshape(self.n_modes, -1).T.copy(),
            index if len(self.layout.outputs) > 1 else index.droplevel("output"),
            pd.RangeIndex(self.n_modes, name="mode"),
        )

    def to_control(self, dt: float = 1.0) -> list[control.StateSpace]:
        """Return each mode as a discrete-time python-control system. Needs the `control` extra.

        The inputs are the model's and then, if it has an intercept, "offset", to be held at 1.
        The states are the past outputs and inputs, named like "y[t-1]". They mean the same in
        every mode, so a state carries over a switch.

        Args:
            dt: The sample time.

        Raises:
            ValueError: If `dt` is not positive, or the delays make more than 2048 states.
        """
        from jaxswitch.dynamics.control import to_control

        return to_control(self, dt)

    def _repr_html_(self) -> str:
        from jaxswitch import markup

        return markup.page(summary.title(self), [summary.cells(self)], summary.remarks(self))
