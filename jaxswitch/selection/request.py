"""Check what a selection is asked, and refuse combinations that make no sense."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from jaxswitch.checks import one_of, whole_number
from jaxswitch.estimators.estimate import Settings
from jaxswitch.fitting.arguments import MAX_MODES, check_data, check_settings
from jaxswitch.losses import Squared
from jaxswitch.optimizers import Alternating
from jaxswitch.selection.flaws import fewest_rows
from jaxswitch.selection.progress import Progress

CRITERIA = ("auto", "bic", "holdout", "srm")
FOLDS = 3
_BOUND_OPTIONS = ("p", "block_length", "output_bound", "radii")


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `select_modes`, checked.

    Attributes:
        criterion: The criterion's name.
        settings: The options of `fit`, with the largest count as `n_modes`.
        progress: Counts the fits.
        bound: The options of `structural_risk` that were given.
        models: Whether to make a model of each winner.
        fixed: Whether the largest count is the user's own, and only its score is wanted.
    """

    criterion: str
    settings: Settings
    progress: Progress
    bound: dict[str, Any] = field(default_factory=dict)
    models: bool = True
    fixed: bool = False

    @classmethod
    def checked(cls, max_modes: Any, criterion: Any, progress: Any, **options: Any) -> Request:
        """Check all that can be checked without the data."""
        max_modes = whole_number("max_modes", max_modes, 1, MAX_MODES)
        one_of("criterion", criterion, CRITERIA)
        given = {name: options.pop(name, None) for name in _BOUND_OPTIONS}
        bound = {name: value for name, value in given.items() if value is not None}
        for name in ("start", "bounds"):
            if options.get(name) is not None:
                raise ValueError(f"{name} belongs to one number of modes: pass it to fit")
        if criterion == "srm":
            settings = check_settings(max_modes, **_for_k_linreg(options))
            _check_structural(settings, bound)
        elif bound:
            raise ValueError(f"{next(iter(bound))} is for criterion='srm', not {criterion!r}")
        else:
            settings = check_settings(max_modes, **options)
        return cls(criterion, settings, Progress(progress), bound)

    def settings_for(self, data: Any) -> Settings:
        """Check the data, and lower the largest count to what its rows can support."""
        data = check_data(data, replace(self.settings, n_modes=1))
        rows = data.n_rows
        if self.criterion == "srm" and data.n_outputs > 1:
            raise ValueError(f"criterion='srm' takes one output, and data has {data.n_outputs}")
        if self.criterion == "holdout":
            if rows < (least := FOLDS * (data.n_regressors + 1)):
                raise ValueError(
                    f"too few rows: data has {rows}, and criterion='holdout' needs at least {least}"
                )
            rows = rows * (FOLDS - 1) // FOLDS
        most = self.settings.n_modes
        if not self.fixed:
            most = max(min(most, rows // fewest_rows(data)), 1)
        settings = replace(self.settings, n_modes=most)
        check_data(data, settings)
        return settings

    def n_fits(self, settings: Settings) -> int:
        """How many fits one data set takes."""
        return settings.n_modes * (FOLDS if self.criterion == "holdout" else 1)


def _for_k_linreg(options: dict[str, Any]) -> dict[str, Any]:
    for name, only in (("estimator", "me"), ("switching", "arbitrary")):
        if options.get(name, only) != only:
            raise ValueError(
                f"criterion='srm' is defined for {name}={only!r}, not {options[name]!r:.60}"
            )
    return options | {"estimator": "me"}


def _check_structural(settings: Settings, bound: dict[str, Any]) -> None:
    from jaxswitch.bounds.arguments import checked_output_bound, checked_radii

    if not isinstance(settings.loss, Squared) or not isinstance(settings.optimizer, Alternating):
        raise ValueError(
            "criterion='srm' fits by K-LinReg, so it takes no other loss or optimizer; "
            "p sets the power of the error that it scores"
        )
    whole_number("p", bound.get("p", 1), 1, 2)
    whole_number("block_length", bound.get("block_length", 1), 1)
    checked_output_bound(bound.get("output_bound", 1.0))
    checked_radii(bound.get("radii"))
