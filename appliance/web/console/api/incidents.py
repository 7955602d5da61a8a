"""A case's payloads and its hand-off, and the indicators."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Request, Response
from pydantic import Field

from exfilwatch.appliance.incident import extraction, stix
from exfilwatch.appliance.incident.indicators import zone_from_text, zones_from_lines
from exfilwatch.appliance.store import findings, indicators
from exfilwatch.appliance.web.console import access
from exfilwatch.appliance.web.console.access import Analyst, Store
from exfilwatch.appliance.web.console.api.cases import download
from exfilwatch.appliance.web.console.api.shapes import Done, Given, Shown, Text, Time, Word, shape_of
from exfilwatch.appliance.web.reports.case import case_page, handed_off
from exfilwatch.detector.payload.recovery import MOST_PAYLOADS
from exfilwatch.sensor.errors import InputError

router = APIRouter(tags=["incidents"])

Number = Annotated[int, Path(ge=1, le=MOST_PAYLOADS)]


class Payload(shape_of(findings.ListedPayload, "first")):  # type: ignore[misc]  # as for `shapes.Item`
    """Without its content."""


class Indicator(Shown):
    zone: str
    who: str
    comment: str
    ts: Time
    case_id: str = Field(description="The case whose label made it one; empty if a user listed it")


class NewIndicators(Given):
    zones: str = Field(description="One on each line")
    comment: Text = ""


async def _refuse_other_sites(request: Request) -> None:
    """Or a link elsewhere could put a payload on an analyst's disk, and their name in the audit log."""
    if access.is_cross_site(request):
        raise HTTPException(403, "the request came from another site")


OWN_SITE = Depends(_refuse_other_sites)


@router.get("/cases/{case_id}/payloads", response_model=list[Payload])
def list_payloads(database: Store, case_id: str) -> Any:
    """What left, the most urgent first, without its content."""
    with database.reading() as connection:
        return findings.list_payloads(connection, handed_off(connection, case_id).case.id)


@router.get("/cases/{case_id}/payloads/{number}", response_class=Response, dependencies=[OWN_SITE])
def download_payload(database: Store, caller: Analyst, case_id: str, number: Number) -> Response:
    """The content, which an attacker wrote. Each download is audited."""
    with database.writing() as connection:
        payload = findings.reveal(connection, case_id, number, caller.name, "downloaded")
    return download(payload.data, "application/octet-stream", extraction.file_name(case_id, number, payload))


@router.get("/cases/{case_id}/report.html", response_class=Response)
def export_report(database: Store, case_id: str) -> Response:
    """One page that opens offline."""
    with database.reading() as connection:
        page = case_page(connection, handed_off(connection, case_id))
    return download(page, "text/html", f"{case_id}.html")


@router.get("/cases/{case_id}/stix.json", response_class=Response)
def export_stix(database: Store, case_id: str) -> Response:
    """The case's zones, as a bundle of STIX 2.1 indicators."""
    with database.reading() as connection:
        case, verdict = handed_off(connection, case_id)
    bundle = stix.bundle(case, verdict, time.time())
    return download(bundle, "application/stix+json;version=2.1", f"{case_id}.stix.json")


@router.get("/indicators", response_model=list[Indicator])
def list_indicators(database: Store) -> Any:
    with database.reading() as connection:
        return indicators.every(connection)


@router.post("/indicators", status_code=201)
def add_indicators(database: Store, caller: Analyst, given: NewIndicators) -> Done:
    """The service opens a case for any host that asks under one, or has in the archive."""
    zones = zones_from_lines(given.zones.splitlines(), "zones")
    if not zones:
        raise InputError("give at least one zone")
    with database.writing() as connection:
        new = indicators.add(connection, zones, caller.name, given.comment)
    return Done(message=f"added {len(new):,} of {len(set(zones)):,} to the indicators")


@router.delete("/indicators")
def remove_indicator(database: Store, caller: Analyst, zone: Word) -> Done:
    spelling = zone_from_text(zone)
    with database.writing() as connection:
        indicators.remove(connection, spelling, caller.name)
    return Done(message=f"removed {spelling} from the indicators")
