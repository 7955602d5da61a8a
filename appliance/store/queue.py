"""Cases and reviews side by side, as an analyst works through them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, false, func, select

from exfilwatch.appliance.store import blobs, doubts, schema, status, typed
from exfilwatch.appliance.store.cases import Filter, ways_to_wait
from exfilwatch.appliance.store.reviews import is_waiting
from exfilwatch.appliance.store.schema import case_records, reviews
from exfilwatch.detector.cases.case import SEVERITIES
from exfilwatch.detector.drift.review import ReviewKind
from exfilwatch.trainer.loop.events import Phase

View = Literal["todo", "reviews", "doubted", "exfil", "benign", "unsure", "closed", "all"]

DEEPEST = 5000  # the largest offset, since a page costs as much as all those before it
MOST_COUNTED = 1000  # cases, since every page shows the count
_WAITING_VIEWS = ("todo", "reviews")
_DOUBT_LEVEL = SEVERITIES.index("high") + 0.75  # doubted labels come after critical cases
_LEAD = 0.1  # of a level, by which some reviews come before the others
_Rank = tuple[float, float]  # the larger comes first
_CASES_OF_VIEW: dict[View, dict[str, Any]] = {"closed": {"state": "closed"}, "all": {}}


class Item(NamedTuple):
    id: str
    kind: Literal["case", "review"]
    severity: str | None  # a review has none
    state: str | None
    verdict: str | None
    domains: list[str]
    clients: list[str]
    reasons: list[str]
    samples: list[str]
    score: float
    queries: int
    names: int
    bytes: int
    first: float
    last: float


def find(connection: Connection, view: View, wanted: Filter, limit: int, offset: int = 0) -> list[Item]:
    """What is waiting comes most urgent first, and the rest latest first.

    Reviews come after high cases, or before them while the loop is waiting for labels.
    """
    latest = status.read(connection)
    end = offset + limit
    ranks: dict[str, _Rank] = {}
    if view == "todo":
        ranks |= _urgent_case_ranks(connection, wanted, end)
    elif view not in ("reviews", "doubted"):
        narrowed = replace(wanted, **_CASES_OF_VIEW.get(view, {"verdict": view}))
        ranks |= _latest_case_ranks(connection, narrowed, end)
    ranks |= _review_ranks(connection, view, wanted, latest, end)
    if view in ("todo", "doubted"):
        ranks |= _doubt_ranks(connection, wanted)
    page = items(connection, sorted(ranks, key=ranks.__getitem__, reverse=True)[offset:end])
    return sorted(page, key=lambda item: (ranks[item.id], item.bytes), reverse=True)


def waiting(connection: Connection) -> tuple[int, int]:
    """How many cases, up to MOST_COUNTED, with the doubted labels; and how many reviews."""
    to_do = Filter(waiting=True).conditions(connection)
    counted_cases = select(schema.cases.c.id).where(*to_do).limit(MOST_COUNTED).subquery()
    case_count = connection.scalar(select(func.count()).select_from(counted_cases))
    unanswered = is_waiting(status.read(connection))
    review_count = connection.scalar(select(func.count()).select_from(reviews).where(unanswered))
    doubted = {label.subject for label in doubts.waiting(connection)}
    return (case_count or 0) + len(doubted), review_count or 0


def items(connection: Connection, ids: Sequence[str]) -> list[Item]:
    """In the order given, without any that don't exist."""
    table = schema.cases
    of_cases = connection.execute(select(table.c.details, table.c.verdict).where(table.c.id.in_(ids)))
    found = {item.id: item for item in map(_case_item, of_cases)}
    rest = [one for one in ids if one not in found]
    if rest:
        of_reviews = connection.execute(select(reviews).where(reviews.c.id.in_(rest)))
        found |= {item.id: item for item in map(_review_item, of_reviews)}
    return [found[one] for one in ids if one in found]


def channels(connection: Connection, item: Item) -> list[dict[str, Any]]:
    """Its evidence as `Evidence.to_dict` gives it, which a page needs and which is ten times quicker."""
    if item.kind == "case":
        query = select(case_records.c.evidence).where(case_records.c.case_id == item.id)
    else:
        query = select(reviews.c.evidence).where(reviews.c.id == item.id)
    packed = connection.scalar(query)
    return blobs.unpack(packed) if packed else []


