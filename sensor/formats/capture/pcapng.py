"""The pcapng file format (draft-ietf-opsawg-pcapng).

A kernel walks the blocks, and stops for Python to read each section header and interface.
"""

import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.capture import links
from exfilwatch.sensor.formats.capture.frames import (
    CORRUPT,
    FRAME,
    FULL,
    HEADER_BLOCK,
    MAX_FRAMES,
    MAX_RECORD,
    NEEDS_MORE,
    Damaged,
    Table,
    Window,
    u32,
)
from exfilwatch.sensor.formats.dns_message import Bytes
from exfilwatch.sensor.kernels.compile import checked_kernel
from exfilwatch.sensor.tally import Tally

MAX_INTERFACES = 4096  # in one section
_MAX_WARNINGS = 8  # of unknown link types

# Block types.
_SECTION = 0x0A0D0D0A
_INTERFACE = 1
_OLD_PACKET = 2
_SIMPLE_PACKET = 3
_PACKET = 6

_BYTE_ORDER = 0x1A2B3C4D

# Sizes, in bytes.
_EMPTY_BLOCK = 12
_EMPTY_SIMPLE_PACKET = 16
_EMPTY_PACKET = 32
_TRAILER = 4

# Where fields start in a block.
_LENGTH = 4
_BODY = 8
_TIME_HIGH = 12
_TIME_LOW = 16
_CAPTURED = 20

# Options of an interface.
_END_OF_OPTIONS = 0
_TIME_RESOLUTION = 9
_TIME_OFFSET = 14
_POWER_OF_TWO = 0x80

_INTERFACE_ROW = np.dtype([("link", "i8"), ("snap_length", "i8"), ("parts", "u8"), ("offset", "f8")])


def recognises(start: bytes) -> bool:
    marks = _BYTE_ORDER.to_bytes(4, "big"), _BYTE_ORDER.to_bytes(4, "little")
    return start[:4] == _SECTION.to_bytes(4) and start[_BODY : _BODY + 4] in marks


def read(window: Window, source_name: str, tally: Tally) -> Iterator[tuple[Bytes, Table]]:
    """Buffers with their frames, each valid until the next is asked for."""
    section = _Section(source_name, tally)
    frames = np.empty(MAX_FRAMES, FRAME)
    latest = np.zeros(1)  # the time of the last packet, which the kernel keeps up to date
    try:
        while True:
            interfaces = section.interfaces[: section.count]
            count, used, stop = _walk(window.data, frames, section.big_endian, interfaces, latest)
            if count:
                yield window.data, frames[:count]
            window.advance(used)
            if stop == HEADER_BLOCK:
                stop = section.read_block(window)
            if not window.resume(stop):
                break
    except Damaged:
        section.refuse_if_unusable()
        raise
    section.refuse_if_unusable()


class _Section:
    """What the header blocks so far say of the packets that follow."""

    def __init__(self, source_name: str, tally: Tally) -> None:
        self._source_name = source_name
        self._tally = tally
        self.big_endian = False
        self.interfaces = np.empty(MAX_INTERFACES, _INTERFACE_ROW)
        self.count = 0
        self._usable = False
        self._unknown: list[int] = []

    def read_block(self, window: Window) -> int:
        """Read a section header or an interface, which the walk has found whole."""
        start = window.data[:_EMPTY_BLOCK].tobytes()
        if recognises(start):
            self.big_endian = int.from_bytes(start[_BODY:]) == _BYTE_ORDER
            self.count = 0
        order = ">" if self.big_endian else "<"
        kind, length = struct.unpack_from(f"{order}II", start)
        if kind == _INTERFACE:
            if self.count == MAX_INTERFACES:
                raise Damaged(f"the capture has more than {MAX_INTERFACES:,} interfaces in one section")
            interface = _interface(window.data[_BODY : length - _TRAILER].tobytes(), order)
            if interface is None:
                return CORRUPT
            self._add(interface)
        window.advance(length)
        return HEADER_BLOCK

    def refuse_if_unusable(self) -> None:
        if self._unknown and not self._usable:
            raise InputError(f"{self._source_name}: {links.refusal(self._unknown[0])}") from None

    def _add(self, interface: tuple[int, int, int, int]) -> None:
        self.interfaces[self.count] = interface
        self.count += 1
        link = interface[0]
        if link in links.SUPPORTED:
            self._usable = True
        elif link not in self._unknown and len(self._unknown) < _MAX_WARNINGS:
            self._unknown.append(link)
            self._tally.warnings.append(
                f"{self._source_name}: {links.refusal(link)}, so one interface's packets are skipped"
            )


