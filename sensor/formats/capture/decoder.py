"""Frames in, a batch out: the one decoder behind files and the tap."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import STRAY, Batch
from exfilwatch.sensor.formats.capture.frames import MAX_FRAMES, Table
from exfilwatch.sensor.formats.capture.layers import IGNORED, unwrap
from exfilwatch.sensor.formats.capture.payloads import (
    CAPTURED_IN_PART,
    FOREIGN,
    FROM_PORT_53,
    MESSAGE,
    NOT_A_QUERY,
    OUTCOMES,
    PAYLOAD,
    REASONS,
    STRAY_BYTES,
)
from exfilwatch.sensor.formats.capture.reassembly import Reassembly
from exfilwatch.sensor.formats.dns_message import CUT, NOT_DNS, QUERY, RESPONSE, Bytes, read_question
from exfilwatch.sensor.kernels.compile import checked_kernel, inline
from exfilwatch.sensor.names import MAX_NAME
from exfilwatch.sensor.tally import Tally

_IGNORED_SLOTS = 4096  # fragmented packets of no interest that are remembered at once


class _Columns(NamedTuple):
    ts: NDArray[np.float64]
    client: NDArray[np.uint64]
    server: NDArray[np.uint64]
    qtype: NDArray[np.uint16]
    names: Bytes
    offsets: NDArray[np.int64]


class Decoder:
    """Queries come out in packet order, however the frames are divided between calls."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._counts = np.zeros(OUTCOMES, np.int64)
        self._payloads = np.zeros(MAX_FRAMES, PAYLOAD)
        self._ignored = np.zeros(_IGNORED_SLOTS, IGNORED)
        self._reassembly = Reassembly(self._counts)

    def decode(self, data: Bytes, frames: Table) -> Batch:
        """Takes at most MAX_FRAMES. The batch shares no memory with `data`."""
        self._tally.packets += len(frames)
        count = unwrap(data, frames, self._payloads, self._ignored, self._counts)
        payloads = self._payloads[:count]
        joined_data, joined = self._reassembly.add(data, payloads)
        return self._batch(data, payloads, joined_data, joined)

    def finish(self) -> Batch:
        """What can be made of the fragments and TCP streams that still wait."""
        joined_data, joined = self._reassembly.finish()
        return self._batch(np.empty(0, np.uint8), self._payloads[:0], joined_data, joined)

    def _batch(self, data: Bytes, payloads: Table, joined_data: Bytes, joined: Table) -> Batch:
        room = len(payloads) + len(joined)
        columns = _Columns(
            np.empty(room),
            np.empty((room, 2), np.uint64),
            np.empty((room, 2), np.uint64),
            np.empty(room, np.uint16),
            np.empty(room * MAX_NAME, np.uint8),
            np.zeros(room + 1, np.int64),
        )
        strays = np.empty(room, STRAY)
        count, stray_count = _collect(data, payloads, joined_data, joined, columns, strays, self._counts)
        for index in np.flatnonzero(self._counts).tolist():
            self._tally.skipped[REASONS[-index]] += int(self._counts[index])
        self._counts[:] = 0
        return Batch(
            ts=columns.ts[:count],
            client=columns.client[:count],
            server=columns.server[:count],
            qtype=columns.qtype[:count],
            names=columns.names[: columns.offsets[count]].copy(),
            offsets=columns.offsets[: count + 1],
            strays=strays[:stray_count].copy(),
        )


@checked_kernel
def _collect(
    data: Bytes,
    payloads: Table,
    joined_data: Bytes,
    joined: Table,
    columns: _Columns,
    strays: Table,
    counts: NDArray[np.int64],
) -> tuple[int, int]:
    """Read the messages of both tables in packet order. Gives the numbers of queries and of strays."""
    row = 0
    joined_row = 0
    count = 0
    stray_count = 0
    while row < len(payloads) or joined_row < len(joined):
        if joined_row < len(joined) and (row == len(payloads) or joined[joined_row]["position"] <= row):
            payload = joined[joined_row]
            source = joined_data
            joined_row += 1
        else:
            payload = payloads[row]
            source = data
            row += 1
        outcome = STRAY_BYTES
        if payload["kind"] == MESSAGE:
            outcome = _add_query(source[payload["start"] : payload["end"]], payload, columns, count)
        elif payload["kind"] != FOREIGN:
            continue
        if outcome == MESSAGE:
            count += 1
            continue
        counts[-outcome] += 1
        if outcome == STRAY_BYTES:
            _add_stray(payload, strays[stray_count])
            stray_count += 1
    return count, stray_count


@inline
def _add_query(message: Bytes, payload: np.void, columns: _Columns, row: int) -> int:
    """Gives MESSAGE if the row was filled, and otherwise the reason."""
    verdict, length, qtype = read_question(message, columns.names[columns.offsets[row] :])
    if verdict == CUT and len(message) < payload["size"]:
        return CAPTURED_IN_PART
    if verdict in (CUT, NOT_DNS):
        return STRAY_BYTES
    if verdict != QUERY:
        return FROM_PORT_53 if verdict == RESPONSE else NOT_A_QUERY
    columns.ts[row] = payload["ts"]
    columns.qtype[row] = qtype
    columns.client[row, 0] = payload["client_high"]
    columns.client[row, 1] = payload["client_low"]
    columns.server[row, 0] = payload["server_high"]
    columns.server[row, 1] = payload["server_low"]
    columns.offsets[row + 1] = columns.offsets[row] + length
    return MESSAGE


@checked_kernel
def _add_stray(payload: np.void, stray: np.void) -> None:
    stray["ts"] = payload["ts"]
    stray["size"] = payload["size"]
    stray["client"][0] = payload["client_high"]
    stray["client"][1] = payload["client_low"]
    stray["server"][0] = payload["server_high"]
    stray["server"][1] = payload["server_low"]
