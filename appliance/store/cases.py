"""Cases, with their latest evidence and a timeline of their totals."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, or_, select

from exfilwatch.appliance.store import blobs, blocks, database, findings, typed
from exfilwatch.appliance.store.schema import case_parties, case_records, cases
from exfilwatch.detector.cases.case import SEVERITIES, Case, CaseEvent, Notice
from exfilwatch.detector.evidence.record import Evidence

TIMELINE_POINTS = 128
UNLABELLED = "none"  # as a filter's verdict
_OWN_STATES = ("open", "closed")  # the others are merged and retracted
_FEW = 500  # cases that are quickest fetched by their ids

# What brings a case that was labelled unsure or benign back to To do. A merge is news of the surviving case.
NEWS = (
    CaseEvent.REOPENED,
    CaseEvent.GAINED_CLIENT,
    CaseEvent.GAINED_DOMAIN,
    CaseEvent.GREW,
    CaseEvent.SEVERITY_ROSE,
    CaseEvent.WENT_ON_AFTER_BLOCK,
    CaseEvent.MERGED,
)

_ORDERS = {
    "urgency": (cases.c.severity.desc(), cases.c.bytes.desc(), cases.c.id.desc()),
    "latest": (cases.c.last.desc(), cases.c.opened.desc()),
}


class StoredCase(NamedTuple):
    case: Case
    verdict: str | None  # see `verdicts`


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
    client: str = ""  # or a network
    text: str = ""  # either of those, part of a domain or client, or an id
    since: float | None = None  # it had queries between these times
    until: float | None = None
    waiting: bool = False  # only those in To do

    @property
    def domains(self) -> list[str]:
        """The name in `domain` and each name above it, since any of those may be a case's domain."""
        return typed.name_and_parents(self.domain)

    @property
    def search_text(self) -> str:
        return self.text.strip().lower()

    def conditions(self, connection: Connection) -> list[ColumnElement[bool]]:
        """The filter as conditions on the table of cases."""
        party = case_parties.c
        found: list[ColumnElement[bool]] = []
        if not self.state:  # a retracted case is listed only for the sake of a label of its own
            found.append((cases.c.state != "retracted") | cases.c.verdict.is_not(None))
        if self.waiting:
            found.append(is_waiting())
        if self.state:
            found.append(cases.c.state == self.state)
        if self.verdict:
            found.append(cases.c.verdict == (None if self.verdict == UNLABELLED else self.verdict))
        if self.domain:
            found.append(_with_party(connection, (party.role == "domain") & party.name.in_(self.domains)))
        if self.client:
            is_client = (party.role == "client") & typed.is_client(connection, party.name, self.client)
            found.append(_with_party(connection, is_client))
        if self.search_text:
            has_text = typed.has_text(connection, party.name, self.text)
            found.append(_with_party(connection, has_text) | (cases.c.id == self.search_text))
        if self.since is not None:
            found.append(cases.c.last >= self.since)
        if self.until is not None:
            found.append(cases.c.details["first"].as_float() <= self.until)
        return found


def is_waiting() -> ColumnElement[bool]:
    """Only a label takes a case out of To do, however old the case is, and only news brings it back."""
    return or_(*ways_to_wait())


def ways_to_wait() -> list[ColumnElement[bool]]:
    """`is_waiting` in parts. An index has each unlabelled part by urgency, while the whole needs a sort."""
    unlabelled = [(cases.c.state == state) & cases.c.verdict.is_(None) for state in _OWN_STATES]
    return [*unlabelled, cases.c.state.not_in(("merged", "retracted")) & _is_back()]


def note_news(connection: Connection, notice: Notice) -> None:
    if notice.kind in NEWS:
        case_id = notice.case.merged_into or notice.case.id
        news = {"news": notice.kind, "news_recorded": time.time()}
        connection.execute(cases.update().where(cases.c.id == case_id).values(news))


def returned(connection: Connection, case_ids: Collection[str]) -> dict[str, CaseEvent]:
    """Those of the cases that are back in To do, each with the news that brought it back."""
    query = select(cases.c.id, cases.c.news).where(cases.c.id.in_(case_ids), is_waiting(), _is_back())
    return {row.id: CaseEvent(row.news) for row in connection.execute(query)}


def survivor(connection: Connection, case_id: str) -> str:
    """The case itself, or the one that it is now part of."""
    passed = {case_id}
    stored = get(connection, case_id)
    while stored and stored.case.merged_into and stored.case.merged_into not in passed:
        case_id = stored.case.merged_into
        passed.add(case_id)
        stored = get(connection, case_id)
    return case_id


