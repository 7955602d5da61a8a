"""A case keeps its latest news, a block follows its case through merges, and a credential names its maker."""

from alembic import op
from sqlalchemy import JSON, Column, Double, Text, column, select, table

revision = "0004"
down_revision = "0003"

_NEWS = ("reopened", "gained a client", "grew tenfold", "went on after a block")

_audit = table("audit", column("id"), column("who"), column("action"), column("detail"))
_blocks = table("blocks", column("name"), column("case_id"))
_cases = table(
    "cases", column("id"), column("verdict"), column("details", JSON), column("news"), column("news_recorded")
)
_credentials = table(
    "credentials", column("digest"), column("kind"), column("name"), column("scope"), column("made_by")
)
_events = table("events", column("id"), column("kind"), column("recorded"), column("case_id"))


def upgrade() -> None:
    op.add_column("cases", Column("news", Text))
    op.add_column("cases", Column("news_recorded", Double))
    op.add_column("blocks", Column("traffic_time", Double, nullable=False, server_default="0"))
    op.add_column("credentials", Column("made_by", Text, nullable=False, server_default=""))
    _note_news()
    _move_blocks()
    _name_makers()


def _note_news() -> None:
    connection = op.get_bind()
    for case_id in connection.scalars(select(_cases.c.id).where(_cases.c.verdict == "unsure")).all():
        news = select(_events).where(_events.c.case_id == case_id, _events.c.kind.in_(_NEWS))
        latest = connection.execute(news.order_by(_events.c.id.desc()).limit(1)).first()
        if latest:
            values = {"news": latest.kind, "news_recorded": latest.recorded}
            connection.execute(_cases.update().where(_cases.c.id == case_id).values(values))


def _move_blocks() -> None:
    connection = op.get_bind()
    for name, case_id in connection.execute(select(_blocks)).all():
        chain = [case_id]
        while True:
            details = connection.scalar(select(_cases.c.details).where(_cases.c.id == chain[-1]))
            if not details or details["merged_into"] in (None, *chain):
                break
            chain.append(details["merged_into"])
        connection.execute(_blocks.update().where(_blocks.c.name == name).values(case_id=chain[-1]))


def _name_makers() -> None:
    """From the audit log."""
    connection = op.get_bind()
    for one in connection.execute(
        select(_credentials).where(_credentials.c.kind.in_(("token", "link")))
    ).all():
        if one.kind == "token":
            made = _audit.c.action == "token made", _audit.c.detail == f"{one.name}, {one.scope}"
        else:
            made = _audit.c.action == "password link made", _audit.c.detail == one.name
        who = connection.scalar(select(_audit.c.who).where(*made).order_by(_audit.c.id.desc()).limit(1))
        same = _credentials.c.digest == one.digest
        connection.execute(_credentials.update().where(same).values(made_by=who or ""))
