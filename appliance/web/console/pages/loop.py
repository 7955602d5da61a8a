"""The Drift, Models and Health pages."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import Connection

from exfilwatch.appliance.cli.output.gate_figures import is_overall
from exfilwatch.appliance.store import (
    blocks,
    deliveries,
    doubts,
    drift,
    events,
    label_history,
    models,
    queue,
    requests,
)
from exfilwatch.appliance.web.console import rendering
from exfilwatch.appliance.web.console.access import Store
from exfilwatch.trainer.loop.events import LoopEvent

router = APIRouter()

# How many of the latest a page lists.
_SET_ASIDE = 5  # events shown for each output, the latest
_EVENTS = 12
_DIAGNOSES = 8
_FINDINGS = 60  # diagnoses, of which those with a finding are listed too
_VERSIONS = 50
_LABELS = 50
_Number = Annotated[int | None, Query(ge=0, lt=1 << 31)]


@router.get("/drift")
def drift_page(request: Request, database: Store, diagnosis: _Number = None) -> Response:
    with database.reading() as connection:
        latest = drift.diagnoses(connection, _FINDINGS)
        summaries = latest[:_DIAGNOSES] + [one for one in latest[_DIAGNOSES:] if one.kind]
        chosen = diagnosis or next((summary.id for summary in summaries), None)
        recent = events.of_case(connection, None, 10 * _EVENTS)
        happened = [event for event in recent if event.kind != LoopEvent.DIAGNOSIS]
        doubted = doubts.waiting(connection)
        return rendering.page(
            request,
            connection,
            "drift.html",
            doubted=doubted,
            subjects=_subjects(connection, doubted),
            is_requested=requests.is_retraining_requested(connection),
            reading=drift.latest_reading(connection),
            events=happened[:_EVENTS],
            summaries=summaries,
            chosen=chosen,
            diagnosis=drift.diagnosis(connection, chosen) if chosen else None,
        )


@router.get("/models")
def models_page(request: Request, database: Store, version: _Number = None) -> Response:
    with database.reading() as connection:
        versions = models.versions(connection)
        current = models.current(connection) if versions else None
        newest = versions[-1] if versions else None
        chosen = next((one for one in versions if one.number == version), newest)
        figures = chosen.figures if chosen else {}
        overall = {name: shares for name, shares in figures.items() if is_overall(name)}
        used = label_history.by_ids(connection, chosen.labels[-_LABELS:]) if chosen else []
        standing = label_history.still_in_force(connection, [label.id for label in used])
        return rendering.page(
            request,
            connection,
            "models.html",
            versions=versions[::-1][:_VERSIONS],
            current=current,
            chosen=chosen,
            overall=overall,
            by_family={name: shares for name, shares in figures.items() if name not in overall},
            used=used,
            in_force={label.id for label in standing},
            subjects=_subjects(connection, used),
            is_requested=requests.is_retraining_requested(connection),
        )


@router.get("/health")
def health_page(request: Request, database: Store) -> Response:
    with database.reading() as connection:
        outputs = deliveries.outputs(connection)
        set_aside = {one.name: deliveries.list_set_aside(connection, one.name, _SET_ASIDE) for one in outputs}
        zone = blocks.zone(connection)
        return rendering.page(
            request, connection, "health.html", outputs=outputs, set_aside=set_aside, zone=zone
        )


def _subjects(connection: Connection, labels: list[label_history.LabelSummary]) -> dict[str, queue.Item]:
    return {item.id: item for item in queue.items(connection, [label.subject for label in labels])}
