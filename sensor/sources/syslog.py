"""Logs that are sent by syslog, over UDP or TCP."""

import codecs
import re
import selectors
import socket
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.parser import QUIET_LINES, Parser
from exfilwatch.sensor.formats.logs.skips import NOT_A_QUERY, SourceReport
from exfilwatch.sensor.sources.listen_address import BoundSocket
from exfilwatch.sensor.tally import Tally

LOOPBACK = "127.0.0.1"
MAX_MESSAGE = 1 << 16  # bytes
MAX_CONNECTIONS = 128
MAX_PROGRAMS = 1024  # whose formats are remembered
MAX_GATHERED = 1 << 19  # bytes that one poll takes in before it parses them
UDP_BUFFER = 8 << 20  # bytes asked of the kernel, which gives at most net.core.rmem_max
LOSS_SECONDS = 600.0  # for which lost messages stay a problem
TOO_LONG = "syslog message longer than 64 KiB"
DROPPED = "dropped by the kernel"
REFUSED = "connection refused"
UNREADABLE = "needs a setting"

_SO_RXQ_OVFL = 40  # Linux: with each datagram, tell how many have been dropped
_COUNTED = re.compile(rb"([1-9]\d{0,8}) (?=<)")  # RFC 6587: a length in place of a line feed
_PROGRAM = re.compile(rb"<\d+>(?:1 \S+ \S+ (\S{1,48}) |.{0,256}?([^\s:\[]{1,48})(?:\[\d+\])?: )")


@dataclass
class _Connection:
    sender: str
    held: bytes = b""


