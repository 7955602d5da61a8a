"""Sources, each read by a thread of its own into a bounded queue."""

import copy
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from exfilwatch.appliance.service.jobs.schedule import Monotonic
from exfilwatch.appliance.settings import Settings
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.clock import WITNESSES, typical
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.sources.base import Source
from exfilwatch.sensor.sources.dnstap import Listener
from exfilwatch.sensor.sources.files import STANDARD_INPUT
from exfilwatch.sensor.sources.followed import open_path
from exfilwatch.sensor.sources.syslog import SyslogListener
from exfilwatch.sensor.sources.tap import Tap
from exfilwatch.sensor.tally import Tally

OVERFLOW = "dropped: scoring fell behind"
MOST_QUEUED = 500_000  # queries of a source that can't wait: at most 150 MB
MOST_TAKEN = 32_768  # queries, in one batch for the pipeline
SKEW = 120.0  # seconds by which a source's times may differ from this machine's
MUTE_SECONDS = 10.0  # after which a log that has lines, and has given no query, gets a warning
_BATCH_OVERHEAD = 8  # a batch's arrays take as much memory as this many of the longest queries
_PATIENCE = 0.1  # seconds that one poll waits for a query
_FEW = MOST_TAKEN // 8  # queries of one poll, below which the next poll can wait
_END_POLLS = 2  # in a row that read nothing, at a file's end; a single one may only be between two files
_PAUSE = 0.02  # seconds between polls, so that batches aren't tiny

log = logging.getLogger(__name__)


class Bookmark(NamedTuple):
    position: Any  # in the source, as JSON; None if the source has none
    offset: float  # seconds added to the source's times


def open_sources(settings: Settings, bookmarks: Mapping[str, Bookmark]) -> Iterator[Source]:
    options = settings.text_options()
    paths = (path if path == STANDARD_INPUT else path.absolute() for path in settings.follow)
    for path in dict.fromkeys(paths):
        bookmark = bookmarks.get(str(path))
        yield open_path(path, options, bookmark and bookmark.position)
    yield from map(Tap, dict.fromkeys(settings.interfaces))
    yield from map(Listener, dict.fromkeys(settings.dnstap))
    for address in dict.fromkeys(settings.syslog):
        yield SyslogListener(address, options)


