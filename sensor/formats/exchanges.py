"""DNS messages in, queries with their responses out: the last step for captures, the tap and dnstap."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import STRAY, Batch
from exfilwatch.sensor.formats.byte_runs import fingerprint
from exfilwatch.sensor.formats.dns_message import (
    CUT,
    HEADER,
    MAX_QUESTIONS,
    NOT_DNS,
    QUERY,
    QUESTIONS,
    RESPONSE,
    TCP_PREFIX,
    TYPE_AND_CLASS,
    Bytes,
    be16,
    copy_name,
    read_question,
    read_response,
)
from exfilwatch.sensor.formats.pairing import FURTHER, HeldQueries, Ring, answer, expect, hold, release
from exfilwatch.sensor.formats.payloads import (
    CAPTURED_IN_PART,
    FOREIGN,
    FROM_PORT_53,
    FROM_SERVER,
    MESSAGE,
    NO_PAYLOADS,
    NOT_A_QUERY,
    SEGMENT_FROM_SERVER,
    STRAY_BYTES,
    Payloads,
)
from exfilwatch.sensor.formats.spare_bytes import count_spare
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import mix
from exfilwatch.sensor.names import MAX_NAME

# How far a kernel has come: rows read of each table, and rows filled of each output.
_PROGRESS = np.dtype([("read", "i8"), ("joined", "i8"), ("queries", "i8"), ("strays", "i8")])
_USUAL_NAME = 64  # bytes of room for each; longer names take more rounds
_MOST_NAME_BYTES = MAX_QUESTIONS * MAX_NAME  # of one message
_AHEAD = 16  # payloads between asking for a cache line and using it


class _Output(NamedTuple):
    ts: NDArray[np.float64]
    client: NDArray[np.uint64]
    server: NDArray[np.uint64]
    qtype: NDArray[np.uint16]
    names: Bytes
    offsets: NDArray[np.int64]
    strays: NDArray[np.void]

    @classmethod
    def with_room(cls, rows: int) -> "_Output":
        return cls(
            np.empty(rows),
            np.empty((rows, 2), np.uint64),
            np.empty((rows, 2), np.uint64),
            np.empty(rows, np.uint16),
            np.empty(rows * _USUAL_NAME + _MOST_NAME_BYTES, np.uint8),
            np.zeros(rows + 1, np.int64),
            np.empty(rows, STRAY),
        )

    def to_batch(self, rows: int) -> Batch:
        return Batch(
            ts=self.ts[:rows].copy(),
            client=self.client[:rows].copy(),
            server=self.server[:rows].copy(),
            qtype=self.qtype[:rows].copy(),
            names=self.names[: self.offsets[rows]].copy(),
            offsets=self.offsets[: rows + 1].copy(),
        )


def read_messages(
    held: HeldQueries, counts: NDArray[np.int64], payloads: Payloads, joined: Payloads = NO_PAYLOADS
) -> Batch:
    """The queries that these messages release from `held`, which keeps the others.

    Each of `joined` is read before the payload that its `row` names. A message that gives no query is
    counted by its outcome. The batch shares no memory with the input.
    """
    out = _Output.with_room(min(len(payloads.rows) + len(joined.rows) + MAX_QUESTIONS, held.room))
    progress = np.zeros(1, _PROGRESS)
    batches = []
    while True:
        is_done = _read(payloads, joined, progress, out, held.ring, counts)
        _, _, queries, strays = progress[0].item()
        batches.append(held.exchange(out.to_batch(queries), out.strays[:strays]))
        if is_done:
            return Batch.join(batches)


@kernel
def _read(
    payloads: Payloads,
    joined: Payloads,
    progress: NDArray[np.void],
    out: _Output,
    ring: Ring,
    counts: NDArray[np.int64],
) -> bool:
    """Fill `out` anew. False if it ran out of room. Outside bytes are indexed only by checked kernels."""
    done = progress[0]
    done["queries"] = 0
    done["strays"] = 0
    state = ring.state[0]
    while _has_room(out, done):
        if done["joined"] < len(joined.rows) and joined.rows[done["joined"]]["row"] <= done["read"]:
            payload = joined.rows[done["joined"]]
            message = joined.data[payload["start"] : payload["end"]]
            done["joined"] += 1
        elif done["read"] < len(payloads.rows):
            payload = payloads.rows[done["read"]]
            message = payloads.data[payload["start"] : payload["end"]]
            done["read"] += 1
            _expect(payloads, done["read"] + _AHEAD, ring)
        else:
            return True
        if payload["kind"] == MESSAGE:
            outcome = _add_queries(message, payload, out, done, ring)
        elif payload["kind"] in (FROM_SERVER, SEGMENT_FROM_SERVER):
            outcome = FROM_PORT_53
        elif payload["kind"] == FOREIGN:
            outcome = STRAY_BYTES
        else:
            continue
        if outcome == FROM_PORT_53:
            _add_responses(message, payload, ring)
        elif outcome == STRAY_BYTES:
            _add_stray(payload, payload["size"], out.strays, done)
        if outcome != MESSAGE:
            counts[-outcome] += 1
        state["before"] = state["now"]
        state["now"] = payload["ts"]
        release(ring, state["first"])
    return False


@inline
def _has_room(out: _Output, done: np.void) -> bool:
    has_rows = max(done["queries"] + MAX_QUESTIONS, done["strays"] + 1) <= len(out.ts)
    return bool(has_rows and out.offsets[done["queries"]] + _MOST_NAME_BYTES <= len(out.names))


@inline
def _expect(payloads: Payloads, row: int, ring: Ring) -> None:
    """Start to load what pairing will need for a later payload."""
    if row < len(payloads.rows):
        payload = payloads.rows[row]
        message = payloads.data[payload["start"] : payload["end"]]
        if len(message) >= HEADER:
            expect(ring, _key(payload, message))


@inline
def _add_queries(message: Bytes, payload: np.void, out: _Output, done: np.void, ring: Ring) -> int:
    """Add a query for each question, and a stray for any spare bytes. Gives MESSAGE, or else the reason."""
    row = done["queries"]
    verdict, length, at = read_question(message, out.names[out.offsets[row] :])
    if verdict == CUT and len(message) < payload["size"]:
        return CAPTURED_IN_PART
    if verdict in (CUT, NOT_DNS):
        return STRAY_BYTES
    if verdict != QUERY:
        return FROM_PORT_53 if verdict == RESPONSE else NOT_A_QUERY
    key = _key(payload, message)
    first = row
    for question in range(be16(message[QUESTIONS:])):
        if question:
            behind, length = copy_name(message, at, out.names[out.offsets[row] :])
            if behind < 0:  # it points at no name, so the rest is spare
                break
            at = behind
        hold(ring, key, FURTHER if question else fingerprint(message[HEADER:at]), payload["ts"])
        out.ts[row] = payload["ts"]
        out.qtype[row] = be16(message[at:])
        out.client[row, 0] = payload["client_high"]
        out.client[row, 1] = payload["client_low"]
        out.server[row, 0] = payload["server_high"]
        out.server[row, 1] = payload["server_low"]
        out.offsets[row + 1] = out.offsets[row] + length
        at += TYPE_AND_CLASS
        row += 1
    done["queries"] = row
    if at < payload["size"]:
        spare = count_spare(message, at, payload["size"], int(out.qtype[first]))
        if spare:
            _add_stray(payload, spare, out.strays, done)
    return MESSAGE


@inline
def _add_responses(data: Bytes, payload: np.void, ring: Ring) -> None:
    """The server's side of TCP is not reassembled: a segment is read as far as it starts with responses.

    Bytes that only look like a response do no harm, since they fit no query.
    """
    # Over TCP too, where the length may have had a segment of its own.
    _add_response(data, payload["size"], payload, ring)
    while payload["kind"] == SEGMENT_FROM_SERVER and len(data) >= TCP_PREFIX + HEADER:
        end = TCP_PREFIX + be16(data)
        _add_response(data[TCP_PREFIX:end], end - TCP_PREFIX, payload, ring)
        data = data[end:]


@inline
def _add_response(message: Bytes, size: int, payload: np.void, ring: Ring) -> None:
    rcode, answer_bytes, asked = read_response(message, size)
    if rcode >= 0:
        answer(ring, _key(payload, message), asked, rcode, answer_bytes)


@inline
def _key(payload: np.void, message: Bytes) -> int:
    """A hash of both hosts, the client's port and the message's ID, which is the same in both directions."""
    one = mix(int(np.int64(payload["client_high"])), int(np.int64(payload["client_low"])))
    other = mix(int(np.int64(payload["server_high"])), int(np.int64(payload["server_low"])))
    # Halved, so that their sum cannot overflow; see `hashing.times`.
    return mix((one >> 1) + (other >> 1), payload["stream"] << 16 | be16(message))


@kernel
def _add_stray(payload: np.void, size: int, strays: NDArray[np.void], done: np.void) -> None:
    stray = strays[done["strays"]]
    done["strays"] += 1
    stray["ts"] = payload["ts"]
    stray["size"] = size
    stray["client"][0] = payload["client_high"]
    stray["client"][1] = payload["client_low"]
    stray["server"][0] = payload["server_high"]
    stray["server"][1] = payload["server_low"]
