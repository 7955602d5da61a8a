"""Link layers, and the tunnels that carry them.

Each function takes the bytes from its header on, and gives the next layer and the header's size.
A layer is an EtherType, LINK plus a link type, PROTOCOL plus an IP protocol, or VXLAN or GENEVE,
which have no such number.
"""

from exfilwatch.sensor.formats.dns_message import Bytes, be16
from exfilwatch.sensor.formats.payloads import MALFORMED, NOT_IP, SHORT, UNKNOWN_LINK
from exfilwatch.sensor.kernels.compile import checked_kernel

LINK = 0x10000
PROTOCOL = 0x20000
_NO_NUMBER = 0x30000
VXLAN = _NO_NUMBER
GENEVE = _NO_NUMBER + 1
GRE = PROTOCOL + 47

# EtherTypes
IPV4 = 0x0800
IPV6 = 0x86DD
BRIDGED = 0x6558
MPLS = 0x8847
_VLANS = (0x8100, 0x88A8, 0x9100)
_MPLS_MULTICAST = 0x8848
_PPPOE = 0x8864
_PPP = 0x880B
_ERSPAN_2 = 0x88BE
_ERSPAN_3 = 0x22EB
_MAX_802_3_LENGTH = 1500

# Link types (tcpdump.org/linktypes.html). Some systems write their own number for raw IP, 12 or 14.
ETHERNET = 1
RAW_IP = 101
_LOOPBACKS = (0, 108)
_PPPS = (9, 50)
_RAW_IPS = (RAW_IP, 12, 14, 228, 229)
_PPP_OVER_ETHERNET = 51
_SLL = 113
_NFLOG = 239
_SLL2 = 276
SUPPORTED = frozenset((ETHERNET, *_LOOPBACKS, *_PPPS, *_RAW_IPS, _PPP_OVER_ETHERNET, _SLL, _NFLOG, _SLL2))
_WELL_KNOWN = {104: "Cisco HDLC", 105: "802.11", 127: "802.11 radiotap", 189: "USB", 220: "USB", 249: "USB"}

# Sizes, in bytes.
_ETHERNET_HEADER = 14
_SLL_HEADER = 16
_SLL2_HEADER = 20
_PPPOE_HEADER = 6
_VXLAN_HEADER = 8
_GENEVE_HEADER = 8
_ERSPAN_2_HEADER = 8
_SNAP_HEADER = 8
_TAG = 4  # of VLAN or MPLS

# GRE's flags, each of which adds a field of four bytes.
_GRE_CHECKSUM = 0x8000
_GRE_KEY = 0x2000
_GRE_SEQUENCE = 0x1000
_GRE_ACKNOWLEDGEMENT = 0x0080

# Values that fields are compared with.
_SNAP_MARK = 0xAAAA
_PPP_ADDRESS_AND_CONTROL = 0xFF03
_PPP_IPV4 = 0x21
_PPP_IPV6 = 0x57
_NFLOG_PAYLOAD = 9


def refusal(link: int) -> str:
    name = f" ({_WELL_KNOWN[link]})" if link in _WELL_KNOWN else ""
    return f"link type {link}{name} is not supported"


@checked_kernel
def ethernet(data: Bytes) -> tuple[int, int]:
    return _ends_in_type(data, _ETHERNET_HEADER)


@checked_kernel
def link_layer(data: Bytes, link: int) -> tuple[int, int]:
    if link in _RAW_IPS:
        return _ip_at(data, 0)
    if link in _LOOPBACKS:  # the address family differs between systems, but IP states its version
        return _ip_at(data, 4)
    if link == _SLL:
        return _ends_in_type(data, _SLL_HEADER)
    if link == _SLL2:
        return (be16(data) if len(data) >= _SLL2_HEADER else SHORT), _SLL2_HEADER
    if link == _NFLOG:
        return _nflog(data)
    if link in _PPPS:
        return _PPP, 0
    return (_PPPOE if link == _PPP_OVER_ETHERNET else UNKNOWN_LINK), 0


