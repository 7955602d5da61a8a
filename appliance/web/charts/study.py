"""The figure of the drift study. Day 1 runs from 1.0 to 2.0 on its axis."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from exfilwatch.appliance.cli.output.terminal import counted
from exfilwatch.appliance.web.charts import canvas
from exfilwatch.appliance.web.charts.canvas import LIGHT, SMALL, Theme, chart
from exfilwatch.trainer.loop.events import LoopEvent
from exfilwatch.trainer.study.result import Run, Study

# Marks stand above the data, so that many hide nothing.
_ALARM_ROW = 0.95  # of a panel's height
_SWAP_ROW = 0.86
_HEADROOM = 1.3  # a panel's height, over that of its data
_RECALLS = "recall", "recall_static"
_CROWDED = 12  # marks in a row


def designs(study: Study) -> dict[str, Run]:
    """Each run by its title, in the order in which they are shown."""
    runs = {"As published": study.published, "exfilwatch": study.ours}
    return {title: run for title, run in runs.items() if run}


@chart
def figure(study: Study, theme: Theme = LIGHT) -> Figure:
    """For each design, recall by day above margin density."""
    runs = designs(study)
    drawing, panels = canvas.panels(theme, 2, len(runs), height=2.25)
    for number, (title, run) in enumerate(runs.items()):
        if theme.narrow:  # one column, with each design's two panels together
            above, below = panels[2 * number : 2 * number + 2]
        else:
            above, below = panels[number :: len(runs)]
        _recall(above, run, theme)
        _density(below, run, theme)
        heading = f"{title}: exfiltration is {canvas.exact_percent(run.attack_share)} of queries"
        canvas.caption(above, theme, heading, y="Recall")
        canvas.caption(below, theme, _cost(run), "Day", "Margin density")
        _days(above, below, run, theme)
    drawing.align_ylabels()
    canvas.legend(drawing, theme)
    return drawing


def _cost(run: Run) -> str:
    summary = run.summary()
    alarms = counted(summary["false_alarms"], "false alarm")
    return (
        f"{alarms}, {counted(summary['labels'], 'label')} to recover" if summary["recovered_day"] else alarms
    )


def _recall(axes: Axes, run: Run, theme: Theme) -> None:
    # Steps, since a sloping line would start to fall before the drift.
    edges = [day.day + end for day in run.days for end in (0, 1)]
    retrained, static = (np.repeat([getattr(day, name) for day in run.days], 2) for name in _RECALLS)
    axes.plot(edges, retrained, color=theme.blue, linewidth=2.2, label="With retraining")
    axes.plot(edges, static, "--", color=theme.red, linewidth=1.2, label="Without retraining")
    canvas.share_axis(axes, 1)


def _density(axes: Axes, run: Run, theme: Theme) -> None:
    days, values, low, high = np.array(run.densities, float).reshape(-1, 4).T
    axes.fill_between(days, low, high, color=theme.grey, alpha=0.3, linewidth=0, label="Usual band")
    axes.plot(days, values, color=theme.ink, linewidth=0.7, label="Margin density")
    top = float(np.nanmax([*values, *high, 0])) or 1
    canvas.share_axis(axes, top * _HEADROOM)
    axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= 1.05 * top])
    by_density = [event.day for event in run.events if event.kind == LoopEvent.ALARM]
    by_labels = [day for day in run.alarms if day not in by_density]
    marks = (
        (by_density, _ALARM_ROW, "v", theme.amber, "Alarm, from density"),
        (by_labels, _ALARM_ROW, "X", theme.red, "Alarm, from labels"),
        (run.swaps, _SWAP_ROW, "o", theme.blue, "Model swapped"),
    )
    for times, row, marker, colour, label in marks:
        size = 4 if len(times) > _CROWDED else 7
        if times:
            style: dict[str, Any] = {
                "transform": axes.get_xaxis_transform(),
                "clip_on": False,
                "ms": size,
                "mew": 0,
            }
            axes.plot(times, [row] * len(times), marker, color=colour, label=label, **style)


def _days(above: Axes, below: Axes, run: Run, theme: Theme) -> None:
    last = max((day.day for day in run.days), default=1)
    for axes in (above, below):
        axes.set_xlim(1, last + 1)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(9, steps=[1, 2, 5, 10], integer=True))
        if run.drift_day <= last:
            axes.axvline(run.drift_day, color=theme.grey, linewidth=0.9, linestyle=":", zorder=1)
    if run.drift_day <= last:
        side = -1 if run.drift_day > last / 4 else 1
        above.annotate(
            f"Drift on day {run.drift_day}",
            (run.drift_day, 0.37),
            (5 * side, 0),
            textcoords="offset points",
            ha="right" if side < 0 else "left",
            va="center",
            color=theme.ink,
            fontsize=SMALL,
        )
