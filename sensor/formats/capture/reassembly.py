"""The slow path: fragments and TCP segments in, whole messages out."""

import math

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.capture.fragments import Fragments
from exfilwatch.sensor.formats.capture.frames import FRAME, Table
from exfilwatch.sensor.formats.capture.layers import IGNORED, unwrap
from exfilwatch.sensor.formats.capture.links import RAW_IP
from exfilwatch.sensor.formats.capture.payloads import (
    FOREIGN,
    FRAGMENT,
    FRAGMENT_PART,
    MESSAGE,
    PAYLOAD,
    SEGMENT,
    TOO_DEEP,
    Payload,
)
from exfilwatch.sensor.formats.capture.pending import PendingTable
from exfilwatch.sensor.formats.capture.tcp import Flow, Found
from exfilwatch.sensor.formats.dns_message import Bytes

MAX_DEPTH = 4  # of fragments within fragments, through tunnels
_TICK = 1.0  # seconds of capture time between looks for what has waited too long


class Reassembly:
    """Gives a buffer and a table of messages, each with the input row that it precedes as `position`."""

    def __init__(self, counts: NDArray[np.int64]) -> None:
        self._counts = counts
        self._flows: PendingTable[Flow] = PendingTable()
        self._fragments: PendingTable[Fragments] = PendingTable()
        self._recent = np.zeros(3)  # the times of the last payloads
        self._row = 0
        self._buffer = bytearray()
        self._messages: list[Payload] = []

    def add(self, data: Bytes, payloads: Table) -> tuple[Bytes, Table]:
        slow = payloads["kind"] != MESSAGE
        times = np.concatenate([self._recent, payloads["ts"]])
        self._recent = times[-3:].copy()
        if self._flows or self._fragments or slow.any():
            clock = _middle_of_three(times)
            ticks = np.diff(np.floor(clock / _TICK)) != 0
            for row in np.flatnonzero(slow | ticks).tolist():
                self._row = row
                if ticks[row]:
                    self._expire(float(clock[row + 1]))
                if slow[row]:
                    self._accept(data, Payload(*payloads[row].item()), depth=0)
        return self._results()

    def finish(self) -> tuple[Bytes, Table]:
        while self._flows or self._fragments:  # given-up fragments may hold more of either
            self._expire(math.inf)
        return self._results()

    def _results(self) -> tuple[Bytes, Table]:
        results = np.frombuffer(self._buffer, np.uint8), np.array(self._messages, PAYLOAD)
        self._buffer = bytearray()
        self._messages = []
        return results

    def _expire(self, now: float) -> None:
        for fragments in self._fragments.expire(now):
            self._unwrap(fragments, depth=1)
        for flow in self._flows.expire(now):
            self._keep(flow.latest, flow.close())

    def _accept(self, data: Bytes, payload: Payload, depth: int) -> None:
        piece = data[payload.start : payload.end].tobytes()
        if payload.kind == SEGMENT:
            self._add_segment(payload, piece)
        elif payload.kind != FRAGMENT:
            self._keep(payload, [Found(MESSAGE, piece, payload.size)])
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
        self._keep(payload, flow.add(payload, piece))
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
            if unwrap(data, frames, payloads, np.zeros(1, IGNORED), self._counts):
                self._accept(data, Payload(*payloads[0].item()), depth)

    def _keep(self, payload: Payload, found: list[Found]) -> None:
        for outcome, data, size in found:
            if outcome in (MESSAGE, FOREIGN):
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
                    stream=0,
                    position=self._row,
                    flag=0,
                    protocol=0,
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
