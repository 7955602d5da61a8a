"""The charts of an evaluation."""

import numpy as np

from exfilwatch.appliance.web.charts import canvas
from exfilwatch.appliance.web.charts.canvas import LIGHT, Theme, chart
from exfilwatch.trainer.evaluation.metrics import Evaluation

_MARKERS = "osD^vP"


@chart
def precision_recall(evaluation: Evaluation, theme: Theme = LIGHT) -> str:
    """Per query, the forest's curve and each detector's point; per case, the points alone."""
    figure, panels = canvas.panels(theme, columns=2, height=3.3)
    curve = np.array([(at.rates.recall.value, at.rates.precision.value) for at in evaluation.curve], float)
    panels[0].plot(*curve.T, color=theme.blue, linewidth=1.5)
    colours = theme.blue, theme.red, theme.amber, theme.grey, theme.ink
    for axes, level in zip(panels, ("query", "case"), strict=True):
        for number, (detector, found) in enumerate(evaluation.overall.items()):
            rates = found.per_query if level == "query" else found.per_case
            place = np.array([rates.recall.value, rates.precision.value], float)
            marker = _MARKERS[number % len(_MARKERS)]
            colour = colours[number % len(colours)]
            # Hollow, and of growing size, so that detectors with equal results all show.
            fill = colour if number == 0 else "none"
            axes.plot(
                *place, marker, color=colour, mfc=fill, ms=6 + 2 * number, clip_on=False, label=detector
            )
        axes.set_xlim(-0.03, 1.04)
        axes.xaxis.set_major_formatter(canvas.exact_percent)
        canvas.share_axis(axes, 1)
        canvas.caption(axes, theme, f"Per {level}", "Recall", "Precision")
    canvas.legend(figure, theme)
    return canvas.to_svg(figure)
