import numpy as np
import pytest

import jaxswitch as jsw
from jaxswitch.selection.flaws import STEADY_STATES
from jaxswitch.systems import nmse, simulate

THETA = np.array([[0.7, 1.0], [-0.5, -1.0]])
GRID = {"na": 1, "nb": 1, "nk": range(4), "intercept": False}


@pytest.fixture(scope="module")
def log():
    return simulate(THETA, 500, na=1, nb=1, nk=2, noise_sd=0.1)


def test_the_delay_and_the_count_are_found_together(log):
    selection = jsw.select_orders(log.y, log.u, max_modes=5, **GRID)
    assert (selection.orders, selection.n_modes) == ({"na": 1, "nb": 1, "nk": 2}, 2)
    assert nmse(selection.model, log) < 1e-3
    assert selection.model.report.n_rows == log.data.n_rows
    assert selection.to_pandas()["chosen"].idxmax() == (1, 1, 2)
    assert "Selected na=1, nb=1, nk=2 and 2 modes" in repr(selection)


def test_every_candidate_is_scored_on_the_same_rows(log):
    u = log.u.copy()
    u[100] = np.nan
    selection = jsw.select_orders(log.y, u, n_modes=2, criterion="bic", **GRID)
    data = jsw.arx(log.y, u, intercept=False, **selection.orders)
    common = data.take((data.position >= 3) & ~np.isin(data.position, [100, 101, 102, 103]))
    expected = -jsw.fit(common, 2).log_likelihood / common.n_rows
    assert selection.error[selection.best] == pytest.approx(expected, abs=1e-4)
    assert selection.counts.tolist() == [2] * 4


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["auto", "holdout"])
def test_the_papers_orders_are_found(criterion):
    trial = jsw.systems.massucci2020(2000, snr_db=20)
    selection = jsw.select_orders(trial.y, trial.u, criterion=criterion)
    assert (selection.orders, selection.n_modes) == ({"na": 2, "nb": 2, "nk": 1}, 3)


@pytest.mark.slow
def test_a_needless_lag_does_not_win_held_out_rows_by_chance():
    for run in simulate(THETA, 500, na=1, nb=1, noise_sd=0.1, seed=range(12)):
        selection = jsw.select_orders(run.y, run.u, na=1, nb=[1, 2], n_modes=2, criterion="holdout")
        assert selection.orders["nb"] == 1


@pytest.mark.slow
def test_spikes_do_not_buy_lags():
    run = simulate([[0.9, 0.5], [0.5, 1.0]], 1500, na=1, nb=1, noise_sd=0.1)
    rng = np.random.default_rng(0)
    y = run.y + (rng.random(len(run.y)) < 0.05) * rng.uniform(-9, 9, len(run.y))
    selection = jsw.select_orders(y, run.u, na=1, nb=[1, 2], max_modes=3)
    assert (selection.orders, selection.n_modes) == ({"na": 1, "nb": 1, "nk": 1}, 2)


@pytest.fixture(scope="module")
def steps():
    u = np.repeat(np.random.default_rng(0).normal(size=50), 40)
    theta, sticky = [[0.9, 0.5, 0], [0.5, 1, 0.2]], [[0.99, 0.01], [0.01, 0.99]]
    return simulate(theta, na=1, nb=1, intercept=True, u=u, transition=sticky, noise_sd=0.1)


@pytest.mark.slow
def test_persistent_modes_do_not_buy_lags(steps):
    with pytest.warns(jsw.FitWarning) as caught:
        selection = jsw.select_orders(steps.y, steps.u, na=[1, 2], nb=1, max_modes=3)
    assert "the modes persist" in str(caught[0].message)
    assert (selection.orders, selection.n_modes) == ({"na": 1, "nb": 1, "nk": 1}, 2)


@pytest.mark.slow
def test_steady_states_are_ruled_out_without_models(steps):
    (selection,) = jsw.select_modes_many([steps.data], 4, models=False)
    assert selection.n_modes == 2
    assert STEADY_STATES in selection.objections


@pytest.mark.slow
def test_it_warns_at_the_edge_of_the_grid(log):
    with pytest.warns(jsw.FitWarning, match="na is the largest"):
        jsw.select_orders(log.y, log.u, na=[0, 1], nb=1, nk=2, n_modes=2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"criterion": "srm"}, "counts modes only"),
        ({"n_modes": 2, "max_modes": 3}, "not both"),
        ({"na": []}, "na holds no value"),
        ({"na": range(10**9)}, "the limit is 1000"),
        ({"na": [1, -1]}, "na must be at least 0"),
    ],
)
def test_nonsense_is_refused(log, options, words):
    with pytest.raises(ValueError, match=words):
        jsw.select_orders(log.y, log.u, **options)
