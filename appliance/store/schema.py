"""The tables. A change here needs the same change in a migration; a test compares the two."""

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
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

# SQLite numbers rows only for the type INTEGER, which has 64 bits there and 32 in PostgreSQL.
SERIAL = BigInteger().with_variant(Integer, "sqlite")

cases = Table(
    "cases",
    metadata,
    Column("id", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("verdict", Text),  # see `verdicts`
    Column("severity", Integer, nullable=False),  # an index into SEVERITIES
    Column("bytes", BigInteger, nullable=False),
    Column("opened", Double, nullable=False),
    Column("last", Double, nullable=False),
    Column("details", JSON, nullable=False),
    Column("news", Text),  # the latest of `cases.NEWS`
    Column("news_recorded", Double),  # by the wall clock, as labels are
    Column("labelled", Double),  # when the latest of its labels in force was given
    Index("cases_by_urgency", "severity", "bytes", "id"),
    Index("cases_in_queue", "state", "verdict", "severity", "bytes", "id"),
    Index("cases_by_last", "last", "opened"),
    Index("cases_by_verdict", "verdict", "last", "opened"),
    Index("cases_by_state", "state", "last", "opened"),
)

case_parties = Table(
    "case_parties",
    metadata,
    Column("case_id", Text, ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
    Column("role", Text, primary_key=True),  # domain or client
    Column("name", Text, primary_key=True),
    Index("case_parties_by_name", "name", "role", "case_id"),
)

# Apart from `cases`, so that a queue reads none of it.
case_records = Table(
    "case_records",
    metadata,
    Column("case_id", Text, ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
    Column("timeline", JSON, nullable=False),
    Column("evidence", LargeBinary, nullable=False),
)

findings = Table(
    "findings",
    metadata,
    Column("case_id", Text, ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
    Column("details", JSON, nullable=False),
)

# The only table that holds what was stolen.
payloads = Table(
    "payloads",
    metadata,
    Column("case_id", Text, ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),  # from 1, the most urgent first
    Column("details", JSON, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# Those that users listed. The others are derived from labels.
indicators = Table(
    "indicators",
    metadata,
    Column("zone", Text, primary_key=True),
    Column("who", Text, nullable=False),
    Column("comment", Text, nullable=False),
    Column("ts", Double, nullable=False),
    Column("is_checked", Boolean, nullable=False),  # against the whole archive
)

hosts = Table(
    "hosts",
    metadata,
    Column("address", Text, primary_key=True),  # a client or a network, perhaps with @site
    Column("name", Text, nullable=False),
    Column("owner", Text, nullable=False),
)

reviews = Table(
    "reviews",
    metadata,
    Column("id", Text, primary_key=True),
    Column("asked", Double, nullable=False, index=True),
    Column("why", Text, nullable=False),  # a `ReviewKind`
    Column("client", Text, nullable=False),
    Column("domain", Text),
    Column("verdict", Text),
    Column("evidence", LargeBinary, nullable=False),
    Column("first", Double),  # the times of its queries
    Column("last", Double),
)

labels = Table(
    "labels",
    metadata,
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
    Column("looks", JSON, nullable=False),  # see `likeness.looks`; empty with no evidence
    Column("evidence", LargeBinary, nullable=False),
    Column("restores", BigInteger),  # of an undo: the label that is in force again
    Column("queries", BigInteger, nullable=False, server_default="0"),  # of its case then
    sqlite_autoincrement=True,
)

comments = Table(
    "comments",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("subject", Text, nullable=False, index=True),
    Column("who", Text, nullable=False),
    Column("ts", Double, nullable=False),
    Column("text", Text, nullable=False),
)

allowed = Table(
    "allowed",
    metadata,
    Column("entry", Text, primary_key=True),
    Column("reason", Text, nullable=False),
    Column("who", Text, nullable=False),
    Column("ts", Double, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("details", JSON, nullable=False),
    Column("model", LargeBinary),  # none if it failed the gate
)

readings = Table(
    "readings",
    metadata,
    Column("step", BigInteger, primary_key=True, autoincrement=False),  # hours since the epoch
    Column("ts", Double, nullable=False),
    Column("density", Double, nullable=False),
    Column("channels", Integer, nullable=False),
    Column("low", Double),
    Column("high", Double),
)

diagnoses = Table(
    "diagnoses",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("ts", Double, nullable=False, index=True),
    Column("occasion", Text, nullable=False),  # alarm or day
    Column("kind", Text),
    Column("sentence", Text, nullable=False),
    Column("measures", JSON, nullable=False),
    Column("details", LargeBinary, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("key", Text, unique=True),  # the same when the same traffic is scored again
    Column("kind", Text, nullable=False),
    Column("ts", Double, nullable=False),
    Column("recorded", Double, nullable=False, index=True),
    Column("message", Text, nullable=False),
    Column("case_id", Text, index=True),
    Column("details", JSON(none_as_null=True)),
    Column("label", JSON(none_as_null=True)),  # of a verdict
    sqlite_autoincrement=True,
)

audit = Table(
    "audit",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("ts", Double, nullable=False),
    Column("who", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("detail", Text, nullable=False),
    sqlite_autoincrement=True,
)

requests = Table(
    "requests",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("number", Integer),
    Column("who", Text, nullable=False),
    Column("ts", Double, nullable=False),
    Column("answer", Text),
    Column("refused", Boolean, nullable=False),
    Column("model", LargeBinary),  # to be imported; dropped with the answer
    sqlite_autoincrement=True,
)

# Read and written only by `keyvalue`. Released stores give the table this SQL name.
key_values = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password", Text),
    Column("created", Double, nullable=False),
    Column("signed_in", Double),
)

credentials = Table(
    "credentials",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("kind", Text, nullable=False),  # session, token or link
    Column("name", Text, nullable=False),
    Column("scope", Text),
    Column("created", Double, nullable=False),
    Column("expires", Double),
    Column("made_by", Text, nullable=False, server_default=""),  # of a token or a link
)

blocks = Table(
    "blocks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("case_id", Text, nullable=False),  # a block may outlast its case
    Column("who", Text, nullable=False),
    Column("comment", Text, nullable=False),
    Column("ts", Double, nullable=False),
    Column("expires", Double, nullable=False),
    Column("published", Boolean, nullable=False),
    Column("traffic_time", Double, nullable=False, server_default="0"),
)

block_targets = Table(
    "block_targets",
    metadata,
    Column("case_id", Text, ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
    Column("targets", JSON, nullable=False),
    Column("judged", Double, nullable=False),
    Column("asked", Boolean, nullable=False, index=True),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("name", Text, primary_key=True),
    Column("event_id", BigInteger, nullable=False),  # the last that it has had
    Column("delivered", Double),
    Column("error", Text, nullable=False),
    Column("outcome", Text),  # what is known of the last that it took: written, sent or delivered
)

set_aside = Table(
    "set_aside",
    metadata,
    Column("output", Text, ForeignKey("deliveries.name", ondelete="CASCADE"), primary_key=True),
    Column("event_id", BigInteger, ForeignKey("events.id", ondelete="CASCADE"), primary_key=True, index=True),
    Column("reason", Text, nullable=False),
    Column("refused", Double, nullable=False),
    Column("is_due", Boolean, nullable=False),  # someone has asked that it be sent again
)

domain_histories = Table(
    "domain_histories",
    metadata,
    Column("domain", Text, primary_key=True),
    Column("first", Double, nullable=False),
    Column("hosts", Integer, nullable=False),
)
