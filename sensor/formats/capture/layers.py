"""Take the headers off frames, down to what was sent to or from port 53.

Checksums are ignored, since a capture on the sender sees packets before the NIC has filled them in.
The client and server are the innermost addresses.
"""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.capture.frames import Table
from exfilwatch.sensor.formats.capture.links import (
    BRIDGED,
    ETHERNET,
    GENEVE,
    GRE,
    IPV4,
    IPV6,
    LINK,
    MPLS,
    PROTOCOL,
    VXLAN,
    ethernet,
    link_layer,
    shim,
)
from exfilwatch.sensor.formats.dns_message import Bytes, be16
from exfilwatch.sensor.formats.payloads import (
    CAPTURED_IN_PART,
    FRAGMENT,
    FROM_PORT_53,
    FROM_SERVER,
    MALFORMED,
    MESSAGE,
    NO_DATA,
    NOT_PORT_53,
    SEGMENT,
    SEGMENT_FROM_SERVER,
    SHORT,
    TOO_DEEP,
)
from exfilwatch.sensor.hosts import IPV4_MAPPED
from exfilwatch.sensor.kernels.compile import checked_kernel, inline, kernel
from exfilwatch.sensor.kernels.hashing import times

MAX_LAYERS = 32  # headers in one packet

# Fragmented packets whose first fragment showed them to be of no interest, by hash.
IGNORED = np.dtype([("key", "i8"), ("outcome", "i8")])

TCP = PROTOCOL + 6
UDP = PROTOCOL + 17
_IPV4_IN_IP = PROTOCOL + 4
_IPV6_IN_IP = PROTOCOL + 41
_MPLS_IN_IP = PROTOCOL + 137
_IPV6_FRAGMENT = PROTOCOL + 44
_AUTHENTICATION = PROTOCOL + 51
_IPV6_OPTIONS = (PROTOCOL + 0, PROTOCOL + 43, PROTOCOL + 60)  # hop by hop, routing, destination

DNS_PORT = 53
_GRE_PORT = 4754
_GENEVE_PORT = 6081
_MPLS_PORT = 6635
_VXLAN_PORTS = (4789, 8472)  # IANA's, and the Linux kernel's default
UDP_PORTS = (DNS_PORT, *_VXLAN_PORTS, _GENEVE_PORT, _GRE_PORT, _MPLS_PORT)  # all that are looked into

# The least size of each header, in bytes.
_IPV4_HEADER = 20
_IPV6_HEADER = 40
UDP_HEADER = 8
_TCP_HEADER = 20
_FRAGMENT_HEADER = 8

# Bit masks.
_MORE_FRAGMENTS = 0x2000
_FRAGMENT_OFFSET = 0x1FFF
_SYN = 0x02

# Where fields start in their headers. UDP and TCP have the source port first.
_IPV4_LENGTH_AT = 2
_IPV4_ID_AT = 4
_IPV4_FRAGMENT_AT = 6
_IPV4_PROTOCOL_AT = 9
_IPV4_SOURCE_AT = 12
_IPV4_DESTINATION_AT = 16
_IPV6_LENGTH_AT = 4
_IPV6_NEXT_AT = 6
_IPV6_SOURCE_AT = 8
_IPV6_DESTINATION_AT = 24
_FRAGMENT_OFFSET_AT = 2
_FRAGMENT_ID_AT = 4
_DESTINATION_PORT_AT = 2
UDP_LENGTH_AT = 4
_TCP_SEQUENCE_AT = 4
_TCP_SIZE_AT = 12
_TCP_FLAGS_AT = 13

_UNSTATED = -1  # the length of a layer that gives none
_HASH_FACTOR = 0x2545F4914F6CDD1D


@checked_kernel
def unwrap(
    data: Bytes, frames: Table, payloads: Table, ignored: Table, counts: NDArray[np.int64]
) -> tuple[int, int, int]:
    """Fill a row of `payloads` for each frame that has one, and count the others by outcome.

    Gives the number of rows, and the bytes and the number of those that need reassembly.
    """
    count = 0
    piece_bytes = 0
    pieces = 0
    for frame in frames:
        payload = payloads[count]
        outcome = _unwrap_packet(data[frame["start"] : frame["end"]], LINK + frame["link"], payload)
        if outcome == FRAGMENT:
            piece = data[frame["start"] + payload["start"] : frame["start"] + payload["end"]]
            outcome = _screen_fragment(piece, payload, ignored)
        if outcome < FRAGMENT:
            counts[-outcome] += 1
            continue
        payload["kind"] = outcome
        payload["ts"] = frame["ts"]
        payload["start"] += frame["start"]
        payload["end"] += frame["start"]
        count += 1
        if outcome in (SEGMENT, FRAGMENT):
            piece_bytes += payload["end"] - payload["start"]
            pieces += 1
    return count, piece_bytes, pieces


