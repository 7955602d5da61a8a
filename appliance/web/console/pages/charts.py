"""Charts, as images of their own: one takes longer to draw than a page may.

A page adds `v` to a chart's address and changes it with the data, so browsers keep what they have.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Response

from exfilwatch.appliance.store import cases, drift, events
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.web.charts import case, traffic
from exfilwatch.appliance.web.charts import drift as drift_charts
from exfilwatch.appliance.web.charts.canvas import Theme
from exfilwatch.appliance.web.console.access import Store
from exfilwatch.appliance.web.console.api.loop import RowId
from exfilwatch.detector.drift.diagnosis.result import Diagnosis
from exfilwatch.trainer.loop.events import LoopEvent

router = APIRouter(prefix="/charts")

_DENSITY_SECONDS = 30 * 86_400
_EVENTS = 500  # the latest of the loop's, among which to find alarms and swaps
_SWAPS = (LoopEvent.MODEL_SWAPPED, LoopEvent.MODEL_ROLLED_BACK, LoopEvent.MODEL_RESTORED)
_KEPT = 32  # drawings of each kind
_Chart = Literal["ranking", "distributions", "map", "confidence", "performance"]
_OF_DIAGNOSIS: dict[_Chart, Callable[[Diagnosis, Theme], str]] = {
    "ranking": drift_charts.ranking,
    "distributions": drift_charts.distributions,
    "map": drift_charts.name_map,
    "confidence": lambda found, theme: traffic.confidence(
        {"Reference": found.reference.confidence, "Current": found.current.confidence}, theme
    ),
    "performance": drift_charts.performance,
}

_growth = lru_cache(_KEPT)(case.growth)
_density = lru_cache(_KEPT)(traffic.margin_density)


async def _theme(dark: bool = False, narrow: bool = False) -> Theme:
    return Theme(dark, narrow)


_Themed = Annotated[Theme, Depends(_theme)]


@router.get("/cases/{case_id}.svg")
def case_chart(database: Store, theme: _Themed, case_id: str) -> Response:
    with database.reading() as connection:
        stored = cases.get(connection, case_id)
        if not stored:
            raise HTTPException(404, f"there is no case {case_id!r}")
        points = tuple((point.ts, point.bytes) for point in cases.timeline(connection, case_id))
    return _image(_growth(points, stored.case.opened, theme))


@router.get("/density.svg")
def density_chart(database: Store, theme: _Themed) -> Response:
    with database.reading() as connection:
        latest = drift.latest_reading(connection)
        readings = drift.readings(connection, latest.ts - _DENSITY_SECONDS) if latest else []
        shown = [
            one for one in events.of_case(connection, None, _EVENTS) if readings and one.ts >= readings[0].ts
        ]
    density = traffic.Density(
        times=tuple(one.ts for one in readings),
        values=tuple(one.density for one in readings),
        low=tuple(one.low for one in readings),
        high=tuple(one.high for one in readings),
        alarms=tuple(one.ts for one in shown if one.kind == LoopEvent.ALARM),
        swaps=tuple(one.ts for one in shown if one.kind in _SWAPS),
    )
    return _image(_density(density, theme))


@router.get("/diagnoses/{diagnosis_id}/{name}.svg")
def diagnosis_chart(database: Store, theme: _Themed, diagnosis_id: RowId, name: _Chart) -> Response:
    return _image(_of_diagnosis(database, diagnosis_id, name, theme))


@lru_cache(_KEPT)
def _of_diagnosis(database: Database, diagnosis_id: int, name: _Chart, theme: Theme) -> str:
    with database.reading() as connection:
        found = drift.diagnosis(connection, diagnosis_id)
        if not found:
            raise HTTPException(404, f"there is no diagnosis {diagnosis_id}")
    return _OF_DIAGNOSIS[name](found, theme)


def _image(svg: str) -> Response:
    return Response(svg, headers={"Cache-Control": "private, max-age=3600"}, media_type="image/svg+xml")
