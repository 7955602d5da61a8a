"""A long capture made of the public captures' packets, repeated under new names, clients and times.

Each repeat follows the one before. It moves every client to another address, and changes two letters
of every domain, so that names keep their real lengths and spelling. Checksums are left wrong.
"""

import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.datasets.network.days import START
from exfilwatch.datasets.writers.packets import FILE_HEADER
from exfilwatch.sensor.domains import domain_of
from exfilwatch.sensor.formats.capture import pcap, pcapng
from exfilwatch.sensor.formats.capture.frames import Window
from exfilwatch.sensor.tally import Tally

RAW = Path(__file__).resolve().parents[2] / "shared" / "traffic" / "raw"

# Where fields start in a frame of Ethernet, IPv4 with no options, UDP and DNS.
_SOURCE = 26
_DESTINATION = 30
_PORTS = 34
_NAME = 54
_RECORD_HEADER = 16  # bytes
_PORT_53 = b"\0\x35"
_LETTERS = 26

Places = NDArray[np.int64]


class _Repeat(NamedTuple):
    """The records of one repeat, and where in them the bytes to change are."""

    records: NDArray[np.uint8]
    starts: Places  # of each record
    seconds: Places
    clients: Places  # the second and third bytes of an address
    domains: Places  # the first two characters of a domain
    query_ends: Places  # of each record that is a query


def write(path: Path, queries: int) -> None:
    repeat = _first_repeat()
    with path.open("wb") as out:
        out.write(FILE_HEADER)
        for number, done in enumerate(range(0, queries, len(repeat.query_ends))):
            records = _changed(repeat, number)
            if queries - done < len(repeat.query_ends):
                records = records[: repeat.query_ends[queries - done - 1]]
            out.write(records.data)


def _changed(repeat: _Repeat, number: int) -> NDArray[np.uint8]:
    records = repeat.records.copy()
    seconds = int(START) + number * (repeat.seconds[-1] + 1) + repeat.seconds
    records[repeat.starts[:, None] + np.arange(4)] = seconds.astype("<u4")[:, None].view(np.uint8)
    for offset, part in enumerate(divmod(number, 256)):
        records[repeat.clients + offset] ^= part
    for offset, shift in enumerate(divmod(number, _LETTERS)):
        places = repeat.domains + offset
        letters = records[places].astype(int) - ord("a")
        is_letter = (letters >= 0) & (letters < _LETTERS)
        records[places[is_letter]] = ord("a") + (letters[is_letter] + shift) % _LETTERS
    return records


def _first_repeat() -> _Repeat:
    """All the captures, as if they had started at the same moment."""
    paths = sorted(RAW.glob("*.pcap*"))
    if not paths:
        sys.exit(f"this benchmark needs the public captures in {RAW}")
    records = bytearray()
    starts, seconds, clients, domains, query_ends = [], [], [], [], []
    for ts, frame in sorted((packet for path in paths for packet in _packets(path)), key=lambda one: one[0]):
        starts.append(len(records))
        seconds.append(int(ts))
        at = len(records) + _RECORD_HEADER
        records += struct.pack("<4I", 0, int(ts % 1 * 1e6), len(frame), len(frame)) + frame
        is_udp = frame[12:15] == b"\x08\x00\x45" and frame[23] == 17
        is_query = frame[_PORTS + 2 : _PORTS + 4] == _PORT_53
        if not is_udp or not (is_query or frame[_PORTS : _PORTS + 2] == _PORT_53):
            continue
        clients.append(at + 1 + (_SOURCE if is_query else _DESTINATION))
        name = _first_name(frame)
        domain = domain_of(name)
        if domain and domain[0] >= 2:
            domains.append(at + _NAME + len(name) - len(domain) + 1)
        if is_query:
            query_ends.append(len(records))
    places = map(np.array, (starts, seconds, clients, domains, query_ends))
    return _Repeat(np.frombuffer(records, np.uint8), *places)


def _first_name(frame: bytes) -> bytes:
    end = _NAME
    while end < len(frame) and frame[end]:
        end += 1 + frame[end]
    return frame[_NAME:end] if end < len(frame) else b""


def _packets(path: Path) -> Iterator[tuple[float, bytes]]:
    """Each frame, with the seconds since the capture's first.

    Responses at the very start are left out, since Suricata would parse nothing more of their flows.
    """
    first = None
    with path.open("rb") as file:
        window = Window(file)
        window.fill(pcap.FILE_HEADER)
        tables = (
            pcap.read(window, path.name)
            if path.suffix == ".pcap"
            else pcapng.read(window, path.name, Tally())
        )
        for data, frames in tables:
            for ts, start, end, _ in frames.tolist():
                frame = data[start:end].tobytes()
                if first or frame[_PORTS : _PORTS + 2] != _PORT_53:
                    first = first or ts
                    yield max(ts - first, 0), frame
