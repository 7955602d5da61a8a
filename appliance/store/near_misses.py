"""The channels that have come closest to a case without opening one, as the service last listed them."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import keyvalue
from exfilwatch.appliance.store.schema import reviews
from exfilwatch.detector.evidence.near_misses import NearMiss

_NAME = "near misses"


def write(connection: Connection, found: Iterable[NearMiss]) -> None:
    keyvalue.put(connection, _NAME, [one._asdict() for one in found])


def read(connection: Connection) -> list[NearMiss]:
    """The nearest first, without those that an analyst has since decided."""
    found = [NearMiss(**fields) for fields in keyvalue.get(connection, _NAME) or []]
    query = select(reviews.c.client, reviews.c.domain).where(
        reviews.c.client.in_([one.client for one in found]), reviews.c.verdict.in_(["exfil", "benign"])
    )
    decided = {(row.client, row.domain) for row in connection.execute(query)}
    return [one for one in found if (one.client, one.domain) not in decided]
