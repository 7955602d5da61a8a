"""A review is found by the times of its queries."""

import json
import zlib

from alembic import op
from sqlalchemy import Column, Double, LargeBinary, column, select, table

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("reviews", Column("first", Double))
    op.add_column("reviews", Column("last", Double))
    reviews = table("reviews", column("id"), column("evidence", LargeBinary), column("first"), column("last"))
    connection = op.get_bind()
    for row in connection.execute(select(reviews.c.id, reviews.c.evidence)).all():
        (channel,) = json.loads(zlib.decompress(row.evidence))
        times = {"first": channel["first"], "last": channel["last"]}
        connection.execute(reviews.update().where(reviews.c.id == row.id).values(times))
