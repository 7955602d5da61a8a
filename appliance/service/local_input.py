"""The input of one appliance: this machine's interfaces, dnstap addresses and logs."""

import math
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

from exfilwatch.appliance.service.jobs.schedule import Monotonic
from exfilwatch.appliance.service.ports import InputStatus
from exfilwatch.appliance.service.sources import Bookmark, Feed, open_sources, take_turn
from exfilwatch.appliance.service.state import TrafficState, by_hour
from exfilwatch.appliance.settings import Settings
from exfilwatch.detector.pipeline import Scored
from exfilwatch.sensor.clock import LATENESS
from exfilwatch.sensor.sources.base import Source

# Seconds for which queries after a leap in time wait for more queries to bear the leap out.
_DOUBT = 30.0
_BRIEF_DOUBT = 0.25  # at the start, or after a silence as long as a leap


class LocalInput:
    """An `Input`. `sources` are simulated ones, which are read beside those of the settings."""

    def __init__(
        self, settings: Settings, sources: Sequence[Source] = (), clock: Monotonic = time.monotonic
    ) -> None:
        self.needs_checkpoint = False
        self._settings = settings
        self._given = sources
        self._clock = clock
        self._feeds: list[Feed] = []
        self._unflushed_since: float | None = None  # when the last batch came
        self._last_scored = -math.inf

    @property
    def names(self) -> list[str]:
        return [feed.name for feed in self._feeds]

    def open(self, traffic: TrafficState, arrived: threading.Event) -> None:
        self._traffic = traffic
        sources = list(self._given)
        with ExitStack() as on_failure:
            for source in open_sources(self._settings, traffic.bookmarks):
                sources.append(source)
                on_failure.callback(source.close)
            on_failure.pop_all()
        aligned = len(sources) > 1
        for source in sources:
            bookmark = traffic.bookmarks.get(source.name)
            is_simulated = source in self._given
            self._feeds.append(Feed(source, arrived, aligned, bookmark, self._clock, is_simulated))
        self.needs_checkpoint = any(feed.is_new for feed in self._feeds)

    def score(self) -> Iterator[Scored]:
        for is_live in (False, True):
            for batch in take_turn([feed for feed in self._feeds if feed.can_wait != is_live]):
                self._unflushed_since = self._clock()
                for part in by_hour(batch):
                    yield self._noted(self._traffic.score(part, is_live))
        if self._is_flush_due():
            self._unflushed_since = None
            yield self._noted(self._traffic.flush())

    def status(self) -> InputStatus:
        return InputStatus(self._feeds)

    def bookmarks(self) -> dict[str, Bookmark]:
        """A log that is not followed now keeps its place, in case it is followed again."""
        self.needs_checkpoint = False
        return self._traffic.bookmarks | {feed.name: feed.bookmark for feed in self._feeds}

    def release(self, bookmarks: Mapping[str, Bookmark]) -> None:
        """Logs belong to the resolver, so nothing is deleted."""

    def stop(self) -> None:
        for feed in self._feeds:
            feed.stop()

    def close(self) -> None:
        self.stop()
        for feed in self._feeds:
            feed.drop_rest()

    def _noted(self, scored: Scored) -> Scored:
        if len(scored.batch):
            self._last_scored = self._clock()
        return scored

    def _is_flush_due(self) -> bool:
        if self._unflushed_since is None:
            return False
        now = self._clock()
        patience = _BRIEF_DOUBT if now - self._last_scored > LATENESS else _DOUBT
        return now - self._unflushed_since > patience
