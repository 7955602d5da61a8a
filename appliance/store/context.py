"""What puts a case or a review in context: its domains' history, what is usual here, and labels like it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, select

from exfilwatch.appliance.store import database, keyvalue, schema
from exfilwatch.appliance.store.schema import case_parties, domain_histories, labels, reviews

DOMAINS_OF_CASE = 32  # that get a history
_USUAL = "usual"
_LABELS_COMPARED = 300  # the latest
_ALIKE = 1.5  # in the coordinates of `likeness.looks`, where under 1 is too alike to ask about twice


class History(NamedTuple):
    domain: str
    first: float  # when any client first asked for a name under it
    hosts: int


class Usual(NamedTuple):
    """Of one feature, over unflagged channels."""

    low: float  # the 5th percentile
    median: float
    high: float  # the 95th


def extend_histories(connection: Connection, found: Iterable[History]) -> None:
    """What was counted earlier stands, since the archive forgets and a fleet's site may not answer."""
    for new in found:
        old = histories(connection, [new.domain]).get(new.domain, new)
        first = min(old.first, new.first)
        database.put(
            connection, domain_histories, domain=new.domain, first=first, hosts=max(old.hosts, new.hosts)
        )


def reviewed_domains(connection: Connection, limit: int) -> dict[str, str]:
    """Of the latest reviews that have one, by the review's id."""
    query = select(reviews.c.id, reviews.c.domain).where(reviews.c.domain.is_not(None))
    return {
        row.id: row.domain for row in connection.execute(query.order_by(reviews.c.asked.desc()).limit(limit))
    }


def histories(connection: Connection, domains: Collection[str]) -> dict[str, History]:
    rows = connection.execute(select(domain_histories).where(domain_histories.c.domain.in_(domains)))
    return {row.domain: History(*row) for row in rows}


def is_unused() -> ColumnElement[bool]:
    """Of a history: its domain is in no case or review any more."""
    domain = domain_histories.c.domain
    in_case = select(case_parties.c.name).where(case_parties.c.name == domain).exists()
    return ~in_case & domain.not_in(select(reviews.c.domain).where(reviews.c.domain.is_not(None)))


def save_usual(connection: Connection, usual: dict[str, Usual]) -> None:
    keyvalue.put(connection, _USUAL, {name: list(values) for name, values in usual.items()})


def usual(connection: Connection) -> dict[str, Usual]:
    """By feature; empty until the service has seen enough traffic."""
    return {name: Usual(*values) for name, values in (keyvalue.get(connection, _USUAL) or {}).items()}


def labelled_alike(connection: Connection, looks: list[float]) -> list[str]:
    """Ids of labelled cases and reviews whose names look like this, the nearest first."""
    query = select(labels.c.subject, labels.c.looks).order_by(labels.c.id.desc()).limit(_LABELS_COMPARED)
    known = {row.subject: row.looks for row in connection.execute(query) if len(row.looks) == len(looks)}
    distances = np.abs(np.reshape(list(known.values()), (-1, len(looks))) - looks).max(1)
    return [subject for distance, subject in sorted(zip(distances, known, strict=True)) if distance < _ALIKE]


def labelled_of_domain(connection: Connection, domain: str, limit: int) -> list[str]:
    of_domain = case_parties.c.role == "domain", case_parties.c.name == domain
    of_cases = (
        select(schema.cases.c.id).join(case_parties).where(*of_domain, schema.cases.c.verdict.is_not(None))
    )
    of_reviews = select(reviews.c.id).where(reviews.c.domain == domain, reviews.c.verdict.is_not(None))
    return [*connection.scalars(of_cases.limit(limit)), *connection.scalars(of_reviews.limit(limit))]
