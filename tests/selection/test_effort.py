"""Counts that cannot win get a glance, which must not hide one that can."""

import numpy as np
import pytest

import jaxswitch as jsw
from jaxswitch.engine.placement import Placement
from jaxswitch.engine.problem import Batch
from jaxswitch.estimators.exploration import mixtures
from jaxswitch.fitting.arguments import check_settings
from jaxswitch.selection.counts import posed
from jaxswitch.selection.ladder import Ladder

MOST = 5


def climbed(data, price, **options):
    settings, placement = check_settings(MOST, **options), Placement.choose(data.columns)
    batch = Batch.of([posed(data, settings, placement)], placement)
    ladder = Ladder(batch, mixtures(batch, settings), settings)
    ladder.climb(price, 2, lambda _: None)
    return [found for (found,) in ladder.rungs]


def test_only_counts_up_to_one_past_the_best_are_searched(lines):
    fits = climbed(lines(2), lambda *_: 0.05)
    assert [each.n_starts > 2 for each in fits] == [True, True, True, False, False]
    assert fits[-1].cost == pytest.approx(fits[1].cost, abs=0.05)


def test_restarts_are_given_to_every_count(lines):
    assert all(each.n_starts >= 6 for each in climbed(lines(2), lambda *_: 0.05, restarts=6))


def test_a_count_that_pays_after_others_did_not_is_searched(lines):
    data = lines(4)
    fits = climbed(data, lambda n, _: np.inf if n < 4 else 0.05)
    assert [each.n_starts > 2 for each in fits[2:4]] == [False, True]
    assert fits[3].cost == pytest.approx(climbed(data, lambda *_: 0.05)[3].cost, abs=1e-4)


def test_a_count_below_the_best_scores_as_fit_does(lines):
    data = lines(4)
    error = jsw.select_modes(data, MOST).error
    assert error[2] == pytest.approx(-jsw.fit(data, 3).log_likelihood / data.n_rows, abs=1e-3)
