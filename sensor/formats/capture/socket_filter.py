"""A kernel filter for Ethernet that shortens packets of no interest, and drops none.

Bulk traffic on a mirror port then takes little of the ring, and is still counted. Only plain TCP
and UDP between other ports is shortened: tags, tunnels, fragments and extension headers pass whole.
The program is classic BPF (Documentation/networking/filter.rst in Linux).
"""

import ctypes
import socket
import struct

from exfilwatch.sensor.formats.capture.layers import DNS_PORT, UDP_PORTS
from exfilwatch.sensor.formats.capture.links import IPV4, IPV6

_SO_ATTACH_FILTER = 26
_LOAD_HALF = 0x28
_LOAD_BYTE = 0x30
_LOAD_HALF_AFTER_X = 0x48
_SET_X = 0x01
_SET_X_TO_IPV4_HEADER = 0xB1
_LOAD_LENGTH = 0x80
_IF_EQUAL = 0x15
_IF_GREATER = 0x25
_IF_ANY_BIT = 0x45
_RETURN = 0x06
_IP = 14  # where it starts in the frame
_HEADERS = _IP + 60 + 20  # the longest IPv4 header, and TCP's fixed part

# A label, or an operation with its value and the labels to go to if true and if false.
_PROGRAM: list[str | tuple[int, int, str, str]] = [
    (_LOAD_LENGTH, 0, "", ""),
    (_IF_GREATER, _HEADERS, "", "whole"),  # reading past its end would drop a frame uncounted
    (_LOAD_HALF, _IP - 2, "", ""),
    (_IF_EQUAL, IPV4, "", "IPv6"),
    (_LOAD_HALF, _IP + 6, "", ""),
    (_IF_ANY_BIT, 0x3FFF, "whole", ""),  # a fragment
    (_SET_X_TO_IPV4_HEADER, _IP, "", ""),
    (_LOAD_BYTE, _IP + 9, "", ""),
    (_IF_EQUAL, 0, "transport", "transport"),  # either way
    "IPv6",
    (_IF_EQUAL, IPV6, "", "whole"),
    (_SET_X, 40, "", ""),
    (_LOAD_BYTE, _IP + 6, "", ""),
    "transport",
    (_IF_EQUAL, socket.IPPROTO_TCP, "", "UDP"),
    (_LOAD_HALF_AFTER_X, _IP + 2, "", ""),
    (_IF_EQUAL, DNS_PORT, "whole", "source"),
    "UDP",
    (_IF_EQUAL, socket.IPPROTO_UDP, "", "whole"),
    (_LOAD_HALF_AFTER_X, _IP + 2, "", ""),
    *((_IF_EQUAL, port, "whole", "") for port in UDP_PORTS),
    "source",
    (_LOAD_HALF_AFTER_X, _IP, "", ""),
    (_IF_EQUAL, DNS_PORT, "whole", ""),
    (_RETURN, _HEADERS, "", ""),
    "whole",
    (_RETURN, 0xFFFFFFFF, "", ""),
]


def attach(packets: socket.socket) -> None:
    code = _assemble()
    buffer = ctypes.create_string_buffer(b"".join(code))
    packets.setsockopt(
        socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(code), ctypes.addressof(buffer))
    )


def _assemble() -> list[bytes]:
    places: dict[str, int] = {}
    steps: list[tuple[int, int, str, str]] = []
    for line in _PROGRAM:
        if isinstance(line, str):
            places[line] = len(steps)
        else:
            steps.append(line)
    code = []
    for following, (operation, value, if_true, if_false) in enumerate(steps, start=1):
        # A jump counts from the following step, which is also where no label leads.
        jump_if_true = places[if_true] - following if if_true else 0
        jump_if_false = places[if_false] - following if if_false else 0
        code.append(struct.pack("HBBI", operation, jump_if_true, jump_if_false, value))
    return code
