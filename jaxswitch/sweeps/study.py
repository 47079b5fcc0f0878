"""`sweep` and `read_sweep`."""

from __future__ import annotations

import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxswitch.checks import whole_number
from jaxswitch.sweeps.calls import Outcome, Slot, run_here, run_on
from jaxswitch.sweeps.fingerprint import Fingerprint, fingerprint
from jaxswitch.sweeps.folder import Record, Series, open_for_reading, open_for_writing
from jaxswitch.sweeps.grid import Point, grid_points, trial_seed
from jaxswitch.sweeps.table import in_order, tabulate
from jaxswitch.sweeps.values import decode, digest
from jaxswitch.text import printable

if TYPE_CHECKING:
    import pandas as pd


def sweep(
    trial: Callable[..., Mapping[str, Any]],
    grid: Mapping[str, Iterable[Any]],
    *,
    trials: int,
    out: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    seed: int = 0,
    accept_changes: bool = False,
    in_flight: int = 256,
    progress: bool = True,
) -> pd.DataFrame:
    """Call `trial(seed, **point)` `trials` times at each point of a grid.

    A trial's seed depends only on the sweep's seed, the point and the trial's number, so the
    table does not depend on the executor, or on how often the sweep was stopped and resumed.

    Args:
        trial: Takes an int seed below 2**31 and a keyword for each key of `grid`. Returns a
            dict of numbers, strings, None, arrays, or lists, tuples and dicts of these.
        grid: A list of values for each keyword; the points are their product. Values may be
            what a trial may return, dataclasses such as losses, functions, enums or paths.
        trials: The number of trials at each point.
        out: A folder where each trial is stored as it ends. Those already there are not run
            again, unless they failed.
        executor: Where the trials run: any `concurrent.futures.Executor`, such as Dask's
            `client.get_executor()`. It is left open. None runs them one by one in this process.
        seed: The sweep's seed, at least 0.
        accept_changes: Keep the trials in `out` although `trial` has changed since, as after a
            fix that alters no finished result. The folder remembers the decision.
        in_flight: The most trials that the executor holds at once. Raise it for a cluster of
            more workers than that.
        progress: Whether to show a progress bar once the sweep has run for a second.

    Returns:
        A row for each call, in the grid's order. The columns are the grid's keys, "trial",
        "seed", the results, and "exception", which is None unless the trial failed.

    Raises:
        TypeError: If an argument has the wrong type, or `trial` does not take the grid's keys.
        ValueError: If an argument is out of range, or `out` holds finished trials of another
            function or seed.
        OSError: If `out` cannot be opened. A write that fails later only warns.

    Warns:
        RuntimeWarning: If trials failed, could not be stored, or were found damaged.
    """
    from tqdm import tqdm

    trials, seed = whole_number("trials", trials, 1), whole_number("seed", seed)
    in_flight = whole_number("in_flight", in_flight, 1)
    points = grid_points(grid, trials)
    _check_trial(trial, points[0])
    # Dask's Client has a `submit`, but its futures are of another kind.
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            "executor must be a concurrent.futures.Executor (for Dask, client.get_executor()), "
            f"got {type(executor).__name__}"
        )
    if accept_changes and out is None:
        raise ValueError("accept_changes=True needs `out`: there are no stored trials to accept")

    slots = [Slot(p, n, trial_seed(seed, p.key, n)) for p in points for n in range(trials)]
    ledger = _Ledger()
    if out is not None:
        parts = _fingerprint(trial, points)
        ledger = _Ledger(*open_for_writing(Path(out).absolute(), seed, parts, accept_changes))
    # Trial by trial across the points, so that a sweep cut short covers the whole grid.
    missing = sorted((slot for slot in slots if slot not in ledger), key=lambda s: s.number)

    with tqdm(
        total=len(slots),
        initial=len(slots) - len(missing),
        unit="trial",
        delay=1,
        mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30,
        disable=not progress,
    ) as bar:

        def finish(slot: Slot, outcome: Outcome) -> None:
            ledger.add(slot, outcome)
            if "exception" in outcome:
                bar.set_postfix(failed=ledger.n_failed, refresh=False)
            bar.update()

        try:
            if executor is None:
                run_here(trial, missing, finish)
            else:
                run_on(executor, trial, missing, finish, in_flight)
        finally:
            if out is not None and missing:
                ledger.store(Series.note_state, parts, _fingerprint(trial, points))

    records = [ledger[slot] for slot in slots]
    _report_failures(records)
    return tabulate([slot.point.values for slot in slots], records)