@checked_kernel
def shim(data: Bytes, layer: int) -> tuple[int, int]:
    """Every header between a link layer and IP, and every tunnel's own."""
    if layer in _VLANS:
        return _ends_in_type(data, _TAG)
    if layer == VXLAN:  # RFC 7348
        return BRIDGED, _VXLAN_HEADER
    if layer == GENEVE:  # RFC 8926
        if len(data) < _GENEVE_HEADER:
            return SHORT, 0
        options = 4 * (int(data[0]) & 0x3F)
        return be16(data[2:]), _GENEVE_HEADER + options
    if layer == GRE:
        return _gre(data)
    if layer == _ERSPAN_2:
        return BRIDGED, _ERSPAN_2_HEADER
    if layer == _ERSPAN_3:
        return _erspan_3(data)
    if layer in (MPLS, _MPLS_MULTICAST):
        return _mpls(data)
    if layer == _PPPOE:
        return _PPP, _PPPOE_HEADER
    if layer == _PPP:
        return _ppp(data)
    if layer <= _MAX_802_3_LENGTH and len(data) >= _SNAP_HEADER and be16(data) == _SNAP_MARK:  # RFC 1042
        return be16(data[_SNAP_HEADER - 2 :]), _SNAP_HEADER
    return NOT_IP, 0


@checked_kernel
def _ends_in_type(data: Bytes, size: int) -> tuple[int, int]:
    """A header of `size` bytes whose last two are an EtherType."""
    if len(data) < size:
        return SHORT, size
    return be16(data[size - 2 :]), size


@checked_kernel
def _ip_at(data: Bytes, at: int) -> tuple[int, int]:
    if at >= len(data):
        return SHORT, 0
    version = data[at] >> 4
    if version == 4:
        return IPV4, at
    if version == 6:
        return IPV6, at
    return NOT_IP, at


@checked_kernel
def _nflog(data: Bytes) -> tuple[int, int]:
    at = 4
    while at + 4 <= len(data):
        # Attributes are in the byte order of the machine that logged; every type fits one byte.
        low, high = (1, 0) if data[at + 2] == 0 else (0, 1)
        if data[at + 2 + low] == _NFLOG_PAYLOAD:
            return _ip_at(data, at + 4)
        length = int(data[at + high]) * 256 + int(data[at + low])
        if length < 4:
            return MALFORMED, 0
        at += length + -length % 4
    return NOT_IP, 0


@checked_kernel
def _gre(data: Bytes) -> tuple[int, int]:
    """RFC 2784 and 2890, and PPTP's variant (RFC 2637)."""
    if len(data) < 4:
        return SHORT, 0
    flags = be16(data)
    layer = be16(data[2:])
    size = 4
    for field in (_GRE_CHECKSUM, _GRE_KEY, _GRE_SEQUENCE, _GRE_ACKNOWLEDGEMENT):
        if flags & field:
            size += 4
    if layer == _ERSPAN_2 and not flags & _GRE_SEQUENCE:  # type I, which has no header
        return BRIDGED, size
    return layer, size


@checked_kernel
def _erspan_3(data: Bytes) -> tuple[int, int]:
    """draft-foschiano-erspan: the last word has the frame type, and a bit for 8 more bytes."""
    if len(data) < 12:
        return SHORT, 0
    word = be16(data[10:])
    size = 20 if word & 1 else 12
    frame_type = (word >> 10) & 0x1F
    return (BRIDGED if frame_type == 0 else LINK + RAW_IP), size


@checked_kernel
def _mpls(data: Bytes) -> tuple[int, int]:
    """Labels don't say what they carry: it is IP, or Ethernet behind a control word (RFC 4385)."""
    if len(data) <= _TAG:
        return SHORT, 0
    if not data[2] & 1:  # not the bottom of the stack
        return MPLS, _TAG
    return (BRIDGED, 2 * _TAG) if data[_TAG] >> 4 == 0 else (LINK + RAW_IP, _TAG)


@checked_kernel
def _ppp(data: Bytes) -> tuple[int, int]:
    """The address and control bytes, and the protocol's leading zero, may each be left out."""
    if len(data) < 4:
        return SHORT, 0
    at = 2 if be16(data) == _PPP_ADDRESS_AND_CONTROL else 0
    if data[at] == 0:
        at += 1
    if data[at] == _PPP_IPV4:
        return IPV4, at + 1
    if data[at] == _PPP_IPV6:
        return IPV6, at + 1
    return NOT_IP, at + 1
