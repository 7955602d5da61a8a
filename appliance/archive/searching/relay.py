"""Questions and replies as bytes. A fleet's hub takes them at a private socket in its state folder, so
that its console and its shell need no credentials for NATS."""

import os
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import pyarrow as pa

from exfilwatch.appliance.archive.searching.answers import Coverage, Reply
from exfilwatch.appliance.archive.searching.search import Question
from exfilwatch.sensor.errors import OutageError

SOCKET = "archive.socket"  # it stays when the hub stops, as the sign that the archive is elsewhere
_PATIENCE = 90.0  # seconds; longer than the hub waits for its sites
_POLL = 0.1  # seconds that a stop may take


class _Envelope(msgspec.Struct):
    coverage: Coverage
    table: bytes  # an Arrow stream, or nothing


def to_bytes(reply: Reply) -> bytes:
    sink = pa.BufferOutputStream()
    if reply.table is not None:
        with pa.ipc.new_stream(sink, reply.table.schema) as stream:
            stream.write_table(reply.table)
    return msgspec.msgpack.encode(_Envelope(reply.coverage, sink.getvalue().to_pybytes()))


def from_bytes(data: bytes) -> Reply:
    """Raises ValueError."""
    try:
        envelope = msgspec.msgpack.decode(data, type=_Envelope)
        if not envelope.table:
            return Reply(None, envelope.coverage)
        table = pa.ipc.open_stream(envelope.table).read_all()
        table.validate(full=True)
    except (msgspec.DecodeError, pa.ArrowException, OSError) as error:
        raise ValueError(f"not a reply: {error}") from None
    return Reply(table, envelope.coverage)


def ask(state: Path, question: Question) -> Reply:
    """Raises OutageError."""
    try:
        with socket.socket(socket.AF_UNIX) as connection, _address(state) as address:
            connection.settimeout(_PATIENCE)
            connection.connect(address)
            connection.sendall(msgspec.msgpack.encode(question))
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as stream:
                return from_bytes(stream.read())
    except (OSError, ValueError):
        raise OutageError(
            f"{state}: the hub doesn't answer, and a fleet's archive is searched through the hub that leads"
        ) from None


@contextmanager
def serving(state: Path, answer: Callable[[Question], Reply]) -> Iterator[None]:
    class Handler(socketserver.StreamRequestHandler):
        timeout = _PATIENCE

        def handle(self) -> None:
            with suppress(OSError, msgspec.DecodeError):  # whoever asked has gone
                question = msgspec.msgpack.decode(self.rfile.read(), type=Question)
                self.wfile.write(to_bytes(answer(question)))

    (state / SOCKET).unlink(missing_ok=True)
    with _address(state) as address:
        server = socketserver.ThreadingUnixStreamServer(address, Handler, bind_and_activate=False)
        server.server_bind()
    server.daemon_threads = True
    with server:
        (state / SOCKET).chmod(0o600)
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(_POLL,), name="searches", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@contextmanager
def _address(state: Path) -> Iterator[str]:
    """A socket's address has at most 107 bytes, and the state folder's path may have more."""
    handle = os.open(state, os.O_PATH)
    try:
        yield f"/proc/self/fd/{handle}/{SOCKET}"
    finally:
        os.close(handle)
