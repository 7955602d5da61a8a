"""What a user may have to say about a text file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from exfilwatch.sensor.errors import InputError

DateOrder = Literal["dmy", "mdy"]
ROLES = ("ts", "client", "qname", "qtype", "server", "rcode", "process", "label")
MAX_DOTS = 7  # in the name of a field


@dataclass(frozen=True)
class TextOptions:
    timezone: str | None = None  # an IANA name, for times that carry no offset
    date_order: DateOrder | None = None  # whether 04/11/2026 starts with the day or the month
    fields: Mapping[str, str] = field(default_factory=dict)  # by role, the name of a field or column
    live: bool = False  # whether lines are read as they are written

    def __post_init__(self) -> None:
        self.zone()
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"date order {self.date_order!r} is neither dmy nor mdy")
        for role, name in self.fields.items():
            if role not in ROLES:
                raise InputError(f"field {role!r} is none of {', '.join(ROLES)}")
            if not name or not name.isprintable() or {'"', "\\"} & set(name) or name.count(".") > MAX_DOTS:
                raise InputError(f"field {role}: give a name such as dns.question.name, not {name!r}")

    def zone(self) -> tzinfo | None:
        """None is this host's zone, in which a server that runs here writes its log."""
        if self.timezone is None:
            return None if self.live else UTC
        try:
            return UTC if self.timezone.upper() == "UTC" else ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise InputError(
                f"time zone {self.timezone!r} is unknown: give a name such as Europe/Berlin or UTC"
            ) from None
