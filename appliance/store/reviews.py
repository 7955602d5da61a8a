"""The channels that analysts are asked to label."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, select

from exfilwatch.appliance.store import blobs, status
from exfilwatch.appliance.store.schema import reviews
from exfilwatch.detector.drift.review import REVIEW_LIFE, Review, ReviewKind


class StoredReview(NamedTuple):
    review: Review
    verdict: str | None


def add(connection: Connection, asked: Iterable[Review]) -> None:
    for review in asked:
        if not connection.scalar(select(reviews.c.id).where(reviews.c.id == review.id)):
            connection.execute(reviews.insert(), _row(review))


def update(connection: Connection, grown: Iterable[Review]) -> None:
    """But for any that has been labelled meanwhile, which stays as the analyst saw it."""
    for review in grown:
        unlabelled = reviews.update().where(reviews.c.id == review.id, reviews.c.verdict.is_(None))
        connection.execute(unlabelled.values(_row(review)))


def remove(connection: Connection, ids: Collection[str]) -> None:
    """But for any that has been labelled meanwhile."""
    connection.execute(reviews.delete().where(reviews.c.id.in_(ids), reviews.c.verdict.is_(None)))


def get(connection: Connection, review_id: str) -> StoredReview | None:
    row = connection.execute(select(reviews).where(reviews.c.id == review_id)).first()
    return _stored(row) if row else None


def covering(connection: Connection, client: str, domain: str | None, ts: float) -> str | None:
    """The id of a review of the channel that has its queries up to this time."""
    of_channel = reviews.c.client == client, reviews.c.domain == domain
    query = select(reviews.c.id).where(*of_channel, reviews.c.last >= ts)
    found: str | None = connection.scalar(query.order_by(reviews.c.asked.desc()).limit(1))
    return found


def latest(connection: Connection, limit: int) -> list[Review]:
    """Oldest first, answered or not."""
    query = select(reviews).order_by(reviews.c.asked.desc(), reviews.c.id).limit(limit)
    return [_stored(row).review for row in connection.execute(query)][::-1]


def waiting(connection: Connection) -> list[Review]:
    """Those with no label that are still in the queue, newest first."""
    query = select(reviews).where(is_waiting(status.read(connection)))
    return [_stored(row).review for row in connection.execute(query.order_by(reviews.c.asked.desc(), "id"))]


def is_waiting(latest: status.Status | None) -> ColumnElement[bool]:
    """The condition that a review has no label, and has not lapsed by the time of the latest traffic."""
    since = (latest.traffic_time or 0) - REVIEW_LIFE if latest else 0
    return reviews.c.verdict.is_(None) & (reviews.c.asked >= since)


def _row(review: Review) -> dict[str, Any]:
    channel = {name: getattr(review.evidence, name) for name in ("client", "domain", "first", "last")}
    return vars(review) | channel | {"evidence": blobs.pack_evidence([review.evidence])}


def _stored(row: Row[Any]) -> StoredReview:
    (evidence,) = blobs.unpack_evidence(row.evidence)
    return StoredReview(Review(row.id, row.asked, ReviewKind(row.why), evidence), row.verdict)