def save(
    connection: Connection, case: Case, evidence: Sequence[Evidence] = (), has_shrunk: bool = False
) -> Case:
    """Returns the case as stored. If no evidence is given, the evidence that was stored before stays.

    The stored case only grows, unless it `has_shrunk` because a label was taken back.
    """
    before = get(connection, case.id)
    if before and (has_shrunk or before.case.state == "retracted"):
        case = replace(case, opened=before.case.opened)
        case = findings.applied(connection, case)
        _remove_parties(connection, case.id, _parties(before.case) - _parties(case))
    elif before:
        case = findings.applied(connection, _no_less_than(before.case, case))
    columns = {name: getattr(case, name) for name in ("id", "state", "bytes", "opened", "last")}
    database.put(connection, cases, **columns, severity=SEVERITIES.index(case.severity), details=vars(case))
    if case.merged_into:
        blocks.move(connection, case.id, survivor(connection, case.id))
    parties = _parties(case)
    if before:
        parties -= _parties(before.case)
    if parties:
        rows = [{"case_id": case.id, "role": role, "name": name} for role, name in parties]
        connection.execute(case_parties.insert(), rows)
    points = timeline(connection, case.id) or [Point(case.first, 0, 0)]
    record: dict[str, Any] = {"timeline": _extended(points, Point(case.last, case.queries, case.bytes))}
    if evidence or not before:
        record["evidence"] = blobs.pack_evidence(evidence)
    database.put(connection, case_records, case_id=case.id, **record)
    return case


def get(connection: Connection, case_id: str) -> StoredCase | None:
    row = connection.execute(select(cases.c.details, cases.c.verdict).where(cases.c.id == case_id)).first()
    return _stored(row) if row else None


def find(
    connection: Connection,
    wanted: Filter,
    limit: int | None = None,
    offset: int = 0,
    order: Literal["urgency", "latest"] = "urgency",
) -> list[StoredCase]:
    query = select(cases.c.details, cases.c.verdict).where(*wanted.conditions(connection))
    query = query.order_by(*_ORDERS[order])
    return [_stored(row) for row in connection.execute(query.limit(limit).offset(offset))]


def count(connection: Connection, wanted: Filter) -> int:
    query = select(func.count()).select_from(cases).where(*wanted.conditions(connection))
    return connection.scalar(query) or 0


def verdicts(connection: Connection, case_ids: Collection[str]) -> dict[str, str | None]:
    query = select(cases.c.id, cases.c.verdict).where(cases.c.id.in_(case_ids))
    return {row.id: row.verdict for row in connection.execute(query)}


def evidence(connection: Connection, case_id: str) -> list[Evidence]:
    packed = connection.scalar(select(case_records.c.evidence).where(case_records.c.case_id == case_id))
    return blobs.unpack_evidence(packed) if packed else []


def timeline(connection: Connection, case_id: str) -> list[Point]:
    points = connection.scalar(select(case_records.c.timeline).where(case_records.c.case_id == case_id))
    return [Point(*point) for point in points or []]


def _is_back() -> ColumnElement[bool]:
    is_dated = cases.c.news_recorded.is_not(None) & cases.c.labelled.is_not(None)
    return cases.c.verdict.in_(("unsure", "benign")) & is_dated & (cases.c.news_recorded > cases.c.labelled)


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
        inner = range(1, len(points) - 1)
        most_crowded = min(inner, key=lambda at: points[at + 1].ts - points[at - 1].ts)
        del points[most_crowded]
    return points


def _parties(case: Case) -> set[tuple[str, str]]:
    return {("domain", name) for name in case.domains} | {("client", name) for name in case.clients}


def _remove_parties(connection: Connection, case_id: str, parties: set[tuple[str, str]]) -> None:
    party = case_parties.c
    for role, name in parties:
        connection.execute(
            case_parties.delete().where(party.case_id == case_id, party.role == role, party.name == name)
        )


def _with_party(connection: Connection, matches: ColumnElement[bool]) -> ColumnElement[bool]:
    """A few cases are quickest fetched by id. Of many, a page is quickest found by trying each in order."""
    matching = select(case_parties.c.case_id).where(matches)
    ids = list(connection.scalars(matching.limit(_FEW + 1)))
    if len(ids) <= _FEW:
        return cases.c.id.in_(ids)
    return matching.where(case_parties.c.case_id == cases.c.id).exists()


def _stored(row: Any) -> StoredCase:
    return StoredCase(Case.from_stored(row.details), row.verdict)
