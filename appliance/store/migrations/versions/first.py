"""The first schema."""

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Text,
)

revision = "0001"
down_revision = None

SERIAL = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "cases",
        Column("id", Text, primary_key=True),
        Column("state", Text, nullable=False),
        Column("verdict", Text),
        Column("severity", Integer, nullable=False),
        Column("bytes", BigInteger, nullable=False),
        Column("opened", Double, nullable=False),
        Column("last", Double, nullable=False),
        Column("details", JSON, nullable=False),
        Index("cases_by_urgency", "severity", "bytes", "id"),
        Index("cases_in_queue", "state", "verdict", "severity", "bytes", "id"),
        Index("cases_by_last", "last", "opened"),
        Index("cases_by_verdict", "verdict", "last", "opened"),
        Index("cases_by_state", "state", "last", "opened"),
    )
    op.create_table(
        "case_parties",
        Column("case_id", Text, ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
        Column("role", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Index("case_parties_by_name", "name", "role", "case_id"),
    )
    op.create_table(
        "case_records",
        Column("case_id", Text, ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
        Column("timeline", JSON, nullable=False),
        Column("evidence", LargeBinary, nullable=False),
    )
    op.create_table(
        "reviews",
        Column("id", Text, primary_key=True),
        Column("asked", Double, nullable=False, index=True),
        Column("why", Text, nullable=False),
        Column("client", Text, nullable=False),
        Column("domain", Text),
        Column("verdict", Text),
        Column("evidence", LargeBinary, nullable=False),
    )
    op.create_table(
        "labels",
        Column("id", SERIAL, primary_key=True),
        Column("subject", Text, nullable=False, index=True),
        Column("of_case", Boolean, nullable=False),
        Column("verdict", Text, nullable=False),
        Column("who", Text, nullable=False),
        Column("ts", Double, nullable=False),
        Column("clients", JSON, nullable=False),
        Column("zone", Text, nullable=False),
        Column("comment", Text, nullable=False),
        Column("replaces", BigInteger),
        Column("looks", JSON, nullable=False),
        Column("evidence", LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "comments",
        Column("id", SERIAL, primary_key=True),
        Column("subject", Text, nullable=False, index=True),
        Column("who", Text, nullable=False),
        Column("ts", Double, nullable=False),
        Column("text", Text, nullable=False),
    )
    op.create_table(
        "allowed",
        Column("entry", Text, primary_key=True),
        Column("reason", Text, nullable=False),
        Column("who", Text, nullable=False),
        Column("ts", Double, nullable=False),
    )
    op.create_table(
        "versions",
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("details", JSON, nullable=False),
        Column("model", LargeBinary),
    )
    op.create_table(
        "readings",
        Column("step", BigInteger, primary_key=True, autoincrement=False),
        Column("ts", Double, nullable=False),
        Column("density", Double, nullable=False),
        Column("channels", Integer, nullable=False),
        Column("low", Double),
        Column("high", Double),
    )
    op.create_table(
        "diagnoses",
        Column("id", SERIAL, primary_key=True),
        Column("ts", Double, nullable=False, index=True),
        Column("occasion", Text, nullable=False),
        Column("kind", Text),
        Column("sentence", Text, nullable=False),
        Column("measures", JSON, nullable=False),
        Column("details", LargeBinary, nullable=False),
    )
    op.create_table(
        "events",
        Column("id", SERIAL, primary_key=True),
        Column("key", Text, unique=True),
        Column("kind", Text, nullable=False),
        Column("ts", Double, nullable=False),
        Column("recorded", Double, nullable=False, index=True),
        Column("message", Text, nullable=False),
        Column("case_id", Text, index=True),
        Column("details", JSON(none_as_null=True)),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "audit",
        Column("id", SERIAL, primary_key=True),
        Column("ts", Double, nullable=False),
        Column("who", Text, nullable=False),
        Column("action", Text, nullable=False),
        Column("detail", Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "requests",
        Column("id", SERIAL, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("number", Integer),
        Column("who", Text, nullable=False),
        Column("ts", Double, nullable=False),
        Column("answer", Text),
        Column("refused", Boolean, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "facts",
        Column("name", Text, primary_key=True),
        Column("value", JSON, nullable=False),
    )
    op.create_table(
        "users",
        Column("name", Text, primary_key=True),
        Column("role", Text, nullable=False),
        Column("password", Text),
        Column("created", Double, nullable=False),
        Column("signed_in", Double),
    )
    op.create_table(
        "credentials",
        Column("digest", Text, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("scope", Text),
        Column("created", Double, nullable=False),
        Column("expires", Double),
    )
    op.create_table(
        "blocks",
        Column("name", Text, primary_key=True),
        Column("case_id", Text, nullable=False),
        Column("who", Text, nullable=False),
        Column("comment", Text, nullable=False),
        Column("ts", Double, nullable=False),
        Column("expires", Double, nullable=False),
        Column("published", Boolean, nullable=False),
    )
    op.create_table(
        "block_targets",
        Column("case_id", Text, ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
        Column("targets", JSON, nullable=False),
        Column("judged", Double, nullable=False),
        Column("asked", Boolean, nullable=False, index=True),
    )
    op.create_table(
        "deliveries",
        Column("name", Text, primary_key=True),
        Column("event_id", BigInteger, nullable=False),
        Column("delivered", Double),
        Column("error", Text, nullable=False),
    )
    op.create_table(
        "domain_histories",
        Column("domain", Text, primary_key=True),
        Column("first", Double, nullable=False),
        Column("hosts", Integer, nullable=False),
    )
