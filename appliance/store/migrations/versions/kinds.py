"""A review's kind and a case's origin are stored as identifiers, so that their sentences can be reworded."""

from alembic import op
from sqlalchemy import JSON, column, select, table

revision = "0002"
down_revision = "0001"

_REVIEW_KINDS = {
    "the model is unsure about it": "marginal",
    "it is not flagged, but sends much new information": "informative",
    "picked at random, as a check on what the model calls ordinary": "random",
    "the same host leaked to another domain, and this one is little used too": "same-host",
    "a retrained model flags it, and the one before did not": "newly-flagged",
}
_ORIGINS = {
    "found when a new model scored earlier queries again": "rescored",
    "an analyst labelled it exfil": "label",
    "sustained traffic to port 53 that is not DNS": "not-dns",
    "a run of new, random domains: data for the server asked, or malware in search of its server": (
        "random-domains"
    ),
}
_PAGE = 1000  # rows


def upgrade() -> None:
    reviews = table("reviews", column("why"))
    for sentence, kind in _REVIEW_KINDS.items():
        op.execute(reviews.update().where(reviews.c.why == sentence).values(why=kind))
    _add_origins("cases")
    _add_origins("events")


def _add_origins(name: str) -> None:
    connection = op.get_bind()
    records = table(name, column("id"), column("details", JSON))
    first_page = select(records).order_by(records.c.id).limit(_PAGE)
    rows = connection.execute(first_page).all()
    while rows:
        for row in rows:
            if row.details:
                first_reason = next(iter(row.details["reasons"]), "")
                details = row.details | {"origin": _ORIGINS.get(first_reason, "scores")}
                connection.execute(records.update().where(records.c.id == row.id).values(details=details))
        rows = connection.execute(first_page.where(records.c.id > rows[-1].id)).all()
