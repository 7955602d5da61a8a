"""Live capture from an interface, through a TPACKET_V3 ring that Linux shares with us.

It needs only CAP_NET_RAW, and never transmits. Layouts and numbers are those of linux/if_packet.h.
"""

import mmap
import select
import socket
import struct
import sys
import time
from contextlib import suppress

import numpy as np

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.capture import socket_filter
from exfilwatch.sensor.formats.capture.decoder import Decoder
from exfilwatch.sensor.formats.capture.frames import FRAME, MAX_FRAMES, Table, u32
from exfilwatch.sensor.formats.capture.links import ETHERNET, RAW_IP
from exfilwatch.sensor.formats.dns_message import Bytes
from exfilwatch.sensor.kernels.compile import checked_kernel
from exfilwatch.sensor.tally import Tally

DROPPED = "dropped by the kernel"

# The kernel hands a block over when it is full or has waited its time, however little it holds.
# So even light traffic fills the ring in _BLOCKS * _BLOCK_WAIT_MS, which is 25 s.
_BLOCK = 256 << 10  # bytes
_BLOCKS = 256
_BLOCK_WAIT_MS = 100

_SOL_PACKET = 263
_ALL_PROTOCOLS = 3
_TPACKET_V3 = 2
_PROMISCUOUS = 1

# Socket options.
_ADD_MEMBERSHIP = 1
_RX_RING = 5
_STATISTICS = 6
_VERSION = 10
_IGNORE_OUTGOING = 23

# Kinds of interface (linux/if_arp.h).
_ARPHRD_ETHER = 1
_ARPHRD_LOOPBACK = 772

_BLOCK_HEADER = struct.Struct("8xIII")  # status, packets, offset of the first
_STATUS = 8  # where the status is in that header
_STATUS_USER = 1
_STATUS_KERNEL = 0

# Where fields start in a packet's header.
_NEXT = 0
_SECONDS = 4
_NANOSECONDS = 8
_CAPTURED = 12
_STARTS = 24

_BIG_ENDIAN = sys.byteorder == "big"


