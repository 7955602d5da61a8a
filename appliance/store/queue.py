"""Cases and reviews side by side, as an analyst works through them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, false, func, select

from exfilwatch.appliance.store import blobs, cases, schema, status
from exfilwatch.appliance.store.cases import UNLABELLED, Filter
from exfilwatch.appliance.store.schema import case_parties, case_records, reviews
from exfilwatch.detector.cases.case import SEVERITIES
from exfilwatch.detector.drift.review import REVIEW_LIFE, ReviewKind

View = Literal["todo", "reviews", "exfil", "benign", "unsure", "closed", "all"]

DEEPEST = 5000  # the largest offset, since a page costs as much as all those before it
MOST_COUNTED = 1000  # cases, since every page shows the count
_FEW = 500
_CASES_OF_VIEW: dict[View, dict[str, Any]] = {
    "todo": {"state": "open", "verdict": UNLABELLED},
    "closed": {"state": "closed"},
    "all": {},
}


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
    latest, end = status.read(connection), offset + limit
    is_waiting, ranks = view in ("todo", "reviews"), dict[str, tuple[float, float]]()
    if view != "reviews":
        narrowed = replace(wanted, **_CASES_OF_VIEW.get(view, {"verdict": view}))
        ranks |= _case_ranks(connection, narrowed, is_waiting, end)
    is_wanted = latest is not None and latest.standing in ("alarm", "drift")
    level = SEVERITIES.index("high") + (0.5 if is_wanted else -0.5)
    query = select(reviews.c.id, reviews.c.asked).where(*_review_conditions(view, wanted, latest))
    for review in connection.execute(query.order_by(reviews.c.asked.desc(), "id").limit(end)):
        ranks[review.id] = (level if is_waiting else 0, review.asked)
    page = items(connection, sorted(ranks, key=ranks.__getitem__, reverse=True)[offset:end])
    return sorted(page, key=lambda item: (ranks[item.id], item.bytes), reverse=True)


def waiting(connection: Connection) -> tuple[int, int]:
    """How many cases, up to MOST_COUNTED, and how many reviews."""
    asked = _review_conditions("reviews", Filter(), status.read(connection))
    count = connection.scalar(select(func.count()).select_from(reviews).where(*asked)) or 0
    some = select(schema.cases.c.id).where(*Filter(**_CASES_OF_VIEW["todo"]).conditions()).limit(MOST_COUNTED)
    return connection.scalar(select(func.count()).select_from(some.subquery())) or 0, count


def items(connection: Connection, ids: Sequence[str]) -> list[Item]:
    """In the order given, without any that don't exist."""
    table = schema.cases
    of_cases = connection.execute(select(table.c.details, table.c.verdict).where(table.c.id.in_(ids)))
    found = {item.id: item for item in map(_case_item, of_cases)}
    if rest := [one for one in ids if one not in found]:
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


def _case_ranks(
    connection: Connection, wanted: Filter, by_urgency: bool, limit: int
) -> dict[str, tuple[float, float]]:
    column = schema.cases.c
    keys = (column.severity, column.bytes, column.id) if by_urgency else (column.last, column.opened)
    query = select(column.id, column.severity, column.bytes, column.last).where(
        *_case_conditions(connection, wanted)
    )
    rows = connection.execute(query.order_by(*(key.desc() for key in keys)).limit(limit))
    return {row.id: (row.severity, row.bytes) if by_urgency else (0, row.last) for row in rows}


def _case_conditions(connection: Connection, wanted: Filter) -> list[ColumnElement[bool]]:
    found, party = replace(wanted, text="", client="").conditions(), case_parties.c
    if text := wanted.text.strip().lower():
        found.append(_with_party(connection, party.name.contains(text, autoescape=True), text))
    if wanted.client:
        is_client = (party.role == "client") & (party.name == cases.client_text(wanted.client))
        found.append(_with_party(connection, is_client, ""))
    return found


def _with_party(connection: Connection, matches: ColumnElement[bool], or_id: str) -> ColumnElement[bool]:
    """A few cases are quickest fetched by id. Of many, a page is quickest found by trying each in order."""
    case_id, holder = schema.cases.c.id, case_parties.c.case_id
    ids = list(connection.scalars(select(holder).where(matches).limit(_FEW + 1)))
    if len(ids) <= _FEW:
        return case_id.in_([*ids, or_id])
    return select(holder).where(holder == case_id, matches).exists()


def _review_conditions(view: View, wanted: Filter, latest: status.Status | None) -> list[ColumnElement[bool]]:
    found: list[ColumnElement[bool]] = []
    if view in ("todo", "reviews"):
        since = (latest.traffic_time or 0) - REVIEW_LIFE if latest else 0
        found += [reviews.c.verdict.is_(None), reviews.c.asked >= since]
    elif view != "all":
        found.append(false() if view == "closed" else reviews.c.verdict == view)
    if wanted.domain:
        labels = wanted.domain.strip().strip(".").lower().split(".")
        found.append(reviews.c.domain.in_([".".join(labels[at:]) for at in range(len(labels))]))
    if wanted.client:
        found.append(reviews.c.client == cases.client_text(wanted.client))
    if text := wanted.text.strip().lower():
        in_domain, in_client = (
            reviews.c[name].contains(text, autoescape=True) for name in ("domain", "client")
        )
        found.append(in_domain | in_client | (reviews.c.id == text))
    if wanted.since is not None:
        found.append(reviews.c.asked >= wanted.since)
    if wanted.until is not None:
        found.append(reviews.c.asked <= wanted.until)
    return found


def _case_item(row: Any) -> Item:
    fields = row.details | {"kind": "case", "verdict": row.verdict}
    return Item(*(fields[name] for name in Item._fields))


def _review_item(row: Row[Any]) -> Item:
    (channel,) = blobs.unpack(row.evidence)
    samples = channel["samples"]
    return Item(
        *(row.id, "review", None, None, row.verdict),
        domains=[row.domain] if row.domain else [],
        clients=[row.client],
        reasons=[ReviewKind(row.why).reason],
        samples=list(dict.fromkeys(sample["qname"] for sample in samples)),
        score=sum(sample["score"] for sample in samples) / len(samples),
        **{name: channel[name] for name in ("queries", "names", "bytes", "first", "last")},
    )
