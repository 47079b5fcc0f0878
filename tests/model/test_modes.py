from dataclasses import replace

import numpy as np
import pytest

import jaxswitch as jsw
from jaxswitch.switching import Markov

MODE = np.repeat([0, 1, 0, 1], [30, 20, 40, 10])


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 100))
    y = x + 4 * MODE + 0.3 * rng.normal(size=x.shape)
    y[1, 60:62] = np.nan
    return jsw.fit(jsw.arx(list(y), list(x), na=0, nb=1, nk=0), 2)


@pytest.fixture(scope="module")
def blurred(model):
    """The same modes under a persistent law, with noise that leaves the rows in doubt."""
    law = Markov(model.shares, np.array([[0.9, 0.1], [0.2, 0.8]]))
    return replace(model, switching=law, noise=replace(model.noise, level=np.full((2, 1), 3.0)))


def test_segments_end_at_switches_gaps_and_records(model):
    first = [(0, 0, 30, 0), (0, 30, 50, 1), (0, 50, 90, 0), (0, 90, 100, 1)]
    second = [(1, 0, 30, 0), (1, 30, 50, 1), (1, 50, 60, 0), (1, 62, 90, 0), (1, 90, 100, 1)]
    assert model.segments() == first + second
    assert model.segments(model.data.take(slice(40, 45))) == [(0, 40, 45, 1)]


def test_independent_modes_gain_nothing_from_later_rows(model):
    assert model.filtered_probabilities() == pytest.approx(model.probabilities())
    assert (model.path() == model.modes()).all()


def test_filtering_is_smoothing_without_the_later_rows(blurred):
    filtered = blurred.filtered_probabilities()
    for row in (0, 30, 31, 100, 160):
        so_far = blurred.data.take(slice(row + 1))
        assert filtered[row] == pytest.approx(blurred.probabilities(so_far)[-1])
    assert np.abs(filtered - blurred.probabilities()).max() > 0.2


def test_the_path_ignores_a_single_odd_row(blurred):
    y = np.where(np.arange(21) == 10, 4.0, 0.0)
    assert blurred.segments(jsw.arx(y, np.zeros(21), na=0, nb=1, nk=0)) == [(0, 0, 21, 0)]
