import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text

import jaxswitch as jsw

THETA = np.array([[0.8, 1.0, 0.3], [-0.5, 2.0, -0.4]])


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def drawn(handmade, laws):
    """A model with data drawn from it."""

    def make(law, n=200, name="y", spike=0, **options):
        u = np.random.default_rng(1).normal(size=n)
        options |= laws[law]
        truth = handmade(jsw.arx(u, u, na=1, nb=1), THETA, **options)
        y = truth.simulate(u=u, paths=1)[0]
        y[n // 2] += spike
        return handmade(jsw.arx(pd.Series(y, name=name), u, na=1, nb=1), THETA, **options)

    return make


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label() == label)
    return found.get_xydata()


def test_each_row_is_drawn_in_its_mode(drawn, ax):
    model = drawn("markov")
    assert model.plot_modes(ax=ax) is ax
    for mode in range(2):
        rows = np.column_stack([model.data.position, model.data.y])[model.modes() == mode]
        np.testing.assert_array_equal(line(ax, f"mode {mode}"), rows)


def test_residuals_and_the_free_run_are_the_models(drawn):
    model = drawn("piecewise")
    above, below, last = Figure().subplots(3)
    model.plot_simulation(ax=above), model.plot_residuals(ax=below)
    np.testing.assert_array_equal(line(above, "simulated")[:, 1], model.simulate())
    report = model.validate()
    assert f"{report.free_run['model'].bfr[0]:.1f}%" in above.get_title("left")
    errors = model.data.y - model.predict(modes=model.modes())
    np.testing.assert_allclose(line(below, "mode 1")[:, 1], errors[model.modes() == 1])
    bars = model.plot_autocorrelation(ax=last).containers[1]
    np.testing.assert_allclose(bars.datavalues, report.autocorrelation.values[:, 0])


def test_rows_lie_on_their_modes_line(drawn, ax):
    drawn("arbitrary", sd=1e-6).plot_fit(regressor="u[t-1]", ax=ax)
    for mode, (_, slope, offset) in enumerate(THETA):
        for x, y in (line(ax, f"mode {mode}").T, ax.lines[2 + mode].get_xydata().T):
            np.testing.assert_allclose(y, slope * x + offset, atol=1e-4)


@pytest.mark.parametrize(
    ("n_modes", "n_columns", "regressors"),
    [(4, 2, None), (4, 2, ["x1", "x0"]), (2, 1, None), (2, 4, None), (3, 4, None)],
)
def test_rows_lie_in_their_shaded_region(handmade, ax, n_modes, n_columns, regressors):
    rng = np.random.default_rng(4)
    X, gate = rng.normal(size=(1000, n_columns)), rng.normal(size=(n_modes, n_columns + 2))
    modes = (X @ gate[:, :-2].T + gate[:, -2] + gate[:, -1]).argmax(axis=1)
    theta = np.column_stack([np.zeros((n_modes, n_columns)), np.arange(n_modes)])
    handmade(jsw.regression(X, modes), theta, gate=gate).plot_regions(regressors=regressors, ax=ax)
    image, (left, right, low, high) = ax.images[0].get_array(), ax.images[0].get_extent()
    assert sum(len(marks.get_xdata()) for marks in ax.lines) == 1000
    for marks in ax.lines:
        cells = (marks.get_xydata() - [left, low]) / [right - left, high - low] * len(image)
        tints = image[*cells.astype(int).T[::-1], :3]
        strays = ~np.isclose(tints, to_rgb(marks.get_color())).all(axis=1)
        assert np.count_nonzero(strays) <= 5  # Rows within a pixel of a boundary.


def test_regions_are_not_shaded_in_a_view_that_does_not_decide_them(drawn, ax):
    drawn("piecewise").plot_regions(regressors="u[t-1]", ax=ax)
    assert not ax.images
    assert "other regressors decide too" in ax.get_title("left")


def test_a_long_log_draws_few_marks_yet_keeps_a_lone_outlier(drawn):
    figure = drawn("markov", n=200_000, spike=1e6, robust=True).plot(figure=Figure())
    for ax in figure.axes:
        assert sum(len(each.get_xdata()) for each in ax.lines) < 50_000
        assert np.abs(ax.get_ylim()).max() < 100
    assert 100_000 in line(figure.axes[0], "outlier")[:, 0]


def test_lines_break_at_gaps_and_divergence_is_marked(handmade, ax):
    y, u = np.random.default_rng(0).normal(size=(2, 900))
    y[800] = np.nan
    handmade(jsw.arx(y, u, na=1, nb=1), [5.0, 1, 0]).plot_simulation(ax=ax)
    assert np.isnan(line(ax, "measured")[:, 1]).sum() == 1
    assert line(ax, "diverges")[0, 0] < 10
    assert np.abs(ax.get_ylim()).max() < 10


def test_a_model_that_explains_little_still_shows_the_data(handmade, ax):
    y = np.linspace(0, 50, 200)
    handmade(jsw.regression(None, y), [0.0], robust=True).plot_simulation(ax=ax)
    np.testing.assert_array_equal(line(ax, "measured")[:, 1], y)
    assert ax.get_ylim()[1] > 50


@pytest.mark.parametrize("unit", [1e-160, 1e160])
def test_any_units_give_the_same_picture(handmade, unit):
    x = np.random.default_rng(0).normal(size=(100, 2))
    marks = []
    for size in (1, unit):
        data = jsw.regression(size * x, size * (x[:, 0] + np.abs(x[:, 1])), intercept=False)
        ax = handmade(data, [[1, 1], [1, -1]], sd=size).plot_fit(ax=Figure().subplots())
        marks.append(ax.transData.transform(line(ax, "mode 0")))
        assert ax.get_xlabel() == "x1"
    np.testing.assert_allclose(*marks)


def test_names_are_never_formulas(drawn):
    figure = drawn("piecewise", name="$\\nosuch{$\n").plot(figure=Figure())
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    named = [text for text in figure.findobj(Text) if "nosuch" in text.get_text()]
    assert len(named) >= 5
    assert not any(text.get_parse_math() or "\n" in text.get_text() for text in named)


@pytest.mark.parametrize("y", [np.zeros(1), np.full(5, 3.0), np.arange(10.0).reshape(5, 2)])
def test_the_least_data_can_be_plotted(handmade, y):
    data = jsw.regression(None, y)
    figure = handmade(data, np.ones((2, data.n_outputs))).plot(
        output=data.layout.outputs[-1], figure=Figure()
    )
    assert [ax.get_ylabel().split()[-1] for ax in figure.axes] == [data.layout.outputs[-1]] * 5


def test_pyplot_holds_the_figures_by_default(drawn):
    matplotlib.use("agg")
    from matplotlib import pyplot

    model = drawn("arbitrary")
    for figure in (model.plot(), model.plot_modes().figure):
        assert pyplot.fignum_exists(figure.number)
        pyplot.close(figure)


@pytest.mark.parametrize(
    ("method", "options", "error", "message"),
    [
        ("plot_regions", {}, ValueError, "only a piecewise model"),
        ("plot_modes", {"output": "z"}, ValueError, r"output must be one of \['y'\]"),
        ("plot_fit", {"regressor": 2}, ValueError, "regressor must be at most 1"),
        ("plot_residuals", {"ax": [1, 2]}, TypeError, "one matplotlib Axes"),
        ("plot", {"figure": "a.png"}, TypeError, "matplotlib Figure"),
    ],
)
def test_bad_arguments_are_refused(drawn, method, options, error, message):
    with pytest.raises(error, match=message):
        getattr(drawn("arbitrary"), method)(**options)
