"""A whole file, from its first bytes to the verdict on it."""

import codecs
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.logs.ledger import Ledger
from exfilwatch.sensor.logs.lines import MAX_LINE, LineCutter
from exfilwatch.sensor.logs.options import TextOptions
from exfilwatch.sensor.logs.order import in_time_order
from exfilwatch.sensor.logs.parser import Parser
from exfilwatch.sensor.logs.times import TimeReader
from exfilwatch.sensor.tally import Tally

HEAD = 4096
CHUNK = MAX_LINE
MAX_UNKNOWN = 1 << 20  # bytes in which some format has to claim a line


def read_stream(stream: IO[bytes], name: str, tally: Tally, options: TextOptions) -> Iterator[Batch]:
    ledger = Ledger(name, tally)
    head = stream.read(HEAD)
    if not head:
        raise ledger.error("the file is empty")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ledger.error("the text is UTF-16: save it as UTF-8")
    if b"\n" not in head and b"\r" in head.rstrip():
        raise ledger.error(
            "lines end in a bare carriage return: save the file with Unix or Windows line ends"
        )
    chunks = chain([head], iter(partial(stream.read, CHUNK), b""))
    yield from in_time_order(_read_text(chunks, ledger, options), ledger)


def _read_text(chunks: Iterator[bytes], ledger: Ledger, options: TextOptions) -> Iterator[Batch]:
    cutter, parser = LineCutter(), Parser(ledger, TimeReader(options))
    size = found = 0
    for chunk in chain(chunks, [b""]):
        batch = parser.parse(cutter.cut(chunk) if chunk else cutter.finish())
        size += len(chunk)
        if parser.format is None and size > MAX_UNKNOWN:
            break
        found += len(batch) + len(batch.strays)
        yield batch
    if parser.format is None:
        raise ledger.error(parser.why_unknown())
    if ledger.damaged and not found:
        raise ledger.error(f"no query in this {parser.format.title} can be read; {ledger.first_damage}")
    if ledger.damaged:
        ledger.warn("damage", f"skipped {ledger.damaged:,} damaged lines, first {ledger.first_damage}")
    if not found:
        ledger.warn("silent", f"no client queries in this {parser.format.title}: {parser.format.hint}")
