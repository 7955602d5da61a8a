"""A diagnosis as a page."""

from collections.abc import Sequence
from functools import partial

from exfilwatch.appliance.web.charts import drift, traffic
from exfilwatch.appliance.web.charts.canvas import Theme
from exfilwatch.appliance.web.reports.page import render
from exfilwatch.detector.drift.diagnosis.meanings import MEANINGS
from exfilwatch.detector.drift.diagnosis.result import Diagnosis, Traffic
from exfilwatch.detector.formatting import duration


def drift_page(diagnosis: Diagnosis, reference: str, current: str, warnings: Sequence[str] = ()) -> bytes:
    """`reference` and `current` are what to call the windows."""
    windows = {"Reference": diagnosis.reference, "Current": diagnosis.current}
    scores = {title: window.confidence for title, window in windows.items()}
    charts = {title: partial(_timeline, title, window) for title, window in windows.items()}
    charts["confidence"] = partial(traffic.confidence, scores)
    charts["ranking"] = partial(drift.ranking, diagnosis)
    charts["distributions"] = partial(drift.distributions, diagnosis)
    if diagnosis.map:
        charts["map"] = partial(drift.name_map, diagnosis)
    if any(window.rolling for window in windows.values()):
        charts["performance"] = partial(drift.performance, diagnosis)
    names = {"reference": reference, "current": current}
    return render(
        "drift.html", diagnosis=diagnosis, meanings=MEANINGS, names=names, charts=charts, warnings=warnings
    )


def _timeline(title: str, window: Traffic, theme: Theme) -> str:
    each = f" per {duration(window.edges[1] - window.edges[0])}" if window.counts else ""
    counts = {f"{title}: queries{each}": window.counts, "Flagged": window.flagged}
    return traffic.timeline(window.edges, counts, theme)
