"""What a user may have to say about the times in a text file."""

from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from exfilwatch.sensor.errors import InputError

DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class TextOptions:
    timezone: str | None = None  # an IANA name, for times that carry no offset
    date_order: DateOrder | None = None  # whether 04/11/2026 starts with the day or the month
    live: bool = False  # whether lines are read as they are written

    def __post_init__(self) -> None:
        self.zone()
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"date order {self.date_order!r} is neither dmy nor mdy")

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
