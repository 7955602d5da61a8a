"""Captures of queries that come over TCP or in fragments, each followed by its response."""

import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from exfilwatch.datasets.writers.packets import FILE_HEADER
from exfilwatch.sensor.batch import Batch

_SERVER = bytes([10, 0, 0, 53])
_ETHERNET = bytes.fromhex("020000000002 020000000001 0800")
_ANSWER = struct.pack("!HHHIH4B", 0xC00C, 1, 1, 60, 4, 192, 0, 2, 1)
_TCP = 6
_UDP = 17
_MORE_FRAGMENTS = 0x2000
_FIRST_FRAGMENT = 24  # bytes, which end inside the question
_FIRST_PORT = 10_000
_PORTS = 50_000

# TCP's flags.
_FIN = 0x01
_SYN = 0x02
_ACK = 0x10


class _Exchange(NamedTuple):
    serial: int
    client: bytes
    query: bytes
    response: bytes


class _Connection:
    def __init__(self, client: bytes, port: int) -> None:
        self._client = client
        self._port = port
        self._sent = 0  # the next sequence number of each side
        self._received = 0

    def send(self, data: bytes, flags: int = _ACK) -> bytes:
        header = struct.pack("!HHIIBBH4x", self._port, 53, self._sent, self._received, 5 << 4, flags, 0xFFFF)
        self._sent += 1 if flags & (_SYN | _FIN) else len(data)
        return _frame(self._client, _SERVER, _TCP, header + data)

    def receive(self, data: bytes, flags: int = _ACK) -> bytes:
        header = struct.pack("!HHIIBBH4x", 53, self._port, self._received, self._sent, 5 << 4, flags, 0xFFFF)
        self._received += 1 if flags & (_SYN | _FIN) else len(data)
        return _frame(_SERVER, self._client, _TCP, header + data)

    def open(self) -> list[bytes]:
        return [self.send(b"", _SYN), self.receive(b"", _SYN | _ACK), self.send(b"")]

    def ask(self, exchange: _Exchange) -> list[bytes]:
        return [
            self.send(len(exchange.query).to_bytes(2) + exchange.query),
            self.receive(len(exchange.response).to_bytes(2) + exchange.response),
        ]

    def close(self) -> list[bytes]:
        return [self.send(b"", _FIN | _ACK), self.receive(b"", _FIN | _ACK), self.send(b"")]


def _kept_open(exchange: _Exchange, connections: dict[bytes, _Connection]) -> Iterator[bytes]:
    if exchange.client not in connections:
        connections[exchange.client] = _Connection(exchange.client, _FIRST_PORT)
        yield from connections[exchange.client].open()
    yield from connections[exchange.client].ask(exchange)


def _opened_anew(exchange: _Exchange, _: dict[bytes, _Connection]) -> Iterator[bytes]:
    connection = _Connection(exchange.client, _FIRST_PORT + exchange.serial % _PORTS)
    yield from connection.open()
    yield from connection.ask(exchange)
    yield from connection.close()


def _fragmented(exchange: _Exchange, _: dict[bytes, _Connection]) -> Iterator[bytes]:
    port = _FIRST_PORT + exchange.serial % _PORTS
    asked = struct.pack("!3H2x", port, 53, 8 + len(exchange.query)) + exchange.query
    answered = struct.pack("!3H2x", 53, port, 8 + len(exchange.response)) + exchange.response
    yield _frame(exchange.client, _SERVER, _UDP, asked[:_FIRST_FRAGMENT], port, _MORE_FRAGMENTS)
    yield _frame(exchange.client, _SERVER, _UDP, asked[_FIRST_FRAGMENT:], port, _FIRST_FRAGMENT // 8)
    yield _frame(_SERVER, exchange.client, _UDP, answered)


TRANSPORTS: dict[str, Callable[[_Exchange, dict[bytes, _Connection]], Iterator[bytes]]] = {
    "tcp": _kept_open,
    "tcp-anew": _opened_anew,
    "fragments": _fragmented,
}


def write(path: Path, transport: str, batches: Iterable[Batch]) -> None:
    connections: dict[bytes, _Connection] = {}
    with path.open("wb") as out:
        out.write(FILE_HEADER)
        for ts, exchange in _exchanges(batches):
            time = struct.pack("<II", int(ts), int(ts % 1 * 1e6))
            for frame in TRANSPORTS[transport](exchange, connections):
                out.write(time + struct.pack("<II", len(frame), len(frame)) + frame)


def _exchanges(batches: Iterable[Batch]) -> Iterator[tuple[float, _Exchange]]:
    serial = 0
    for batch in batches:
        for row, (ts, low) in enumerate(zip(batch.ts.tolist(), batch.client[:, 1].tolist(), strict=True)):
            question = batch.name(row) + struct.pack("!xHH", batch.qtype[row], 1)
            query = struct.pack("!4H4x", serial & 0xFFFF, 0x0100, 1, 0) + question
            response = struct.pack("!4H4x", serial & 0xFFFF, 0x8180, 1, 1) + question + _ANSWER
            yield ts, _Exchange(serial, low.to_bytes(8)[4:], query, response)
            serial += 1


def _frame(
    source: bytes,
    destination: bytes,
    protocol: int,
    payload: bytes,
    identification: int = 0,
    fragment: int = 0,
) -> bytes:
    header = struct.pack("!BxHHHBB2x", 0x45, 20 + len(payload), identification, fragment, 64, protocol)
    return _ETHERNET + header + source + destination + payload
