"""Join the fragments of one IPv4 or IPv6 packet."""

import struct

from exfilwatch.sensor.formats.capture.layers import TCP
from exfilwatch.sensor.formats.capture.links import PROTOCOL
from exfilwatch.sensor.formats.payloads import Payload

MAX_PIECES = 256  # 64 KiB takes 119 at the least size that every host accepts
_MAX_SIZE = 0xFFFF
_PIECE_OVERHEAD = 200  # bytes of Python objects
_IPV6_HEADER = struct.Struct("!B3xHBx4Q")


class Fragments:
    """Where fragments overlap, the one that starts first wins."""

    def __init__(self, first: Payload) -> None:
        self.latest = first
        self._pieces: dict[int, tuple[bytes, int]] = {}  # by offset: captured bytes, and size on the wire
        self._protocol = 0
        self._size = 0
        self._captured = 0
        self._arrived = 0

    def memory(self) -> int:
        return self._captured + _PIECE_OVERHEAD * len(self._pieces)

    def accepts(self, payload: Payload, data: bytes) -> bool:
        """Other bytes at a known offset are another packet's, which has the same identification."""
        known = self._pieces.get(payload.position)
        if known:  # it may be several fragments that the fast path has joined
            return known[0].startswith(data)
        return len(self._pieces) < MAX_PIECES

    def add(self, payload: Payload, data: bytes) -> None:
        self.latest = payload
        if payload.position in self._pieces:
            return
        self._pieces[payload.position] = data, payload.size
        self._captured += len(data)
        self._arrived += payload.size
        if payload.position == 0:
            self._protocol = payload.protocol
        if not payload.flag:
            self._size = payload.position + payload.size

    def is_whole(self) -> bool:
        if not 0 < self._size <= self._arrived:
            return False
        reached = 0
        for offset, (_, size) in sorted(self._pieces.items()):
            if offset <= reached:
                reached = max(reached, offset + size)
        return reached >= self._size

    def to_packet(self) -> bytearray | None:
        """The bytes up to the first hole, as a raw IP packet that a snap length may seem to have cut.

        The header is always IPv6's, which holds either kind of host.
        """
        joined = bytearray()
        for offset, (data, _) in sorted(self._pieces.items()):
            if offset <= len(joined):
                joined += data[len(joined) - offset :]
        if not joined:
            return None
        # Without the last fragment the size is unknown. All but TCP state it again further in.
        size = self._size
        if not size:
            size = len(joined) if PROTOCOL + self._protocol == TCP else _MAX_SIZE
        header = _IPV6_HEADER.pack(6 << 4, min(size, _MAX_SIZE), self._protocol, *self.latest.hosts)
        return bytearray(header) + joined