@inline
def _unwrap_packet(packet: Bytes, layer: int, payload: np.void) -> int:
    """Take off one header at a time. Gives the kind of payload, or the reason why there is none."""
    at = 0  # where the innermost layer starts
    captured = len(packet)  # where its captured bytes end
    stated = len(packet)  # where the headers say that it ends
    for _ in range(MAX_LAYERS):
        data = packet[at:captured]
        length = _UNSTATED
        if layer in (LINK + ETHERNET, BRIDGED):
            layer, size = ethernet(data)
        elif layer in (IPV4, _IPV4_IN_IP):
            layer, size, length = _ipv4(data, payload)
        elif layer == UDP:
            layer, size, length = _udp(data, stated - at)
            if layer in (MESSAGE, FROM_SERVER):
                payload["stream"] = _client_port(data)
        elif layer in (IPV6, _IPV6_IN_IP):
            layer, size, length = _ipv6(data, payload)
        elif layer == TCP:
            layer, size = _tcp(data, stated - at, payload)
        else:
            layer, size = _rarer_layer(data, layer, payload)
        if length != _UNSTATED:  # this also drops Ethernet's padding
            stated = at + length
            captured = min(captured, stated)
        at += size
        if layer == SHORT or (layer >= FRAGMENT and at > captured):
            return CAPTURED_IN_PART if captured < stated and at <= stated else MALFORMED
        if layer < 0:
            payload["start"] = at
            payload["end"] = captured
            payload["size"] = stated - at
            return layer
    return TOO_DEEP


@checked_kernel
def _rarer_layer(data: Bytes, layer: int, payload: np.void) -> tuple[int, int]:
    if LINK <= layer < PROTOCOL:
        return link_layer(data, layer - LINK)
    if layer < LINK or layer in (GRE, VXLAN, GENEVE):
        return shim(data, layer)
    if layer == _MPLS_IN_IP:
        return MPLS, 0
    if not _is_extension(layer):
        return NOT_PORT_53, 0
    if len(data) < _FRAGMENT_HEADER:  # no extension header is shorter
        return SHORT, 0
    if layer == _IPV6_FRAGMENT:
        return _ipv6_fragment(data, payload)
    size = (int(data[1]) + 2) * 4 if layer == _AUTHENTICATION else (int(data[1]) + 1) * 8
    return PROTOCOL + int(data[0]), size


@kernel
def _is_extension(layer: int) -> bool:
    return layer in _IPV6_OPTIONS or layer in (_IPV6_FRAGMENT, _AUTHENTICATION)


@checked_kernel
def _ipv4(data: Bytes, payload: np.void) -> tuple[int, int, int]:
    if len(data) < _IPV4_HEADER:
        return SHORT, 0, _UNSTATED
    size = (int(data[0]) & 0xF) * 4
    length = be16(data[_IPV4_LENGTH_AT:]) or len(data)  # zero when the NIC is to do the segmenting
    if data[0] >> 4 != 4 or size < _IPV4_HEADER:
        return MALFORMED, 0, _UNSTATED
    payload["client_high"] = 0
    payload["client_low"] = IPV4_MAPPED | _be32(data[_IPV4_SOURCE_AT:])
    payload["server_high"] = 0
    payload["server_low"] = IPV4_MAPPED | _be32(data[_IPV4_DESTINATION_AT:])
    protocol = int(data[_IPV4_PROTOCOL_AT])
    fragment = be16(data[_IPV4_FRAGMENT_AT:])
    if not fragment & (_MORE_FRAGMENTS | _FRAGMENT_OFFSET):
        return PROTOCOL + protocol, size, length
    payload["stream"] = be16(data[_IPV4_ID_AT:]) * 256 + protocol
    payload["protocol"] = protocol
    payload["position"] = (fragment & _FRAGMENT_OFFSET) * 8
    payload["flag"] = fragment & _MORE_FRAGMENTS
    return FRAGMENT, size, length


@checked_kernel
def _ipv6(data: Bytes, payload: np.void) -> tuple[int, int, int]:
    if len(data) < _IPV6_HEADER:
        return SHORT, 0, _UNSTATED
    if data[0] >> 4 != 6:
        return MALFORMED, 0, _UNSTATED
    payload["client_high"] = _be64(data[_IPV6_SOURCE_AT:])
    payload["client_low"] = _be64(data[_IPV6_SOURCE_AT + 8 :])
    payload["server_high"] = _be64(data[_IPV6_DESTINATION_AT:])
    payload["server_low"] = _be64(data[_IPV6_DESTINATION_AT + 8 :])
    body = be16(data[_IPV6_LENGTH_AT:])
    length = _IPV6_HEADER + body if body else len(data)
    return PROTOCOL + int(data[_IPV6_NEXT_AT]), _IPV6_HEADER, length


