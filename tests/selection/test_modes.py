import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxswitch as jsw
from jaxswitch.systems import nmse

MOST = 5


@pytest.fixture(scope="module")
def three(lines):
    return lines(3)


@pytest.mark.parametrize("criterion", ["auto", "bic", "holdout"])
def test_a_likelihood_finds_three_lines(three, lines, criterion):
    selection = jsw.select_modes(three, MOST, criterion=criterion)
    assert selection.n_modes == selection.model.n_modes == selection.scores.argmin() + 1 == 3
    assert selection.scores.shape == (MOST,)
    assert nmse(selection.model, lines.theta[:3]) < 1e-3
    assert selection.model.report.n_rows == three.n_rows


def test_the_winner_is_the_model_that_fit_gives(three):
    selected, fitted = jsw.select_modes(three, MOST).model, jsw.fit(three, 3)
    np.testing.assert_allclose(selected.theta, fitted.theta, atol=1e-4)
    np.testing.assert_allclose(selected.noise_level, fitted.noise_level, rtol=1e-2)
    assert selected.log_likelihood == pytest.approx(fitted.log_likelihood, abs=0.05)
    assert selected.log_likelihood == pytest.approx(selected.score(), abs=0.05)


def test_bic_is_the_textbook_formula(three):
    selection, n = jsw.select_modes(three, MOST, criterion="bic"), three.n_rows
    size = 3 * 2 + 3 + 2 + 2  # Coefficients, levels, shares, and the tail and outlier share.
    bic = size * np.log(n) - 2 * selection.model.score()
    assert 2 * n * selection.scores[2] == pytest.approx(bic, abs=0.1)
    assert (np.diff(selection.error) <= 0).all()


def test_held_out_error_does_not_keep_falling(lines):
    error = jsw.select_modes(lines(2, 300), MOST, criterion="holdout").error
    assert error[1] < error[0] - 0.3
    assert error[-1] > error[1]


@pytest.mark.parametrize("n_modes", [1, 2, 4])
def test_noise_free_data_gives_the_exact_count(lines, n_modes):
    selection = jsw.select_modes(lines(n_modes, sd=0), MOST)
    assert selection.n_modes == n_modes
    assert nmse(selection.model, lines.theta[:n_modes]) < 1e-10


@settings(max_examples=4)
@given(st.integers(1, 3), st.integers(0, 999), st.floats(-6, 6), st.floats(-6, 6))
def test_units_do_not_change_the_count(lines, n_modes, seed, log_x, log_y):
    data = lines(n_modes, seed=seed)
    scaled = jsw.regression(10**log_x * (data.X[:, 0] + 5), 10**log_y * data.y)
    assert jsw.select_modes(scaled, MOST).n_modes == n_modes


def test_long_data_is_scored_on_all_its_rows(lines):
    data = lines(3, 20_000, shares=[0.6, 0.37, 0.03])
    selection = jsw.select_modes(data, MOST)
    assert selection.n_modes == 3
    assert selection.error[2] == pytest.approx(-selection.model.score() / data.n_rows, abs=1e-4)


def test_it_warns_when_the_largest_count_wins(three):
    with pytest.warns(jsw.FitWarning, match="3 modes is max_modes"):
        assert "may be more" in repr(jsw.select_modes(three, 3))


def test_few_rows_lower_the_largest_count(lines):
    selection = jsw.select_modes(lines(2, 27, sd=0.02))
    assert (len(selection.scores), selection.n_modes) == (27 // 5, 2)


def test_another_estimator_fits_the_winner(three):
    model = jsw.select_modes(three, MOST, estimator="algebraic").model
    assert (model.n_modes, model.report.estimator) == (3, "algebraic")


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["auto", "bic", "holdout"])
@pytest.mark.parametrize("switching", ["markov", "piecewise"])
def test_a_switching_law_is_kept(lines, switching, criterion):
    data = lines(2, stay=20)
    if switching == "piecewise":
        x = data.X[:, 0]
        noise = np.random.default_rng(0).normal(0, 0.1, len(x))
        data = jsw.regression(x, np.where(x > 0.2, 1 - x, 2 * x - 1) + noise)
    selection = jsw.select_modes(data, 3, criterion=criterion, switching=switching)
    assert (selection.n_modes, selection.model.switching.name) == (2, switching)
    if criterion != "holdout":
        assert selection.error[1] == pytest.approx(-selection.model.score() / data.n_rows)


@pytest.mark.slow
def test_a_chain_makes_room_for_many_modes_that_overlap():
    """Fits with two and three modes look flawed here, which must not count against seven."""
    rng = np.random.default_rng([7, 3000, 7, 4])
    X, theta = rng.uniform(-1, 1, (3000, 3)), rng.uniform(-2, 2, (7, 4))
    modes = np.repeat(rng.choice(7, 3000), 25)[:3000]
    y = (theta[modes, :3] * X).sum(axis=1) + theta[modes, 3] + rng.normal(0, 0.5, 3000)
    data = jsw.regression(X, y)
    selection = jsw.select_modes(data, switching="markov")
    assert (selection.n_modes, len(selection.scores)) == (7, 10)
    told = np.array([np.linalg.lstsq(data.X[modes == k], y[modes == k])[0] for k in range(7)])
    assert nmse(selection.model, theta) < 2 * nmse(told, theta)
    assert np.diag(selection.model.switching.transition).min() > 0.9


