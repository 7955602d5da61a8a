"""dnstap from resolvers that connect to us.

BIND and Unbound drop frames when their reader stalls, so a thread of its own reads and decodes,
and never waits for the caller of `poll`. What that caller can't keep up with is counted.
"""

import selectors
import socket
import threading
import time
from collections import deque
from dataclasses import dataclass

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.dnstap import hints
from exfilwatch.sensor.formats.dnstap.frames import CUT_FRAME, LOST_FRAMING, FrameReader, FramingError
from exfilwatch.sensor.formats.dnstap.messages import Decoder
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.sources.listen_address import BoundSocket
from exfilwatch.sensor.tally import Tally

MAX_CONNECTIONS = 128
MAX_QUEUED = 500_000  # queries: ten seconds at 50,000 a second, and at most 150 MB
MAX_HELD = 250_000  # queries of all connections that wait for their responses
BATCH_OVERHEAD = 8  # a batch's arrays take as much memory as this many of the longest queries
MAX_BATCH = 1 << 16  # queries, after which a poll takes no more
READ_SIZE = 1 << 20  # bytes
TICK = 0.1  # seconds between the thread's checks for silence and for closing
HANDSHAKE_SECONDS = 10.0
QUIET_SECONDS = 60.0  # with no query from a connected server, before a warning
OVERFLOW = "dropped: scoring fell behind dnstap"
REFUSED = "dnstap connection refused: too many"


@dataclass
class _Connection:
    reader: FrameReader
    peer: str
    since: float  # when it connected, or was last inside a stream
    began: float | None = None  # its first stream


