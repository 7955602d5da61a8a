"""Cut the client's side of a TCP connection into DNS messages (RFC 7766).

A message comes out with the segment that completes it, whatever is still missing before it. So a
flow is a few runs of bytes with holes between them. A run that doesn't start at a known message
boundary is searched for a whole, valid query, and is framed by length prefixes from there on.
"""

import re
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from exfilwatch.sensor.formats.capture.payloads import (
    CAPTURED_IN_PART,
    FOREIGN,
    MESSAGE,
    NEVER_COMPLETED,
    NO_DATA,
    REPEATED,
    SEGMENT_PART,
    Payload,
)
from exfilwatch.sensor.formats.dns_message import CUT, NOT_DNS, QUERY, message_end, read_question
from exfilwatch.sensor.names import MAX_NAME

MAX_RUNS = 8  # in one flow; past that, the earliest is given up
MAX_UNFRAMED = 4096  # bytes kept in the hope that a boundary turns up

_PREFIX = 2
_SEQUENCE = 1 << 32
_JUDGED_EARLY = 512  # bytes of an unfinished message; enough for any question
_RUN_OVERHEAD = 300  # bytes of Python objects

# The counts of a query: one question, no answers, perhaps an SOA (IXFR), perhaps EDNS and TSIG.
_COUNTS, _COUNTS_AT = re.compile(rb"\x00\x01\x00\x00\x00[\x00\x01]\x00[\x00-\x02]"), 4
_MAX_CANDIDATES = 8


class Found(NamedTuple):
    outcome: int  # MESSAGE, FOREIGN, or a reason to count
    data: bytes | bytearray = b""
    size: int = 0


@dataclass(slots=True)
class _Run:
    """Bytes start to end of the stream, of which only those in no message so far are kept."""

    start: int
    end: int
    tail: bytearray = field(default_factory=bytearray)
    framed: bool = False  # the tail starts with a length prefix
    head: bytearray | None = None  # what came before the first message; None until there is one


