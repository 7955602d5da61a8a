"""The chart of one case."""

from collections.abc import Sequence

from matplotlib import ticker

from exfilwatch.appliance.web.charts import canvas
from exfilwatch.appliance.web.charts.canvas import LIGHT, Theme, chart

_SHORTEST = 10.0  # seconds of the time axis


@chart
def growth(points: Sequence[tuple[float, int]], opened: float, theme: Theme = LIGHT) -> str:
    """Each point is a time, and the estimated bytes sent up to it."""
    figure, (axes,) = canvas.panels(theme, height=1.9)
    times, sent = zip(*points, strict=True)
    dates = canvas.as_dates(times)
    axes.fill_between(dates, sent, color=theme.blue, alpha=0.12, linewidth=0)
    axes.plot(dates, sent, ".-", color=theme.blue, linewidth=1.4, markersize=5, label="Estimated bytes sent")
    axes.axvline(
        canvas.as_dates([opened])[0], color=theme.red, linewidth=1, linestyle=":", label="Case opened"
    )
    start = min(*times, opened)
    end = max(*times, opened)
    margin = max(0.02 * (end - start), (_SHORTEST - (end - start)) / 2)
    axes.set_xlim(*canvas.as_dates([start - margin, end + margin]))
    canvas.count_axis(axes)
    axes.yaxis.set_major_formatter(ticker.EngFormatter("B"))
    canvas.time_axis(axes, theme)
    canvas.legend(figure, theme)
    return canvas.to_svg(figure)