def read_sweep(out: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a sweep's folder without running or writing anything, even while the sweep runs.

    Args:
        out: The folder that `sweep` was given.

    Returns:
        The table of `sweep` for every stored trial, sorted by point and trial. A grid value
        that is an object appears as its label, such as "Huber(delta=1.0)".

    Raises:
        FileNotFoundError: If there is no such folder.
        ValueError: If it holds no sweep, a newer format, or sweeps that do not belong together.

    Warns:
        RuntimeWarning: If damaged files were left out.
    """
    records = in_order(open_for_reading(Path(out)))
    points = [{name: decode(v) for name, v in record["point"].items()} for record in records]
    return tabulate(points, records)


class _Ledger:
    """The outcomes so far: in memory, and on disk as far as the disk allows."""

    def __init__(self, series: Series | None = None, stored: Iterable[Record] = ()) -> None:
        self.series = series
        self.records = {(digest(r["point"]), r["seed"]): r for r in stored if "result" in r}
        self.n_failed = 0
        self.warned = False

    def __contains__(self, slot: Slot) -> bool:
        return (slot.point.key, slot.seed) in self.records

    def __getitem__(self, slot: Slot) -> Record:
        return self.records[slot.point.key, slot.seed]

    def add(self, slot: Slot, outcome: Outcome) -> None:
        record = {"point": slot.point.stored, "trial": slot.number, "seed": slot.seed, **outcome}
        self.records[slot.point.key, slot.seed] = record
        self.n_failed += "exception" in outcome
        self.store(Series.save, record)

    def store(self, write: Callable[..., None], *arguments: Any) -> None:
        try:
            if self.series is not None:
                write(self.series, *arguments)
        except OSError as error:
            if not self.warned:
                self.warned = True
                warnings.warn(
                    f"the sweep cannot store its trials ({error}). It goes on and returns the "
                    "whole table; a rerun repeats the trials that were not stored",
                    RuntimeWarning,
                    stacklevel=2,
                )


def _fingerprint(trial: Callable[..., Any], points: list[Point]) -> Fingerprint:
    # A point names a function or a dataclass without its code, which may be edited too.
    objects = {}
    for point in points:
        for name, stored in point.stored.items():
            match stored:
                case {"object": [label, key]}:
                    objects[f"grid[{name!r}] = {label} ({key[:8]})"] = point.values[name]
                case dict() | list():
                    objects[f"grid[{name!r}] = {digest(stored)}"] = point.values[name]
    return fingerprint(trial, objects)


def _check_trial(trial: Callable[..., Any], point: Point) -> None:
    if not callable(trial):
        raise TypeError(f"trial must be a function, got {type(trial).__name__}")
    try:
        inspect.signature(trial, follow_wrapped=False).bind(0, **point.values)
    except TypeError as error:
        keywords = "".join(f", {name}=…" for name in point.values)
        raise TypeError(
            f"trial cannot be called as {f'trial(seed{keywords})'!r}: {error}"
        ) from None
    except ValueError:  # A compiled function may have no signature.
        return


def _report_failures(records: list[Record]) -> None:
    if failed := [record for record in records if "exception" in record]:
        first = failed[0]
        point = {name: decode(value) for name, value in first["point"].items()}
        trace = "\n".join(map(printable, first["traceback"].splitlines()))
        warnings.warn(
            f"{len(failed)} of {len(records)} trials failed; see the column 'exception'. The "
            f"first was trial {first['trial']} at {point}, with seed {first['seed']}:\n{trace}",
            RuntimeWarning,
            stacklevel=3,
        )
