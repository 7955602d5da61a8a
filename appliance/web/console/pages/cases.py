"""The page of a case or a review, its preview beside the queue, and its dialogs."""

from typing import NamedTuple

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from exfilwatch.appliance.blocking import actions, by_name
from exfilwatch.appliance.incident import wording
from exfilwatch.appliance.incident.findings import Findings
from exfilwatch.appliance.store import blocks, cases, context, events, findings, hosts, labels, misses
from exfilwatch.appliance.store.blocks import Target
from exfilwatch.appliance.web.console import coverage, rendering, responses, subject
from exfilwatch.appliance.web.console.access import Admin, Analyst, Store
from exfilwatch.appliance.web.console.api.incidents import OWN_SITE, Number
from exfilwatch.appliance.web.console.api.shapes import Word
from exfilwatch.appliance.web.console.lookups import Searched
from exfilwatch.detector.cases.case import CaseEvent
from exfilwatch.sensor.errors import ExfilwatchError

router = APIRouter()

_EVENTS = 30
# The messages of these go on to say what or who.
_DETAILED = (
    CaseEvent.BLOCKED,
    CaseEvent.UNBLOCKED,
    CaseEvent.BLOCK_EXPIRED,
    CaseEvent.GAINED_CLIENT,
    CaseEvent.GAINED_VISITOR,
    CaseEvent.GAINED_DOMAIN,
    CaseEvent.SEVERITY_ROSE,
)


class Happening(NamedTuple):
    recorded: float  # by the wall clock, which orders what the traffic and people did
    ts: float
    who: str  # empty for the service
    what: str
    comment: str = ""


@router.get("/cases/{subject_id}")
def case_page(request: Request, database: Store, subject_id: str) -> Response:
    with database.reading() as connection:
        found = subject.gather(connection, subject_id)
        stored = cases.get(connection, subject_id)
        done = responses.to_items(connection, [found.item])[subject_id]
        examined = findings.get(connection, subject_id) or Findings()
        return rendering.page(
            request,
            connection,
            "case.html",
            subject=found,
            case=stored.case if stored else None,
            made_by=misses.reviews_of(connection, stored.case) if stored else [],
            in_cases=misses.cases_of(connection, subject_id),
            similar=subject.similar(connection, found),
            activity=_activity(connection, found, done),
            responses=done,
            payloads=findings.list_payloads(connection, subject_id),
            is_examined=examined.is_examined,
            sightings={one.host: one for one in examined.sightings},
            suggested_entry=coverage.suggested_entry(found.item),
            domains_shown=context.DOMAINS_OF_CASE,
        )


@router.get("/parts/preview/{subject_id}")
def preview(database: Store, subject_id: str) -> Response:
    with database.reading() as connection:
        found = subject.gather(connection, subject_id)
        done = responses.to_items(connection, [found.item])[subject_id]
        stored = cases.get(connection, subject_id)
        left = wording.left(stored.case) if stored else ""
        directory = hosts.Directory(connection)
        return rendering.fragment(
            "preview.html", left=left, subject=found, responses=done, directory=directory
        )


@router.get("/parts/payload/{case_id}/{number}", dependencies=[OWN_SITE])
def payload_text(database: Store, caller: Analyst, case_id: str, number: Number) -> Response:
    with database.writing() as connection:
        payload = findings.reveal(connection, case_id, number, caller.name, "shown")
    return rendering.fragment("payload.html", payload=payload)


@router.get("/parts/block/{case_id}")
def block_preview(
    database: Store, archive: Searched, caller: Analyst, case_id: str, entry: Word = ""
) -> Response:
    """`entry` is the last label, for a case that lacks it."""
    try:
        targets = by_name.completed(archive, actions.judge(database, case_id), entry, caller.name)
        error = ""
    except ExfilwatchError as refusal:  # an outage too is told inside the dialog
        targets = []
        error = str(refusal)
    return _block_dialog(database, caller, targets, error, case_id)


@router.get("/parts/block-by-name")
def zone_block_preview(database: Store, archive: Searched, caller: Admin, entry: Word = "") -> Response:
    try:
        targets = [by_name.judge(archive, entry, caller.name)] if entry.strip() else []
        error = ""
    except ExfilwatchError as refusal:
        targets = []
        error = str(refusal)
    return _block_dialog(database, caller, targets, error)


def _block_dialog(
    database: Store, caller: Analyst, targets: list[Target], error: str, case_id: str = ""
) -> Response:
    with database.reading() as connection:
        found = cases.get(connection, case_id)
        return rendering.fragment(
            "blocking.html",
            targets=targets,
            error=error,
            is_by_name=not case_id,
            zone=blocks.zone(connection),
            stored={block.name: block for block in blocks.listed(connection)},
            overridable=[target.name for target in targets if actions.can_be_overridden(target)],
            is_admin=caller.role == "admin",
            fellows=found.case.fellows if found else [],
            visitors=found.case.visitors if found else [],
            directory=hosts.Directory(connection),
        )


@router.get("/parts/allow")
def allow_preview(database: Store, entry: Word = "") -> Response:
    found = None
    error = ""
    try:
        with database.reading() as connection:
            found = coverage.of_entry(connection, entry) if entry.strip() else None
    except ExfilwatchError as refusal:
        error = str(refusal)
    return rendering.fragment("allowing.html", coverage=found, error=error)


def _activity(connection: Connection, found: subject.Subject, done: responses.Responses) -> list[Happening]:
    """Newest first."""
    happenings = []
    for event in events.of_case(connection, found.item.id, _EVENTS):
        detail = event.message.partition(": ")[2] if event.kind in _DETAILED else ""
        happenings.append(Happening(event.recorded, event.ts, "", event.kind, detail))
    for block, _ in done.blocks:
        happenings.append(
            Happening(block.ts, block.ts, block.who, f"asked to block {block.name}", block.comment)
        )
    for entry in done.allowed:
        added = entry.ts or 0.0
        happenings.append(Happening(added, added, entry.who, f"allow-listed {entry.entry}", entry.reason))
    for label in found.labels:
        did = "withdrew the label" if label.verdict == "withdrawn" else f"labelled it {label.verdict}"
        if label.restores and label.verdict != "withdrawn":
            did = f"put back the earlier {label.verdict} label"
        if label.clients:
            did += f" for {', '.join(label.clients)}"
        if label.zone:
            did += f" under {label.zone}"
        happenings.append(Happening(label.ts, label.ts, label.who, did, label.comment))
    for comment in labels.comments_on(connection, found.item.id):
        happenings.append(Happening(comment.ts, comment.ts, comment.who, "commented", comment.text))
    return sorted(happenings, key=lambda happening: -happening.recorded)
