"""Choose the number of modes of one data set, or of many."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.estimators.estimate import Settings
from jaxswitch.fitting import Failure, FitWarning
from jaxswitch.fitting.many import map_batches, warn_by_index
from jaxswitch.selection.holdout import by_holdout
from jaxswitch.selection.likelihood import by_penalty
from jaxswitch.selection.request import Request
from jaxswitch.selection.result import Selection
from jaxswitch.text import counted


def select_modes(
    data: Dataset,
    max_modes: int = 10,
    *,
    criterion: str = "auto",
    progress: bool | None = None,
    devices: Sequence[Any] | None = None,
    **options: Any,
) -> Selection:
    """Choose the number of modes from the data, and fit that many.

    Args:
        data: From `arx` or `regression`.
        max_modes: The largest count to try. Fewer are tried if the rows cannot support it.
        criterion: `"auto"` is BIC among the fits whose modes are all real, and no mere bend, drift
            or cloud of outliers. `"bic"` is the textbook rule. `"holdout"` scores predictions of
            contiguous blocks. `"srm"` is the 2020 paper's J(C), which needs very long records.
        progress: Whether to show a progress bar. None shows one if the run proves long.
        devices: JAX devices to share the rows between.
        **options: Any keyword of `fit` but `start` and `bounds`. With `"srm"`, also `p`,
            `block_length`, `output_bound` and `radii`, as in `bounds.structural_risk`.

    Returns:
        The chosen count, its model, and every count's score.

    Raises:
        ValueError: If an option is unknown, a combination makes no sense, or rows are too few.
        TypeError: If an argument is of the wrong kind.

    Warns:
        FitWarning: If the largest count wins, if the penalty of `"srm"` swamps its error, or for
            any reason that `fit` would warn of the model.
    """
    request = Request.checked(max_modes, criterion, progress, **options)
    settings = request.settings_for(data)
    with request.progress.running(request.n_fits(settings)):
        (selection,) = select_batch(
            request, [data], settings, Placement.choose(data.columns, devices)
        )
    for note in selection.notes:
        warnings.warn(note, FitWarning, stacklevel=2)
    return selection


def select_modes_many(
    datasets: Iterable[Dataset],
    max_modes: int = 10,
    *,
    criterion: str = "auto",
    models: bool = True,
    progress: bool | None = None,
    devices: Sequence[Any] | None = None,
    **options: Any,
) -> list[Any]:
    """Choose the number of modes of each of many data sets, in batches as `fit_many` does.

    Args:
        datasets: From `arx` or `regression`. Their lengths and columns may differ.
        max_modes: The largest count to try.
        criterion: As for `select_modes`.
        models: Whether to make each winner's `Model`. A study of the counts is quicker without.
        progress: As for `select_modes`.
        devices: JAX devices to share the data sets between.
        **options: As for `select_modes`.

    Returns:
        A `Selection` for each data set, in order, or a `Failure` for one that could not be fitted.

    Warns:
        FitWarning: With the indices of data sets that failed, or whose choices need attention.
    """
    if isinstance(datasets, Dataset):
        raise TypeError("datasets must be a list of data sets, not a single one")
    request = replace(
        Request.checked(max_modes, criterion, progress, **options), models=bool(models)
    )
    results = select_each(request, list(datasets), devices)
    warn_by_index(results, lambda selection: selection.notes)
    return results


def select_each(request: Request, datasets: Sequence[Dataset], devices: Any) -> list[Any]:
    """Return a `Selection` or a `Failure` for each data set."""
    results: dict[int, Any] = {}
    groups: dict[int, list[int]] = defaultdict(list)
    total = 0
    for index, data in enumerate(datasets):
        try:
            settings = request.settings_for(data)
        except (TypeError, ValueError) as error:
            results[index] = Failure(index, error)
        else:
            groups[settings.n_modes].append(index)
            total += request.n_fits(settings)
    with request.progress.running(total):
        for most, group in groups.items():
            answers = map_batches(
                lambda *batch: select_batch(request, *batch),
                [datasets[index] for index in group],
                replace(request.settings, n_modes=most),
                devices,
            )
            for index, answer in zip(group, answers, strict=True):
                results[index] = answer or Failure(index, answer.error)
    return [results[index] for index in range(len(datasets))]


def select_batch(
    request: Request, datasets: Sequence[Dataset], settings: Settings, placement: Placement
) -> list[Selection]:
    """Apply the criterion to checked data sets of one shape, and note what is doubtful."""
    choose = by_holdout if request.criterion == "holdout" else by_penalty
    if request.criterion == "srm":  # The bounds are imported only for it.
        from jaxswitch.selection.structural import by_structural_risk

        choose = by_structural_risk
    selections = []
    for each in choose(request, datasets, settings, placement):
        notes = each.notes + (each.fitted.report.notes if each.fitted else ())
        if each.n_modes == settings.n_modes and not request.fixed:
            limit = (
                "max_modes" if each.n_modes == request.settings.n_modes else "all the rows allow"
            )
            notes = (f"{counted(each.n_modes, 'mode')} is {limit}, and there may be more", *notes)
        selections.append(replace(each, notes=notes))
    return selections
