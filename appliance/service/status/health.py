"""What is wrong, said once in the log and kept in the status."""

import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.service.jobs.schedule import Monotonic
from exfilwatch.appliance.service.sources import OVERFLOW, SKEW
from exfilwatch.appliance.store import status
from exfilwatch.detector.drift.diagnosis import quality
from exfilwatch.detector.formatting import duration
from exfilwatch.sensor.clock import LATENESS
from exfilwatch.sensor.tally import Tally

_WARNING_LIFE = 86_400.0  # seconds
_RATE_READINGS = 10  # a source's rate is over so many reports
_DROPS = (*quality.FAULTS["dropped"], OVERFLOW)

log = logging.getLogger(__name__)


class Watched(Protocol):
    """A `Feed`, or one at a fleet's sensor."""

    @property
    def name(self) -> str: ...
    @property
    def tally(self) -> Tally: ...
    @property
    def heard(self) -> float: ...
    @property
    def offset(self) -> float: ...
    @property
    def skew(self) -> float: ...
    @property
    def failure(self) -> str: ...


class Health:
    """A problem lasts until it is over, and fails /healthz. A warning is shown for a day."""

    def __init__(self, silence_seconds: float, clock: Monotonic) -> None:
        self._clock = clock
        self._silence_seconds = silence_seconds
        self._problems: dict[str, str] = {}  # by topic
        self._warnings: dict[str, tuple[str, float]] = {}
        self._store_failures: dict[str, str] = {}
        self._said: set[str] = set()
        self._counts: dict[str, deque[tuple[float, int]]] = {}
        self._last_ts = math.nan  # the traffic's time of the last query
        self._last_scored = 0.0  # and the clock's

    @property
    def problems(self) -> list[str]:
        return list(self._problems.values())

    @property
    def warnings(self) -> list[str]:
        return [text for text, at in list(self._warnings.values()) if self._clock() - at < _WARNING_LIFE]

    def set_problem(self, topic: str, text: str) -> None:
        """With no text, it is over."""
        if text:
            if topic not in self._problems:
                log.error("%s", text)
            self._problems[topic] = text
        elif over := self._problems.pop(topic, ""):
            log.info("no longer a problem: %s", over.partition("; ")[0])

    @property
    def store_fails(self) -> bool:
        return bool(self._store_failures)

    def fail_store(self, use: str, text: str) -> None:
        """One problem, for as long as any use of the store fails. With no text, this use works."""
        if text:
            self._store_failures[use] = text
        else:
            self._store_failures.pop(use, None)
        self.set_problem("store", next(iter(self._store_failures.values()), ""))

    def warn(self, topic: str, text: str) -> None:
        _, last_seen = self._warnings.get(topic, ("", -math.inf))
        if self._clock() - last_seen > LATENESS:
            log.warning("%s", text)
        self._warnings[topic] = text, self._clock()

    def watch_clock(self, ts: NDArray[np.float64]) -> None:
        """`ts` are the settled times of a batch. A gap is only silence if it is as long as the wait
        for it, or if it ends in the past, as a quiet night in a backlog does."""
        if not len(ts):
            return
        now = self._clock()
        steps = np.diff(ts, prepend=ts[0] if math.isnan(self._last_ts) else self._last_ts)
        if steps[0] > 0:
            steps[0] = max(steps[0] - (now - self._last_scored), 0)
        steps[(steps > 0) & (ts < time.time() + SKEW)] = 0
        leap = float(steps[np.argmax(np.abs(steps))])
        if abs(leap) > LATENESS:
            way = "forward" if leap > 0 else "back"
            self.warn(
                "clock", f"the traffic's clock jumped {way} by {duration(abs(leap))}; detection goes on"
            )
        self._last_ts = float(ts[-1])
        self._last_scored = now

    def is_silent(self, source: status.Source) -> bool:
        return source.silent_seconds > self._silence_seconds

    def sources(self, feeds: Sequence[Watched]) -> list[status.Source]:
        """Also notes what is wrong with them."""
        found = [self._source(feed) for feed in feeds]
        for gone in self._counts.keys() - {feed.name for feed in feeds}:
            del self._counts[gone]
            self.set_problem(f"source {gone}", "")
        for feed, source in zip(feeds, found, strict=True):
            problem = source.problem
            if not problem and self.is_silent(source):
                problem = f"{source.name}: no query for {duration(source.silent_seconds)}"
            self.set_problem(f"source {source.name}", problem)
            if feed.skew:
                self.warn(f"clock {source.name}", _wrong_clock(feed))
            if source.dropped and source.name not in self._said:
                self._said.add(source.name)
                self.warn(
                    "drops", f"{source.name}: queries come faster than they are scored; drops are counted"
                )
            for warning in set(source.warnings) - self._said:
                self._said.add(warning)
                log.warning("%s", warning)
        return found

    def _source(self, feed: Watched) -> status.Source:
        tally = feed.tally
        now = self._clock()
        counts = self._counts.setdefault(feed.name, deque(maxlen=_RATE_READINGS))
        counts.append((now, tally.queries))
        then, queries_then = counts[0]
        rate = max(tally.queries - queries_then, 0) / max(now - then, 1)
        dropped = sum(tally.skipped[reason] for reason in _DROPS)
        skipped = {reason: count for reason, count in tally.skipped.items() if count > 0}
        return status.Source(
            name=feed.name,
            queries=tally.queries,
            rate=rate,
            dropped=dropped,
            skipped=skipped,
            silent_seconds=now - feed.heard,
            clock_offset=feed.offset,
            warnings=tally.warnings,
            problem=feed.failure or tally.problem,
        )


def _wrong_clock(feed: Watched) -> str:
    way = "behind" if feed.skew > 0 else "ahead of"
    fact = f"{feed.name}: its clock is {duration(abs(feed.skew))} {way} this machine's"
    if feed.offset:
        return f"{fact}, so its times are corrected"
    return f"{fact}, and so are the times of its cases and alerts; check that clock, and the setting timezone"
