"""Read the queries of a file of any kind, which is recognised by its content."""

import io
import os
import select
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats import capture
from exfilwatch.sensor.formats.logs.skips import NoDnsLog
from exfilwatch.sensor.tally import Tally

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

    from exfilwatch.sensor.formats.logs.options import TextOptions

STANDARD_INPUT = Path("-")
SQLITE = b"SQLite format 3\0"  # how a database begins

_START = 12  # bytes that tell formats apart
_GZIP = b"\x1f\x8b"
_MAX_GZIP_LAYERS = 2  # log rotation sometimes compresses a file twice
_OTHER_CONTAINERS = {
    b"PK\x03\x04": ("a zip archive", "unzip -p"),
    b"\xfd7zXZ\x00": ("compressed with xz", "xzcat"),
    b"\x28\xb5\x2f\xfd": ("compressed with zstd", "zstdcat"),
    b"\x04\x22\x4d\x18": ("compressed with lz4", "lz4cat"),
    b"7z\xbc\xaf\x27\x1c": ("a 7z archive", "7z x -so"),
    **{b"BZh%d1AY&SY" % level: ("compressed with bzip2", "bzcat") for level in range(1, 10)},
}
_GATHER = 0.05  # seconds to collect from a pipe, so that a fast writer still gives large batches
_GZIP_WBITS = 16 + zlib.MAX_WBITS  # tells zlib to expect gzip's header
_GZIP_READ = 1 << 20  # bytes
_GZIP_STEP = 1 << 14  # deflate expands at most 1,032 times, so a step gives at most 17 MB


def read(path: Path, tally: Tally, options: "TextOptions | None" = None) -> Iterator[Batch]:
    """The batches of a capture, table, log, dnstap file or Pi-hole database, gzipped or not.

    `-` is standard input.
    """
    name = source_name(path)
    try:
        with io.FileIO(0, closefd=False) if path == STANDARD_INPUT else io.FileIO(path) as file:
            stored = _Stored(file, tally)
            if stored.start() == SQLITE[:_START] and can_reread(path):
                from exfilwatch.sensor.sources import pihole

                batches = pihole.read(path, tally)
            else:
                batches = _read_content(stored, name, tally, options)
            for batch in batches:
                tally.queries += len(batch)
                yield batch
    except OSError as error:
        raise _unreadable(path, error) from None


def source_name(path: Path) -> str:
    name = "standard input" if path == STANDARD_INPUT else str(path)
    return name if name.isprintable() else ascii(name)


def can_reread(path: Path) -> bool:
    """Whether this is a file and no pipe. Raises InputError if it is not there."""
    try:
        return path != STANDARD_INPUT and stat.S_IFMT(path.stat().st_mode) in (stat.S_IFREG, stat.S_IFDIR)
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"{source_name(path)}: {(error.strerror or str(error)).lower()}")


def _read_content(
    raw: "_Peekable", name: str, tally: Tally, options: "TextOptions | None"
) -> Iterator[Batch]:
    for _ in range(_MAX_GZIP_LAYERS):
        if raw.start().startswith(_GZIP):
            raw = _Gunzipped(raw, name, tally)
    start = raw.start()
    if not start:
        raise NoDnsLog(f"{name}: the file is empty")
    if start.startswith(_GZIP):
        raise InputError(f"{name}: compressed with gzip more than {_MAX_GZIP_LAYERS} times over")
    for magic, (kind, command) in _OTHER_CONTAINERS.items():
        if start.startswith(magic):
            raise NoDnsLog(f"{name}: the file is {kind}; unpack it, or pipe it in from `{command}`")
    stream = io.BufferedReader(raw)
    if capture.recognises(start):
        return capture.read(stream, name, tally)
    from exfilwatch.sensor.formats import logs

    return logs.read(stream, name, tally, options)