class Flow:
    __slots__ = ("_foreign", "_found", "_position", "_runs", "_spoke_dns", "_syn", "latest")

    def __init__(self, first: Payload) -> None:
        self.latest = first
        self._syn = first.position if first.flag else None
        self._position = first.position  # of the latest segment, counted on past 2**32
        self._runs: list[_Run] = []
        self._found: list[Found] = []
        self._spoke_dns = self._foreign = False
        if first.flag:
            self._runs.append(_Run(first.position + 1, first.position + 1, framed=True, head=bytearray()))

    def held(self) -> int:
        return sum(_RUN_OVERHEAD + len(run.tail) + len(run.head or b"") for run in self._runs)

    def accepts(self, payload: Payload) -> bool:
        """A new SYN is a new connection from the same port."""
        return not payload.flag or payload.position == self._syn

    def add(self, payload: Payload, data: bytes) -> list[Found]:
        """What this segment completes or, failing that, the reason why it completes nothing."""
        self._position += (payload.position - self._position + _SEQUENCE // 2) % _SEQUENCE - _SEQUENCE // 2
        self.latest = payload
        start = self._position + bool(payload.flag)
        unseen = self._unseen(start, start + payload.size)
        for low, high in unseen:
            self._insert(_Run(low, high, bytearray(data[low - start : high - start])))
        while len(self._runs) > MAX_RUNS:
            self._give_up_run(self._runs.pop(0))
        reason = SEGMENT_PART if unseen else REPEATED if payload.size else NO_DATA
        found, self._found = self._found, []
        return found or [Found(reason)]

    def close(self) -> list[Found]:
        for run in self._runs:
            self._give_up_run(run)
        return self._found

    def _unseen(self, start: int, end: int) -> list[tuple[int, int]]:
        stretches = []
        for run in self._runs:
            if start < min(run.start, end):
                stretches.append((start, min(run.start, end)))
            start = max(start, run.end)
        return [*stretches, (start, end)] if start < end else stretches

    def _insert(self, new: _Run) -> None:
        missing = new.end - new.start - len(new.tail)  # cut by the snap length
        index = sum(run.end <= new.start for run in self._runs)
        if index and self._runs[index - 1].end == new.start:
            index -= 1
            self._runs[index].tail += new.tail
            self._runs[index].end = new.end
        else:
            self._runs.insert(index, new)
        run = self._runs[index]
        self._parse(run, missing)
        if index + 1 < len(self._runs) and self._runs[index + 1].start == run.end:
            self._join(run, self._runs.pop(index + 1))

    def _join(self, run: _Run, later: _Run) -> None:
        run.end = later.end
        run.tail += later.tail if later.head is None else later.head
        self._parse(run)
        if later.head is not None:
            self._pass_over(run, len(run.tail))
            run.tail, run.framed = later.tail, later.framed

    def _parse(self, run: _Run, missing: int = 0) -> None:
        while self._next_framed(run) if run.framed else self._find_boundary(run):
            pass
        hopeless = len(run.tail) > (_PREFIX if self._foreign else MAX_UNFRAMED)
        if missing or (hopeless and not run.framed):
            self._give_up(run.tail, missing)
            run.tail, run.framed, run.head = bytearray(), False, run.head or bytearray()

    def _next_framed(self, run: _Run) -> bool:
        """Take a message off the tail, or find that the tail is not DNS. False to wait for more."""
        end = _PREFIX + int.from_bytes(run.tail[:_PREFIX])
        whole = len(run.tail) >= end
        if len(run.tail) <= _PREFIX:
            return False
        verdict = _verdict(run.tail[_PREFIX : end if whole else _JUDGED_EARLY])
        if verdict == NOT_DNS or (whole and verdict == CUT):
            run.framed, self._foreign = False, True
            if whole and end > _PREFIX and not _query_starts(run.tail[:end]):
                self._found.append(Found(FOREIGN, size=end))  # now, or it could borrow the next one's bytes
                del run.tail[:end]
            return True
        if whole:
            self._emit(run, _PREFIX, end)
        return whole

    def _find_boundary(self, run: _Run) -> bool:
        end = _PREFIX + int.from_bytes(run.tail[:_PREFIX])
        if _PREFIX < end <= len(run.tail) and _verdict(run.tail[_PREFIX:end]) not in (CUT, NOT_DNS):
            self._pass_over(run, 0)
            self._emit(run, _PREFIX, end)
            return True
        for start in _query_starts(run.tail):
            length = message_end(np.frombuffer(run.tail[start:], np.uint8))
            if length > 0:
                prefix = _PREFIX if run.tail.endswith(length.to_bytes(4)[-_PREFIX:], 0, start) else 0
                self._pass_over(run, start - prefix)
                self._emit(run, prefix, prefix + length)
                return True
        return False

    def _pass_over(self, run: _Run, count: int) -> None:
        """Drop bytes that precede a boundary. At the start of a run, a late segment may yet need them."""
        if run.head is None:
            run.head = run.tail[:count]
        else:
            self._give_up(run.tail[:count])
        del run.tail[:count]

    def _emit(self, run: _Run, start: int, end: int) -> None:
        self._found.append(Found(MESSAGE, run.tail[start:end], end - start))
        del run.tail[:end]
        run.framed, self._spoke_dns, self._foreign = True, True, False

    def _give_up_run(self, run: _Run) -> None:
        self._give_up(run.head or bytearray())
        self._give_up(run.tail)

    def _give_up(self, data: bytearray, missing: int = 0) -> None:
        """Bytes that will never be a whole message may still hold a question, or be another protocol."""
        size = len(data) + missing
        if size <= _PREFIX:
            return
        starts = _query_starts(data)
        if starts:
            self._found.append(Found(MESSAGE, data[starts[0] :], len(data) - starts[0]))
            self._spoke_dns = True
        merely_cut = missing and _verdict(data[_PREFIX:]) != NOT_DNS
        if self._foreign or len(data) > MAX_UNFRAMED or not (self._spoke_dns or merely_cut):
            self._found.append(Found(FOREIGN, size=size))
        elif not starts:
            self._found.append(Found(CAPTURED_IN_PART if missing else NEVER_COMPLETED))


def _verdict(message: bytearray) -> int:
    return read_question(np.frombuffer(message, np.uint8), np.empty(MAX_NAME, np.uint8))[0]


def _query_starts(data: bytearray) -> list[int]:
    """Where a header is followed by a valid question."""
    starts = (
        match.start() - _COUNTS_AT for match in islice(_COUNTS.finditer(data, _COUNTS_AT), _MAX_CANDIDATES)
    )
    return [start for start in starts if _verdict(data[start : start + _JUDGED_EARLY]) == QUERY]
