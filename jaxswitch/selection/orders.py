"""Choose the orders and the delay of a switched ARX model over a grid."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from jaxswitch.checks import whole_number
from jaxswitch.data import Dataset, arx
from jaxswitch.engine.placement import Placement
from jaxswitch.estimators.estimate import Settings
from jaxswitch.fitting import FitWarning
from jaxswitch.fitting.arguments import MAX_MODES
from jaxswitch.fitting.assembly import fit_batch
from jaxswitch.model import Model
from jaxswitch.selection.counts import as_mixture, posed
from jaxswitch.selection.likelihood import LEAST_GAIN
from jaxswitch.selection.modes import select_each
from jaxswitch.selection.request import Request
from jaxswitch.selection.result import Selection
from jaxswitch.switching import Markov

MAX_CANDIDATES = 1000
_MANY_OUTLIERS = 0.01


def select_orders(
    y: Any,
    u: Any = None,
    *,
    na: Any = (1, 2, 3),
    nb: Any = None,
    nk: Any = 1,
    intercept: bool = True,
    n_modes: int | None = None,
    max_modes: int | None = None,
    criterion: str = "auto",
    progress: bool | None = None,
    devices: Sequence[Any] | None = None,
    **options: Any,
) -> Selection:
    """Choose `na`, `nb` and `nk`, and the number of modes with them unless it is given.

    Every candidate is scored on the same rows: those that all of them can use. The winner is then
    fitted to all the rows that it can use. If its modes persist and `switching` is not given,
    `"auto"` compares the candidates again under a Markov law.

    Args:
        y: The outputs, as for `arx`.
        u: The inputs, as for `arx`, or None.
        na: The values to try: a number, or a list or range of them. An entry that is itself a list
            gives one order for each channel.
        nb: Likewise. The default is 1 to 3 with inputs, and 0 without.
        nk: Likewise.
        intercept: Whether to add the constant 1 as the last regressor.
        n_modes: The number of modes, if it is known.
        max_modes: The largest count to try if it is not; 6 by default.
        criterion: `"auto"`, `"bic"` or `"holdout"`, as for `select_modes`.
        progress: Whether to show a progress bar. None shows one if the run proves long.
        devices: JAX devices to share the candidates between.
        **options: Any keyword of `fit` but `start` and `bounds`.

    Returns:
        A `Selection` with one entry for each point of the grid, each at its own best count.
        `orders` names the winner.

    Raises:
        ValueError: If the grid is empty or has over 1000 points, if a candidate cannot be built or
            fitted, or as `select_modes` does.
        TypeError: If an argument is of the wrong kind.

    Warns:
        FitWarning: If the winner has the largest `na` or `nb` tried, if a Markov law decided, or
            as `select_modes` does.
    """
    if criterion == "srm":
        raise ValueError("criterion='srm' counts modes only; use 'auto', 'bic' or 'holdout'")
    if n_modes is not None and max_modes is not None:
        raise ValueError("give n_modes or max_modes, not both")
    most = (
        (6 if max_modes is None else max_modes)
        if n_modes is None
        else whole_number("n_modes", n_modes, 1, MAX_MODES)
    )
    request = Request.checked(most, criterion, progress, **options)
    request = replace(request, models=False, fixed=n_modes is not None)
    if nb is None:
        nb = 0 if u is None else (1, 2, 3)
    axes = {"na": _values("na", na), "nb": _values("nb", nb), "nk": _values("nk", nk)}
    if (size := np.prod([len(each) for each in axes.values()])) > MAX_CANDIDATES:
        raise ValueError(f"na, nb and nk make {size} candidates; the limit is {MAX_CANDIDATES}")

    def build(point: tuple[Any, ...]) -> Dataset:
        return arx(y, u, na=point[0], nb=point[1], nk=point[2], intercept=intercept)

    # Without inputs the delay means nothing, and so points may repeat.
    built = {data.layout.orders: data for data in map(build, itertools.product(*axes.values()))}
    grid, datasets = tuple(orders for orders in built if orders), list(built.values())
    common = _on_common_rows(datasets, request, devices)

    def compare(asked: Request) -> tuple[list[Selection], int]:
        selections = select_each(asked, common, devices)
        for orders, each in zip(grid, selections, strict=True):
            if not each:
                raise type(each.error)(f"with {orders}: {each.error}")
        if criterion == "holdout":
            selections = list(map(_with_price_on_lags, selections, common))
        return selections, int(_chosen(selections, "scores").argmin())

    def fitted(data: Dataset, settings: Settings, n_modes: int) -> Model:
        placement = Placement.choose(data.columns, devices)
        return fit_batch([data], replace(settings, n_modes=n_modes), placement)[0]

    (selections, best), remarks = compare(request), []
    mixture, automatic = as_mixture(request.settings), criterion == "auto"
    if automatic:
        # Outliers scatter about a plain linear fit, which gains by lags that no mode needs.
        stray = fitted(common[best], mixture, selections[best].n_modes).outliers(common[best])
        if stray.mean() > _MANY_OUTLIERS:
            kept = _clear_of(stray, common[best], max(max(each.na) for each in grid))
            common = [data.take(kept) for data in common]
            selections, best = compare(request)
    chains, winner = replace(mixture, switching=Markov.name), selections[best]
    unknown = automatic and "switching" not in options and winner.n_modes > 1
    if unknown and _persists(winner, fitted(common[best], chains, winner.n_modes)):
        selections, best = compare(replace(request, settings=chains))
        remarks.append(
            "the modes persist, which makes needless lags look useful under arbitrary switching, "
            "so the orders were compared with switching='markov'; use that for the model too"
        )
    model = fitted(datasets[best], request.settings, selections[best].n_modes)
    edges = [
        f"{name} is the largest that was tried, and a larger one may be better"
        for name in ("na", "nb")
        if min(sizes := [sum(getattr(each, name)) for each in grid]) < sizes[best] == max(sizes)
    ]
    notes = (*remarks, *edges, *selections[best].notes, *model.report.notes)
    for note in notes:
        warnings.warn(note, FitWarning, stacklevel=2)
    counts, error, penalty, scores = (
        _chosen(selections, name) for name in ("counts", "error", "penalty", "scores")
    )
    return Selection(
        criterion, counts, error, penalty, scores, ("",) * len(grid), model, notes, grid
    )


def _chosen(selections: Sequence[Selection], name: str) -> np.ndarray:
    """One column of the table: each candidate's entry at its own best count."""
    return np.array([getattr(each, name)[each.best] for each in selections])


