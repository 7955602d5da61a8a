"""What has been found about each case, and its payloads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from exfilwatch.appliance.incident.findings import Findings
from exfilwatch.appliance.store import audit, database
from exfilwatch.appliance.store.schema import cases, findings, payloads
from exfilwatch.detector.cases.case import Case
from exfilwatch.detector.payload.payload import Doubt, Kind, Payload, Tool
from exfilwatch.sensor.errors import InputError

MOST_WATCHED = 2000  # cases


class ListedPayload(NamedTuple):
    """A payload without its content."""

    number: int
    kind: str
    bytes: int
    tool: str | None
    partial: bool
    guess: bool
    doubts: list[str]
    encoding: str
    client: str
    first: float


def get(connection: Connection, case_id: str) -> Findings | None:
    details = connection.scalar(select(findings.c.details).where(findings.c.case_id == case_id))
    return Findings.from_stored(details) if details else None


def put(connection: Connection, case_id: str, found: Findings) -> None:
    """Save the case afterwards, so that it shows them."""
    database.put(connection, findings, case_id=case_id, details=vars(found))


def applied(connection: Connection, case: Case) -> Case:
    found = get(connection, case.id)
    return found.applied_to(case) if found else case


def watched(connection: Connection) -> dict[str, tuple[float, int]]:
    """The cases whose zones are watched, each with its last time and its bytes, which show when it grows.

    They are those labelled exfil, and then the latest of the others that are not labelled benign.
    """
    verdict = func.coalesce(cases.c.verdict, "")
    query = select(cases.c.id, cases.c.last, cases.c.bytes).where(
        cases.c.state.not_in(("merged", "retracted")), verdict != "benign"
    )
    query = query.order_by((verdict == "exfil").desc(), cases.c.last.desc()).limit(MOST_WATCHED)
    return {row.id: (row.last, row.bytes) for row in connection.execute(query)}


def replace_payloads(connection: Connection, case_id: str, recovered: Sequence[Payload]) -> None:
    connection.execute(payloads.delete().where(payloads.c.case_id == case_id))
    for number, payload in enumerate(recovered, 1):
        details = {name: value for name, value in vars(payload).items() if name != "data"}
        row = {"case_id": case_id, "number": number, "details": details, "data": payload.data}
        connection.execute(payloads.insert(), row)


def list_payloads(connection: Connection, case_id: str) -> list[ListedPayload]:
    query = select(payloads.c.number, payloads.c.details, func.length(payloads.c.data))
    rows = connection.execute(query.where(payloads.c.case_id == case_id).order_by("number"))
    return [_listed(number, _payload(details, b""), size) for number, details, size in rows]


def reveal(connection: Connection, case_id: str, number: int, who: str, how: str) -> Payload:
    """The only way to a payload's content. It is audited, so it needs `Database.writing`."""
    query = select(payloads).where(payloads.c.case_id == case_id, payloads.c.number == number)
    row = connection.execute(query).first()
    if not row:
        raise InputError(f"case {case_id!r} has no payload {number}")
    payload = _payload(row.details, row.data)
    audit.add(connection, who, f"payload {how}", f"{number} of case {case_id}: {payload.description}")
    return payload


def _listed(number: int, payload: Payload, size: int) -> ListedPayload:
    return ListedPayload(
        number,
        payload.kind,
        size,
        payload.tool,
        payload.partial,
        payload.guess,
        [doubt.value for doubt in payload.doubts],
        payload.encoding,
        payload.client,
        payload.first,
    )


def _payload(details: dict[str, Any], data: bytes) -> Payload:
    typed = {
        "kind": Kind(details["kind"]),
        "tool": Tool(details["tool"]) if details["tool"] else None,
        "doubts": tuple(map(Doubt, details["doubts"])),
    }
    fields: dict[str, Any] = details | typed
    return Payload(data, **fields)