class _Peekable(io.RawIOBase):
    """A stream whose first bytes can be looked at, even if it is a pipe."""

    _ahead = b""

    def readable(self) -> bool:
        return True

    def start(self) -> bytes:
        """Only for use before the first read."""
        space = memoryview(bytearray(io.DEFAULT_BUFFER_SIZE))
        while len(self._ahead) < _START:
            count = self._fill(space)
            if not count:
                break
            self._ahead += space[:count]
        return self._ahead[:_START]

    def readinto(self, buffer: "WriteableBuffer") -> int:
        space = memoryview(buffer)
        if not self._ahead:
            return self._fill(space)
        ahead = self._ahead[: len(space)]
        self._ahead = self._ahead[len(space) :]
        space[: len(ahead)] = ahead
        return len(ahead)

    def _fill(self, space: memoryview) -> int:
        """Wait for some bytes, but not for all. Gives 0 at the end."""
        raise NotImplementedError


class _Stored(_Peekable):
    """The bytes as they are in the file."""

    def __init__(self, file: io.FileIO, tally: Tally) -> None:
        self._descriptor = file.fileno()
        self._tally = tally
        self._poll = select.poll()
        self._poll.register(file, select.POLLIN)

    def _fill(self, space: memoryview) -> int:
        self._poll.poll()  # standard input may have been left non-blocking
        filled = count = os.readv(self._descriptor, [space])
        deadline = time.monotonic() + _GATHER
        while count and filled < len(space):
            left = deadline - time.monotonic()
            if left <= 0 or not self._poll.poll(left * 1000):
                break
            count = os.readv(self._descriptor, [space[filled:]])
            filled += count
        self._tally.bytes_read += filled
        return filled


class _Gunzipped(_Peekable):
    """Unlike the gzip module, this gives every byte before any damage, and doesn't wait on a pipe."""

    def __init__(self, source: _Peekable, name: str, tally: Tally) -> None:
        self._source = source
        self._name = name
        self._tally = tally
        self._inflater = zlib.decompressobj(_GZIP_WBITS)
        self._packed = self._unpacked = memoryview(b"")
        self._ended = False
        self._gave_bytes = False
        self._damage = ""

    def _fill(self, space: memoryview) -> int:
        filled = 0
        while filled < len(space):
            if self._unpacked:
                count = min(len(self._unpacked), len(space) - filled)
                space[filled : filled + count] = self._unpacked[:count]
                self._unpacked = self._unpacked[count:]
                self._gave_bytes = True
                filled += count
            elif self._packed and not self._ended:
                self._inflate()
            elif filled:
                break
            elif self._ended:
                self._report_damage()
                break
            else:
                self._read_packed()
        return filled

    def _read_packed(self) -> None:
        self._packed = memoryview(self._source.read(_GZIP_READ) or b"")
        self._ended = not self._packed
        if self._ended and not self._inflater.eof:
            self._damage = "cut off"

    def _inflate(self) -> None:
        step = bytes(self._packed[:_GZIP_STEP])
        used = len(step)
        if self._inflater.eof:
            step = step.lstrip(b"\0")
            if step:  # another member follows the padding
                self._inflater = zlib.decompressobj(_GZIP_WBITS)
        if step:
            self._unpacked = memoryview(self._decompress(step))
            used -= len(self._inflater.unused_data)
        self._packed = self._packed[used:]

    def _decompress(self, step: bytes) -> bytes:
        before = self._inflater.copy()
        try:
            return self._inflater.decompress(step)
        except zlib.error:
            self._ended = True
            self._damage = "corrupt"
        # zlib drops the output of a call that fails, so go up to the damage a byte at a time.
        sound = bytearray()
        with suppress(zlib.error):
            for at in range(len(step)):
                sound += before.decompress(step[at : at + 1])
        return bytes(sound)

    def _report_damage(self) -> None:
        damage = self._damage
        self._damage = ""
        if damage and not self._gave_bytes:
            raise InputError(f"{self._name}: the gzip data is {damage} at its start")
        if damage:
            self._tally.warnings.append(f"{self._name}: the gzip data is {damage}; what came before was read")
