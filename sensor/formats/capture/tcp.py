"""Cut the client's side of a TCP connection into DNS messages (RFC 7766).

A message comes out with the segment that completes it, whatever is still missing before it. So a
flow is a few spans of bytes with holes between them. A span that doesn't start at a known message
boundary is searched for a whole, valid query, and is framed by length prefixes from there on.
"""

import re
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from exfilwatch.sensor.formats.dns_message import CUT, NOT_DNS, QUERY, TCP_PREFIX, message_end, read_question
from exfilwatch.sensor.formats.payloads import (
    CAPTURED_IN_PART,
    FOREIGN,
    HANDED_OVER,
    MESSAGE,
    NEVER_COMPLETED,
    NO_DATA,
    REPEATED,
    SEGMENT_PART,
    Payload,
)
from exfilwatch.sensor.names import MAX_NAME

MAX_SPANS = 8  # in one flow; past that, the earliest is given up
MAX_UNFRAMED = 4096  # bytes kept in the hope that a boundary turns up

_SEQUENCE = 1 << 32  # where sequence numbers wrap around
_JUDGED_EARLY = 512  # bytes of an unfinished message; enough for any question
_SPAN_OVERHEAD = 300  # bytes of Python objects

# The counts of a query: one question, no answers, perhaps an SOA (IXFR), perhaps EDNS and TSIG.
_COUNTS = re.compile(rb"\x00\x01\x00\x00\x00[\x00\x01]\x00[\x00-\x02]")
_COUNTS_AT = 4
_MAX_CANDIDATES = 8  # places in one span that are tried as the start of a query


class Found(NamedTuple):
    outcome: int  # MESSAGE, FOREIGN, or a reason to count
    data: bytes | bytearray = b""
    size: int = 0


@dataclass(slots=True)
class _Span:
    """Bytes start to end of the stream, of which only those in no message so far are kept."""

    start: int
    end: int
    tail: bytearray = field(default_factory=bytearray)
    framed: bool = False  # the tail starts with a length prefix
    head: bytearray | None = None  # what came before the first message; None until there is one