def test_a_chain_needs_consecutive_rows(three):
    with pytest.raises(ValueError, match="needs consecutive rows"):
        jsw.select_modes(three.take(np.arange(0, 600, 2)), switching="markov")


@pytest.mark.slow
def test_several_outputs_share_their_modes(lines):
    first, second = lines(3), lines(3, sd=0.3, noise=lambda rng, x: rng.laplace(size=len(x)))
    data = jsw.regression(first.X[:, 0], np.column_stack([first.y, -100 * second.y]))
    assert jsw.select_modes(data, MOST).model.theta.shape == (3, 2, 2)


def test_many_data_sets_get_their_own_answers(lines, three):
    datasets = [three, "rows", lines(1), lines(2, 27, sd=0.02)]
    with pytest.warns(jsw.FitWarning, match="data set 1 could not be fitted"):
        results = jsw.select_modes_many(datasets, MOST)
    assert [each and each.n_modes for each in results] == [3, results[1], 1, 2]
    assert isinstance(results[1], jsw.Failure)
    np.testing.assert_array_equal(results[0].scores, jsw.select_modes(three, MOST).scores)
    assert pickle.loads(pickle.dumps(results[0])).model.n_modes == 3


def test_models_can_be_left_out(three):
    (selection,) = jsw.select_modes_many([three], MOST, models=False)
    assert selection.n_modes == 3
    with pytest.raises(AttributeError, match="models=False"):
        _ = selection.model


def test_a_bar_shows_only_when_asked_for_or_slow(three, capsys):
    jsw.select_modes(three, MOST)
    assert capsys.readouterr().err == ""
    jsw.select_modes(three, MOST, progress=True)
    assert f"/{MOST}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"max_modes": 0}, ValueError, "max_modes must be at least 1"),
        ({"max_modes": 65}, ValueError, "max_modes must be at most 64, got 65"),
        ({"max_modes": 2.5}, TypeError, "max_modes must be a whole number"),
        ({"criterion": "aic"}, ValueError, "criterion must be one of"),
        ({"progress": "yes"}, TypeError, "progress must be"),
        ({"start": [[1.0, 0.0]]}, ValueError, "start belongs to one number of modes"),
        ({"p": 2}, ValueError, "p is for criterion='srm'"),
        ({"noise": "pink"}, ValueError, "noise must be one of"),
        ({"modes": 3}, TypeError, "modes"),
        ({"criterion": "srm", "switching": "markov"}, ValueError, "switching='arbitrary'"),
        ({"criterion": "srm", "estimator": "pe"}, ValueError, "estimator='me'"),
        ({"criterion": "srm", "loss": jsw.losses.Absolute()}, ValueError, "K-LinReg"),
        ({"criterion": "srm", "p": 3}, ValueError, "p must be at most 2"),
    ],
)
def test_nonsense_is_refused(three, options, error, words):
    with pytest.raises(error, match=words):
        jsw.select_modes(three, **options)


def test_unusable_data_is_refused(three):
    with pytest.raises(TypeError, match="data must come from"):
        jsw.select_modes(three.y)
    with pytest.raises(ValueError, match="too few rows: data has 8"):
        jsw.select_modes(three.take(slice(8)), criterion="holdout")
    with pytest.raises(ValueError, match="takes one output"):
        jsw.select_modes(jsw.regression(three.y, three.X), criterion="srm")
    with pytest.raises(TypeError, match="not a single one"):
        jsw.select_modes_many(three)


@pytest.mark.slow
def test_a_batch_is_shared_between_devices():
    program = """
import jax, numpy as np, jaxswitch as jsw
jax.config.update("jax_num_cpu_devices", 2)
trials = [jsw.systems.random_modes(8000, n, 2, noise_sd=0.05, seed=n) for n in (1, 2, 3)]
datasets = [each.data for each in trials]
for criterion in ("auto", "srm"):
    wide = jsw.select_modes_many(datasets, 4, criterion=criterion, devices=jax.devices())
    for selection, data in zip(wide, datasets):
        alone = jsw.select_modes(data, 4, criterion=criterion)
        assert selection.n_modes == alone.n_modes
        np.testing.assert_allclose(selection.model.theta, alone.model.theta, atol=2e-3)
    assert criterion == "srm" or [each.n_modes for each in wide] == [1, 2, 3]
assert jsw.select_modes(datasets[2], 4, devices=jax.devices()).n_modes == 3
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=environment
    )
    assert result.returncode == 0, result.stderr
