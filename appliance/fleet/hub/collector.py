"""The hub's reading of the workers' reports, in a thread of its own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence

from nats.aio.client import Client

from exfilwatch.appliance.fleet.hub import merge
from exfilwatch.appliance.fleet.hub.merge import Merged, Place, ReportQueue
from exfilwatch.appliance.fleet.transport import streams, wire
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, jetstream
from exfilwatch.appliance.fleet.transport.reports import Assembler

_TURN = 0.15  # seconds between pulls, when there is little to read
_RETRY = 1.0  # seconds after a failure
_LOOK = 1.0  # seconds between looks at what sensors have sent, when no report comes
_MOST_WAITING = 1 << 16  # rows of a partition; the rest wait in its stream
_MARKS_KEPT = 3600  # of a partition, for measuring its lag

log = logging.getLogger(__name__)


class _ReportReader:
    """One partition's stream of reports, and the reports that wait to be merged."""

    def __init__(self, number: int, place: Place) -> None:
        self.number = number
        self.queue = ReportQueue(place)
        self.assembler = Assembler()
        self.stream = streams.Reader(streams.reports(number), place.report, place.report_epoch)
        self.epochs = place.report_epoch, place.message_epoch  # of what the assembler holds
        self.pulled: list[streams.Message] = []
        self.marks: deque[tuple[int, float]] = deque()  # a message not taken yet, and when it was noticed
        self.unsaved_bytes = 0

    async def pull(self, client: Client) -> None:
        self.pulled += await self.stream.pull(client)

    async def last_sent(self, client: Client) -> int:
        info = await jetstream(client).stream_info(streams.queries(self.number))
        return info.state.last_seq

    def unpack(self) -> None:
        self.queue.is_read_out = not self.pulled
        for message in self.pulled:
            self.unsaved_bytes += len(message.data)
            self._enter_epochs(message.epoch, self.queue.received_epoch)
            try:
                if report := self.assembler.add(message.number, message.data):
                    arrived = min(message.arrived, time.time())
                    self.queue.add(report, self.assembler.settled(message.number), arrived, message.epoch)
            except wire.DAMAGE as error:  # its messages are then counted as missing
                log.warning("a report of partition %d is damaged: %s", self.number, error)
        self.pulled = []

    def _enter_epochs(self, of_reports: int, of_queries: int) -> None:
        """Half a report of an earlier epoch will never be finished."""
        if (of_reports, of_queries) != self.epochs:
            self.epochs = of_reports, of_queries
            self.assembler = Assembler()

    def mark(self, sent: int) -> None:
        if sent < self.queue.sent:  # the stream was made anew
            self.marks.clear()
        self.queue.sent = sent
        if sent > (self.marks[-1][0] if self.marks else 0) and len(self.marks) < _MARKS_KEPT:
            self.marks.append((sent, time.monotonic()))

    def lag(self) -> float:
        while self.marks and self.marks[0][0] <= self.queue.place.message:
            self.marks.popleft()
        return time.monotonic() - self.marks[0][1] if self.marks else 0.0


class Collector:
    def __init__(self, link: Link, places: Sequence[Place], arrived: threading.Event) -> None:
        self.failure = "NATS: nothing has been read yet"
        self._link = link
        self._arrived = arrived
        self._readers = [_ReportReader(number, place) for number, place in enumerate(places)]
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._looked = 0.0
        self._turn_safely()
        self._thread = threading.Thread(target=self._run, name="collector", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive() or self._stopping.is_set()

    @property
    def unsaved_bytes(self) -> int:
        """The most that one partition has brought since `places` was called."""
        return max(reader.unsaved_bytes for reader in self._readers)

    def take(self) -> Merged | None:
        with self._lock:
            return merge.take([reader.queue for reader in self._readers], time.time())

    def places(self) -> list[Place]:
        with self._lock:
            for reader in self._readers:
                reader.unsaved_bytes = 0
            return [reader.queue.place for reader in self._readers]

    def lags(self) -> list[float]:
        """For each partition, how long its oldest query not yet merged has been in JetStream."""
        with self._lock:
            return [reader.lag() for reader in self._readers]

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(self._turn_safely()):
            pass

    def _turn_safely(self) -> float:
        """Returns how long to pause."""
        try:
            is_busy = self._turn()
            self.failure = ""
        except LinkError as error:
            self.failure = str(error)
            return _RETRY
        return 0 if is_busy else _TURN

    def _turn(self) -> bool:
        """What was sent is asked after the reports are read, so that it covers all that they do."""
        roomy = [reader for reader in self._readers if reader.queue.size < _MOST_WAITING]
        self._link.each(reader.pull for reader in roomy)
        size = sum(len(message.data) for reader in roomy for message in reader.pulled)
        sent = []
        if size or time.monotonic() - self._looked >= _LOOK:
            sent = self._link.each(reader.last_sent for reader in self._readers)
            self._looked = time.monotonic()
        with self._lock:
            for reader in roomy:
                reader.unpack()
            for reader, last in zip(self._readers, sent, strict=False):
                reader.mark(last)
        self._arrived.set()
        return size >= wire.LARGEST
