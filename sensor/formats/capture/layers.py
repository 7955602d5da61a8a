"""Take the headers off frames, down to what was sent to port 53.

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
from exfilwatch.sensor.formats.capture.payloads import (
    CAPTURED_IN_PART,
    FRAGMENT,
    FROM_PORT_53,
    MALFORMED,
    MESSAGE,
    NO_DATA,
    NOT_PORT_53,
    SEGMENT,
    SHORT,
    TOO_DEEP,
)
from exfilwatch.sensor.formats.dns_message import Bytes, be16
from exfilwatch.sensor.hosts import IPV4_MAPPED
from exfilwatch.sensor.kernels.compile import checked_kernel, inline, kernel

MAX_LAYERS = 32  # headers in one packet

# Fragmented packets whose first fragment showed them to be of no interest, by hash.
IGNORED = np.dtype([("key", "i8"), ("outcome", "i8")])

TCP, _UDP = PROTOCOL + 6, PROTOCOL + 17
_IPV4_IN_IP, _IPV6_IN_IP, _MPLS_IN_IP = PROTOCOL + 4, PROTOCOL + 41, PROTOCOL + 137
_IPV6_FRAGMENT, _AUTHENTICATION = PROTOCOL + 44, PROTOCOL + 51
_IPV6_OPTIONS = (PROTOCOL + 0, PROTOCOL + 43, PROTOCOL + 60)  # hop by hop, routing, destination

DNS_PORT, _GRE_PORT, _GENEVE_PORT, _MPLS_PORT = 53, 4754, 6081, 6635
_VXLAN_PORTS = (4789, 8472)  # IANA's, and the Linux kernel's default
UDP_PORTS = (DNS_PORT, *_VXLAN_PORTS, _GENEVE_PORT, _GRE_PORT, _MPLS_PORT)  # all that are looked into

_IPV4_HEADER, _IPV6_HEADER, _UDP_HEADER, _TCP_HEADER, _FRAGMENT_HEADER = 20, 40, 8, 20, 8
_MORE_FRAGMENTS, _FRAGMENT_OFFSET, _SYN = 0x2000, 0x1FFF, 0x02
_UNSTATED = -1  # the length of a layer that gives none
_HASH_FACTOR = 0x2545F4914F6CDD1D


@checked_kernel
def unwrap(data: Bytes, frames: Table, payloads: Table, ignored: Table, counts: NDArray[np.int64]) -> int:
    """Fill a row of `payloads` for each frame that has one, and count the others by outcome."""
    count = 0
    for frame in frames:
        payload = payloads[count]
        outcome = _unwrap_packet(data[frame["start"] : frame["end"]], LINK + frame["link"], payload)
        if outcome == FRAGMENT:
            piece = data[frame["start"] + payload["start"] : frame["start"] + payload["end"]]
            outcome = _screen_fragment(piece, payload, ignored)
        if outcome < FRAGMENT:
            counts[-outcome] += 1
            continue
        payload["kind"], payload["ts"] = outcome, frame["ts"]
        payload["start"] += frame["start"]
        payload["end"] += frame["start"]
        count += 1
    return count


@inline
def _unwrap_packet(packet: Bytes, layer: int, payload: np.void) -> int:
    at, captured, stated = 0, len(packet), len(packet)  # where the innermost layer starts and ends
    for _ in range(MAX_LAYERS):
        data, length = packet[at:captured], _UNSTATED
        if layer in (LINK + ETHERNET, BRIDGED):
            layer, size = ethernet(data)
        elif layer in (IPV4, _IPV4_IN_IP):
            layer, size, length = _ipv4(data, payload)
        elif layer == _UDP:
            layer, size, length = _udp(data, stated - at)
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
            payload["start"], payload["end"], payload["size"] = at, captured, stated - at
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
    length = be16(data[2:]) or len(data)  # zero when the NIC is to do the segmenting
    if data[0] >> 4 != 4 or size < _IPV4_HEADER:
        return MALFORMED, 0, _UNSTATED
    payload["client_high"], payload["client_low"] = 0, IPV4_MAPPED | _be32(data[12:])
    payload["server_high"], payload["server_low"] = 0, IPV4_MAPPED | _be32(data[16:])
    protocol, fragment = int(data[9]), be16(data[6:])
    if not fragment & (_MORE_FRAGMENTS | _FRAGMENT_OFFSET):
        return PROTOCOL + protocol, size, length
    payload["stream"], payload["protocol"] = be16(data[4:]) * 256 + protocol, protocol
    payload["position"], payload["flag"] = (fragment & _FRAGMENT_OFFSET) * 8, fragment & _MORE_FRAGMENTS
    return FRAGMENT, size, length


@checked_kernel
def _ipv6(data: Bytes, payload: np.void) -> tuple[int, int, int]:
    if len(data) < _IPV6_HEADER:
        return SHORT, 0, _UNSTATED
    if data[0] >> 4 != 6:
        return MALFORMED, 0, _UNSTATED
    payload["client_high"], payload["client_low"] = _be64(data[8:]), _be64(data[16:])
    payload["server_high"], payload["server_low"] = _be64(data[24:]), _be64(data[32:])
    length = be16(data[4:])
    return PROTOCOL + int(data[6]), _IPV6_HEADER, _IPV6_HEADER + length if length else len(data)


@checked_kernel
def _ipv6_fragment(data: Bytes, payload: np.void) -> tuple[int, int]:
    offset, more = be16(data[2:]) & ~7, be16(data[2:]) & 1
    if not offset and not more:  # the only fragment (RFC 6946)
        return PROTOCOL + int(data[0]), _FRAGMENT_HEADER
    payload["stream"], payload["protocol"] = _be32(data[4:]), data[0]
    payload["position"], payload["flag"] = offset, more
    return FRAGMENT, _FRAGMENT_HEADER


@checked_kernel
def _udp(data: Bytes, room: int) -> tuple[int, int, int]:
    if len(data) < _UDP_HEADER:
        return SHORT, 0, _UNSTATED
    port, length = be16(data[2:]), min(be16(data[4:]) or room, room)
    if port == DNS_PORT:
        layer = NO_DATA if length == _UDP_HEADER else MESSAGE
    elif be16(data) == DNS_PORT:  # before tunnels, whose ports a client may happen to ask from
        layer = FROM_PORT_53
    elif port in _VXLAN_PORTS:
        layer = VXLAN
    elif port == _GENEVE_PORT:
        layer = GENEVE
    else:
        layer = GRE if port == _GRE_PORT else MPLS if port == _MPLS_PORT else NOT_PORT_53
    return layer, _UDP_HEADER, length


@checked_kernel
def _tcp(data: Bytes, room: int, payload: np.void) -> tuple[int, int]:
    if len(data) < _TCP_HEADER:
        return SHORT, 0
    if be16(data[2:]) != DNS_PORT:
        return (FROM_PORT_53 if be16(data) == DNS_PORT else NOT_PORT_53), 0
    size, syn = (int(data[12]) >> 4) * 4, int(data[13]) & _SYN
    if size < _TCP_HEADER:
        return MALFORMED, 0
    if size == room and not syn:
        return NO_DATA, 0
    payload["stream"], payload["position"], payload["flag"] = be16(data), _be32(data[4:]), syn
    return SEGMENT, size


@checked_kernel
def _screen_fragment(piece: Bytes, payload: np.void, ignored: Table) -> int:
    """Keep responses and other traffic out of Python. Only a first fragment shows the ports."""
    key = payload["stream"]
    for half in (
        payload["client_high"],
        payload["client_low"],
        payload["server_high"],
        payload["server_low"],
    ):
        key = (key ^ key >> 29 ^ np.int64(half)) * _HASH_FACTOR
    slot = ignored[(key >> 32) % len(ignored)]
    if payload["position"] == 0:
        outcome = _outcome_of_first(piece, PROTOCOL + payload["protocol"])
        if outcome != FRAGMENT or slot["key"] == key:
            slot["key"], slot["outcome"] = key, outcome
        return outcome
    if slot["key"] != key or not slot["outcome"]:
        return FRAGMENT
    outcome = slot["outcome"]
    if not payload["flag"]:  # the last, after which the identification may be used again
        slot["outcome"] = 0
    return outcome  # type: ignore[no-any-return]


@checked_kernel
def _outcome_of_first(piece: Bytes, layer: int) -> int:
    if layer in (_UDP, TCP):
        if len(piece) < _UDP_HEADER or be16(piece[2:]) == DNS_PORT:
            return FRAGMENT
        inner = _udp(piece, len(piece))[0]  # TCP has its ports in the same place
        return inner if inner < 0 else FRAGMENT if layer == _UDP else NOT_PORT_53
    tunnel = layer in (GRE, _IPV4_IN_IP, _IPV6_IN_IP, _MPLS_IN_IP)
    return FRAGMENT if tunnel or _is_extension(layer) else NOT_PORT_53


@checked_kernel
def _be32(data: Bytes) -> int:
    return be16(data) << 16 | be16(data[2:])


@checked_kernel
def _be64(data: Bytes) -> int:
    return _be32(data) << 32 | _be32(data[4:])
