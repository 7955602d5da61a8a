"""Cases, with their latest evidence and a timeline of their totals."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from exfilwatch.appliance.store import blobs, database
from exfilwatch.appliance.store.schema import case_parties, case_records, cases
from exfilwatch.detector.cases.case import SEVERITIES, Case
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.sensor import hosts

TIMELINE_POINTS = 128
UNLABELLED = "none"  # as a filter's verdict

_ORDERS = {
    "urgency": (cases.c.severity.desc(), cases.c.bytes.desc(), cases.c.id.desc()),
    "latest": (cases.c.last.desc(), cases.c.opened.desc()),
}


class Stored(NamedTuple):
    case: Case
    verdict: str | None  # of the label in force on the whole case


class Point(NamedTuple):
    """A case's totals up to a time."""

    ts: float
    queries: int
    bytes: int


@dataclass(frozen=True)
class Filter:
    """What is left empty matches every case."""

    state: str = ""
    verdict: str = ""
    domain: str = ""  # the domain, or any name under it
    client: str = ""
    text: str = ""  # part of a domain or client, or an id
    since: float | None = None  # it had queries between these times
    until: float | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        name, found = case_parties.c.name, []
        if self.state:
            found.append(cases.c.state == self.state)
        if self.verdict:
            found.append(cases.c.verdict == (None if self.verdict == UNLABELLED else self.verdict))
        if self.domain:
            labels = self.domain.strip().strip(".").lower().split(".")
            suffixes = [".".join(labels[at:]) for at in range(len(labels))]
            found.append(_with_party(case_parties.c.role == "domain", name.in_(suffixes)))
        if self.client:
            found.append(_with_party(case_parties.c.role == "client", name == client_text(self.client)))
        if text := self.text.strip().lower():
            found.append(_with_party(name.contains(text, autoescape=True) | (case_parties.c.case_id == text)))
        if self.since is not None:
            found.append(cases.c.last >= self.since)
        if self.until is not None:
            found.append(cases.c.opened <= self.until)
        return found


def client_text(typed: str) -> str:
    """A client as cases spell it."""
    aliases: dict[int, str] = {}
    return hosts.to_text(hosts.from_text(typed.strip(), aliases), aliases)


def save(connection: Connection, case: Case, evidence: Sequence[Evidence] = ()) -> Case:
    """Returns it as stored. With no evidence, that stored before stays."""
    before = get(connection, case.id)
    if before:
        case = _no_less_than(before.case, case)
    columns = {name: getattr(case, name) for name in ("id", "state", "bytes", "opened", "last")}
    database.put(connection, cases, **columns, severity=SEVERITIES.index(case.severity), details=vars(case))
    if parties := _parties(case) - (_parties(before.case) if before else set()):
        rows = [{"case_id": case.id, "role": role, "name": name} for role, name in parties]
        connection.execute(case_parties.insert(), rows)
    points = timeline(connection, case.id) or [Point(case.first, 0, 0)]
    record: dict[str, Any] = {"timeline": _extended(points, Point(case.last, case.queries, case.bytes))}
    if evidence or not before:
        record["evidence"] = blobs.pack_evidence(evidence)
    database.put(connection, case_records, case_id=case.id, **record)
    return case


def get(connection: Connection, case_id: str) -> Stored | None:
    row = connection.execute(select(cases.c.details, cases.c.verdict).where(cases.c.id == case_id)).first()
    return _stored(row) if row else None


def find(
    connection: Connection,
    wanted: Filter,
    limit: int | None = None,
    offset: int = 0,
    order: Literal["urgency", "latest"] = "urgency",
) -> list[Stored]:
    query = select(cases.c.details, cases.c.verdict).where(*wanted.conditions()).order_by(*_ORDERS[order])
    return [*map(_stored, connection.execute(query.limit(limit).offset(offset)))]


def count(connection: Connection, wanted: Filter) -> int:
    return connection.scalar(select(func.count()).select_from(cases).where(*wanted.conditions())) or 0


def verdicts(connection: Connection, case_ids: Collection[str]) -> dict[str, str | None]:
    query = select(cases.c.id, cases.c.verdict).where(cases.c.id.in_(case_ids))
    return {row.id: row.verdict for row in connection.execute(query)}


def evidence(connection: Connection, case_id: str) -> list[Evidence]:
    packed = connection.scalar(select(case_records.c.evidence).where(case_records.c.case_id == case_id))
    return blobs.unpack_evidence(packed) if packed else []


def timeline(connection: Connection, case_id: str) -> list[Point]:
    points = connection.scalar(select(case_records.c.timeline).where(case_records.c.case_id == case_id))
    return [Point(*point) for point in points or []]


def _no_less_than(before: Case, case: Case) -> Case:
    """After a restart the pipeline may know less of a case than was stored."""
    totals = ("last", "queries", "names", "channels", "bytes")
    larger = {name: max(getattr(before, name), getattr(case, name)) for name in totals}
    lists = ("domains", "clients", "servers")
    joined: dict[str, Any] = {
        name: list(dict.fromkeys(getattr(before, name) + getattr(case, name))) for name in lists
    }
    severity = (before if before.bytes > case.bytes else case).severity
    first = min(before.first, case.first)
    return replace(case, opened=before.opened, first=first, severity=severity, **larger, **joined)


def _extended(points: list[Point], latest: Point) -> list[Point]:
    """When it is full, the point with the closest neighbours goes, so that pauses and bursts stay."""
    if latest != points[-1]:
        points.append(latest)
    if len(points) > TIMELINE_POINTS:
        del points[min(range(1, len(points) - 1), key=lambda at: points[at + 1].ts - points[at - 1].ts)]
    return points


def _parties(case: Case) -> set[tuple[str, str]]:
    return {("domain", name) for name in case.domains} | {("client", name) for name in case.clients}


def _with_party(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return cases.c.id.in_(select(case_parties.c.case_id).where(*conditions))


def _stored(row: Any) -> Stored:
    return Stored(Case.from_stored(row.details), row.verdict)
