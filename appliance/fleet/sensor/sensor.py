"""A site's sensor: sources into the spool, and the spool into JetStream."""

import hashlib
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from nats.aio.client import Client

from exfilwatch.appliance.fleet.sensor import partitioner
from exfilwatch.appliance.fleet.sensor.site_archive import BOOKMARK, SiteArchive
from exfilwatch.appliance.fleet.sensor.spool import Spool, SpooledBatch
from exfilwatch.appliance.fleet.transport import heartbeats, streams
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, OutageLog, RefusedError, store
from exfilwatch.appliance.service.sources import MOST_TAKEN, Bookmark, Feed, open_sources, take_turn
from exfilwatch.appliance.service.state_folder import locked
from exfilwatch.appliance.settings import Settings
from exfilwatch.detector.drift.diagnosis.quality import NO_ROOM, UNREADABLE
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.clock import LATEST, Clock
from exfilwatch.sensor.errors import InputError, OutageError
from exfilwatch.sensor.tally import Tally

# In seconds.
_GATHER = 0.25  # for which queries gather into one batch
_GATHER_BEHIND = 3.0  # the same while the spool has a backlog, which then drains sooner
_PAUSE = 0.02  # between looks at the spool
_RETRY = 1.0  # after a failure of the link or the disk
_DRAIN = 5.0  # that a stop waits for the spool to empty

_BEHIND = 8  # batches in the spool

log = logging.getLogger(__name__)


