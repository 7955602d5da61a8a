"""Charts of traffic over time, and of the forest's view of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from exfilwatch.appliance.web.charts import canvas
from exfilwatch.appliance.web.charts.canvas import LIGHT, Theme, chart
from exfilwatch.detector.thresholds import MARGIN


@dataclass(frozen=True)
class Density:
    """Margin density and its band at each time. None is a gap, as while the monitor calibrates."""

    times: Sequence[float]
    values: Sequence[float | None]
    low: Sequence[float | None]
    high: Sequence[float | None]
    alarms: Sequence[float] = ()  # times
    swaps: Sequence[float] = ()


@chart
def timeline(edges: Sequence[float], counts: Mapping[str, Sequence[float]], theme: Theme = LIGHT) -> str:
    """A panel for each titled series: the first in grey, the second in red, any others in amber.

    `edges` are seconds since the epoch, and one more than each series has counts.
    """
    figure, panels = canvas.panels(theme, len(counts), height=1.35, sharex=True)
    colours = [theme.grey, theme.red, *[theme.amber] * len(counts)]
    for axes, (title, series), colour in zip(panels, counts.items(), colours, strict=False):
        canvas.caption(axes, theme, title)
        if len(series):
            axes.stairs(series, canvas.as_dates(edges), fill=True, color=colour, alpha=0.8)
            canvas.count_axis(axes)
        else:
            canvas.say_empty(axes, theme, "No queries")
    if len(edges) > 1:
        canvas.time_axis(panels[-1], theme)
    return canvas.to_svg(figure)


@chart
def confidence(histograms: Mapping[str, Sequence[int]], theme: Theme = LIGHT) -> str:
    """One or two named sets of counts, in equal bins of score from 0 to 1."""
    figure, (axes,) = canvas.panels(theme, height=2.5)
    axes.axvspan(*MARGIN, color=theme.amber, alpha=0.12, linewidth=0, label="Margin")
    for number, (title, counts) in enumerate(histograms.items(), 1):
        shares = np.divide(counts, max(sum(counts), 1))
        edges = np.linspace(0, 1, len(counts) + 1)
        if number == len(histograms):
            axes.stairs(shares, edges, color=theme.blue, linewidth=1.8, label=title)
        else:
            axes.stairs(shares, edges, color=theme.grey, fill=True, alpha=0.35, label=title)
    axes.set(xlim=(0, 1), ylim=(0.5 / max(10, *map(sum, histograms.values())), 1.5), yscale="log")
    axes.yaxis.set_major_formatter(canvas.exact_percent)
    axes.yaxis.set_minor_locator(ticker.NullLocator())
    canvas.caption(axes, theme, x="Score", y="Share of queries")
    canvas.legend(figure, theme)
    return canvas.to_svg(figure)


@chart
def margin_density(density: Density, theme: Theme = LIGHT) -> str:
    """Times are seconds since the epoch."""
    figure, (axes,) = canvas.panels(theme, height=2.6)
    if len(density.times):
        times, alarms, swaps = (
            canvas.as_dates(ts).tolist() for ts in (density.times, density.alarms, density.swaps)
        )
        draw_density(axes, Density(times, density.values, density.low, density.high, alarms, swaps), theme)
        canvas.time_axis(axes, theme)
        canvas.legend(figure, theme)
    else:
        canvas.say_empty(axes, theme, "Nothing measured yet")
    return canvas.to_svg(figure)


def draw_density(axes: Axes, density: Density, theme: Theme) -> None:
    values, low, high = (np.array(series, float) for series in (density.values, density.low, density.high))
    axes.fill_between(density.times, low, high, color=theme.grey, alpha=0.2, linewidth=0, label="Usual band")
    axes.plot(
        density.times, values, ".-", color=theme.ink, linewidth=1.2, markersize=2.5, label="Margin density"
    )
    known = np.isfinite(values)
    if len(density.alarms) and known.any():
        heights = np.interp(density.alarms, np.array(density.times)[known], values[known])
        axes.plot(density.alarms, heights, "^", color=theme.red, markersize=7, label="Alarm", clip_on=False)
    for swap in density.swaps:
        axes.axvline(swap, color=theme.blue, linewidth=1, linestyle=":", label="Model swapped")
    canvas.share_axis(axes)
