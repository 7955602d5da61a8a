"""The slow path: the fragments and TCP segments that `in_order` hands over in, whole messages out."""

import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.capture.fragments import Fragments
from exfilwatch.sensor.formats.capture.frames import FRAME
from exfilwatch.sensor.formats.capture.layers import IGNORED, unwrap
from exfilwatch.sensor.formats.capture.links import RAW_IP
from exfilwatch.sensor.formats.capture.pending import PendingTable
from exfilwatch.sensor.formats.capture.tcp import Flow, Found
from exfilwatch.sensor.formats.dns_message import Bytes
from exfilwatch.sensor.formats.payloads import (
    FRAGMENT,
    FRAGMENT_PART,
    HANDED_OVER,
    MESSAGE,
    PAYLOAD,
    SEGMENT,
    TOO_DEEP,
    Payload,
    Payloads,
)

MAX_DEPTH = 4  # of fragments within fragments, through tunnels
_TICK = 1.0  # seconds of capture time between looks for what has waited too long


class Reassembly:
    """Passes on the fast path's messages and adds its own, all in the order of their `row`."""

    def __init__(self, counts: NDArray[np.int64]) -> None:
        self._counts = counts
        self._flows: PendingTable[Flow] = PendingTable()
        self._fragments: PendingTable[Fragments] = PendingTable()
        self._recent = np.zeros(3)  # the times of the last payloads
        self._row = 0
        self._buffer = bytearray()
        self._messages: list[Payload] = []

    def add(self, joined: Payloads, times: NDArray[np.float64]) -> Payloads:
        """`times` are those of all the packets' payloads, by which `row` counts."""
        recent = self._recent
        self._recent = np.concatenate([recent, times[-3:]])[-3:]
        slow = joined.rows[joined.rows["kind"] != MESSAGE]
        if not (self._flows or self._fragments or len(slow)):
            return joined
        clock = _middle_of_three(np.concatenate([recent, times]))
        ticks = deque(np.flatnonzero(np.diff(np.floor(clock / _TICK))).tolist())
        for payload in map(Payload._make, slow.tolist()):
            self._pass_time(ticks, clock, payload.row)
            self._row = payload.row
            self._accept(joined.data, payload, depth=0)
        self._pass_time(ticks, clock, len(times))
        return self._added_to(joined)

    def finish(self, joined: Payloads) -> Payloads:
        self._row = 0
        for payload in map(Payload._make, joined.rows.tolist()):
            self._accept(joined.data, payload, depth=0)
        while self._flows or self._fragments:  # given-up fragments may hold more of either
            self._expire(math.inf)
        return self._added_to(joined)

    def _pass_time(self, ticks: deque[int], clock: NDArray[np.float64], until: int) -> None:
        """Look for what has waited too long, at each of the rows in `ticks` up to this one."""
        while ticks and ticks[0] <= until:
            self._row = ticks.popleft()
            if self._flows or self._fragments:
                self._expire(float(clock[self._row + 1]))

    def _added_to(self, joined: Payloads) -> Payloads:
        own = np.array(self._messages, PAYLOAD)
        own["start"] += len(joined.data)
        own["end"] += len(joined.data)
        data = np.concatenate([joined.data, np.frombuffer(self._buffer, np.uint8)])
        rows = np.concatenate([joined.rows[joined.rows["kind"] == MESSAGE], own])
        self._buffer = bytearray()
        self._messages = []
        return Payloads(data, rows[np.argsort(rows["row"], kind="stable")])

    def _expire(self, now: float) -> None:
        for fragments in self._fragments.expire(now):
            self._unwrap(fragments, depth=1)
        for flow in self._flows.expire(now):
            self._keep(flow.latest, flow.close())

    def _accept(self, data: Bytes, payload: Payload, depth: int) -> None:
        piece = data[payload.start : payload.end].tobytes()
        if payload.kind in (SEGMENT, HANDED_OVER):
            self._add_segment(payload, piece)
        elif payload.kind != FRAGMENT:
            self._keep(payload, [Found(payload.kind, piece, payload.size)])
        elif depth < MAX_DEPTH:
            self._add_fragment(payload, piece, depth + 1)
        else:
            self._counts[-TOO_DEEP] += 1

    def _add_segment(self, payload: Payload, piece: bytes) -> None:
        flow = self._flows.take(payload)
        if flow and not flow.accepts(payload):
            self._keep(flow.latest, flow.close())
            flow = None
        flow = flow or Flow(payload)
        add = flow.take_over if payload.kind == HANDED_OVER else flow.add
        self._keep(payload, add(payload, piece))
        for evicted in self._flows.put(flow):
            self._keep(evicted.latest, evicted.close())

    def _add_fragment(self, payload: Payload, piece: bytes, depth: int) -> None:
        fragments = self._fragments.take(payload)
        done = []
        if fragments and not fragments.accepts(payload, piece):
            done.append(fragments)
            fragments = None
        fragments = fragments or Fragments(payload)
        fragments.add(payload, piece)
        if fragments.is_whole():
            done.append(fragments)
        else:
            self._counts[-FRAGMENT_PART] += 1
            done += self._fragments.put(fragments)
        for each in done:
            self._unwrap(each, depth)

    def _unwrap(self, fragments: Fragments, depth: int) -> None:
        """Decode the joined packet, even an incomplete one: its question may be in the part that came."""
        if packet := fragments.to_packet():
            data = np.frombuffer(packet, np.uint8)
            payloads = np.zeros(1, PAYLOAD)
            frames = np.array([(fragments.latest.ts, 0, len(packet), RAW_IP)], FRAME)
            if unwrap(data, frames, payloads, np.zeros(1, IGNORED), self._counts)[0]:
                self._accept(data, Payload(*payloads[0].item()), depth)

    def _keep(self, payload: Payload, found: list[Found]) -> None:
        for outcome, data, size in found:
            if outcome > HANDED_OVER:  # a kind of payload, and no reason
                start = len(self._buffer)
                self._buffer += data
                end = len(self._buffer)
                message = Payload(
                    outcome,
                    payload.ts,
                    *payload.hosts,
                    start,
                    end,
                    size,
                    stream=payload.stream,
                    position=0,
                    flag=0,
                    protocol=0,
                    row=self._row,
                )
                self._messages.append(message)
            else:
                self._counts[-outcome] += 1


def _middle_of_three(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """A clock that one wild timestamp doesn't move."""
    first = times[:-2]
    second = times[1:-1]
    third = times[2:]
    return np.clip(third, np.minimum(first, second), np.maximum(first, second))