class Sensor:
    """`with Sensor(folder, settings) as sensor:` then `watch` or `send`, until any thread calls `stop`."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        if not settings.fleet.site:
            raise InputError("setting fleet.site: must be given; see docs/fleet.md")
        self.site = settings.fleet.site
        self.link = Link(settings.fleet)
        self.feeds: list[Feed] = []
        self.lost: Counter[str] = Counter(dict.fromkeys((NO_ROOM, UNREADABLE), 0))
        self._settings = settings
        self._clock = Clock()
        self._archive_clock = Clock()
        self._is_stopping = False
        self._name = heartbeats.own_name(hashlib.sha256(bytes(folder.resolve())).hexdigest()[:4])
        self._done = threading.Event()
        self._arrived = threading.Event()
        self._files: Tally | None = None
        self._receipts: set[tuple[int, int]] = set()  # the oldest batch's stored messages: partition, place
        self._disk = OutageLog("logs wait, and other sources' queries are dropped and counted")
        with ExitStack() as stack:
            stack.enter_context(locked(folder))
            self.spool = Spool(folder, settings.fleet.spool_megabytes << 20)
            partitioner.partition_of(Batch.empty(), 1)  # compile while no query waits
            stack.callback(self.link.close)
            saved = self.spool.bookmarks.get(BOOKMARK)
            self.archive = SiteArchive(
                folder, settings.archive, self.link, self._name, saved and Bookmark(*saved)
            )
            stack.callback(self.archive.close)
            stack.enter_context(
                heartbeats.HeartbeatSender(
                    self.link, heartbeats.SENSORS.format(self.site), self._heartbeat
                ).sending()
            )
            self._publisher = threading.Thread(target=self._publish, name="publisher", daemon=True)
            self._publisher.start()
            stack.callback(self._publisher.join, _DRAIN)
            stack.callback(self._done.set)
            self._stack = stack.pop_all()

    def __enter__(self) -> "Sensor":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopping = True

    def open_sources(self) -> None:
        bookmarks = {name: Bookmark(*fields) for name, fields in self.spool.bookmarks.items()}
        for source in open_sources(self._settings, bookmarks):
            # Its queries merge with other sites', so even a lone source is held to this machine's clock.
            self.feeds.append(Feed(source, self._arrived, True, bookmarks.get(source.name)))
            self._stack.callback(self.feeds[-1].stop)
        if any(feed.is_new for feed in self.feeds):
            try:
                self._spool(Batch.empty())
            except InputError as error:
                self._disk.note(error)

    def watch(self) -> None:
        while self._goes_on():
            self._keep(self._gather(_GATHER_BEHIND if len(self.spool) > _BEHIND else _GATHER))
        for feed in self.feeds:
            feed.stop()
        while taken := self._take():
            self._keep(taken)
        deadline = time.monotonic() + _DRAIN
        while len(self.spool) and time.monotonic() < deadline:
            time.sleep(_PAUSE)

    def send(self, batches: Iterable[Batch], tally: Tally) -> None:
        """Returns when JetStream has all of them. Wrong credentials end it before any is spooled."""
        self._files = tally
        try:
            self.link.say(heartbeats.SENSORS.format(self.site), self._heartbeat().model_dump_json().encode())
        except RefusedError:
            raise
        except LinkError:
            pass  # the publisher says so, and keeps trying
        for batch in batches:
            while self.spool.is_full and self._goes_on():
                time.sleep(_PAUSE)
            if not self._goes_on():
                break
            settled = self._settled(batch)
            self.archive.add(settled, is_of_log=True)
            self.spool.add(settled, self.spool.bookmarks | self.archive.bookmarks())
        while len(self.spool) and self._goes_on():
            time.sleep(_PAUSE)

    def _goes_on(self) -> bool:
        if not self._publisher.is_alive():
            raise OutageError("publishing has failed; what was read is in the spool")
        return not self._is_stopping

    def _gather(self, seconds: float) -> list[tuple[Feed, Batch]]:
        taken: list[tuple[Feed, Batch]] = []
        deadline = time.monotonic() + seconds
        while sum(len(batch) for _, batch in taken) < MOST_TAKEN and time.monotonic() < deadline:
            self._arrived.clear()
            found = self._take()
            taken += found
            if not found:
                self._arrived.wait(_GATHER)
        return taken

    def _take(self) -> list[tuple[Feed, Batch]]:
        """A log isn't read while the spool is full."""
        files = [feed for feed in self.feeds if feed.can_wait and not self.spool.is_full]
        first = min(files, key=lambda feed: feed.next_time or LATEST, default=None)
        feeds = [feed for feed in self.feeds if feed is first or not feed.can_wait]
        return [(feed, batch) for feed in feeds for batch in take_turn([feed])]

    def _keep(self, taken: list[tuple[Feed, Batch]]) -> None:
        """While the disk refuses a log's queries, the other sources' own queues overflow."""
        if taken:  # the archive also takes what the spool has no room for
            whole = self._archive_clock.admit(Batch.join([batch for _, batch in taken]), flush=True)
            self.archive.add(whole, is_of_log=any(feed.can_wait for feed, _ in taken))
        while taken:
            if self.spool.is_full or self._disk.text:
                self._drop(sum(len(batch) for feed, batch in taken if not feed.can_wait))
                taken = [(feed, batch) for feed, batch in taken if feed.can_wait]
            try:
                if taken or self._disk.text:
                    self._spool(Batch.join([batch for _, batch in taken]))
                return self._disk.note(None)
            except InputError as error:
                self._disk.note(error)
                if self._is_stopping:
                    raise
                time.sleep(_RETRY)

    def _spool(self, batch: Batch) -> None:
        bookmarks = {feed.name: feed.bookmark for feed in self.feeds}
        self.spool.add(self._settled(batch), bookmarks | self.archive.bookmarks())

    def _drop(self, queries: int) -> None:
        if queries and not self.lost[NO_ROOM]:
            log.warning("the spool has no room; queries are dropped and counted")
        self.lost[NO_ROOM] += queries

    def _settled(self, batch: Batch) -> Batch:
        """None is held back, since a bookmark must not pass a query that is only in memory."""
        return self._clock.admit(batch, flush=True)

    def _publish(self) -> None:
        outage = OutageLog("queries wait in the spool")
        while not self._done.is_set():
            if not len(self.spool):
                self._done.wait(_PAUSE)
                continue
            try:
                self._publish_batch(*self.spool.oldest())
                self.spool.remove_oldest()
                self._receipts.clear()
                outage.note(None)
            except LinkError as error:
                outage.note(error)
                self._done.wait(_RETRY)

    def _publish_batch(self, entry: SpooledBatch, batch: Batch | None) -> None:
        if batch is None:
            self.lost[UNREADABLE] += entry.queries
            return
        count = self._settings.fleet.partitions

        async def publish(partition: int, messages: list[bytes], client: Client) -> None:
            subject = streams.queries_subject(self.site, partition, count)
            for at, data in enumerate(messages):
                if (partition, at) not in self._receipts:
                    await store(client, subject, data, f"{entry.sender}-{entry.number}-{at}")
                    self._receipts.add((partition, at))

        split = partitioner.messages(batch, count, entry.sender, entry.number)
        self.link.each(partial(publish, *one) for one in split.items())

    def _heartbeat(self) -> heartbeats.SensorHeartbeat:
        now = time.monotonic()
        sources = [
            _source_state(one.name, one.tally, one.failure, now - one.heard, one.offset) for one in self.feeds
        ]
        if self._files:
            sources.append(_source_state(heartbeats.FILES, self._files))
        if self.lost.total() or self._disk.text:
            sources.append(_source_state("spool", Tally(skipped=self.lost), self._disk.text))
        keeper = self.archive.keeper
        if keeper.problem or keeper.warnings:
            sources.append(
                _source_state("archive", Tally(warnings=[*keeper.warnings.values()]), keeper.problem)
            )
        is_behind = len(self.spool) > _BEHIND
        return heartbeats.SensorHeartbeat(
            name=self._name, spooled=self.spool.queries, is_behind=is_behind, sources=sources[:64]
        )


def _source_state(
    name: str, tally: Tally, failure: str = "", silence: float = 0, offset: float = 0
) -> heartbeats.SourceState:
    return heartbeats.SourceState(
        name=heartbeats.plain(name),
        queries=tally.queries,
        skipped=dict(tally.skipped),
        warnings=[*map(heartbeats.plain, tally.warnings[:20])],
        failure=heartbeats.plain(failure or tally.problem),
        silent_seconds=silence,
        clock_offset=min(max(offset, -LATEST), LATEST),
    )