class Flow:
    """The client's side of one connection."""

    __slots__ = ("_foreign", "_found", "_position", "_spans", "_spoke_dns", "_syn", "latest")

    def __init__(self, first: Payload) -> None:
        self.latest = first
        opens = first.flag and first.kind != HANDED_OVER
        self._syn = first.position if opens else None
        self._position = first.position  # of the latest segment, counted on past 2**32
        self._spans: list[_Span] = []
        self._found: list[Found] = []
        self._spoke_dns = False
        self._foreign = False
        if opens:
            self._spans.append(_Span(first.position + 1, first.position + 1, framed=True, head=bytearray()))

    def memory(self) -> int:
        return sum(_SPAN_OVERHEAD + len(span.tail) + len(span.head or b"") for span in self._spans)

    def accepts(self, payload: Payload) -> bool:
        """A new SYN is a new connection from the same port, as are the same bytes on both paths."""
        if payload.kind == HANDED_OVER:
            start = self._position + _sequence_step(self._position, payload.position)
            return not any(span.start < start + payload.size and start < span.end for span in self._spans)
        return not payload.flag or payload.position == self._syn

    def add(self, payload: Payload, data: bytes) -> list[Found]:
        """What this segment completes or, failing that, the reason why it completes nothing."""
        self._position += _sequence_step(self._position, payload.position)
        self.latest = payload
        start = self._position
        if payload.flag:  # a SYN takes up one sequence number
            start += 1
        unseen = self._unseen(start, start + payload.size)
        for low, high in unseen:
            self._insert(_Span(low, high, bytearray(data[low - start : high - start])))
        found = self._take_found()
        if found:
            return found
        if unseen:
            return [Found(SEGMENT_PART)]
        return [Found(REPEATED if payload.size else NO_DATA)]

    def take_over(self, stretch: Payload, unfinished: bytes) -> list[Found]:
        """Go on from where the fast path stopped. Gives what its unfinished message now completes."""
        start = self._position + _sequence_step(self._position, stretch.position)
        self._position = start + stretch.size
        self.latest = stretch
        if stretch.flag:
            self._syn = (stretch.position - 1) % _SEQUENCE
        self._spoke_dns |= stretch.size > len(unfinished)
        span = _Span(start, self._position, bytearray(unfinished), framed=True, head=bytearray())
        index = sum(each.end <= start for each in self._spans)
        self._spans.insert(index, span)
        self._join_next(index)
        return self._take_found()

    def close(self) -> list[Found]:
        for span in self._spans:
            self._give_up_span(span)
        return self._found

    def _take_found(self) -> list[Found]:
        while len(self._spans) > MAX_SPANS:
            self._give_up_span(self._spans.pop(0))
        found = self._found
        self._found = []
        return found

    def _unseen(self, start: int, end: int) -> list[tuple[int, int]]:
        """The stretches from start to end that no earlier segment covered."""
        stretches = []
        for span in self._spans:
            if start < min(span.start, end):
                stretches.append((start, min(span.start, end)))
            start = max(start, span.end)
        if start < end:
            stretches.append((start, end))
        return stretches

    def _insert(self, new: _Span) -> None:
        missing = new.end - new.start - len(new.tail)  # cut by the snap length
        index = sum(span.end <= new.start for span in self._spans)
        if index and self._spans[index - 1].end == new.start:
            index -= 1
            self._spans[index].tail += new.tail
            self._spans[index].end = new.end
        else:
            self._spans.insert(index, new)
        self._parse(self._spans[index], missing)
        self._join_next(index)

    def _join_next(self, index: int) -> None:
        span = self._spans[index]
        if index + 1 < len(self._spans) and self._spans[index + 1].start == span.end:
            self._join(span, self._spans.pop(index + 1))

    def _join(self, span: _Span, later: _Span) -> None:
        span.end = later.end
        span.tail += later.tail if later.head is None else later.head
        self._parse(span)
        if later.head is not None:
            self._pass_over(span, len(span.tail))
            span.tail = later.tail
            span.framed = later.framed

    def _parse(self, span: _Span, missing: int = 0) -> None:
        """Take every whole message off the span's tail."""
        advanced = True
        while advanced:
            advanced = self._next_framed(span) if span.framed else self._find_boundary(span)
        hopeless = len(span.tail) > (TCP_PREFIX if self._foreign else MAX_UNFRAMED)
        if missing or (hopeless and not span.framed):
            self._give_up(span.tail, missing)
            span.tail = bytearray()
            span.framed = False
            span.head = span.head or bytearray()

    def _next_framed(self, span: _Span) -> bool:
        """Take a message off the tail, or find that the tail is not DNS. False to wait for more."""
        end = TCP_PREFIX + int.from_bytes(span.tail[:TCP_PREFIX])
        whole = len(span.tail) >= end
        if len(span.tail) <= TCP_PREFIX:
            return False
        verdict = _verdict(span.tail[TCP_PREFIX : end if whole else _JUDGED_EARLY])
        if verdict == NOT_DNS or (whole and verdict == CUT):
            span.framed = False
            self._foreign = True
            if whole and end > TCP_PREFIX and not _query_starts(span.tail[:end]):
                self._found.append(Found(FOREIGN, size=end))  # now, or it could borrow the next one's bytes
                del span.tail[:end]
            return True
        if whole:
            self._emit(span, TCP_PREFIX, end)
        return whole

    def _find_boundary(self, span: _Span) -> bool:
        """Take the first whole message off a tail that may start anywhere. False if it has none."""
        end = TCP_PREFIX + int.from_bytes(span.tail[:TCP_PREFIX])
        if TCP_PREFIX < end <= len(span.tail) and _verdict(span.tail[TCP_PREFIX:end]) not in (CUT, NOT_DNS):
            self._pass_over(span, 0)
            self._emit(span, TCP_PREFIX, end)
            return True
        for start in _query_starts(span.tail):
            length = message_end(np.frombuffer(span.tail[start:], np.uint8))
            if length > 0:
                prefix = TCP_PREFIX if span.tail.endswith(length.to_bytes(4)[-TCP_PREFIX:], 0, start) else 0
                self._pass_over(span, start - prefix)
                self._emit(span, prefix, prefix + length)
                return True
        return False

    def _pass_over(self, span: _Span, count: int) -> None:
        """Drop bytes that precede a boundary. At the start of a span, a late segment may yet need them."""
        if span.head is None:
            span.head = span.tail[:count]
        else:
            self._give_up(span.tail[:count])
        del span.tail[:count]

    def _emit(self, span: _Span, start: int, end: int) -> None:
        self._found.append(Found(MESSAGE, span.tail[start:end], end - start))
        del span.tail[:end]
        span.framed = True
        self._spoke_dns = True
        self._foreign = False

    def _give_up_span(self, span: _Span) -> None:
        self._give_up(span.head or bytearray())
        self._give_up(span.tail)

    def _give_up(self, data: bytearray, missing: int = 0) -> None:
        """Bytes that will never be a whole message may still hold a question, or be another protocol."""
        size = len(data) + missing
        if size <= TCP_PREFIX:
            return
        starts = _query_starts(data)
        if starts:
            self._found.append(Found(MESSAGE, data[starts[0] :], len(data) - starts[0]))
            self._spoke_dns = True
        merely_cut = missing and _verdict(data[TCP_PREFIX:]) != NOT_DNS
        if self._foreign or len(data) > MAX_UNFRAMED or not (self._spoke_dns or merely_cut):
            self._found.append(Found(FOREIGN, size=size))
        elif not starts:
            self._found.append(Found(CAPTURED_IN_PART if missing else NEVER_COMPLETED))


def _sequence_step(before: int, after: int) -> int:
    """The shorter way from one sequence number to another, which is negative if it leads back."""
    half = _SEQUENCE // 2
    return (after - before + half) % _SEQUENCE - half


def _verdict(message: bytearray) -> int:
    return read_question(np.frombuffer(message, np.uint8), np.empty(MAX_NAME, np.uint8))[0]


def _query_starts(data: bytearray) -> list[int]:
    """Where a header is followed by a valid question."""
    candidates = islice(_COUNTS.finditer(data, _COUNTS_AT), _MAX_CANDIDATES)
    starts = (match.start() - _COUNTS_AT for match in candidates)
    return [start for start in starts if _verdict(data[start : start + _JUDGED_EARLY]) == QUERY]
