"""One case as a page, to hand to someone who has no console."""

from sqlalchemy import Connection

from exfilwatch.appliance.incident.findings import Findings, quiet_fellows
from exfilwatch.appliance.store import blocks, cases, events, findings, hosts, labels
from exfilwatch.appliance.store.cases import StoredCase
from exfilwatch.appliance.web.reports.page import render
from exfilwatch.sensor.errors import InputError

_EVENTS = 50


def handed_off(connection: Connection, case_id: str) -> StoredCase:
    stored = cases.get(connection, case_id)
    if not stored:
        raise InputError(f"there is no case {case_id!r}")
    if stored.case.merged_into:
        raise InputError(f"case {case_id} was merged into {stored.case.merged_into}; export that one")
    return stored


def case_page(connection: Connection, stored: StoredCase) -> bytes:
    """It holds no sample name, since names spell the payload."""
    case = stored.case
    found = findings.get(connection, case.id) or Findings()
    zone = blocks.zone(connection)
    quiet = quiet_fellows(case, [one.client for one in cases.evidence(connection, case.id)])
    return render(
        "case.html",
        case=case,
        verdict=stored.verdict,
        quiet_fellows=quiet,
        is_examined=found.is_examined,
        payloads=findings.list_payloads(connection, case.id),
        sightings={one.host: one for one in found.sightings},
        directory=hosts.Directory(connection),
        blocks=[
            (one, blocks.progress(one, zone)) for one in blocks.listed(connection) if one.case_id == case.id
        ],
        labels=labels.in_force(labels.history(connection, case.id)),
        comments=labels.comments_on(connection, case.id),
        events=events.of_case(connection, case.id, _EVENTS)[::-1],
    )
