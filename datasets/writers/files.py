"""Batches to files: the plain table, or a capture."""

import gzip
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from exfilwatch.datasets.patterns.pattern import Bytes, Numbers
from exfilwatch.datasets.writers import packets
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import BENIGN, EXFIL, UNLABELLED, Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.kernels.compile import kernel

_CHUNK = 1 << 16  # queries
_COLUMNS = ("ts", "client", "qname", "qtype", "label")
_LABELS = {UNLABELLED: "", BENIGN: "benign", EXFIL: "exfil"}
_ESCAPE = 4  # characters of \DDD
_DOT = ord(".")
_BACKSLASH = ord("\\")
_NEWLINE = ord("\n")
_ZERO = ord("0")
# Bytes that stand for themselves. The first must not start a formula in a spreadsheet either.
_PLAIN = np.array([0x20 < byte < 0x7F and chr(byte) not in '.\\",;()@$' for byte in range(256)])
_PLAIN_FIRST = _PLAIN & np.array([chr(byte) not in "=+-" for byte in range(256)])


def writer_for(path: Path) -> Callable[[Path, Iterable[Batch]], int]:
    """`write_table` or `write_pcap`, as the file's name says."""
    writers = {".pcap": write_pcap, ".csv": write_table, ".tsv": write_table}
    if _format(path) not in writers:
        raise InputError(f"{path}: the name must end in .csv, .tsv or .pcap, with or without .gz")
    return writers[_format(path)]


def write_table(path: Path, batches: Iterable[Batch]) -> int:
    """Commas for a name in .csv, otherwise tabs. Returns the number of queries."""
    separator = "," if _format(path) == ".csv" else "\t"
    line = separator.join(["%.6f", "%s", "%s", "%d", "%s"]) + "\n"
    written = 0
    with _created(path) as file:
        file.write((separator.join(_COLUMNS) + "\n").encode())
        for chunk, _ in _chunks(batches):
            labels = map(_LABELS.get, chunk.label.tolist())
            rows = zip(
                chunk.ts.tolist(), _clients(chunk), _names(chunk), chunk.qtype.tolist(), labels, strict=True
            )
            file.write("".join([line % row for row in rows]).encode())
            written += len(chunk)
    return written


def write_pcap(path: Path, batches: Iterable[Batch]) -> int:
    """Each query and a made-up response. Returns the number of queries."""
    written = 0
    with _created(path) as file:
        file.write(packets.FILE_HEADER)
        for chunk, until in _chunks(batches):
            file.write(packets.records(chunk, written, until).data)
            written += len(chunk)
    return written


def _format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _created(path: Path) -> Iterator[io.BufferedIOBase]:
    """The file takes its name only when it is whole. The same batches give the same bytes."""
    partial = path.with_name(path.name + ".part")
    try:
        with partial.open("wb") as file:
            try:
                if path.suffix.lower() == ".gz":
                    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
                        yield packed
                else:
                    yield file
                file.flush()
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _chunks(batches: Iterable[Batch]) -> Iterator[tuple[Batch, float]]:
    """Runs of queries, each with the time of the query after it."""
    waiting = None
    for batch in batches:
        for start in range(0, len(batch), _CHUNK):
            if waiting is not None:
                yield waiting, batch.ts[start]
            waiting = batch.slice(start, min(start + _CHUNK, len(batch)))
    if waiting is not None:
        yield waiting, np.inf


def _clients(batch: Batch) -> list[str]:
    @lru_cache(maxsize=_CHUNK)
    def text(high: int, low: int) -> str:
        return hosts.to_text((high, low), batch.aliases)

    return list(map(text, *batch.client.T.tolist()))


def _names(batch: Batch) -> list[str]:
    out = np.empty(_ESCAPE * len(batch.names) + 2 * len(batch), np.uint8)
    size = _escape(batch.names, batch.offsets, out)
    return out[:size].tobytes().decode().splitlines()


@kernel
def _escape(names: Bytes, offsets: Numbers, out: Bytes) -> int:
    """One name a line."""
    at = 0
    for row in range(len(offsets) - 1):
        start = offsets[row]
        head = start  # where the next label's length is
        for place in range(start, offsets[row + 1]):
            byte = names[place]
            if place == head:
                head += 1 + byte
                if place > start:
                    out[at] = _DOT
                    at += 1
            elif _PLAIN_FIRST[byte] if place == start + 1 else _PLAIN[byte]:
                out[at] = byte
                at += 1
            else:
                out[at] = _BACKSLASH
                out[at + 1] = _ZERO + byte // 100
                out[at + 2] = _ZERO + byte // 10 % 10
                out[at + 3] = _ZERO + byte % 10
                at += _ESCAPE
        if head == start:  # the root
            out[at] = _DOT
            at += 1
        out[at] = _NEWLINE
        at += 1
    return at
