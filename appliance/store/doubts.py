"""Labels that the last retraining set aside, since they are at odds with the rest.

Each waits in To do until an analyst gives it again, corrects it or withdraws it.
"""

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import label_history
from exfilwatch.appliance.store.label_history import LabelSummary
from exfilwatch.appliance.store.schema import versions


def waiting(connection: Connection) -> list[LabelSummary]:
    latest = connection.scalar(select(versions.c.details).order_by(versions.c.number.desc()).limit(1))
    doubted = latest.get("doubted") if latest else None
    return label_history.still_in_force(connection, doubted) if doubted else []