@checked_kernel
def _ipv6_fragment(data: Bytes, payload: np.void) -> tuple[int, int]:
    word = be16(data[_FRAGMENT_OFFSET_AT:])
    offset = word & ~7
    more = word & 1
    if not offset and not more:  # the only fragment (RFC 6946)
        return PROTOCOL + int(data[0]), _FRAGMENT_HEADER
    payload["stream"] = _be32(data[_FRAGMENT_ID_AT:])
    payload["protocol"] = data[0]
    payload["position"] = offset
    payload["flag"] = more
    return FRAGMENT, _FRAGMENT_HEADER


@checked_kernel
def _udp(data: Bytes, room: int) -> tuple[int, int, int]:
    if len(data) < UDP_HEADER:
        return SHORT, 0, _UNSTATED
    port = be16(data[_DESTINATION_PORT_AT:])
    length = min(be16(data[UDP_LENGTH_AT:]) or room, room)
    if port == DNS_PORT:
        layer = NO_DATA if length == UDP_HEADER else MESSAGE
    elif be16(data) == DNS_PORT:  # before tunnels, whose ports a client may happen to ask from
        layer = FROM_SERVER
    elif port in _VXLAN_PORTS:
        layer = VXLAN
    elif port == _GENEVE_PORT:
        layer = GENEVE
    elif port == _GRE_PORT:
        layer = GRE
    elif port == _MPLS_PORT:
        layer = MPLS
    else:
        layer = NOT_PORT_53
    return layer, UDP_HEADER, length


@checked_kernel
def _tcp(data: Bytes, room: int, payload: np.void) -> tuple[int, int]:
    if len(data) < _TCP_HEADER:
        return SHORT, 0
    size = (int(data[_TCP_SIZE_AT]) >> 4) * 4
    payload["stream"] = _client_port(data)
    if be16(data[_DESTINATION_PORT_AT:]) != DNS_PORT:
        if be16(data) != DNS_PORT:
            return NOT_PORT_53, 0
        return (SEGMENT_FROM_SERVER, size) if _TCP_HEADER <= size < len(data) else (FROM_PORT_53, 0)
    syn = int(data[_TCP_FLAGS_AT]) & _SYN
    if size < _TCP_HEADER:
        return MALFORMED, 0
    if size == room and not syn:
        return NO_DATA, 0
    payload["position"] = _be32(data[_TCP_SEQUENCE_AT:])
    payload["flag"] = syn
    return SEGMENT, size


@checked_kernel
def _client_port(header: Bytes) -> int:
    """Of UDP or TCP with port 53 at one end."""
    destination = be16(header[_DESTINATION_PORT_AT:])
    return be16(header) if destination == DNS_PORT else destination


@kernel
def stream_key(payload: np.void) -> int:
    """A hash that all segments of a connection share, or all fragments of a packet."""
    key = payload["stream"]
    for half in (
        payload["client_high"],
        payload["client_low"],
        payload["server_high"],
        payload["server_low"],
    ):
        key = times(key ^ key >> 29 ^ np.int64(half), _HASH_FACTOR)
    return key  # type: ignore[no-any-return]


@checked_kernel
def _screen_fragment(piece: Bytes, payload: np.void, ignored: Table) -> int:
    """Keep responses and other traffic out of reassembly. Only a first fragment shows the ports."""
    key = stream_key(payload)
    slot = ignored[(key >> 32) % len(ignored)]
    if payload["position"] == 0:
        outcome = _outcome_of_first(piece, PROTOCOL + payload["protocol"])
        if outcome != FRAGMENT or slot["key"] == key:
            slot["key"] = key
            slot["outcome"] = outcome
        if outcome == FROM_PORT_53 and PROTOCOL + payload["protocol"] == UDP:
            payload["stream"] = _client_port(piece)
            payload["start"] += UDP_HEADER
            payload["size"] = max(be16(piece[UDP_LENGTH_AT:]) - UDP_HEADER, 0)
            return FROM_SERVER
        return outcome
    if slot["key"] != key or not slot["outcome"]:
        return FRAGMENT
    outcome = slot["outcome"]
    if not payload["flag"]:  # the last, after which the identification may be used again
        slot["outcome"] = 0
    return outcome  # type: ignore[no-any-return]


@checked_kernel
def _outcome_of_first(piece: Bytes, layer: int) -> int:
    if layer in (UDP, TCP):
        if len(piece) < UDP_HEADER or be16(piece[_DESTINATION_PORT_AT:]) == DNS_PORT:
            return FRAGMENT
        inner = _udp(piece, len(piece))[0]  # TCP has its ports in the same place
        if inner < 0:
            return FROM_PORT_53 if inner == FROM_SERVER else inner
        return FRAGMENT if layer == UDP else NOT_PORT_53  # only UDP carries a tunnel
    tunnel = layer in (GRE, _IPV4_IN_IP, _IPV6_IN_IP, _MPLS_IN_IP)
    return FRAGMENT if tunnel or _is_extension(layer) else NOT_PORT_53


@checked_kernel
def _be32(data: Bytes) -> int:
    return be16(data) << 16 | be16(data[2:])


@checked_kernel
def _be64(data: Bytes) -> int:
    return _be32(data) << 32 | _be32(data[4:])