class Feed:
    """A source and its queue. With `aligned`, a source whose clock is off gets this machine's time, so
    that its queries merge with those of other sources. A simulated source has no clock to be off."""

    def __init__(
        self,
        source: Source,
        arrived: threading.Event,
        aligned: bool,
        bookmark: Bookmark | None = None,
        clock: Monotonic = time.monotonic,
        is_simulated: bool = False,
    ) -> None:
        self.name = source.name
        self.can_wait = hasattr(source, "position")
        # Until its first bookmark is saved, a restart would take a log's rotated copy for an old one.
        self.is_new = self.can_wait and not (bookmark and bookmark.position)
        self.offset = bookmark.offset if bookmark and aligned else 0.0  # seconds added to its times
        self.skew = self.offset  # seconds by which its clock is behind this machine's
        self.bookmark = Bookmark(getattr(source, "position", None), self.offset)  # of what has been taken
        self.tally = Tally()  # replaced, never changed, so that any thread may read it
        self.heard = clock()  # when the last query came
        self.failure = ""
        self._source = source
        self._arrived = arrived
        self._aligned = aligned
        self._is_simulated = is_simulated
        self._idle_polls = 0  # in a row
        self._clock = clock
        self._queue: deque[tuple[Batch, Bookmark]] = deque()
        self._queued = 0
        self._dropped = 0
        self._room = threading.Condition()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)
        self._thread.start()

    @property
    def next_time(self) -> float | None:
        """Of the first query in the queue; None if that is empty."""
        if not self._queue:
            return None
        batch, _ = self._queue[0]
        return float(batch.ts[0]) if len(batch) else 0.0

    def take(self) -> Batch | None:
        batches = []
        size = 0
        with self._room:
            while self._queue and size < MOST_TAKEN:
                batch, self.bookmark = self._queue.popleft()
                batches.append(batch)
                size += _size(batch)
            self._queued -= size
            self._room.notify()
        return Batch.join(batches) if batches else None

    def stop(self) -> None:
        """What is queued can still be taken."""
        self._stopping.set()
        self._thread.join()

    def drop_rest(self) -> None:
        """After `stop`. A file loses nothing, as it is read on from its bookmark."""
        if not self.can_wait:
            self._dropped += sum(len(batch) for batch, _ in self._queue)
            self._publish_tally()
        self._queue.clear()

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                with self._room:
                    if self.can_wait and not self._room.wait_for(self._is_short, _PATIENCE):
                        self._idle_polls = 0
                        continue
                if self._read(_PATIENCE) < _FEW:
                    self._seek_end()
                    self._stopping.wait(_PAUSE)
            if not self.can_wait:
                self._read(_PATIENCE)
                self._source.close()
                self._read(_PATIENCE)  # the queries that were waiting for their responses
        except InputError as error:
            self.failure = str(error)
        except Exception as error:  # the other sources go on, and /healthz fails
            log.exception("%s failed", self.name)
            self.failure = f"{self.name}: reading failed: {error!r}"
        finally:
            self._source.close()

    def _is_short(self) -> bool:
        return self._queued < 2 * MOST_TAKEN

    def _seek_end(self) -> None:
        """Even a busy log is at its end for a moment, and the lines that follow have just been written."""
        if self.can_wait:
            for _ in range(_END_POLLS):
                self._read(0)

    def _read(self, timeout: float) -> int:
        is_fresh = not self.can_wait or self._idle_polls >= _END_POLLS
        bytes_before = self._source.tally.bytes_read
        batch = self._source.poll(timeout)
        is_idle = batch is None and self._source.tally.bytes_read == bytes_before
        self._idle_polls = self._idle_polls + 1 if is_idle else 0
        if batch is not None:
            if len(batch):
                self.heard = self._clock()
                if is_fresh and not self._is_simulated:
                    self._check_clock(batch)
            self._put(_shifted(batch, self.offset))
        self._publish_tally()
        return len(batch or ())

    def _publish_tally(self) -> None:
        tally = copy.deepcopy(self._source.tally)
        tally.skipped[OVERFLOW] += self._dropped
        is_mute = self.can_wait and tally.bytes_read and not tally.queries and not tally.warnings
        if is_mute and self._clock() - self.heard > MUTE_SECONDS:
            tally.warnings.append(f"{self.name}: no query in what was read; `exfilwatch replay` says why")
        self.tally = tally

    def _check_clock(self, batch: Batch) -> None:
        """Only queries that have just happened tell how a clock stands."""
        first = typical(batch.ts[:WITNESSES])
        last = typical(batch.ts[-WITNESSES:])
        lag = time.time() - last
        if last - first <= SKEW and abs(lag - self.skew) > SKEW:
            self.skew = round(lag) if abs(lag) > SKEW else 0.0
            if self._aligned:
                self.offset = self.skew

    def _put(self, batch: Batch) -> None:
        with self._room:
            if self._queued >= MOST_QUEUED and not self.can_wait:
                self._dropped += len(batch)
                return
            self._queue.append((batch, Bookmark(getattr(self._source, "position", None), self.offset)))
            self._queued += _size(batch)
        self._arrived.set()


def take_turn(feeds: list[Feed]) -> Iterator[Batch]:
    """A batch of each live source, and of the file that is furthest behind, so that backlogs merge."""
    files = [feed for feed in feeds if feed.can_wait and feed.next_time is not None]
    earliest = sorted(files, key=lambda feed: feed.next_time or 0)[:1]
    for feed in earliest + [feed for feed in feeds if not feed.can_wait]:
        batch = feed.take()
        if batch is not None:
            yield batch


def _size(batch: Batch) -> int:
    return len(batch) + len(batch.strays) + _BATCH_OVERHEAD


def _shifted(batch: Batch, offset: float) -> Batch:
    if not offset:
        return batch
    strays = batch.strays.copy()
    strays["ts"] += offset
    return replace(batch, ts=batch.ts + offset, strays=strays)
