"""All the plots of one output on a page."""

from __future__ import annotations

from matplotlib.figure import Figure

from jaxswitch.parts import summary
from jaxswitch.plots import drawing, geometry, signals
from jaxswitch.plots.subject import Subject


def plot_overview(subject: Subject, figure: Figure | None) -> Figure:
    """Draw the plots along time, above the lines or regions and the autocorrelation."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    elif not isinstance(figure, Figure):
        raise TypeError(f"figure must be a matplotlib Figure, got {type(figure).__name__}")
    figure.set_size_inches(10, 10)
    figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(4, 2, height_ratios=[1.1, 1, 0.8, 1.4])
    top = signals.plot_modes(subject, figure.add_subplot(grid[0, :]))
    signals.plot_simulation(subject, figure.add_subplot(grid[1, :], sharex=top))
    residuals = signals.plot_residuals(subject, figure.add_subplot(grid[2, :], sharex=top))
    shape = figure.add_subplot(grid[3, 0])
    if _regions_show_more(subject):
        geometry.plot_regions(subject, None, shape)
    else:
        geometry.plot_fit(subject, None, shape)
    signals.plot_autocorrelation(subject, figure.add_subplot(grid[3, 1]))
    for ax in (residuals, shape):  # The first legend serves these too.
        if legend := ax.get_legend():
            legend.remove()
    title, options = drawing.plain(summary.title(subject.model), 110)
    figure.suptitle(title, **options)
    return figure


def _regions_show_more(subject: Subject) -> bool:
    """Whether there are regions that can be shaded, and that the lines would not show as well."""
    model = subject.model
    if model.switching.gate is None or model.n_modes == 1 or len(model.layout.terms) < 2:
        return False
    return geometry.region_view(subject, None).gate is not None