def _interface(body: bytes, order: str) -> tuple[int, int, int, int] | None:
    """A row of the table of interfaces, or None for a broken block."""
    parts = 10**6
    offset = 0
    at = 8
    try:
        link, snap_length = struct.unpack_from(f"{order}H2xI", body)
        while at < len(body):
            code, length = struct.unpack_from(f"{order}HH", body, at)
            if code == _END_OF_OPTIONS:
                break
            if code == _TIME_RESOLUTION:
                (power,) = struct.unpack_from("B", body, at + 4)
                parts = 2 ** (power - _POWER_OF_TWO) if power & _POWER_OF_TWO else 10**power
            elif code == _TIME_OFFSET:
                (offset,) = struct.unpack_from(f"{order}q", body, at + 4)
            at += 4 + length + -length % 4
    except struct.error:
        return None
    return (link, snap_length or MAX_RECORD, parts, offset) if parts < 1 << 64 else None


@checked_kernel
def _walk(
    data: Bytes, frames: Table, big_endian: bool, interfaces: Table, latest: NDArray[np.float64]
) -> tuple[int, int, int]:
    """Gives the number of frames, the bytes used, and why it stopped."""
    at = 0
    count = 0
    while count < len(frames):
        if at + _EMPTY_BLOCK > len(data):
            return count, at, NEEDS_MORE
        kind = u32(data, at, big_endian)
        if kind == _SECTION:
            big_endian = data[at + _BODY] == _BYTE_ORDER >> 24
            if u32(data, at + _BODY, big_endian) != _BYTE_ORDER:
                return count, at, CORRUPT
        length = u32(data, at + _LENGTH, big_endian)
        if length % 4 or not _EMPTY_BLOCK <= length <= MAX_RECORD:
            return count, at, CORRUPT
        if at + length > len(data):
            return count, at, NEEDS_MORE
        if u32(data, at + length - _TRAILER, big_endian) != length:
            return count, at, CORRUPT
        if kind in (_SECTION, _INTERFACE):
            return count, at, HEADER_BLOCK
        if kind in (_PACKET, _OLD_PACKET, _SIMPLE_PACKET):
            frame = frames[count]
            block = data[at : at + length]
            frame["ts"] = latest[0]  # a simple packet block has no time of its own
            if kind == _SIMPLE_PACKET:
                sound = _simple_packet(block, at, big_endian, interfaces, frame)
            else:
                sound = _packet(block, at, big_endian, interfaces, frame)
            if not sound:
                return count, at, CORRUPT
            latest[0] = frame["ts"]
            count += 1
        at += length
    return count, at, FULL


@checked_kernel
def _packet(block: Bytes, at: int, big_endian: bool, interfaces: Table, frame: np.void) -> bool:
    if len(block) < _EMPTY_PACKET:
        return False
    number = u32(block, _BODY, big_endian)
    captured = u32(block, _CAPTURED, big_endian)
    if u32(block, 0, big_endian) == _OLD_PACKET:  # half of the field is a count of drops
        number = number >> 16 if big_endian else number & 0xFFFF
    if number >= len(interfaces) or _EMPTY_PACKET + captured > len(block):
        return False
    interface = interfaces[number]
    ticks = np.uint64(u32(block, _TIME_HIGH, big_endian) << 32 | u32(block, _TIME_LOW, big_endian))
    parts = interface["parts"]
    frame["ts"] = interface["offset"] + ticks // parts + ticks % parts / parts
    frame["start"] = at + _EMPTY_PACKET - _TRAILER
    frame["end"] = frame["start"] + captured
    frame["link"] = interface["link"]
    return True


@checked_kernel
def _simple_packet(block: Bytes, at: int, big_endian: bool, interfaces: Table, frame: np.void) -> bool:
    if len(block) < _EMPTY_SIMPLE_PACKET or len(interfaces) == 0:
        return False
    interface = interfaces[0]
    captured = min(u32(block, _BODY, big_endian), interface["snap_length"], len(block) - _EMPTY_SIMPLE_PACKET)
    frame["start"] = at + _EMPTY_SIMPLE_PACKET - _TRAILER
    frame["end"] = frame["start"] + captured
    frame["link"] = interface["link"]
    return True
