"""A bounded table of the fragmented packets or TCP connections that wait for more packets."""

from collections import OrderedDict
from typing import Generic, Protocol, TypeVar

from exfilwatch.sensor.formats.payloads import Payload

MAX_ENTRIES = 16_384
MAX_BYTES = 16 << 20
MAX_WAIT = 30.0  # seconds of capture time, as long as Linux waits for fragments


class Waiting(Protocol):
    latest: Payload

    def memory(self) -> int:
        """About how many bytes the entry takes."""


Entry = TypeVar("Entry", bound=Waiting)


class PendingTable(Generic[Entry]):
    """Past a limit, whatever has waited longest for a packet is handed back, never just dropped."""

    def __init__(self) -> None:
        self._entries: OrderedDict[tuple[int, ...], tuple[Entry, int]] = OrderedDict()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._entries)

    def take(self, payload: Payload) -> Entry | None:
        """Remove the entry to which the payload belongs, if there is one."""
        entry, size = self._entries.pop(payload.key, (None, 0))
        self._bytes -= size
        return entry

    def put(self, entry: Entry) -> list[Entry]:
        """Gives the entries that had to make room."""
        size = entry.memory()
        self._entries[entry.latest.key] = entry, size
        self._bytes += size
        evicted = []
        while len(self._entries) > MAX_ENTRIES or self._bytes > MAX_BYTES:
            evicted.append(self._take_oldest())
        return evicted

    def expire(self, now: float) -> list[Entry]:
        """Remove the entries that have waited too long."""
        expired = []
        while self._entries:
            oldest, _ = next(iter(self._entries.values()))
            if abs(now - oldest.latest.ts) <= MAX_WAIT:
                break
            expired.append(self._take_oldest())
        return expired

    def _take_oldest(self) -> Entry:
        entry, size = self._entries.popitem(last=False)[1]
        self._bytes -= size
        return entry
