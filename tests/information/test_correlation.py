import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from jaxswitch.information.correlation import Cells, choose_lag


def variance(rows, lengths, lag):
    cells = Cells.of(np.array(lengths), lag)
    return cells.variance(cells.sums(rows.T))


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(0, 5))
def test_variance_pairs_neighbouring_cells_within_a_run(lengths, lag):
    rows = np.random.default_rng(0).normal(size=(sum(lengths), 2))
    run = np.repeat(np.arange(len(lengths)), lengths)
    cell = np.concatenate([np.arange(length) for length in lengths]) // max(lag, 1)
    paired = (run[:, None] == run) & (np.abs(cell[:, None] - cell) <= min(lag, 1))
    assert variance(rows, lengths, lag) == pytest.approx(rows.T @ paired @ rows)


@pytest.mark.parametrize("pole", [-0.6, 0.0, 0.5, 0.95])
def test_finds_the_long_run_variance_of_an_autoregression(pole):
    rows = lfilter([1], [1, -pole], np.random.default_rng(1).normal(size=(50_000, 1)), axis=0)
    lag = choose_lag(rows.T, np.array([50_000]))
    assert (lag == 0) == (pole == 0)
    assert variance(rows, [50_000], lag).item() / 50_000 == pytest.approx(
        1 / (1 - pole) ** 2, rel=0.3
    )


def test_correlation_across_runs_is_not_seen():
    rows = np.repeat(np.random.default_rng(2).normal(size=(100, 1)), 10, axis=0)
    assert choose_lag(rows.T, np.ones(1000, int)) == 0
    assert choose_lag(rows.T, np.array([1000])) >= 8
