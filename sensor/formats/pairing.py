"""Hold queries, in order, until each has its response or has waited long enough.

Each query has a serial number, which gives its place in a ring. A response finds its query through a
bucket, which leads from the latest query with that hash to earlier ones. Only messages decide when a
query leaves, so the outcome is the same wherever the input is cut.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import NOT_SHOWN, STRAY, UNANSWERED, Batch
from exfilwatch.sensor.formats.dns_message import NO_FINGERPRINT
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.lru_index import prefetch

WAIT = 2.0  # seconds for which a query is held
PATIENCE = 64  # queries held in vain, after which a source that has shown no response is not waited for
FURTHER = -2  # in place of a fingerprint: a further question of the query before

_SLACK = 8  # one part in this many of the ring is for queries that are released, and not yet taken
_MAX_STEPS = 64  # queries in one bucket that a response is compared with
_SMALL_BATCH = 256  # queries; a held batch with fewer is joined to the next

_ENTRY = np.dtype([("key", "i8"), ("fingerprint", "i8"), ("ts", "f8"), ("earlier", "i8")])
_STATE = np.dtype(
    [
        ("first", "i8"),  # the serial of the oldest query held
        ("next", "i8"),
        ("paired", "i8"),  # responses that have found their query
        ("in_vain", "i8"),  # queries that left with none
        ("now", "f8"),  # the times of the last two messages
        ("before", "f8"),
    ]
)


class Ring(NamedTuple):
    entries: NDArray[np.void]
    buckets: NDArray[np.int64]
    rcode: NDArray[np.int8]
    answer_bytes: NDArray[np.uint16]
    state: NDArray[np.void]


class HeldQueries:
    """The columns of the queries in a ring, whose size must be a power of two."""

    def __init__(self, size: int) -> None:
        self.ring = Ring(
            np.zeros(size, _ENTRY),
            np.zeros(size // 2, np.int64),
            np.zeros(size, np.int8),
            np.zeros(size, np.uint16),
            np.zeros(1, _STATE),
        )
        self.room = size // _SLACK  # queries that may enter the ring between two calls of `exchange`
        self._state = self.ring.state[0]
        # Serials start a whole ring above zero, so that an empty bucket leads to no query.
        self._state["first"] = self._state["next"] = self._taken = size
        self._batches: deque[Batch] = deque()
        self._strays = np.zeros(0, STRAY)
        self._arrivals: deque[tuple[float, int]] = deque()  # a time, and the next serial at that time

    def __len__(self) -> int:
        return int(self._state["next"]) - self._taken

    def exchange(self, entered: Batch, strays: NDArray[np.void]) -> Batch:
        """Keep the queries that have just entered the ring, and give those that it has released."""
        if len(entered):
            if self._batches and len(self._batches[-1]) < _SMALL_BATCH:
                entered = Batch.join([self._batches.pop(), entered])
            self._batches.append(entered)
        if len(strays):
            self._strays = np.concatenate([self._strays, strays])
        return self._take()

    def release_overdue(self, now: float) -> Batch:
        """For a live source with nothing left to read. `now` is in seconds, by any steady clock."""
        if len(self) and (not self._arrivals or self._arrivals[-1][1] != self._state["next"]):
            self._arrivals.append((now, int(self._state["next"])))
        while self._arrivals and now - self._arrivals[0][0] >= WAIT:
            release(self.ring, self._arrivals.popleft()[1])
        return self._take()

    def release_all(self) -> Batch:
        release(self.ring, int(self._state["next"]))
        return self._take()

    def _take(self) -> Batch:
        places = np.arange(self._taken, self._state["first"]) & (len(self.ring.entries) - 1)
        self._taken += len(places)
        parts = []
        wanted = len(places)
        while wanted:
            part = self._batches.popleft()
            if len(part) > wanted:
                self._batches.appendleft(part.slice(wanted, len(part)))
                part = part.slice(0, wanted)
            parts.append(part)
            wanted -= len(part)
        return replace(
            Batch.join(parts),
            rcode=self.ring.rcode[places],
            answer_bytes=self.ring.answer_bytes[places],
            strays=self._take_strays(),
        )

    def _take_strays(self) -> NDArray[np.void]:
        """Strays don't overtake held queries, since files are merged by the times of both."""
        count = len(self._strays)
        if self._batches and 0 < count < self.room:
            later = np.flatnonzero(self._strays["ts"] > self._batches[0].ts[0])
            count = later[0] if len(later) else count
        taken = self._strays[:count]
        self._strays = self._strays[count:]
        return taken


@inline
def expect(ring: Ring, key: int) -> None:
    prefetch(ring.buckets, key & (len(ring.buckets) - 1))


@inline
def hold(ring: Ring, key: int, fingerprint: int, ts: float) -> None:
    state = ring.state[0]
    place = state["next"] & (len(ring.entries) - 1)
    entry = ring.entries[place]
    entry["key"] = key
    entry["fingerprint"] = fingerprint
    entry["ts"] = ts
    ring.rcode[place] = UNANSWERED
    ring.answer_bytes[place] = 0
    if fingerprint != FURTHER:
        bucket = key & (len(ring.buckets) - 1)
        entry["earlier"] = ring.buckets[bucket]
        ring.buckets[bucket] = state["next"]
    state["next"] += 1


@inline
def answer(ring: Ring, key: int, fingerprint: int, rcode: int, answer_bytes: int) -> None:
    """Give a response to the latest query that it fits and that has none, if there is such a query."""
    state = ring.state[0]
    mask = len(ring.entries) - 1
    # Even a query that has left can prove that the source shows responses.
    oldest = state["first"] if state["paired"] else state["next"] - mask
    serial = ring.buckets[key & (len(ring.buckets) - 1)]
    for _ in range(_MAX_STEPS):
        if serial < oldest:
            return
        entry = ring.entries[serial & mask]
        fits = entry["key"] == key and fingerprint in (entry["fingerprint"], NO_FINGERPRINT)
        if fits and ring.rcode[serial & mask] < 0:
            break
        serial = entry["earlier"]
    else:
        return
    state["paired"] += 1
    if serial < state["first"]:
        return
    ring.answer_bytes[serial & mask] = answer_bytes
    ring.rcode[serial & mask] = rcode
    for further in range(serial + 1, state["next"]):
        if ring.entries[further & mask]["fingerprint"] != FURTHER:
            break
        ring.rcode[further & mask] = rcode


@inline
def release(ring: Ring, until: int) -> None:
    """Let go of the queries before this serial, and then of all whose turn has come."""
    state = ring.state[0]
    size = len(ring.entries)
    until = max(until, state["next"] - (size - size // _SLACK))
    while state["first"] < state["next"]:
        place = state["first"] & (size - 1)
        if ring.rcode[place] == UNANSWERED:
            ts = ring.entries[place]["ts"]
            # Two messages must agree, so that one wild timestamp releases nothing.
            waited = min(abs(state["now"] - ts), abs(state["before"] - ts))
            is_hopeful = state["paired"] > 0 or state["in_vain"] < PATIENCE
            if is_hopeful and waited <= WAIT and state["first"] >= until:
                return
            state["in_vain"] += 1
            if not state["paired"]:
                ring.rcode[place] = NOT_SHOWN
        state["first"] += 1
