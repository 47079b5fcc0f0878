"""Fit many data sets in one call."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from jaxswitch.cores import on_all_cores
from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import sample_size
from jaxswitch.engine.rows import BLOCK
from jaxswitch.estimators.estimate import Settings
from jaxswitch.fitting.arguments import check_data, check_settings
from jaxswitch.fitting.assembly import FitWarning, fit_batch

_LARGEST_BATCH, _CPU_BATCH = 128, 25
_SHORT = 4 * BLOCK
_SHOWN = 5

Work = Callable[[Sequence[Dataset], Settings, Placement], Sequence[Any]]


@dataclass(frozen=True)
class Failure:
    """Stands in `fit_many`'s list for a data set that could not be fitted. It is falsy.

    Attributes:
        index: The data set's place in the list.
        error: What `fit` would have raised.
    """

    index: int
    error: Exception

    def __bool__(self) -> bool:
        return False

    def __str__(self) -> str:
        return f"data set {self.index} could not be fitted: {self.error}"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name if name.startswith("_") else f"there is no {name}: {self}")


def fit_many(
    datasets: Iterable[Dataset],
    n_modes: int,
    *,
    devices: Sequence[Any] | None = None,
    **options: Any,
) -> list[Any]:
    """Fit each of many data sets, with the answers that `fit` would give one by one.

    Data sets of like size run as one batched program, cut to fit the device's memory. On a CPU,
    short ones go 25 at a time and long ones singly, on all cores.

    Args:
        datasets: From `arx` or `regression`. Their lengths and columns may differ.
        n_modes: The number of modes.
        devices: JAX devices to share the data sets between.
        **options: Any other keyword of `fit`.

    Returns:
        A `Model` for each data set, in order, or a `Failure` for one that could not be fitted.

    Warns:
        FitWarning: With the indices of data sets that failed, or whose fits need attention.
    """
    settings = check_settings(n_modes, **options)
    results = map_batches(fit_batch, datasets, settings, devices)
    warn_by_index(results, lambda model: model.report.notes)
    return results


def map_batches(
    work: Work, datasets: Iterable[Dataset], settings: Settings, devices: Sequence[Any] | None
) -> list[Any]:
    """Apply `work` to batches of like data sets, and return a result or a `Failure` for each."""
    if isinstance(datasets, Dataset):
        raise TypeError("datasets must be a list of data sets, not a single one")
    results: dict[int, Any] = {}
    groups: dict[tuple[Any, ...], dict[int, Dataset]] = defaultdict(dict)
    for index, data in enumerate(datasets):
        try:
            data = check_data(data, settings)
        except (TypeError, ValueError) as error:
            results[index] = Failure(index, error)
            continue
        placement = Placement.choose(data.columns, devices)
        size = placement.alone().n_blocks(data.n_rows) * placement.block(data.n_rows)
        groups[placement, size, data.n_regressors, data.n_outputs][index] = data

    for (placement, *shape), group in groups.items():
        kind = (*shape, settings.n_modes, settings.estimator, settings.switching, settings.robust)
        run = partial(_run, work, settings, placement)
        batches = list(_batches(group, settings, placement))
        for answers in map(run, batches) if placement.wide else on_all_cores(run, batches, kind):
            results |= answers
    return [results[index] for index in range(len(results))]


def _batches(
    group: dict[int, Dataset], settings: Settings, placement: Placement
) -> Iterator[list[tuple[int, Dataset]]]:
    """Cut data sets of one shape into batches that fit in memory."""
    data = next(iter(group.values()))
    # On a CPU, batching saves only the host's work for each call, and costs a compilation.
    size = _CPU_BATCH if data.n_rows <= _SHORT and 2 * len(group) > _CPU_BATCH else 1
    if placement.wide:
        starts = max(settings.restarts or 0, 16 + 2 * settings.n_modes)
        rows = max(
            placement.alone().n_blocks(data.n_rows) * BLOCK,
            starts * sample_size(data, settings.n_modes),
        )
        values = rows * (settings.n_modes * data.n_outputs + 2) * (data.n_regressors + 8)
        size = min(max(placement.memory_budget() // (8 * values), 1), _LARGEST_BATCH)
        size = math.ceil(len(group) / math.ceil(len(group) / size))
    size += -size % len(placement.devices) if size > 1 else 0
    items = list(group.items())
    for start in range(0, len(items), size):
        # A last batch that is short repeats a data set, so as to reuse the compiled program.
        yield (items[start : start + size] + items[-1:] * size)[:size]


def _run(
    work: Work, settings: Settings, placement: Placement, batch: list[tuple[int, Dataset]]
) -> dict[int, Any]:
    indices, datasets = zip(*batch, strict=True)
    try:
        return dict(zip(indices, work(datasets, settings, placement), strict=True))
    except ValueError as error:
        if len(batch) == 1:
            return {index: Failure(index, error) for index in indices}
        alone = partial(_run, work, settings, placement.alone())
        return {index: alone([(index, data)])[index] for index, data in dict(batch).items()}


def warn_by_index(results: list[Any], notes_of: Callable[[Any], Sequence[str]]) -> None:
    """Issue one warning for the failures in a list of results, and one for the others' notes."""
    failures = [str(each) for each in results if isinstance(each, Failure)]
    doubts = [
        f"data set {index}: {note}"
        for index, each in enumerate(results)
        if not isinstance(each, Failure)
        for note in notes_of(each)
    ]
    for messages in filter(None, (failures, doubts)):
        more = [f"and {len(messages) - _SHOWN} more"] if len(messages) > _SHOWN else []
        warnings.warn("\n".join(messages[:_SHOWN] + more), FitWarning, stacklevel=3)
