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
    def key(self) -> tuple[int, ...]:
        """The same for all segments of a connection, or all fragments of a packet."""
        return self.client_high, self.client_low, self.server_high, self.server_low, self.stream


PAYLOAD = np.dtype(
    [
        (name, "f8" if name == "ts" else "u8" if name.endswith(("high", "low")) else "i8")
        for name in Payload._fields
    ]
)

# Outcomes of unwrapping a packet. They are negative, and so differ from every layer.
# First the kinds of payload; FOREIGN is a stretch of a TCP stream already known not to be DNS.
MESSAGE, FOREIGN, SEGMENT, FRAGMENT = -1, -2, -3, -4
SHORT = -5  # of a header; becomes MALFORMED or CAPTURED_IN_PART
UNKNOWN_LINK, NOT_IP, NOT_PORT_53, FROM_PORT_53, NO_DATA = -6, -7, -8, -9, -10
MALFORMED, CAPTURED_IN_PART, TOO_DEEP, NOT_A_QUERY, STRAY_BYTES = -11, -12, -13, -14, -15
FRAGMENT_PART, SEGMENT_PART, REPEATED, NEVER_COMPLETED = -16, -17, -18, -19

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
