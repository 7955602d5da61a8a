"""A review that is labelled exfil becomes a case, which shows that verdict so that nobody is asked twice.

The case gets no label of its own, which retraining would count as a second one. One that an analyst
gives it goes first.
"""

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import cases, schema
from exfilwatch.appliance.store.schema import labels, reviews
from exfilwatch.detector.cases.case import Case, Origin

_LATEST = 200  # of a client's cases; a forwarder may be in every one


def reviews_of(connection: Connection, case: Case) -> list[str]:
    """Ids of the reviews that made this case; none once any of them is no longer labelled exfil."""
    if case.origin != Origin.LABEL:
        return []
    was_exfil = select(labels.c.id).where(labels.c.subject == reviews.c.id, labels.c.verdict == "exfil")
    query = select(*reviews.c["id", "domain", "verdict"]).where(
        reviews.c.client.in_(case.clients), was_exfil.exists()
    )
    rows = [row for row in connection.execute(query.order_by("asked", "id")) if _has_domain(case, row.domain)]
    return [row.id for row in rows] if all(row.verdict == "exfil" for row in rows) else []


def cases_of(connection: Connection, review_id: str) -> list[Case]:
    """The cases that the review's channel is in, whatever made them; the latest first."""
    row = connection.execute(
        select(reviews.c.client, reviews.c.domain).where(reviews.c.id == review_id)
    ).first()
    if not row:
        return []
    found = cases.find(
        connection, cases.Filter(domain=row.domain or "", client=row.client), _LATEST, order="latest"
    )
    return [case for case, _ in found if not case.merged_into and _has_domain(case, row.domain)]


def pass_on(connection: Connection, case: Case) -> None:
    """Call when the case, its label or that of one of its reviews has changed."""
    if case.origin != Origin.LABEL:
        return
    query = select(labels.c.verdict, labels.c.clients, labels.c.zone).where(labels.c.subject == case.id)
    own = [
        row.verdict
        for row in connection.execute(query.order_by(labels.c.id))
        if not (row.clients or row.zone)
    ]
    if not own or own[-1] == "withdrawn":
        verdict = "exfil" if reviews_of(connection, case) else None
        connection.execute(schema.cases.update().where(schema.cases.c.id == case.id).values(verdict=verdict))


def _has_domain(case: Case, domain: str | None) -> bool:
    return domain in case.domains if domain else not case.domains
