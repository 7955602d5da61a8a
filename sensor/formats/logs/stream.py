"""Read a whole table, log or dnstap file, and refuse it or warn if it gives no query."""

import codecs
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.dnstap import frames
from exfilwatch.sensor.formats.logs.lines import MAX_LINE
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.order import in_time_order
from exfilwatch.sensor.formats.logs.parser import Parser
from exfilwatch.sensor.formats.logs.skips import NoDnsLog, SourceReport
from exfilwatch.sensor.tally import Tally

HEAD = 4096  # bytes that show the encoding and the line ends
MAX_UNKNOWN = 1 << 20  # bytes in which some format has to claim a line
# Bytes read at a time after those. Each chunk costs a millisecond, however few its queries. Larger ones
# leave holes in the heap: at twice this, a long replay of EVE takes 35 MB more.
CHUNK = 1 << 21


def read_stream(stream: IO[bytes], name: str, tally: Tally, options: TextOptions) -> Iterator[Batch]:
    report = SourceReport(name, tally)
    head = stream.read(HEAD)
    if not head:
        raise NoDnsLog(f"{name}: the file is empty")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise NoDnsLog(f"{name}: the text is UTF-16: save it as UTF-8")
    if frames.is_frame_stream(head):
        chunks: Iterator[bytes] = chain([head], iter(partial(stream.read, MAX_LINE), b""))
        yield from in_time_order(frames.read_file(chunks, report), report)
        return
    chunks = chain([head, stream.read(MAX_UNKNOWN)], iter(partial(stream.read, CHUNK), b""))
    if b"\n" not in head and b"\r" in head.rstrip():  # as spreadsheets on a Mac end lines
        chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
    yield from in_time_order(read_text(chunks, report, options), report)


def read_text(chunks: Iterator[bytes], report: SourceReport, options: TextOptions) -> Iterator[Batch]:
    parser = Parser(report, options)
    size = 0
    for chunk in chunks:
        yield parser.parse(chunk)
        size += len(chunk)
        if size > MAX_UNKNOWN and (parser.title is None or (parser.is_foreign and not parser.found)):
            raise NoDnsLog(f"{report.name}: {parser.why_empty()}")
    yield parser.parse(b"", last=True)
    if parser.found:
        report.warn_of_damage()
    elif parser.title is None or report.damaged:
        raise NoDnsLog(f"{report.name}: {parser.why_empty()}")
    else:
        report.warn("silent", parser.why_empty())
