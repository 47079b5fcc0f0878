import numpy as np
import pandas as pd
import pytest

import jaxswitch as jsw
from jaxswitch.data import blocks

THETA = np.array([[0.8, 1.0, 0.3], [-0.5, 2.0, -0.4]])


def logged(model, seed, n=400, **options):
    """Outputs and inputs drawn from a model."""
    u = np.random.default_rng([seed, 1]).normal(size=n)
    return model.simulate(u=u, paths=1, seed=seed, **options)[0], u


def rows(y, u):
    return jsw.arx(y, u, na=1, nb=1)


@pytest.fixture(params=["arbitrary", "markov", "piecewise"])
def model(request, handmade, laws):
    options = laws[request.param] | {"sd": [0.1, 0.4]}
    truth = handmade(rows(np.ones(9), np.ones(9)), THETA, **options)
    return handmade(rows(*logged(truth, 0)), THETA, **options)


def test_scores_follow_their_definitions(model):
    y, u = logged(model, 1)
    data = rows(y, u)
    a, b, c = line = np.linalg.lstsq(model.data.X, model.data.y)[0]
    run = [y[0]]
    for value in u[:-1]:
        run.append(a * run[-1] + b * value + c)
    estimates = {
        ("one-step", "model"): model.predict(data),
        ("one-step", "linear"): data.X @ line,
        ("one-step", "last value"): y[:-1],
        ("free-run", "model"): model.simulate(data),
        ("free-run", "linear"): run[1:],
        ("free-run", "last value"): y[0],
    }
    scores = model.validate(data).to_pandas()
    assert len(scores) == len(estimates)
    for key, estimate in estimates.items():
        error = np.linalg.norm(data.y - estimate)
        expected = [100 * (1 - error / np.linalg.norm(data.y - data.y.mean())), error / 399**0.5]
        assert scores.loc[("y", *key), ["bfr", "rmse"]].tolist() == pytest.approx(expected)


def test_a_loaded_model_gives_the_same_report(model, tmp_path):
    data = rows(*logged(model, 1))
    model.save(tmp_path / "model.json")
    text = str(model.validate(data))
    assert str(jsw.load(tmp_path / "model.json").validate(data)) == text
    assert "held-out" not in text
    assert "not held-out" in str(model.validate())


@pytest.mark.parametrize("law", ["arbitrary", "markov"])
def test_the_whiteness_test_keeps_its_level_where_modes_overlap(handmade, laws, law):
    model = handmade(rows(np.ones(9), np.ones(9)), THETA, sd=[0.3, 1.5], **laws[law])
    found = [model.validate(rows(*logged(model, seed))).autocorrelation for seed in range(100)]
    assert 1 <= sum(each.p_value[0] < 0.05 for each in found) <= 10
    assert 0.93 < np.mean([np.abs(each.values) < each.band for each in found]) < 0.97


def test_autocorrelation_is_the_textbook_one_and_stays_within_runs(handmade):
    white = np.random.default_rng(0).normal(size=601)
    e = white[1:] + 0.8 * white[:-1]
    e -= e.mean()
    model = handmade(jsw.regression(None, e), [0.0], sd=1.0)
    report = model.validate(max_lag=3)
    np.testing.assert_allclose(
        report.autocorrelation.values[:, 0], np.correlate(e, e, "full")[600:603] / (e @ e)
    )
    assert "are correlated (p < 0.001 over 3 lags)" in str(report)
    pairs = model.validate(jsw.regression(None, list(e.reshape(-1, 2))))
    np.testing.assert_allclose(pairs.autocorrelation.values, [[e[::2] @ e[1::2] / (e @ e)]])


def test_switches_are_counted_within_runs(handmade):
    records = [np.array([0.0, 0, 1, 1, 1]), np.array([0.0, 0, 1, 0])]
    report = handmade(jsw.regression(None, records), [0, 1]).validate()
    assert report.transitions.tolist() == [[2, 2], [1, 2]]
    assert (report.n_switches, report.mode_rows.tolist()) == (3, [5, 4])


def test_outliers_count_in_the_scores_but_not_in_the_trimmed_ones(handmade):
    x = np.linspace(0, 1, 100)
    y = 2 * x + 0.1 * (-1) ** np.arange(100)
    y[50] = 1001
    report = handmade(jsw.regression(x, y), [2, 0], robust=True).validate()
    assert report.n_outliers == 1
    assert report.one_step["model"].rmse == pytest.approx([100], rel=1e-3)
    assert report.one_step["model"].trimmed_rmse == pytest.approx([0.1])
    assert "without outliers" in str(report)


def test_a_divergent_run_is_named_and_scores_worst(handmade, model):
    report = handmade(model.data, [30.0, 1, 0]).validate()
    assert report.free_run["model"].bfr.tolist() == [-np.inf]
    assert report.free_run["linear"].divergence is None
    assert "for the switched model, the free run diverges from row" in str(report)


@pytest.mark.parametrize("n_rows", [1, 5])
def test_constant_and_tiny_data_have_no_fit_rate(handmade, model, n_rows):
    report = model.validate(rows(np.zeros(n_rows + 1), np.zeros(n_rows + 1)))
    assert np.isnan(report.one_step["model"].bfr).all()
    assert "undefined" in str(report)


def test_names_stay_text_and_each_output_has_its_scores(handmade):
    log = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["<b>", "c\x1b", "&"])
    data = jsw.arx(log.iloc[:, :2], log["&"], na=[0, 1], nb=1)
    report = handmade(data, np.full((2, 2, 3), 0.1)).validate()
    assert "\x1b" not in str(report) + report._repr_html_()
    assert "<b>" not in report._repr_html_()
    assert "&lt;b&gt;: static gain from &amp;" in report._repr_html_()
    last = report.one_step["last value"].rmse[1]
    assert last == pytest.approx(np.sqrt(np.mean(np.diff(log.iloc[:, 1]) ** 2)))


@pytest.mark.parametrize(("name", "bfr"), [("dc_motor", 43.8), ("cascaded_tanks", 66.3)])
def test_the_linear_rival_scores_its_reference(handmade, public_data, name, bfr):
    log = public_data(name)
    if name == "dc_motor":
        records = (log.y[:500], log.u[:500]), (log.y[500:], log.u[500:])
    else:
        records = (log.y_est, log.u_est), (log.y_val, log.u_val)
    train, test = (jsw.arx(y.to_numpy(), u.to_numpy(), na=2, nb=2) for y, u in records)
    report = handmade(train, np.zeros(5)).validate(test)
    assert report.free_run["linear"].bfr == pytest.approx([bfr], abs=0.06)


def test_the_report_says_when_a_mode_is_missing(handmade):
    truth = handmade(rows(np.ones(9), np.ones(9)), THETA, robust=True)
    data = rows(*logged(truth, 0))
    assert "No mode explains" not in str(truth.validate(data))
    assert "No mode explains 4" in str(handmade(data, THETA[:1], robust=True).validate())


def test_the_blocks_of_a_long_log_change_nothing(handmade, model, monkeypatch):
    y, u = logged(model, 1, n=5000)
    y[[1020, 1026, 3000]] = np.nan
    fitted = handmade(rows(y, u), THETA, shares=[0.7, 0.3], robust=True)
    found = []
    for size in (2**30, 1):
        monkeypatch.setattr(blocks, "_CACHED_VALUES", size)
        report = model.validate(rows(y, u))
        parts = report.to_pandas(), report.autocorrelation.band, fitted.covariance(lag=1)
        found.append(np.concatenate([np.ravel(part) for part in parts]))
    np.testing.assert_allclose(*found, rtol=1e-7)
