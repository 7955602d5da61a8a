"""The hub's reading of the workers' reports, in a thread of its own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence

from nats.aio.client import Client

from exfilwatch.appliance.fleet.hub import merge
from exfilwatch.appliance.fleet.hub.merge import Lane, Merged, Place
from exfilwatch.appliance.fleet.transport import streams, wire
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, api
from exfilwatch.appliance.fleet.transport.reports import Assembler

_TURN, _RETRY, _LOOK = 0.15, 1.0, 1.0  # seconds
_MOST_WAITING = 1 << 16  # rows of a partition; the rest wait in its stream
_MARKS_KEPT = 3600

log = logging.getLogger(__name__)


class _Inlet:
    def __init__(self, number: int, place: Place) -> None:
        self.number, self.lane, self.assembler = number, Lane(place), Assembler()
        self.reader = streams.Reader(streams.reports(number), place.report)
        self.pulled: list[streams.Message] = []
        self.marks: deque[tuple[int, float]] = deque()  # a message not taken yet, and when it was noticed
        self.unsaved_bytes = 0

    async def pull(self, client: Client) -> None:
        self.pulled += await self.reader.pull(client)

    async def last_sent(self, client: Client) -> int:
        return int((await api(client, f"STREAM.INFO.{streams.queries(self.number)}"))["state"]["last_seq"])

    def unpack(self) -> None:
        self.lane.is_read_out = not self.pulled
        for message in self.pulled:
            self.unsaved_bytes += len(message.data)
            try:
                if report := self.assembler.add(message.number, message.data):
                    arrived = min(message.arrived, time.time())
                    self.lane.add(report, self.assembler.settled(message.number), arrived)
            except wire.DAMAGE as error:  # its messages are then counted as missing
                log.warning("a report of partition %d is damaged: %s", self.number, error)
        self.pulled = []

    def mark(self, sent: int) -> None:
        self.lane.sent = sent
        if sent > (self.marks[-1][0] if self.marks else 0) and len(self.marks) < _MARKS_KEPT:
            self.marks.append((sent, time.monotonic()))

    def lag(self) -> float:
        while self.marks and self.marks[0][0] <= self.lane.place.message:
            self.marks.popleft()
        return time.monotonic() - self.marks[0][1] if self.marks else 0.0


class Collector:
    def __init__(self, link: Link, places: Sequence[Place], arrived: threading.Event) -> None:
        self.failure = "NATS: nothing has been read yet"
        self._link, self._arrived = link, arrived
        self._inlets = [_Inlet(number, place) for number, place in enumerate(places)]
        self._lock, self._stopping, self._looked = threading.Lock(), threading.Event(), 0.0
        self._turn_safely()
        self._thread = threading.Thread(target=self._run, name="collector", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive() or self._stopping.is_set()

    @property
    def unsaved_bytes(self) -> int:
        """The most that one partition has brought since `places` was called."""
        return max(inlet.unsaved_bytes for inlet in self._inlets)

    def take(self) -> Merged | None:
        with self._lock:
            return merge.take([inlet.lane for inlet in self._inlets], time.time())

    def places(self) -> list[Place]:
        with self._lock:
            for inlet in self._inlets:
                inlet.unsaved_bytes = 0
            return [inlet.lane.place for inlet in self._inlets]

    def lags(self) -> list[float]:
        """For each partition, how long its oldest query not yet weighed has been in JetStream."""
        with self._lock:
            return [inlet.lag() for inlet in self._inlets]

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(self._turn_safely()):
            pass

    def _turn_safely(self) -> float:
        """Returns how long to pause."""
        try:
            is_busy, self.failure = self._turn(), ""
        except LinkError as error:
            self.failure = str(error)
            return _RETRY
        return 0 if is_busy else _TURN

    def _turn(self) -> bool:
        """What was sent is asked after the reports are read, so that it covers all that they do."""
        roomy = [inlet for inlet in self._inlets if inlet.lane.size < _MOST_WAITING]
        self._link.each(inlet.pull for inlet in roomy)
        size = sum(len(message.data) for inlet in roomy for message in inlet.pulled)
        sent = []
        if size or time.monotonic() - self._looked >= _LOOK:
            sent = self._link.each(inlet.last_sent for inlet in self._inlets)
            self._looked = time.monotonic()
        with self._lock:
            for inlet in roomy:
                inlet.unpack()
            for inlet, last in zip(self._inlets, sent, strict=False):
                inlet.mark(last)
        self._arrived.set()
        return size >= wire.LARGEST
