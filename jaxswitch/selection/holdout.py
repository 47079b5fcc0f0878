"""The criterion "holdout": the likelihood of rows that a fit has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxswitch.data import Dataset
from jaxswitch.engine.placement import Placement
from jaxswitch.estimators.estimate import Settings
from jaxswitch.fitting.assembly import fit_batch
from jaxswitch.selection.counts import fit_counts, posed
from jaxswitch.selection.likelihood import LEAST_GAIN
from jaxswitch.selection.request import FOLDS, Request
from jaxswitch.selection.result import Selection

# Held-out scores are level past the true count, so a mode must gain this many nats to break a tie.
_TIE = 2.0
_BLOCKS = 4 * FOLDS


def by_holdout(
    request: Request, datasets: Sequence[Dataset], settings: Settings, placement: Placement
) -> list[Selection]:
    """Choose by the predictive likelihood of contiguous blocks, each held out in its turn."""
    placement = placement if len(datasets) == 1 else placement.alone()
    return [_cross_validate(request, data, settings, placement) for data in datasets]


def _cross_validate(
    request: Request, data: Dataset, settings: Settings, placement: Placement
) -> Selection:
    counted = posed(data, settings, placement).counted
    rows = np.arange(data.n_rows) if counted is None else np.flatnonzero(counted)
    # Each fold is spread over the record, so that a mode which lasts a while is not all in one.
    fold = np.arange(len(rows)) * min(_BLOCKS, len(rows)) // len(rows) % FOLDS
    losses = []
    for held in range(FOLDS):
        training, test = data.take(rows[fold != held]), data.take(rows[fold == held])
        (fits,) = fit_counts(request, [training], settings, placement)
        losses.append([-each.log_likelihood(test) for each in fits.candidates])
    error = np.array([sum(each) for each in zip(*losses, strict=False)]) / len(rows)
    counts = np.arange(1, len(error) + 1)
    if request.fixed:
        counts, error = counts[-1:], error[-1:]
    penalty = counts * (LEAST_GAIN + _TIE / len(rows))
    selection = Selection("holdout", counts, error, penalty, error + penalty, ("",) * len(counts))
    if not request.models:
        return selection
    (model,) = fit_batch([data], replace(settings, n_modes=selection.n_modes), placement)
    return replace(selection, fitted=model)