def _with_price_on_lags(selection: Selection, data: Dataset) -> Selection:
    """Held-out scores are level past the true orders, so each coefficient must gain a nat."""
    price = selection.n_modes * data.n_outputs * data.n_regressors / data.n_rows
    return replace(selection, penalty=selection.penalty + price, scores=selection.scores + price)


def _clear_of(outliers: np.ndarray, data: Dataset, lags: int) -> np.ndarray:
    """Which rows are no outlier and, if that leaves half of them, have none among their lags."""
    key = _keys(data)
    clear = ~np.isin(key, key[outliers, None] + np.arange(lags + 1))
    return clear if clear.mean() > 0.5 else ~outliers


def _persists(winner: Selection, chain: Model) -> bool:
    """Whether a Markov law beats the winner's arbitrary switching by BIC's price.

    Older samples then hint at the mode, so a mixture of independent rows gains by more lags. The
    winner's own modes cannot tell: they are often false ones, which do not persist.
    """
    n_rows = chain.report.n_rows
    gain = chain.log_likelihood + winner.error[winner.best] * n_rows
    price = (winner.n_modes - 1) ** 2 * np.log(n_rows) / 2 + LEAST_GAIN * n_rows
    return bool(gain > price)


def _values(name: str, given: Any) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(given, Iterable):
        return [given]
    values = list(itertools.islice(given, MAX_CANDIDATES + 1))
    if not values:
        raise ValueError(f"{name} holds no value to try")
    return values


def _keys(data: Dataset) -> np.ndarray:
    """Name each row by its record and its place in it, so that the next sample has the next key."""
    return data.record << 40 | data.position


def _on_common_rows(datasets: Sequence[Dataset], request: Request, devices: Any) -> list[Dataset]:
    """Keep the rows that no candidate loses to its lags or to gaps, or sets aside."""
    keys = [_keys(data) for data in datasets]
    usable = []
    for data, key in zip(datasets, keys, strict=True):
        problem = posed(data, request.settings_for(data), Placement.choose(data.columns, devices))
        usable.append(key if problem.counted is None else key[problem.counted])
    common = reduce(lambda a, b: np.intersect1d(a, b, assume_unique=True), usable)
    if not len(common):
        raise ValueError("no row is usable by all the candidates: try a smaller grid")
    return [
        data.take(np.searchsorted(key, common)) for data, key in zip(datasets, keys, strict=True)
    ]
