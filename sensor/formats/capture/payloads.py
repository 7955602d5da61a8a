"""What is left of a packet under its headers, or the reason why nothing is."""

from typing import NamedTuple

import numpy as np


class Payload(NamedTuple):
    """A row of a PAYLOAD table, as plain Python sees it."""

    kind: int
    ts: float
    client_high: int
    client_low: int
    server_high: int
    server_low: int
    start: int
    end: int  # of the captured bytes
    size: int  # on the wire
    stream: int  # a segment's source port, or a fragment's identification
    position: int  # a segment's sequence number, or a fragment's offset
    flag: int  # a segment's SYN, or a fragment's "more fragments"
    protocol: int  # of a fragment

    @property
    def hosts(self) -> tuple[int, int, int, int]:
        return self.client_high, self.client_low, self.server_high, self.server_low

    @property
    def key(self) -> tuple[int, ...]:
        """The same for all segments of a connection, or all fragments of a packet."""
        return self.client_high, self.client_low, self.server_high, self.server_low, self.stream


_TYPES = {"ts": "f8", "client_high": "u8", "client_low": "u8", "server_high": "u8", "server_low": "u8"}
PAYLOAD = np.dtype([(name, _TYPES.get(name, "i8")) for name in Payload._fields])

# Outcomes of unwrapping a packet. They are negative, and so differ from every layer.
# First the kinds of payload; FOREIGN is a stretch of a TCP stream already known not to be DNS.
MESSAGE = -1
FOREIGN = -2
SEGMENT = -3
FRAGMENT = -4
SHORT = -5  # of a header; becomes MALFORMED or CAPTURED_IN_PART
# Then the reasons why a packet gives no query.
UNKNOWN_LINK = -6
NOT_IP = -7
NOT_PORT_53 = -8
FROM_PORT_53 = -9
NO_DATA = -10
MALFORMED = -11
CAPTURED_IN_PART = -12
TOO_DEEP = -13
NOT_A_QUERY = -14
STRAY_BYTES = -15
FRAGMENT_PART = -16
SEGMENT_PART = -17
REPEATED = -18
NEVER_COMPLETED = -19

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
