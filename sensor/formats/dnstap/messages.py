"""The queries and responses in consecutive dnstap data frames. Field numbers are those of dnstap.proto."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats import payloads
from exfilwatch.sensor.formats.dnstap import hints
from exfilwatch.sensor.formats.exchanges import read_messages
from exfilwatch.sensor.formats.logs.skips import NO_CLIENT, NO_TIME, NOT_A_QUERY, RESPONSE, SourceReport
from exfilwatch.sensor.formats.logs.times.spellings import LAST_SECOND
from exfilwatch.sensor.formats.pairing import HeldQueries
from exfilwatch.sensor.hosts import IPV4_MAPPED
from exfilwatch.sensor.kernels.compile import checked_kernel

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]

LENGTH = 4  # bytes before each frame
MAX_FRAME = 1 << 20  # bytes
ROWS = 4096  # messages decoded in one call
RING = 1 << 16  # queries of one stream that can wait for their responses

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
QUERY_PORT = 6 << 3 | VARINT
QUERY_SECONDS = 8 << 3 | VARINT
QUERY_NANOSECONDS = 9 << 3 | FIXED32
QUERY_MESSAGE = 10 << 3 | DELIMITED
RESPONSE_SECONDS = 12 << 3 | VARINT
RESPONSE_NANOSECONDS = 13 << 3 | FIXED32
RESPONSE_MESSAGE = 14 << 3 | DELIMITED
KEYS = MESSAGE + 1
# The queries that a server received, and its responses. Other odd types are queries that it sent itself.
AUTH_QUERY = 1
AUTH_RESPONSE = 2
CLIENT_QUERY = 5
CLIENT_RESPONSE = 6

# Verdicts on a frame.
USED, IS_DAMAGED, IS_RESPONSE, IS_OTHER, LACKS_MESSAGE, LACKS_CLIENT, LACKS_TIME = range(7)
REASONS = {
    IS_DAMAGED: "damaged dnstap message",
    IS_RESPONSE: RESPONSE,
    IS_OTHER: NOT_A_QUERY,
    LACKS_MESSAGE: hints.NO_MESSAGE,
    LACKS_CLIENT: NO_CLIENT,
    LACKS_TIME: NO_TIME,
}
# Why the DNS message in a frame that was used gave no query.
_MESSAGE_REASONS = {
    payloads.FROM_PORT_53: RESPONSE,
    payloads.NOT_A_QUERY: NOT_A_QUERY,
    payloads.STRAY_BYTES: "malformed DNS message",
}


class Decoder:
    """Decodes one file or connection: each server has its own clock, and may or may not log responses."""

    def __init__(self, report: SourceReport) -> None:
        self.held = HeldQueries(RING)
        self.has_queries = False
        self.skipped: Counter[str] = Counter()
        self._report = report
        self._rows = np.zeros(ROWS, payloads.PAYLOAD)
        self._fields = np.zeros((KEYS, 2), np.int64)

    def decode(self, data: bytearray, at: int) -> tuple[Batch, int]:
        """Read whole data frames from `at` on.

        Gives the queries that wait no longer, and where the first frame left over starts.
        """
        buffer = np.frombuffer(data, np.uint8)
        verdicts = np.zeros(len(REASONS) + 1, np.int64)
        outcomes = np.zeros(payloads.OUTCOMES, np.int64)
        at = _decode_frames(buffer, at, self._fields, self._rows, verdicts)
        batch = read_messages(self.held, outcomes, payloads.Payloads(buffer, self._rows[: verdicts[USED]]))
        self.has_queries |= len(batch) + len(self.held) > 0
        self._report.tally.records += int(verdicts.sum())
        for verdict, reason in REASONS.items():
            self._skip(reason, int(verdicts[verdict]))
        for outcome, reason in _MESSAGE_REASONS.items():
            self._skip(reason, int(outcomes[-outcome]))
        return batch, at

    def _skip(self, reason: str, count: int) -> None:
        if not count:
            return
        self.skipped[reason] += count
        self._report.ignore(reason, count)
        if reason in hints.LOSSES:
            self._report.warn(reason, f"client queries are skipped: {hints.LOSSES[reason]}")


@checked_kernel
def _decode_frames(data: Bytes, at: int, fields: Numbers, rows: NDArray[np.void], verdicts: Numbers) -> int:
    while at + LENGTH <= len(data) and verdicts[USED] < ROWS:
        size = _big_endian(data[at : at + LENGTH])
        if not 0 < size <= MAX_FRAME or at + LENGTH + size > len(data):
            break
        at += LENGTH + size
        verdict = _decode_frame(data[at - size : at], at - size, fields, rows[verdicts[USED]])
        verdicts[verdict] += 1
    return at


@checked_kernel
def _decode_frame(frame: Bytes, offset: int, fields: Numbers, row: np.void) -> int:
    """Fill the row, if the frame is USED. `offset` is where the frame starts in the buffer."""
    if not _find_fields(frame, fields):
        return IS_DAMAGED
    offset += fields[MESSAGE, 0]
    message = frame[fields[MESSAGE, 0] : fields[MESSAGE, 1]]
    if not _find_fields(message, fields) or fields[TYPE, 0] == 0:
        return IS_DAMAGED
    if fields[TYPE, 0] in (AUTH_QUERY, CLIENT_QUERY):
        row["kind"] = payloads.MESSAGE
        return _fill(message, offset, fields, row)
    if fields[TYPE, 0] not in (AUTH_RESPONSE, CLIENT_RESPONSE):
        return IS_OTHER if fields[TYPE, 0] & 1 else IS_RESPONSE
    row["kind"] = payloads.FROM_SERVER
    return USED if _fill(message, offset, fields, row) == USED else IS_RESPONSE


@checked_kernel
def _fill(message: Bytes, offset: int, fields: Numbers, row: np.void) -> int:
    is_query = row["kind"] == payloads.MESSAGE
    wire = fields[QUERY_MESSAGE if is_query else RESPONSE_MESSAGE]
    is_timed_as_query = is_query or not fields[RESPONSE_SECONDS, 0]
    seconds = fields[QUERY_SECONDS if is_timed_as_query else RESPONSE_SECONDS, 0]
    nanoseconds = fields[QUERY_NANOSECONDS if is_timed_as_query else RESPONSE_NANOSECONDS, 0]
    client = message[fields[QUERY_ADDRESS, 0] : fields[QUERY_ADDRESS, 1]]
    server = message[fields[RESPONSE_ADDRESS, 0] : fields[RESPONSE_ADDRESS, 1]]
    if wire[0] == wire[1]:
        return LACKS_MESSAGE
    if len(client) not in (4, 16):
        return LACKS_CLIENT
    if not 0 < seconds < LAST_SECOND:
        return LACKS_TIME
    row["ts"] = seconds + nanoseconds / 1e9
    row["client_high"], row["client_low"] = _host(client)
    row["server_high"], row["server_low"] = _host(server)
    row["stream"] = fields[QUERY_PORT, 0]
    row["start"] = offset + wire[0]
    row["end"] = offset + wire[1]
    row["size"] = wire[1] - wire[0]
    return USED


@checked_kernel
def _find_fields(message: Bytes, fields: Numbers) -> bool:
    """Whether the message is sound. fields[key] gets a number, or where bytes start and stop; else zeros."""
    for key in (
        MESSAGE,  # which is also RESPONSE_MESSAGE
        TYPE,
        QUERY_ADDRESS,
        RESPONSE_ADDRESS,
        QUERY_SECONDS,
        QUERY_NANOSECONDS,
        QUERY_MESSAGE,
        QUERY_PORT,
        RESPONSE_SECONDS,
        RESPONSE_NANOSECONDS,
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
def _host(address: Bytes) -> tuple[int, int]:
    """Both halves. A server that listens everywhere gives 0.0.0.0, which stays unknown."""
    if len(address) == 16:
        return _big_endian(address[:8]), _big_endian(address[8:])
    if len(address) == 4 and _big_endian(address):
        return 0, IPV4_MAPPED | _big_endian(address)
    return 0, 0
