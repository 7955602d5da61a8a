"""A replay as a page."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from exfilwatch.appliance.cli.output.replay_cases import ReplayCases
from exfilwatch.appliance.web.charts import traffic
from exfilwatch.appliance.web.reports.page import render
from exfilwatch.detector.drift.diagnosis.timeline import Timeline
from exfilwatch.detector.formatting import duration
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.sources.files import source_name
from exfilwatch.sensor.tally import Tally

_SCORE_BINS = 20


def replay_page(
    files: Sequence[Path], found: ReplayCases, timeline: Timeline, tally: Tally, pipeline: Pipeline
) -> bytes:
    counts = {
        f"Queries per {duration(timeline.width)}": timeline.queries().tolist(),
        "Flagged, and counted as evidence": timeline.flagged().tolist(),
    }
    charts = {
        "timeline": partial(traffic.timeline, timeline.edges, counts),
        "confidence": partial(traffic.confidence, {"Queries": timeline.by_score(_SCORE_BINS).tolist()}),
    }
    return render(
        "replay.html",
        files=[source_name(Path(path.name)) for path in files],
        cases=found.most_urgent,
        count=found.count,
        misses=found.misses,
        tally=tally,
        counts=pipeline.counts(),
        model=pipeline.model.checksum,
        charts=charts,
    )
