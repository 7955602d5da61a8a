"""The charts of a diagnosis. The reference window is always grey, and the current one blue."""

import numpy as np
from matplotlib import ticker

from exfilwatch.appliance.web.charts import canvas
from exfilwatch.appliance.web.charts.canvas import LIGHT, SMALL, Theme, chart
from exfilwatch.detector.drift.diagnosis.meanings import MEANINGS
from exfilwatch.detector.drift.diagnosis.result import Diagnosis, Performance

_DISTRIBUTIONS = 6
_RANKED = 10


@chart
def ranking(diagnosis: Diagnosis, theme: Theme = LIGHT) -> str:
    """The most shifted features: how far each moved, and its share in the domain classifier."""
    shifts = diagnosis.features[:_RANKED][::-1]
    figure, panels = canvas.panels(theme, columns=2, height=2.6)
    sides = {
        "Effect size": [shift.effect for shift in shifts],
        "Share in the classifier": [shift.share for shift in shifts],
    }
    for axes, (title, values) in zip(panels, sides.items(), strict=True):
        bars = axes.barh([shift.name for shift in shifts], values, 0.65, color=theme.blue)
        axes.bar_label(bars, fmt="%.2f", padding=3, color=theme.grey, fontsize=SMALL)
        axes.set(xlim=(0, 1.12), xticks=[])
        axes.grid(False)
        axes.spines["bottom"].set_visible(False)
        axes.tick_params(labelcolor=theme.ink)
        canvas.caption(axes, theme, title)
    return canvas.to_svg(figure)


@chart
def distributions(diagnosis: Diagnosis, theme: Theme = LIGHT) -> str:
    """The most shifted features, before and after."""
    figure, panels = canvas.panels(theme, _DISTRIBUTIONS // 2, 2, height=1.9)
    for axes, shift in zip(panels, diagnosis.features, strict=False):
        places = np.arange(len(shift.bins))
        axes.bar(places - 0.2, shift.reference, 0.4, color=theme.grey, alpha=0.5, label="Reference")
        axes.bar(places + 0.2, shift.current, 0.4, color=theme.blue, label="Current")
        step = 2 if sum(map(len, shift.bins)) > 38 else 1
        axes.set_xticks(places[::step], shift.bins[::step], fontsize=SMALL - 1, parse_math=False)
        canvas.share_axis(axes)
        canvas.caption(axes, theme, shift.name, x=MEANINGS.get(shift.name, ""))
    canvas.legend(figure, theme)
    return canvas.to_svg(figure)


@chart
def name_map(diagnosis: Diagnosis, theme: Theme = LIGHT) -> str:
    """Both windows' names on one t-SNE map. New clusters are numbered from 1."""
    figure, (axes,) = canvas.panels(theme, height=3.7 if theme.narrow else 4.4)
    places = np.array([(point.x, point.y) for point in diagnosis.map]).reshape(-1, 2)
    is_current = np.array([point.is_current for point in diagnosis.map], bool)
    cluster = np.array([-1 if point.cluster is None else point.cluster for point in diagnosis.map])
    axes.plot(*places[~is_current].T, "o", color=theme.grey, alpha=0.35, ms=6.5, mew=0, label="Reference")
    axes.plot(*places[is_current & (cluster < 0)].T, "o", color=theme.blue, ms=3.5, mew=0, label="Current")
    if (cluster >= 0).any():
        axes.plot(*places[cluster >= 0].T, "^", color=theme.red, ms=4.5, mew=0, label="New cluster")
    for number in np.unique(cluster[cluster >= 0]).tolist():
        x, y = np.median(places[cluster == number], 0)
        axes.annotate(
            str(number + 1), (x, y), (7, 6), textcoords="offset points", color=theme.ink, weight="bold"
        )
    axes.set_axis_off()
    canvas.legend(figure, theme)
    return canvas.to_svg(figure)


@chart
def performance(diagnosis: Diagnosis, theme: Theme = LIGHT) -> str:
    """Precision, recall and AUC over rolling windows of labels."""
    figure, panels = canvas.panels(theme, columns=2, height=2.5)
    windows = {"Reference": diagnosis.reference.rolling, "Current": diagnosis.current.rolling}
    styles = {"precision": (theme.amber, "s"), "recall": (theme.blue, "o"), "auc": (theme.grey, ".")}
    for axes, (title, rolling) in zip(panels, windows.items(), strict=True):
        if not rolling:
            canvas.caption(axes, theme, title)
            canvas.say_empty(axes, theme, "No labels")
            continue
        ends = canvas.as_dates([stretch.end for stretch in rolling])
        for name, (colour, marker) in styles.items():
            values = np.array([getattr(stretch, name) for stretch in rolling], float)
            label = "AUC" if name == "auc" else name.capitalize()
            axes.plot(ends, values, color=colour, marker=marker, markersize=4, linewidth=1.2, label=label)
        axes.set_xlim(*canvas.as_dates([rolling[0].start, rolling[-1].end + _length(rolling[-1]) / 8]))
        for end, stretch in zip(ends, rolling, strict=True):
            count = ticker.EngFormatter(sep="", places=0)(stretch.exfil)
            axes.text(end, 1.08, count, ha="center", color=theme.grey, fontsize=SMALL - 2)
        canvas.share_axis(axes, 1)
        axes.set(ylim=(-0.03, 1.18), yticks=np.linspace(0, 1, 5))
        canvas.caption(axes, theme, f"{title}, with the exfil labels in each point")
        canvas.time_axis(axes, theme)
    canvas.legend(figure, theme)
    return canvas.to_svg(figure)


def _length(stretch: Performance) -> float:
    return stretch.end - stretch.start
