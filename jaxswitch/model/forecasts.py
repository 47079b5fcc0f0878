"""What a model says of outputs that it has not seen. The work is imported on first use."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.dynamics import linear
from jaxswitch.parts import Parts, Reading
from jaxswitch.parts.sentinels import answerable

if TYPE_CHECKING:
    from jaxswitch.validation import Validation


class Forecasts(Parts):
    """A model's predictions and free runs, and how well they hold."""

    def predict(self, data: Dataset | None = None, *, modes: Any = None) -> np.ndarray:
        """Predict each output one step ahead, without seeing it.

        A piecewise model uses the mode of the row's region. The other laws weigh the modes by
        their probabilities given the earlier rows.

        Args:
            data: From `arx` or `regression`, with the model's columns and orders.
            modes: One mode, or one for each row, to use in place of the switching law.

        Returns:
            The predictions, shaped like `data.y`.

        Raises:
            ValueError: If `data` or `modes` does not suit the model.

        Warns:
            RuntimeWarning: If some rows' regressors hold a sentinel. Those rows are NaN.
        """
        from jaxswitch.dynamics.prediction import predict

        data = self.rows(data)
        outputs = predict(Reading(self, data), modes)
        outputs[~answerable(data, self.report.set_aside)] = np.nan
        return self._like_y(outputs)

    def simulate(
        self,
        data: Dataset | None = None,
        *,
        u: Any = None,
        y0: Any = None,
        u0: Any = None,
        steps: int | None = None,
        modes: Any = None,
        paths: int | None = None,
        seed: int = 0,
    ) -> np.ndarray:
        """Run the model free, feeding it its own outputs.

        Give either `data`, or inputs `u` and a history. Where the law cannot know the next mode,
        the result is the exact expected output.

        Args:
            data: Rows to follow. The run starts anew from the measured outputs at the start of
                each record and after each gap, and reads no other output.
            u: The inputs to come, (steps,) or (steps, inputs); for a regression, its `X`.
                Named pandas columns are matched by name.
            y0: The outputs before the first step, oldest first, or one number for a constant
                history. With neither `y0` nor `u0`, the run starts from zeros.
            u0: The inputs before the first step, likewise.
            steps: How many steps to take, for a model without inputs.
            modes: One mode, or one for each row, to use in place of the switching law.
            paths: How many random paths to draw, each with its own modes and noise (but no
                outliers), in place of the expected output.
            seed: Chooses the paths.

        Returns:
            The outputs, (rows,) or (rows, n_outputs), after a first axis of `paths` if given.

        Raises:
            ValueError: If an argument does not suit the model, or the paths pass 2²⁸ values.

        Warns:
            DivergenceWarning: If the run blows up, with the row where that began. Values past the
                range of float64 are NaN.
            RuntimeWarning: If the run would read a sentinel in `data`. It is NaN there, and starts
                anew as after a gap.
        """
        from jaxswitch.dynamics import divergence, simulation
        from jaxswitch.dynamics.prediction import check_modes
        from jaxswitch.dynamics.scenario import scenario

        if all(each is None for each in (u, y0, u0, steps)):
            data = self.rows(data)
            known = answerable(data, self.report.set_aside, sum(linear.lags(self.layout)))
        elif data is None:
            data = scenario(self.layout, u, y0, u0, steps)
            known = np.ones(len(data), bool)
        else:
            raise ValueError("give either data, or u, y0, u0 and steps; not both")
        if not known.all():
            modes = None if modes is None else check_modes(modes, self.n_modes, len(data))[known]
            data = data.take(known)
        if paths is None:
            outputs = simulation.simulate(self, data, modes)
        else:
            outputs = simulation.sample(self, data, modes, paths, seed)
        if found := divergence.find_divergence(outputs, self.coefficients, self.noise.level, data):
            found = replace(found, row=int(np.flatnonzero(known)[found.row]))
            warnings.warn(str(found), divergence.DivergenceWarning, stacklevel=2)
        if not known.all():
            outputs = outputs.take(known.cumsum() - 1, axis=-2)
            outputs[..., ~known, :] = np.nan
        return self._like_y(outputs)

    def validate(self, data: Dataset | None = None, *, max_lag: int = 20) -> Validation:
        """Judge the model on held-out data, beside a linear model and the last value.

        Args:
            data: Rows that the model was not fitted to. Left out, it is the fitted rows, and the
                report says so.
            max_lag: How far to follow the residuals' autocorrelation, at most 1000 rows.

        Returns:
            The report. Print it, or read its attributes. A free run that diverges is reported
            there, with no warning.

        Raises:
            ValueError: If the data's columns or orders are not the model's.
        """
        from jaxswitch.validation import validate

        return validate(self, self.rows(data), max_lag)

    def poles(self) -> np.ndarray:
        """Return each mode's poles by falling magnitude; complex, (n_modes, sum(na)).

        The poles at zero that only delay the inputs are left out.
        """
        return linear.poles(self.coefficients, linear.lags(self.layout))

    def static_gains(self) -> np.ndarray:
        """Return how far each mode's output settles for a unit step in each input.

        The shape is (n_modes, n_inputs), or (n_modes, n_outputs, n_inputs). A mode with a pole at
        1 has `inf`. An unstable mode has its transfer function at z = 1, but never settles there.
        """
        return self._per_output(linear.static_gains(self.coefficients, self.layout))

    def mean_square_radius(self) -> float:
        """Return the factor by which a disturbance's mean square grows each step, in the long run.

        Below 1, the switched system is mean-square stable under its fitted law. Stable modes are
        neither needed nor enough for that.

        Raises:
            ValueError: For a piecewise model, whose modes are not random, or if
                n_modes × sum(na)² passes 16 384.
        """
        from jaxswitch.dynamics.stability import mean_square_radius

        return mean_square_radius(self)

    def _like_y(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[..., 0] if len(self.layout.outputs) == 1 else outputs
