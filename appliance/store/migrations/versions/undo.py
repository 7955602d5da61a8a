"""A label can put an earlier one back, a case knows when it was labelled, and a request carries a model."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, LargeBinary, column, func, select, table

revision = "0007"
down_revision = "0006"

_cases = table("cases", column("id"), column("verdict"), column("labelled"))
_labels = table("labels", column("subject"), column("verdict"), column("ts"))


def upgrade() -> None:
    op.add_column("labels", Column("restores", BigInteger))
    op.add_column("labels", Column("queries", BigInteger, nullable=False, server_default="0"))
    op.add_column("cases", Column("labelled", Double))
    op.add_column("requests", Column("model", LargeBinary))
    own = _labels.c.subject == _cases.c.id, _labels.c.verdict == _cases.c.verdict
    op.execute(_cases.update().values(labelled=select(func.max(_labels.c.ts)).where(*own).scalar_subquery()))