class Tap:
    """A live source. It carries on when the interface goes down and up, or is made anew."""

    def __init__(self, interface: str) -> None:
        self.name = f"interface {interface}"
        self.tally = Tally()
        self._interface = interface
        if sys.platform != "linux":
            raise InputError(f"{self.name}: live capture needs Linux")
        interfaces = [name for _, name in socket.if_nameindex()]
        if interface not in interfaces:
            known = ", ".join(interfaces)
            raise InputError(f"interface {interface!r} does not exist; this machine has {known}")
        self._decoder = Decoder(self.tally)
        self._frames = np.empty(MAX_FRAMES, FRAME)
        self._block = 0
        self._left_over: Batch | None = None  # from `close` on
        try:
            self._open()
        except PermissionError:
            raise InputError(f"{self.name}: capturing needs root or the capability CAP_NET_RAW") from None
        except OSError as error:
            raise InputError(f"{self.name}: cannot capture: {error.strerror}") from None

    def poll(self, timeout: float) -> Batch | None:
        """The queries and strays that are ready, after waiting up to `timeout` seconds for packets.

        After `close`, those left over.
        """
        if self._left_over is None:
            batch = self._capture(timeout)
        else:
            batch = self._left_over
            self._left_over = Batch.empty()
        self.tally.queries += len(batch)
        return batch if len(batch) or len(batch.strays) else None

    def close(self) -> None:
        if self._left_over is None:
            self._left_over = Batch.join([self._read_blocks(), self._decoder.finish()])
        self._data = np.empty(0, np.uint8)
        with suppress(BufferError):  # a traceback still holds the array; the ring goes when that does
            self._ring.close()
        self._socket.close()

    def _capture(self, timeout: float) -> Batch:
        if not self._has_packets():
            self._poll.poll(max(timeout, 0) * 1000)
        batch = self._read_blocks()
        if not self._has_packets():  # or else the response to an overdue query may be among them
            overdue = self._decoder.held.release_overdue(time.monotonic())
            if len(overdue) or len(overdue.strays):
                batch = Batch.join([batch, overdue])
        self._count_drops()
        self._watch_interface()
        return batch

    def _has_packets(self) -> bool:
        return bool(self._header(0)[0] & _STATUS_USER)

    def _open(self) -> None:
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)  # 0: deaf until it is bound
        try:
            self._socket.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V3)
            request = struct.pack("7I", _BLOCK, _BLOCKS, _BLOCK, _BLOCKS, _BLOCK_WAIT_MS, 0, 0)
            self._socket.setsockopt(_SOL_PACKET, _RX_RING, request)
            self._ring = mmap.mmap(self._socket.fileno(), _BLOCK * _BLOCKS)
            self._data = np.frombuffer(self._ring, np.uint8)
            # Compile now, while there are no packets to lose.
            _walk(self._data, 0, self._frames[:0], True)
            self._decoder.decode(self._data, self._frames[:0])
            self._decoder.compile()
            self._bind()
        except OSError:
            self._socket.close()
            raise
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def _bind(self) -> None:
        self._socket.bind((self._interface, 0))  # to learn its kind
        kind = self._socket.getsockname()[3]
        self._is_ethernet = kind in (_ARPHRD_ETHER, _ARPHRD_LOOPBACK)
        if self._is_ethernet:
            socket_filter.attach(self._socket)
        if kind == _ARPHRD_LOOPBACK:  # it shows each packet leaving, and again arriving
            self._socket.setsockopt(_SOL_PACKET, _IGNORE_OUTGOING, 1)
        membership = struct.pack("iHH8x", socket.if_nametoindex(self._interface), _PROMISCUOUS, 0)
        self._socket.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, membership)
        self._socket.bind((self._interface, _ALL_PROTOCOLS))

    def _offset(self, ahead: int) -> int:
        return (self._block + ahead) % _BLOCKS * _BLOCK

    def _header(self, ahead: int) -> tuple[int, ...]:
        return _BLOCK_HEADER.unpack_from(self._ring, self._offset(ahead))

    def _read_blocks(self) -> Batch:
        taken = 0
        count = 0
        while taken < _BLOCKS:
            status, packets, first = self._header(taken)
            if not status & _STATUS_USER or count + packets > MAX_FRAMES:
                break
            _walk(
                self._data,
                self._offset(taken) + first,
                self._frames[count : count + packets],
                self._is_ethernet,
            )
            taken = taken + 1
            count = count + packets
        batch = self._decoder.decode(self._data, self._frames[:count])
        for ahead in range(taken):
            struct.pack_into("I", self._ring, self._offset(ahead) + _STATUS, _STATUS_KERNEL)
        self._block = (self._block + taken) % _BLOCKS
        return batch

    def _count_drops(self) -> None:
        _, drops, _ = struct.unpack("3I", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))
        if drops:  # since the last reading, which resets the counter
            self.tally.skipped[DROPPED] += drops

    def _watch_interface(self) -> None:
        # The kernel resumes by itself when the interface is up again. Reading the error clears it.
        warning = f"{self.name} was down; capture resumes whenever it is up"
        if self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) and warning not in self.tally.warnings:
            self.tally.warnings.append(warning)
        if not self._socket.getsockname()[0]:  # deleted; one of the same name may have been made
            with suppress(OSError):
                self._bind()


@checked_kernel
def _walk(ring: Bytes, at: int, frames: Table, is_ethernet: bool) -> None:
    """Other kinds of interface (tun, WireGuard, GRE, PPP) are read from their IP header on."""
    for frame in frames:
        starts = u32(ring, at + _STARTS, _BIG_ENDIAN)  # two halves: of the link layer, and of IP
        link_start = starts >> 16 if _BIG_ENDIAN else starts & 0xFFFF
        ip_start = starts & 0xFFFF if _BIG_ENDIAN else starts >> 16
        frame["ts"] = u32(ring, at + _SECONDS, _BIG_ENDIAN) + u32(ring, at + _NANOSECONDS, _BIG_ENDIAN) / 1e9
        if is_ethernet:
            frame["start"] = at + link_start
            frame["link"] = ETHERNET
        else:
            frame["start"] = at + ip_start
            frame["link"] = RAW_IP
        frame["end"] = at + link_start + u32(ring, at + _CAPTURED, _BIG_ENDIAN)
        at += u32(ring, at + _NEXT, _BIG_ENDIAN)
