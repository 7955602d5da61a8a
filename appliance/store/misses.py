"""A review that is labelled exfil becomes a case, which shows that verdict so that nobody is asked twice.

The case gets no label of its own, which retraining would count as a second one.
"""

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import cases, label_history
from exfilwatch.appliance.store.schema import labels, reviews
from exfilwatch.detector.cases.case import Case, Origin

_LATEST = 200  # of a client's cases; a forwarder may be in every one


def reviews_of(connection: Connection, case: Case) -> list[str]:
    """Ids of the reviews that made this case, and are still labelled exfil."""
    if case.origin != Origin.LABEL:
        return []
    was_exfil = select(labels.c.id).where(labels.c.subject == reviews.c.id, labels.c.verdict == "exfil")
    query = select(*reviews.c["id", "domain"]).where(reviews.c.client.in_(case.clients), was_exfil.exists())
    rows = [row for row in connection.execute(query.order_by("asked", "id")) if _has_domain(case, row.domain)]
    in_force = label_history.in_force(label_history.history(connection, *(row.id for row in rows)))
    missed = {entry.subject for entry in in_force if entry.verdict == "exfil"}
    return [row.id for row in rows if row.id in missed]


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
    return [
        case
        for case, _ in found
        if case.state not in ("merged", "retracted") and _has_domain(case, row.domain)
    ]


def _has_domain(case: Case, domain: str | None) -> bool:
    return domain in case.domains if domain else not case.domains