class Listener:
    """Raises InputError if it can't listen at "HOST:PORT" or the path of a unix socket."""

    def __init__(
        self, address: str, max_queued: int = MAX_QUEUED, quiet_seconds: float = QUIET_SECONDS
    ) -> None:
        _compile()  # before a resolver is kept waiting
        self._bound = BoundSocket(address)
        self.address = self._bound.address  # with the real port, if 0 was asked for
        self.name = f"dnstap {self.address}"
        self.tally = Tally()  # changed by `poll` alone, so its caller needs no lock
        self._max_queued = max_queued
        self._quiet_seconds = quiet_seconds

        # The thread's own.
        self._report = SourceReport(self.name, Tally())
        self._connections: dict[socket.socket, _Connection] = {}
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._bound.socket, selectors.EVENT_READ)
        self._heard_query = False

        # Shared, under `_changed`.
        self._changed = threading.Condition()
        self._queue: deque[Batch] = deque()
        self._queued = 0
        self._counts = Tally()
        self._failure: Exception | None = None

        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name=self.name, daemon=True)
        self._thread.start()

    def poll(self, timeout: float) -> Batch | None:
        """The queries that have arrived, or None after `timeout` seconds. After `close`, those left over."""
        batches = []
        size = 0
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._failure or self._closing.is_set(), timeout)
            while self._queue and (size < MAX_BATCH or self._closing.is_set()):
                batches.append(self._queue.popleft())
                size += _size(batches[-1])
            self._queued -= size
            _move_counts(self._counts, self.tally)
        if self._failure and not batches:
            raise RuntimeError(f"{self.name}: the reading thread failed") from self._failure
        self.tally.queries += sum(map(len, batches))
        return Batch.join(batches).in_time_order() if batches else None

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _serve(self) -> None:
        try:
            while not self._closing.is_set():
                ready = [key for key, _ in self._selector.select(TICK)]
                self._release_held(time.monotonic(), busy={key.fileobj for key in ready})
                for key in ready:
                    assert isinstance(key.fileobj, socket.socket)
                    if key.fileobj is self._bound.socket:
                        self._accept()
                    else:
                        self._read(key.fileobj)
                self._watch_silence(time.monotonic())
                with self._changed:
                    _move_counts(self._report.tally, self._counts)
        except Exception as error:  # a dead thread must not pass for a quiet network
            self._failure = error
        finally:
            for link in list(self._connections):
                self._drop(link)
            self._selector.close()
            self._bound.close()
            with self._changed:
                _move_counts(self._report.tally, self._counts)
                self._changed.notify_all()

    def _accept(self) -> None:
        try:
            link, peer = self._bound.socket.accept()
        except OSError as error:  # such as no file descriptor left
            self._report.warn("accept", f"can't accept a connection: {error.strerror}")
            time.sleep(TICK)
            return
        if len(self._connections) >= MAX_CONNECTIONS:
            self._report.lose(REFUSED, f"refused a connection, as {MAX_CONNECTIONS} are open")
            link.close()
            return
        link.setblocking(False)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        name = peer[0] if isinstance(peer, tuple) else "this machine"
        self._connections[link] = _Connection(FrameReader(self._report), name, time.monotonic())
        self._selector.register(link, selectors.EVENT_READ)

    def _read(self, link: socket.socket) -> None:
        connection = self._connections[link]
        reader = connection.reader
        try:
            chunk = link.recv(READ_SIZE)
            self._report.tally.bytes_read += len(chunk)
            for batch in reader.feed(chunk):
                self._enqueue(batch)
            if reader.reply:
                link.sendall(reader.reply)
                reader.reply = b""
        except FramingError as error:
            self._report.lose(LOST_FRAMING, f"closed a connection from {connection.peer}: {error}")
            self._drop(link)
            return
        except OSError:
            chunk = b""
        if not chunk:
            if reader.pending:
                self._report.lose(CUT_FRAME, f"a connection from {connection.peer} ended inside a frame")
            self._drop(link)

    def _release_held(self, now: float, busy: set[object]) -> None:
        """Queries wait for their responses by a server's own times, and by our clock while it is idle."""
        total = 0
        for link, connection in self._connections.items():
            held = connection.reader.decoder.held
            total += len(held)
            if total > MAX_HELD:
                self._enqueue(held.release_all())
            elif len(held) and link not in busy:
                self._enqueue(held.release_overdue(now))

    def _enqueue(self, batch: Batch) -> None:
        if not len(batch) and not len(batch.strays):
            return
        with self._changed:
            _move_counts(self._report.tally, self._counts)
            if self._queued < self._max_queued:
                self._queue.append(batch)
                self._queued += _size(batch)
                self._changed.notify()
                return
        self._report.lose(
            OVERFLOW, "queries arrive faster than they are scored, and some are dropped", len(batch)
        )

    def _watch_silence(self, now: float) -> None:
        for link, connection in list(self._connections.items()):
            if connection.reader.started:
                connection.since = now
                connection.began = connection.began or now
                self._warn_if_silent(connection, now - connection.began)
            elif now - connection.since > HANDSHAKE_SECONDS:
                self._report.warn("handshake", f"closed a connection from {connection.peer}: no handshake")
                self._drop(link)

    def _warn_if_silent(self, connection: _Connection, seconds: float) -> None:
        """A server that sends nothing at all may be a spare, if another sends queries."""
        decoder = connection.reader.decoder
        self._heard_query |= decoder.has_queries
        if (
            seconds > self._quiet_seconds
            and not decoder.has_queries
            and (decoder.skipped or not self._heard_query)
        ):
            hint = hints.for_silence(decoder.skipped)
            self._report.warn(
                hint, f"a server on {connection.peer} has connected, but sent no client queries: {hint}"
            )

    def _drop(self, link: socket.socket) -> None:
        decoder = self._connections.pop(link).reader.decoder
        self._heard_query |= decoder.has_queries
        self._enqueue(decoder.held.release_all())
        self._selector.unregister(link)
        link.close()


def _compile() -> None:
    decoder = Decoder(SourceReport("", Tally()))
    decoder.decode(bytearray(), 0)
    decoder.held.release_all()


def _size(batch: Batch) -> int:
    return len(batch) + len(batch.strays) + BATCH_OVERHEAD


def _move_counts(source: Tally, target: Tally) -> None:
    target.bytes_read += source.bytes_read
    target.records += source.records
    target.skipped.update(source.skipped)
    target.warnings += source.warnings
    source.bytes_read = 0
    source.records = 0
    source.skipped.clear()
    source.warnings.clear()
