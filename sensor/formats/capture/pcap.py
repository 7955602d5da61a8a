"""The pcap file format (draft-ietf-opsawg-pcap)."""

import struct
from collections.abc import Iterator

import numpy as np

from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.capture import links
from exfilwatch.sensor.formats.capture.frames import (
    CORRUPT,
    FRAME,
    FULL,
    MAX_FRAMES,
    NEEDS_MORE,
    Table,
    Window,
    u32,
)
from exfilwatch.sensor.formats.dns_message import Bytes
from exfilwatch.sensor.kernels.compile import checked_kernel

FILE_HEADER = 24  # bytes
_LINK_TYPE = 20  # where it is in the file's header
_RECORD_HEADER = 16  # bytes

# Where fields start in a record's header.
_SECONDS = 0
_FRACTION = 4
_CAPTURED = 8

_MAX_PACKET = 1 << 20  # bytes; four times tcpdump's longest

# Each magic number gives the byte order and the parts of a second.
_MAGIC = {
    struct.pack(f"{order}I", magic): (order, parts)
    for order in "<>"
    for magic, parts in ((0xA1B2C3D4, 1e6), (0xA1B23C4D, 1e9))
}


def recognises(start: bytes) -> bool:
    return start[:4] in _MAGIC


def read(window: Window, source_name: str) -> Iterator[tuple[Bytes, Table]]:
    """Buffers with their frames, each valid until the next is asked for."""
    header = window.data[:FILE_HEADER].tobytes()
    order, parts = _MAGIC[header[:4]]
    link = struct.unpack_from(f"{order}I", header, _LINK_TYPE)[0] & 0xFFFF  # the rest describes the FCS
    if link not in links.SUPPORTED:
        raise InputError(f"{source_name}: {links.refusal(link)}")
    window.advance(FILE_HEADER)
    frames = np.empty(MAX_FRAMES, FRAME)
    while True:
        count, used, stop = _walk(window.data, frames, order == ">", parts, link)
        if count:
            yield window.data, frames[:count]
        window.advance(used)
        if not window.resume(stop):
            return


@checked_kernel
def _walk(data: Bytes, frames: Table, big_endian: bool, parts: float, link: int) -> tuple[int, int, int]:
    """Gives the number of frames, the bytes used, and why it stopped."""
    at = 0
    for count in range(len(frames)):
        start = at + _RECORD_HEADER
        if start > len(data):
            return count, at, NEEDS_MORE
        captured = u32(data, at + _CAPTURED, big_endian)
        # A crash can leave a file ending in zeros, which would read as empty packets from 1970.
        if captured > _MAX_PACKET or (captured == 0 and u32(data, at + _SECONDS, big_endian) == 0):
            return count, at, CORRUPT
        if start + captured > len(data):
            return count, at, NEEDS_MORE
        frame = frames[count]
        frame["ts"] = u32(data, at + _SECONDS, big_endian) + u32(data, at + _FRACTION, big_endian) / parts
        frame["start"] = start
        frame["end"] = start + captured
        frame["link"] = link
        at = start + captured
    return len(frames), at, FULL
