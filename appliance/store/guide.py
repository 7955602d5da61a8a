"""What the demo tells a newcomer, above every page. A real installation has none."""

from typing import NamedTuple

from sqlalchemy import Connection

from exfilwatch.appliance.store import keyvalue

STEPS = ("Ordinary days", "New tactics", "Retraining", "Recovered")
_GUIDE = "guide"


class Guide(NamedTuple):
    step: int  # an index into STEPS
    title: str
    text: str
    path: str = ""  # of the page to go to next
    action: str = ""  # the words on the link to it


def write(connection: Connection, guide: Guide) -> None:
    keyvalue.put(connection, _GUIDE, list(guide))


def read(connection: Connection) -> Guide | None:
    fields = keyvalue.get(connection, _GUIDE)
    return Guide(*fields) if fields else None
