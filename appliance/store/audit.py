"""Who changed what. Entries are only ever added."""

import getpass
import os
import time
from typing import NamedTuple

from sqlalchemy import Connection, or_, select

from exfilwatch.appliance.store.schema import audit

SERVICE = "exfilwatch"  # who, for what the service does by itself


class AuditEntry(NamedTuple):
    id: int
    ts: float
    who: str
    action: str
    detail: str


def shell_user() -> str:
    """Who, for a command. It runs as the service's user, who must not be taken for the service."""
    try:
        return f"shell:{os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return f"shell:{os.getuid()}"


def add(connection: Connection, who: str, action: str, detail: str) -> None:
    connection.execute(audit.insert(), {"ts": time.time(), "who": who, "action": action, "detail": detail})


def latest(connection: Connection, limit: int, before: int | None = None, text: str = "") -> list[AuditEntry]:
    """Newest first; `before` is the id at which the last page ended. Each has every word of `text`."""
    query = select(audit).order_by(audit.c.id.desc()).limit(limit)
    if before:
        query = query.where(audit.c.id < before)
    for word in text.split():
        columns = audit.c.who, audit.c.action, audit.c.detail
        query = query.where(or_(*(column.icontains(word, autoescape=True) for column in columns)))
    return [AuditEntry(*row) for row in connection.execute(query)]