class SyslogListener:
    """Listens on "PORT", which is on loopback, or on "HOST:PORT".

    Each program of each sender has a format of its own, since one relay may pass on several resolvers.
    """

    def __init__(self, address: str, options: TextOptions | None = None) -> None:
        if ":" not in address:
            address = f"{LOOPBACK}:{address}"
        if "/" in address:
            raise InputError(f"{address}: give syslog a PORT or HOST:PORT, such as 5514")
        self._tcp = BoundSocket(address, "syslog")
        self.address = self._tcp.address
        self.name = f"syslog {self.address}"
        self.tally = Tally()
        self._udp = socket.socket(self._tcp.socket.family, socket.SOCK_DGRAM)
        self._is_closed = False
        self._selector = selectors.DefaultSelector()
        self._connections: dict[socket.socket, _Connection] = {}
        try:
            self._udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, UDP_BUFFER)
            self._udp.setsockopt(socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
            self._udp.bind(self._tcp.socket.getsockname())
        except OSError as error:
            self.close()
            raise InputError(f"{address}: can't listen for syslog on UDP: {error.strerror}") from None
        self._udp.setblocking(False)
        for listening in (self._udp, self._tcp.socket):
            self._selector.register(listening, selectors.EVENT_READ)
        self._options = replace(options or TextOptions(), live=True)
        self._report = SourceReport(self.name, self.tally)
        self._parsers: dict[tuple[str, bytes], Parser] = {}  # the one used last comes last
        self._lines: defaultdict[tuple[str, bytes], list[bytes]] = defaultdict(list)
        self._gathered = 0
        self._dropped = 0
        self._lost_at = 0.0

    def poll(self, timeout: float) -> Batch | None:
        if self._is_closed:
            return None
        self._gathered = 0
        deadline = time.monotonic() + timeout
        while self._gathered < MAX_GATHERED:
            left = deadline - time.monotonic()
            ready = self._selector.select(0 if self._lines else max(left, 0))
            for key, _ in ready:
                if self._gathered < MAX_GATHERED or key.fileobj is self._tcp.socket:
                    self._take(key.fileobj)
            if not ready or left <= 0:
                break
        batch = Batch.join([self._parse(key, lines) for key, lines in self._lines.items()])
        self._lines.clear()
        self.tally.queries += len(batch)
        self._warn()
        return batch.in_time_order() if len(batch) or len(batch.strays) else None

    def close(self) -> None:
        self._is_closed = True
        for connection in self._connections:
            connection.close()
        self._selector.close()
        self._udp.close()
        self._tcp.close()

    def _take(self, ready: object) -> None:
        if ready is self._udp:
            self._receive_datagrams()
        elif ready is self._tcp.socket:
            self._accept()
        elif isinstance(ready, socket.socket):
            self._receive(ready)

    def _receive_datagrams(self) -> None:
        with suppress(BlockingIOError):
            while self._gathered < MAX_GATHERED:
                message, notes, _, sender = self._udp.recvmsg(MAX_MESSAGE, socket.CMSG_SPACE(4))
                self._add(sender[0], message)
                for _, _, count in notes:
                    dropped = int.from_bytes(count, sys.byteorder)
                    if dropped > self._dropped:
                        self._lose(DROPPED, "UDP came too fast: send over TCP", dropped - self._dropped)
                    self._dropped = dropped

    def _accept(self) -> None:
        with suppress(OSError):
            connection, sender = self._tcp.socket.accept()
            if len(self._connections) >= MAX_CONNECTIONS:
                connection.close()
                self._lose(REFUSED, f"more than {MAX_CONNECTIONS} connections: new ones are refused")
                return
            connection.setblocking(False)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            self._connections[connection] = _Connection(sender[0])
            self._selector.register(connection, selectors.EVENT_READ)

    def _receive(self, connection: socket.socket) -> None:
        state = self._connections[connection]
        try:
            more = connection.recv(MAX_MESSAGE)
        except BlockingIOError:
            return
        except OSError:
            more = b""
        messages, state.held = _frames(state.held + more)
        for message in messages:
            self._add(state.sender, message)
        if len(state.held) > MAX_MESSAGE:
            self._lose(TOO_LONG, f"{state.sender} sent a message longer than 64 KiB, and was disconnected")
        elif more:
            return
        else:
            self._add(state.sender, state.held)
        self._selector.unregister(connection)
        del self._connections[connection]
        connection.close()

    def _add(self, sender: str, message: bytes) -> None:
        self._gathered += len(message) + 1
        self.tally.bytes_read += len(message)
        line = message.rstrip(b"\n\0").replace(b"\n", b" ").replace(b" " + codecs.BOM_UTF8, b" ", 1)
        if line:
            header = _PROGRAM.match(line)
            program = (header[1] or header[2]) if header else b""
            self._lines[sender, program].append(line)

    def _parse(self, key: tuple[str, bytes], lines: list[bytes]) -> Batch:
        parser = self._parsers.pop(key, None) or Parser(self._report, self._options)
        parser.cutter.kind = "lines"
        if len(self._parsers) >= MAX_PROGRAMS:
            del self._parsers[next(iter(self._parsers))]
        try:
            batch = parser.parse(b"\n".join(lines) + b"\n")
        except InputError as error:  # which must not stop the other senders
            self._lose(UNREADABLE, str(error).removeprefix(f"{self.name}: "), len(lines))
            return Batch.empty()
        parser.count_unclaimed(NOT_A_QUERY)
        self._parsers[key] = parser
        return batch

    def _lose(self, reason: str, message: str, count: int = 1) -> None:
        self._report.lose(reason, message, count)
        self.tally.problem = f"{self.name}: {message}"
        self._lost_at = time.monotonic()

    def _warn(self) -> None:
        self._report.warn_of_damage()
        if time.monotonic() - self._lost_at > LOSS_SECONDS:
            self.tally.problem = ""
        if not self.tally.queries and self.tally.records >= QUIET_LINES:
            known = (parser.why_empty() for parser in self._parsers.values() if parser.title)
            self._report.warn("silent", next(known, "messages arrive, but none is of a known DNS log"))


def _frames(data: bytes) -> tuple[list[bytes], bytes]:
    """The whole messages, each ended by a line feed or led by its length, and the bytes after them."""
    messages: list[bytes] = []
    at = 0
    while True:
        if counted := _COUNTED.match(data, at):
            start = counted.end()
            stop = start + int(counted[1])
        else:
            start = at
            stop = data.find(b"\n", at) + 1
        if not start < stop <= len(data):
            return messages, data[at:]
        messages.append(data[start:stop])
        at = stop
