"""Events that an output refused are set aside, and a verdict is an event."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("events", Column("label", JSON(none_as_null=True)))
    op.add_column("deliveries", Column("outcome", Text))
    op.create_table(
        "set_aside",
        Column("output", Text, ForeignKey("deliveries.name", ondelete="CASCADE"), primary_key=True),
        Column("event_id", BigInteger, ForeignKey("events.id", ondelete="CASCADE"), primary_key=True),
        Column("reason", Text, nullable=False),
        Column("refused", Double, nullable=False),
        Column("is_due", Boolean, nullable=False),
    )
    op.create_index("ix_set_aside_event_id", "set_aside", ["event_id"])
