"""The reading end of Frame Streams, with no I/O: bytes in, batches and replies out.

Each frame follows its 32-bit length. A length of zero announces a control frame. A file is START,
data, STOP; on a socket the writer first sends READY and waits for ACCEPT, and STOP gets FINISH.
"""

import struct
from collections.abc import Iterable, Iterator

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.dnstap import hints
from exfilwatch.sensor.formats.dnstap.messages import LENGTH, MAX_FRAME, Decoder
from exfilwatch.sensor.formats.logs.skips import SourceReport, quote

ACCEPT, START, STOP, READY, FINISH = range(1, 6)
CONTENT_TYPE_FIELD = 1
CONTENT_TYPE = b"protobuf:dnstap.Dnstap"
MAX_CONTROL = 512  # as in the fstrm library
LOST_FRAMING = "dnstap framing lost"
CUT_FRAME = "dnstap frame cut off"


class FramingError(Exception):
    """Nothing after this point of the stream can be trusted."""


def is_frame_stream(head: bytes) -> bool:
    return head[:6] == bytes(6) and head[8:12] == START.to_bytes(4)


def control_frame(kind: int) -> bytes:
    body = kind.to_bytes(LENGTH)
    if kind not in (STOP, FINISH):
        body += struct.pack(">II", CONTENT_TYPE_FIELD, len(CONTENT_TYPE)) + CONTENT_TYPE
    return struct.pack(">II", 0, len(body)) + body


class FrameReader:
    """Reads one file or connection."""

    def __init__(self, report: SourceReport) -> None:
        self.started = False
        self.reply = b""  # for whoever owns the socket to send
        self.pending = bytearray()  # an unfinished frame
        self.decoder = Decoder(report)
        self._needed = 0
        self._two_way = False

    def feed(self, chunk: bytes) -> Iterator[Batch]:
        """Raises FramingError, after the frames before the fault. The decoder may still hold queries."""
        self.pending += chunk
        if len(self.pending) < self._needed:
            return
        data = self.pending
        at = 0
        while True:
            size = self._frame_size(data, at)
            if at + size > len(data):
                break
            if any(data[at : at + LENGTH]):
                batch, at = self.decoder.decode(data, at)
                yield batch
            else:
                self._control(bytes(data[at + 2 * LENGTH : at + size]))
                at += size
                if not self.started:  # no response will follow
                    yield self.decoder.held.release_all()
        self.pending = data[at:]
        self._needed = size

    def _frame_size(self, data: bytearray, at: int) -> int:
        """The size of the frame at `at`, its length included; or the bytes needed to read that length."""
        if at + LENGTH > len(data):
            return LENGTH
        if size := int.from_bytes(data[at : at + LENGTH]):
            if not self.started:
                raise FramingError("data came before a START frame")
            if size > MAX_FRAME:
                raise FramingError(f"a frame claims {size:,} bytes, and the limit is {MAX_FRAME:,}")
            return LENGTH + size
        if at + 2 * LENGTH > len(data):
            return 2 * LENGTH
        size = int.from_bytes(data[at + LENGTH : at + 2 * LENGTH])
        if not LENGTH <= size <= MAX_CONTROL:
            raise FramingError(f"a control frame claims {size:,} bytes")
        return 2 * LENGTH + size

    def _control(self, body: bytes) -> None:
        kind = int.from_bytes(body[:LENGTH])
        offered = _content_types(body)
        if offered and CONTENT_TYPE not in offered:
            raise FramingError(f"the stream holds {quote(offered[0])}, not dnstap")
        if kind == READY and not self.started and not self._two_way:
            self.reply += control_frame(ACCEPT)
            self._two_way = True
        elif kind == START:
            self.started = True
        elif kind == STOP:
            if self._two_way:
                self.reply += control_frame(FINISH)
            self.started = False
            self._two_way = False
        else:
            raise FramingError(f"a control frame of type {kind} is out of place")


def _content_types(body: bytes) -> list[bytes]:
    found = []
    at = LENGTH
    while at + 2 * LENGTH <= len(body):
        field, size = struct.unpack_from(">II", body, at)
        at += 2 * LENGTH + size
        if field == CONTENT_TYPE_FIELD:
            found.append(body[at - size : at])
    return found


def read_file(chunks: Iterable[bytes], report: SourceReport) -> Iterator[Batch]:
    reader = FrameReader(report)
    decoder = reader.decoder
    try:
        for chunk in chunks:
            yield from reader.feed(chunk)
    except FramingError as error:
        if not decoder.has_queries:
            raise report.error(str(error)) from None
        report.lose(LOST_FRAMING, f"{error}; the rest of the file is not read")
    else:
        if reader.pending:
            report.lose(CUT_FRAME, "cut off inside its last frame; everything before that is read")
    yield decoder.held.release_all()
    if not decoder.has_queries:
        report.warn("silent", f"no client queries in this dnstap file: {hints.for_silence(decoder.skipped)}")
