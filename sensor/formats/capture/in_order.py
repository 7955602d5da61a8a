"""The fast path of reassembly: TCP segments that come in order, and fragments that adjoin.

Each connection or fragmented packet hashes to one slot, which keeps the bytes of an unfinished message.
Anything unusual (a hole, a long wait, another protocol, a rival for the slot) is handed over to the slow
path, together with what the slot had kept. So this path needs no rule for damage, and loses nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.byte_runs import copy_bytes
from exfilwatch.sensor.formats.capture.frames import Table
from exfilwatch.sensor.formats.capture.layers import DNS_PORT, UDP, UDP_HEADER, UDP_LENGTH_AT, stream_key
from exfilwatch.sensor.formats.capture.links import PROTOCOL
from exfilwatch.sensor.formats.capture.pending import MAX_WAIT
from exfilwatch.sensor.formats.dns_message import (
    HEADER,
    NOT_DNS,
    QUERY,
    TCP_PREFIX,
    Bytes,
    be16,
    read_question,
)
from exfilwatch.sensor.formats.payloads import (
    FRAGMENT,
    FRAGMENT_PART,
    HANDED_OVER,
    MESSAGE,
    NO_DATA,
    NO_PAYLOADS,
    PAYLOAD,
    REPEATED,
    SEGMENT,
    SEGMENT_PART,
    Payloads,
)
from exfilwatch.sensor.kernels.compile import checked_kernel
from exfilwatch.sensor.names import MAX_NAME

SLOTS = 8192
CAPACITY = 2048  # bytes that a slot keeps
_PATIENCE = 2.0  # seconds of capture time for which it keeps them, and between looks for those overdue
_SEQUENCE = 1 << 32  # where sequence numbers wrap around
_NO_SYN = -1

# What a slot is used for. A slow one only remembers that its stream was handed over.
_FREE, _FAST, _SLOW = range(3)

_SLOT = np.dtype(
    [
        ("use", "i8"),
        ("key", "i8"),
        ("syn", "i8"),  # its sequence number
        ("start", "i8"),  # of the bytes seen: as sequence numbers that don't wrap, or as offsets
        ("end", "i8"),
        ("kept", "i8"),  # how many of the last of them are in no message yet
        ("has_last", "i8"),  # whether the last fragment is among them
    ]
)
_STATE = np.dtype(
    [
        ("waiting", "i8"),  # slots that keep bytes
        ("looked", "f8"),  # when none of those was last known to be overdue
        ("row", "i8"),  # of the input
        ("rows", "i8"),  # of the output
        ("bytes", "i8"),
    ]
)


class _Slots(NamedTuple):
    slots: Table
    latest: Table  # each slot's last payload
    kept: Bytes  # CAPACITY bytes for each slot
    name: Bytes  # room for `read_question`


class InOrder:
    """Gives whole messages, and what is left to the slow path, each with the input row that it precedes."""

    def __init__(self, counts: NDArray[np.int64]) -> None:
        self._counts = counts
        self._state = np.zeros(1, _STATE)
        self._slots = _Slots(
            np.zeros(SLOTS, _SLOT),
            np.zeros(SLOTS, PAYLOAD),
            np.zeros(SLOTS * CAPACITY, np.uint8),
            np.zeros(MAX_NAME, np.uint8),
        )

    def add(self, payloads: Payloads, piece_bytes: int, pieces: int) -> Payloads:
        """`pieces` of the payloads are segments or fragments, which have `piece_bytes` in all."""
        if not pieces and not self._state[0]["waiting"]:
            return NO_PAYLOADS
        return self._joined(payloads, piece_bytes, pieces)

    def finish(self) -> Payloads:
        """Hand over all that is kept."""
        end_of_time = np.zeros(1, PAYLOAD)
        end_of_time["ts"] = np.inf
        return self.add(Payloads(NO_PAYLOADS.data, end_of_time), 0, 0)

    def compile(self) -> None:
        self._joined(NO_PAYLOADS, 0, 0)

    def _joined(self, payloads: Payloads, piece_bytes: int, pieces: int) -> Payloads:
        state = self._state[0]
        size = piece_bytes + int(self._slots.slots["kept"].sum())
        # A slot keeps no whole message, so each piece ends at most one that began before it.
        rows = 3 * pieces + state["waiting"] + piece_bytes // (TCP_PREFIX + HEADER)
        out = Payloads(np.empty(size, np.uint8), np.empty(rows, PAYLOAD))
        _join(payloads, self._slots, self._state, out, self._counts)
        return Payloads(out.data[: state["bytes"]], out.rows[: state["rows"]])


@checked_kernel
def _join(payloads: Payloads, table: _Slots, states: Table, out: Payloads, counts: NDArray[np.int64]) -> None:
    state = states[0]
    state["rows"] = 0
    state["bytes"] = 0
    for row in range(len(payloads.rows)):
        payload = payloads.rows[row]
        state["row"] = row
        if not state["waiting"]:
            state["looked"] = payload["ts"]  # which spares a look for bytes that have only just come
        elif abs(payload["ts"] - state["looked"]) > _PATIENCE:
            state["looked"] = payload["ts"]
            for place in range(len(table.slots)):
                if table.slots[place]["kept"] and abs(payload["ts"] - table.latest[place]["ts"]) > _PATIENCE:
                    _hand_over(table, place, state, out, counts)
        if payload["kind"] not in (SEGMENT, FRAGMENT):
            continue
        key = stream_key(payload) ^ payload["kind"]
        place = (key >> 32) % len(table.slots)
        slot = table.slots[place]
        is_new = not _belongs(payload, key, slot, table.latest[place]["ts"])
        if is_new:
            if slot["kept"]:
                _hand_over(table, place, state, out, counts)
            _claim(slot, key, payload)
        piece = payloads.data[payload["start"] : payload["end"]]
        kept = table.kept[place * CAPACITY : (place + 1) * CAPACITY]
        if slot["kept"]:
            state["waiting"] -= 1
        if slot["use"] == _SLOW or len(piece) < payload["size"]:
            outcome = HANDED_OVER
        elif payload["kind"] == SEGMENT:
            outcome = _add_segment(piece, payload, slot, kept, table.name, state, out)
        else:
            outcome = _add_fragment(piece, payload, slot, kept, state, out)
        if slot["kept"]:
            state["waiting"] += 1
        if outcome == HANDED_OVER:
            if slot["use"] == _FAST and not is_new:
                _hand_over(table, place, state, out, counts)
            slot["use"] = _SLOW
            copy_bytes(piece, out.data[state["bytes"] :])
            _emit(payload, len(piece), state, out.rows)
        elif outcome != MESSAGE:
            counts[-outcome] += 1
        table.latest[place] = payload


@checked_kernel
def _belongs(payload: np.void, key: int, slot: np.void, last_used: float) -> bool:
    if slot["use"] == _FREE or slot["key"] != key or abs(payload["ts"] - last_used) > MAX_WAIT:
        return False
    # A new SYN is a new connection from the same port.
    return payload["kind"] == FRAGMENT or not payload["flag"] or bool(payload["position"] == slot["syn"])


@checked_kernel
def _claim(slot: np.void, key: int, payload: np.void) -> None:
    slot["use"] = _FAST
    slot["key"] = key
    slot["has_last"] = 0
    slot["syn"] = _NO_SYN
    slot["start"] = payload["position"]
    if payload["kind"] == SEGMENT and payload["flag"]:
        slot["syn"] = payload["position"]
        slot["start"] += 1  # a SYN takes up one sequence number
    slot["end"] = slot["start"]


@checked_kernel
def _add_segment(
    piece: Bytes, payload: np.void, slot: np.void, kept: Bytes, name: Bytes, state: np.void, out: Payloads
) -> int:
    """Gives MESSAGE, the reason why the segment completes none, or HANDED_OVER having changed nothing."""
    if not len(piece):
        return NO_DATA
    start = payload["position"] + 1 if payload["flag"] else payload["position"]
    behind = (slot["end"] - start) % _SEQUENCE
    if behind:
        return REPEATED if len(piece) <= behind <= slot["end"] - slot["start"] else HANDED_OVER
    rows_before = state["rows"]
    bytes_before = state["bytes"]
    rest = out.data[bytes_before : bytes_before + slot["kept"] + len(piece)]
    copy_bytes(kept[: slot["kept"]], rest)
    copy_bytes(piece, rest[slot["kept"] :])
    is_dns = True
    while is_dns and len(rest) > TCP_PREFIX:
        end = TCP_PREFIX + be16(rest)
        verdict = read_question(rest[TCP_PREFIX:end], name)[0]
        if end > len(rest):
            is_dns = verdict != NOT_DNS
            break
        is_dns = verdict == QUERY
        if is_dns:
            state["bytes"] += TCP_PREFIX
            _emit(payload, end - TCP_PREFIX, state, out.rows)
            out.rows[state["rows"] - 1]["kind"] = MESSAGE
            out.rows[state["rows"] - 1]["size"] = end - TCP_PREFIX
            rest = rest[end:]
    has_message = state["rows"] > rows_before
    is_framed = has_message or slot["syn"] != _NO_SYN or slot["end"] > slot["start"]
    if not is_dns or not is_framed or len(rest) > CAPACITY:
        state["rows"] = rows_before
        state["bytes"] = bytes_before
        return HANDED_OVER
    copy_bytes(rest, kept)
    slot["kept"] = len(rest)
    slot["end"] += len(piece)
    return MESSAGE if has_message else SEGMENT_PART


@checked_kernel
def _add_fragment(
    piece: Bytes, payload: np.void, slot: np.void, kept: Bytes, state: np.void, out: Payloads
) -> int:
    """As `_add_segment`, for a fragment of UDP that comes right behind or before those kept."""
    start = payload["position"]
    end = start + len(piece)
    is_last = not payload["flag"]
    is_behind = start == slot["end"] and not slot["has_last"]
    is_before = end == slot["start"] and not is_last
    if PROTOCOL + payload["protocol"] != UDP or not start < end <= CAPACITY or not (is_behind or is_before):
        return HANDED_OVER
    copy_bytes(piece, kept[start:])
    start = min(start, slot["start"])
    end = max(end, slot["end"])
    if start > 0 or not (is_last or slot["has_last"]):
        slot["start"] = start
        slot["end"] = end
        slot["kept"] = end - start
        slot["has_last"] |= is_last
        return FRAGMENT_PART
    if end <= UDP_HEADER or be16(kept[2:]) != DNS_PORT or be16(kept[UDP_LENGTH_AT:]) != end:
        return HANDED_OVER
    copy_bytes(kept[UDP_HEADER:end], out.data[state["bytes"] :])
    _emit(payload, end - UDP_HEADER, state, out.rows)
    message = out.rows[state["rows"] - 1]
    message["kind"] = MESSAGE
    message["size"] = end - UDP_HEADER
    message["stream"] = be16(kept)
    slot["use"] = _FREE
    slot["kept"] = 0
    return MESSAGE


@checked_kernel
def _hand_over(table: _Slots, place: int, state: np.void, out: Payloads, counts: NDArray[np.int64]) -> None:
    """Pass on what a slot has seen: as one long fragment, or as a stretch of a connection."""
    slot = table.slots[place]
    latest = table.latest[place]
    first = place * CAPACITY
    if latest["kind"] == FRAGMENT:
        first += slot["start"]
    copy_bytes(table.kept[first : first + slot["kept"]], out.data[state["bytes"] :])
    _emit(latest, slot["kept"], state, out.rows)
    row = out.rows[state["rows"] - 1]
    row["position"] = slot["start"]
    row["size"] = slot["end"] - slot["start"]
    if latest["kind"] == FRAGMENT:
        row["flag"] = not slot["has_last"]
        counts[-FRAGMENT_PART] -= 1  # the slow path counts it again
    else:
        row["kind"] = HANDED_OVER
        row["flag"] = slot["syn"] != _NO_SYN
    if slot["kept"]:
        state["waiting"] -= 1
    slot["kept"] = 0
    slot["use"] = _SLOW


@checked_kernel
def _emit(payload: np.void, length: int, state: np.void, rows: Table) -> None:
    """Add a copy of the payload's row, which points at the next `length` bytes of the output."""
    rows[state["rows"]] = payload
    row = rows[state["rows"]]
    row["row"] = state["row"]
    row["start"] = state["bytes"]
    row["end"] = state["bytes"] + length
    state["rows"] += 1
    state["bytes"] += length
