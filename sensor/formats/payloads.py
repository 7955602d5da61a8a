"""What is left of a packet under its headers, or the reason why nothing is."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Payload(NamedTuple):
    """A row of a PAYLOAD table, as plain Python sees it."""

    kind: int
    ts: float
    client_high: int  # the sender, which for a response is the server
    client_low: int
    server_high: int
    server_low: int
    start: int
    end: int  # of the captured bytes
    size: int  # on the wire
    stream: int  # the client's port, or a fragment's identification
    position: int  # a segment's sequence number, or a fragment's offset
    flag: int  # a segment's SYN, or a fragment's "more fragments"
    protocol: int  # of a fragment
    row: int  # of what was reassembled: the row of the packets' own table that it precedes

    @property
    def hosts(self) -> tuple[int, int, int, int]:
        return self.client_high, self.client_low, self.server_high, self.server_low

    @property
    def key(self) -> tuple[int, ...]:
        """The same for all segments of a connection, or all fragments of a packet."""
        return self.client_high, self.client_low, self.server_high, self.server_low, self.stream


_TYPES = {"ts": "f8", "client_high": "u8", "client_low": "u8", "server_high": "u8", "server_low": "u8"}
PAYLOAD = np.dtype([(name, _TYPES.get(name, "i8")) for name in Payload._fields])


class Payloads(NamedTuple):
    """A PAYLOAD table, and the bytes that its rows point into."""

    data: NDArray[np.uint8]
    rows: NDArray[np.void]


NO_PAYLOADS = Payloads(np.zeros(0, np.uint8), np.zeros(0, PAYLOAD))

# Outcomes of unwrapping a packet. They are negative, and so differ from every layer.
# First the kinds of payload that need no reassembly.
MESSAGE = -1  # sent to port 53
FOREIGN = -2  # a stretch of a TCP stream already known not to be DNS
FROM_SERVER = -3  # a message from port 53, or its start
SEGMENT_FROM_SERVER = -4
# Then those that do.
HANDED_OVER = -5  # a stretch of a connection that the fast path has read, with its unfinished message
SEGMENT = -6
FRAGMENT = -7
SHORT = -8  # of a header; becomes MALFORMED or CAPTURED_IN_PART
# Then the reasons why a packet gives no query.
UNKNOWN_LINK = -9
NOT_IP = -10
NOT_PORT_53 = -11
FROM_PORT_53 = -12
NO_DATA = -13
MALFORMED = -14
CAPTURED_IN_PART = -15
TOO_DEEP = -16
NOT_A_QUERY = -17
STRAY_BYTES = -18
FRAGMENT_PART = -19
SEGMENT_PART = -20
REPEATED = -21
NEVER_COMPLETED = -22

REASONS = {
    UNKNOWN_LINK: "unknown link type",
    NOT_IP: "not IP",
    NOT_PORT_53: "not port 53",
    FROM_PORT_53: "response",
    NO_DATA: "no data",
    MALFORMED: "malformed",
    CAPTURED_IN_PART: "cut by the snap length",
    TOO_DEEP: "nested too deeply",
    NOT_A_QUERY: "DNS but not a query",
    STRAY_BYTES: "not DNS",
    FRAGMENT_PART: "part of a fragmented packet",
    SEGMENT_PART: "part of a TCP message",
    REPEATED: "TCP retransmission",
    NEVER_COMPLETED: "never completed",
}
OUTCOMES = 1 - min(REASONS)  # the length of an array of counts, which is indexed by -outcome
