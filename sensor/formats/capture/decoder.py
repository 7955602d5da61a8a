"""Frames in, a batch out: the one decoder behind files and the tap."""

import numpy as np

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.capture.frames import MAX_FRAMES, Table
from exfilwatch.sensor.formats.capture.in_order import InOrder
from exfilwatch.sensor.formats.capture.layers import IGNORED, unwrap
from exfilwatch.sensor.formats.capture.reassembly import Reassembly
from exfilwatch.sensor.formats.dns_message import Bytes
from exfilwatch.sensor.formats.exchanges import read_messages
from exfilwatch.sensor.formats.pairing import HeldQueries
from exfilwatch.sensor.formats.payloads import NO_PAYLOADS, OUTCOMES, PAYLOAD, REASONS, Payloads
from exfilwatch.sensor.tally import Tally

RING = 1 << 18  # queries; enough to hold each for its time at 100,000 a second
_IGNORED_SLOTS = 4096  # fragmented packets of no interest that are remembered at once


class Decoder:
    """Queries come out in packet order, however the frames are divided between calls."""

    def __init__(self, tally: Tally) -> None:
        self.held = HeldQueries(RING)
        self._tally = tally
        self._counts = np.zeros(OUTCOMES, np.int64)
        self._payloads = np.zeros(MAX_FRAMES, PAYLOAD)
        self._ignored = np.zeros(_IGNORED_SLOTS, IGNORED)
        self._in_order = InOrder(self._counts)
        self._reassembly = Reassembly(self._counts)

    def decode(self, data: Bytes, frames: Table) -> Batch:
        """The queries that wait no longer. Takes at most MAX_FRAMES, and keeps no part of `data`."""
        self._tally.packets += len(frames)
        count, piece_bytes, pieces = unwrap(data, frames, self._payloads, self._ignored, self._counts)
        payloads = Payloads(data, self._payloads[:count])
        joined = self._in_order.add(payloads, piece_bytes, pieces)
        return self._read(payloads, self._reassembly.add(joined, payloads.rows["ts"]))

    def finish(self) -> Batch:
        """All that still waits: for a response, or for further fragments or segments."""
        joined = self._reassembly.finish(self._in_order.finish())
        return Batch.join([self._read(NO_PAYLOADS, joined), self.held.release_all()])

    def compile(self) -> None:
        """Compile now what would otherwise be compiled when a packet first needs it."""
        self._in_order.compile()
        self.finish()

    def _read(self, payloads: Payloads, joined: Payloads) -> Batch:
        batch = read_messages(self.held, self._counts, payloads, joined)
        for index in np.flatnonzero(self._counts).tolist():
            self._tally.skipped[REASONS[-index]] += int(self._counts[index])
        self._counts[:] = 0
        return batch
