"""What is found about a case, its payloads, the users' indicators, and the table of hosts."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "findings",
        Column("case_id", Text, ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
        Column("details", JSON, nullable=False),
    )
    op.create_table(
        "payloads",
        Column("case_id", Text, ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("details", JSON, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "indicators",
        Column("zone", Text, primary_key=True),
        Column("who", Text, nullable=False),
        Column("comment", Text, nullable=False),
        Column("ts", Double, nullable=False),
        Column("is_checked", Boolean, nullable=False),
    )
    op.create_table(
        "hosts",
        Column("address", Text, primary_key=True),
        Column("name", Text, nullable=False),
        Column("owner", Text, nullable=False),
    )