def _review_level(latest: status.Status | None) -> float:
    """Where reviews stand among the severities of cases: just above high, or just below."""
    high = SEVERITIES.index("high")
    if latest and latest.standing in (Phase.ALARM, Phase.DRIFT):
        return high + 0.5
    return high - 0.5


def _review_ranks(
    connection: Connection, view: View, wanted: Filter, latest: status.Status | None, limit: int
) -> dict[str, _Rank]:
    """The newest first; but during an alarm those in the margin lead, since the alarm waits for them."""
    level = _review_level(latest) if view in _WAITING_VIEWS else 0
    has_alarm = view in _WAITING_VIEWS and latest is not None and latest.standing == Phase.ALARM
    leads = reviews.c.why == (ReviewKind.MARGINAL if has_alarm else "")
    query = select(reviews.c.id, reviews.c.asked, leads.label("leads"))
    query = query.where(*_review_conditions(connection, view, wanted, latest))
    rows = connection.execute(query.order_by(leads.desc(), reviews.c.asked.desc(), "id").limit(limit))
    return {row.id: (level + _LEAD if row.leads else level, row.asked) for row in rows}


def _doubt_ranks(connection: Connection, wanted: Filter) -> dict[str, _Rank]:
    times = {label.subject: label.ts for label in doubts.waiting(connection)}
    if not times:
        return {}
    of_cases = select(schema.cases.c.id).where(schema.cases.c.id.in_(times), *wanted.conditions(connection))
    of_reviews = select(reviews.c.id).where(
        reviews.c.id.in_(times), *_review_conditions(connection, "all", wanted, None)
    )
    return {one: (_DOUBT_LEVEL, times[one]) for one in connection.scalars(of_cases.union(of_reviews))}


def _urgent_case_ranks(connection: Connection, wanted: Filter, limit: int) -> dict[str, _Rank]:
    """Of the cases in To do, most urgent first."""
    column = schema.cases.c
    keys = column.severity, column.bytes, column.id
    query = select(*keys).where(*wanted.conditions(connection))
    query = query.order_by(*(key.desc() for key in keys)).limit(limit)
    rows = [tuple(row) for way in ways_to_wait() for row in connection.execute(query.where(way))]
    return {case_id: (severity, size) for severity, size, case_id in sorted(rows, reverse=True)}


def _latest_case_ranks(connection: Connection, wanted: Filter, limit: int) -> dict[str, _Rank]:
    column = schema.cases.c
    query = select(column.id, column.last).where(*wanted.conditions(connection))
    rows = connection.execute(query.order_by(column.last.desc(), column.opened.desc()).limit(limit))
    return {row.id: (0, row.last) for row in rows}


def _review_conditions(
    connection: Connection, view: View, wanted: Filter, latest: status.Status | None
) -> list[ColumnElement[bool]]:
    found: list[ColumnElement[bool]] = []
    if view in _WAITING_VIEWS:
        found.append(is_waiting(latest))
    elif view in ("closed", "doubted"):
        found.append(false())
    elif view != "all":
        found.append(reviews.c.verdict == view)
    if wanted.domain:
        found.append(reviews.c.domain.in_(wanted.domains))
    if wanted.client:
        found.append(typed.is_client(connection, reviews.c.client, wanted.client))
    if wanted.search_text:
        in_domain = typed.has_text(connection, reviews.c.domain, wanted.text)
        in_client = typed.has_text(connection, reviews.c.client, wanted.text)
        found.append(in_domain | in_client | (reviews.c.id == wanted.search_text))
    if wanted.since is not None:
        found.append(reviews.c.last >= wanted.since)
    if wanted.until is not None:
        found.append(reviews.c.first <= wanted.until)
    return found


def _case_item(row: Any) -> Item:
    fields = row.details | {"kind": "case", "verdict": row.verdict}
    return Item(*(fields[name] for name in Item._fields))


def _review_item(row: Row[Any]) -> Item:
    (channel,) = blobs.unpack(row.evidence)
    samples = channel["samples"]
    return Item(
        id=row.id,
        kind="review",
        severity=None,
        state=None,
        verdict=row.verdict,
        domains=[row.domain] if row.domain else [],
        clients=[row.client],
        reasons=[ReviewKind(row.why).reason],
        samples=list(dict.fromkeys(sample["qname"] for sample in samples)),
        score=sum(sample["score"] for sample in samples) / len(samples),
        queries=channel["queries"],
        names=channel["names"],
        bytes=channel["bytes"],
        first=channel["first"],
        last=channel["last"],
    )
