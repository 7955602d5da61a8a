"""What the service needs of a live source."""

from typing import Protocol

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.tally import Tally


class Source(Protocol):
    """A source that also has a `position` (see `Follower`) is made to wait, and never loses a query."""

    name: str
    tally: Tally

    def poll(self, timeout: float) -> Batch | None:
        """The queries that have arrived, or None if none came within `timeout` seconds."""

    def close(self) -> None:
        """Release the file or socket. A source may be closed twice, and polled for what it still held."""
