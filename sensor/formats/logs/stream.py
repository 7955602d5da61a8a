"""A whole file, from its first bytes to the verdict on it."""

import codecs
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.dnstap import frames
from exfilwatch.sensor.formats.logs.lines import MAX_LINE, LineCutter
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.order import in_time_order
from exfilwatch.sensor.formats.logs.parser import Parser
from exfilwatch.sensor.formats.logs.skips import Ledger
from exfilwatch.sensor.formats.logs.times import TimeReader
from exfilwatch.sensor.tally import Tally

HEAD = 4096
MAX_UNKNOWN = 1 << 20  # bytes in which some format has to claim a line


def read_stream(stream: IO[bytes], name: str, tally: Tally, options: TextOptions) -> Iterator[Batch]:
    ledger = Ledger(name, tally)
    head = stream.read(HEAD)
    chunks: Iterator[bytes] = chain([head], iter(partial(stream.read, MAX_LINE), b""))
    if not head:
        raise ledger.error("the file is empty")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ledger.error("the text is UTF-16: save it as UTF-8")
    if frames.is_frame_stream(head):
        yield from in_time_order(frames.read_file(chunks, ledger), ledger)
        return
    if b"\n" not in head and b"\r" in head.rstrip():  # as spreadsheets on a Mac end lines
        chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
    yield from in_time_order(read_text(chunks, ledger, options), ledger)


def read_text(chunks: Iterator[bytes], ledger: Ledger, options: TextOptions) -> Iterator[Batch]:
    cutter, parser, size = LineCutter(), Parser(ledger, TimeReader(options)), 0
    for chunk in chunks:
        yield parser.parse(cutter.cut(chunk))
        size += len(chunk)
        if parser.title is None and size > MAX_UNKNOWN:
            raise ledger.error(parser.why_empty())
    yield parser.parse(cutter.finish(), last=True)
    if parser.found:
        ledger.warn_of_damage()
    elif parser.title is None or ledger.damaged:
        raise ledger.error(parser.why_empty())
    else:
        ledger.warn("silent", parser.why_empty())
