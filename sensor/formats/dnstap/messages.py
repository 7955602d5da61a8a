"""The queries in consecutive dnstap data frames. Field numbers are those of dnstap.proto."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.dns_message import CUT, NOT_DNS, QUERY, read_question
from exfilwatch.sensor.formats.logs.skips import NO_CLIENT, NO_TIME, NOT_A_QUERY, RESPONSE, SourceReport
from exfilwatch.sensor.formats.logs.times import LAST_SECOND
from exfilwatch.sensor.hosts import IPV4_MAPPED
from exfilwatch.sensor.kernels.compile import checked_kernel
from exfilwatch.sensor.names import MAX_NAME

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]

LENGTH = 4  # bytes before each frame
MAX_FRAME = 1 << 20  # bytes
ROWS = 4096  # queries decoded in one call

# Protobuf's wire types.
VARINT = 0
FIXED64 = 1
DELIMITED = 2
FIXED32 = 5
WIRE_TYPE_MASK = 7  # of a key
MAX_VARINT = 10  # bytes
# Keys, each a field number and a wire type.
MESSAGE = 14 << 3 | DELIMITED
TYPE = 1 << 3 | VARINT
QUERY_ADDRESS = 4 << 3 | DELIMITED
RESPONSE_ADDRESS = 5 << 3 | DELIMITED
QUERY_SECONDS = 8 << 3 | VARINT
QUERY_NANOSECONDS = 9 << 3 | FIXED32
QUERY_MESSAGE = 10 << 3 | DELIMITED
KEYS = MESSAGE + 1
# The queries that a server received. Even types are responses, other odd ones what it sent itself.
AUTH_QUERY = 1
CLIENT_QUERY = 5

# Verdicts on a frame.
USED, IS_DAMAGED, IS_RESPONSE, IS_OTHER, IS_MALFORMED, LACKS_CLIENT, LACKS_TIME = range(7)
REASONS = {
    IS_DAMAGED: "damaged dnstap message",
    IS_RESPONSE: RESPONSE,
    IS_OTHER: NOT_A_QUERY,
    IS_MALFORMED: "malformed DNS message",
    LACKS_CLIENT: NO_CLIENT,
    LACKS_TIME: NO_TIME,
}


class Columns(NamedTuple):
    ts: NDArray[np.float64]
    client: NDArray[np.uint64]
    server: NDArray[np.uint64]
    qtype: NDArray[np.uint16]
    names: Bytes
    offsets: Numbers


class Decoder:
    """Holds the room that the kernel writes into, so one thread needs one."""

    def __init__(self) -> None:
        self._out = Columns(
            ts=np.zeros(ROWS),
            client=np.zeros((ROWS, 2), np.uint64),
            server=np.zeros((ROWS, 2), np.uint64),
            qtype=np.zeros(ROWS, np.uint16),
            names=np.zeros(ROWS * MAX_NAME, np.uint8),
            offsets=np.zeros(ROWS + 1, np.int64),
        )
        self._fields = np.zeros((KEYS, 2), np.int64)

    def decode(self, data: bytes, at: int, report: SourceReport) -> tuple[Batch, int]:
        """The queries of whole data frames from `at` on, and where the first frame left over starts."""
        out = self._out
        verdicts = np.zeros(len(REASONS) + 1, np.int64)
        at = _decode_frames(np.frombuffer(data, np.uint8), at, self._fields, out, verdicts)
        counts = verdicts.tolist()
        report.tally.records += sum(counts)
        for verdict, reason in REASONS.items():
            report.ignore(reason, counts[verdict])
        rows = counts[USED]
        batch = Batch(
            ts=out.ts[:rows].copy(),
            client=out.client[:rows].copy(),
            server=out.server[:rows].copy(),
            qtype=out.qtype[:rows].copy(),
            names=out.names[: out.offsets[rows]].copy(),
            offsets=out.offsets[: rows + 1].copy(),
        )
        return batch, at


@checked_kernel
def _decode_frames(data: Bytes, at: int, fields: Numbers, out: Columns, verdicts: Numbers) -> int:
    while at + LENGTH <= len(data) and verdicts[USED] < ROWS:
        size = _big_endian(data[at : at + LENGTH])
        if not 0 < size <= MAX_FRAME or at + LENGTH + size > len(data):
            break
        at += LENGTH + size
        verdict = _decode_frame(data[at - size : at], fields, out, verdicts[USED])
        verdicts[verdict] += 1
    return at


@checked_kernel
def _decode_frame(frame: Bytes, fields: Numbers, out: Columns, row: int) -> int:
    if not _find_fields(frame, fields):
        return IS_DAMAGED
    message = frame[fields[MESSAGE, 0] : fields[MESSAGE, 1]]
    if not _find_fields(message, fields) or fields[TYPE, 0] == 0:
        return IS_DAMAGED
    if fields[TYPE, 0] not in (AUTH_QUERY, CLIENT_QUERY):
        return IS_OTHER if fields[TYPE, 0] & 1 else IS_RESPONSE
    query = message[fields[QUERY_MESSAGE, 0] : fields[QUERY_MESSAGE, 1]]
    verdict, length, qtype = read_question(query, out.names[out.offsets[row] :])
    if verdict != QUERY:
        return IS_MALFORMED if verdict in (CUT, NOT_DNS) else IS_OTHER
    if not _copy_host(message[fields[QUERY_ADDRESS, 0] : fields[QUERY_ADDRESS, 1]], out.client[row]):
        return LACKS_CLIENT
    if not 0 < fields[QUERY_SECONDS, 0] < LAST_SECOND:
        return LACKS_TIME
    _copy_host(message[fields[RESPONSE_ADDRESS, 0] : fields[RESPONSE_ADDRESS, 1]], out.server[row])
    out.ts[row] = fields[QUERY_SECONDS, 0] + fields[QUERY_NANOSECONDS, 0] / 1e9
    out.qtype[row] = qtype
    out.offsets[row + 1] = out.offsets[row] + length
    return USED


@checked_kernel
def _find_fields(message: Bytes, fields: Numbers) -> bool:
    """Whether the message is sound. fields[key] gets a number, or where bytes start and stop; else zeros."""
    for key in (
        MESSAGE,
        TYPE,
        QUERY_ADDRESS,
        RESPONSE_ADDRESS,
        QUERY_SECONDS,
        QUERY_NANOSECONDS,
        QUERY_MESSAGE,
    ):
        fields[key, 0] = 0
        fields[key, 1] = 0
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        value, at = _value(message, at, key & WIRE_TYPE_MASK)
        if at > len(message):
            return False
        if 0 <= key < KEYS:
            fields[key, 0] = value
            fields[key, 1] = at
    return True


@checked_kernel
def _value(message: Bytes, at: int, wire_type: int) -> tuple[int, int]:
    """A number or where bytes start, and the end of the field, which for damage is past the message."""
    if wire_type == VARINT:
        return _varint(message, at)
    if wire_type == FIXED32:
        value = 0
        for index, byte in enumerate(message[at : at + 4]):
            value |= (byte & 0xFF) << 8 * index
        return value, at + 4
    if wire_type == FIXED64:
        return 0, at + 8
    size, at = _varint(message, at)
    if wire_type != DELIMITED or not 0 <= size <= len(message):
        return at, len(message) + 1
    return at, at + size


@checked_kernel
def _varint(message: Bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[at : at + MAX_VARINT]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    return 0, len(message) + 1


@checked_kernel
def _big_endian(data: Bytes) -> int:
    value = 0
    for byte in data:
        value = value << 8 | (byte & 0xFF)
    return value


@checked_kernel
def _copy_host(address: Bytes, host: NDArray[np.uint64]) -> bool:
    """Whether there is an address. A server that listens everywhere gives 0.0.0.0, which stays unknown."""
    host[0] = 0
    host[1] = 0
    if len(address) == 16:
        host[0] = _big_endian(address[:8])
        host[1] = _big_endian(address[8:])
    elif len(address) == 4 and _big_endian(address):
        host[1] = IPV4_MAPPED | _big_endian(address)
    return len(address) in (4, 16)
