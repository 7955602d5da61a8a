"""The CSV of Žiža, Tadić and Vuletić's DNS Exfiltration Dataset.

It has no header and 22 columns: client, domain, time in epoch milliseconds, attack (True or False),
name, and 17 features that are not read. It is too large to sort in memory, so sorted runs go to a
temporary file and are merged from there.
"""

import codecs
import heapq
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache

import numpy as np
from numpy.typing import NDArray

from exfilwatch.datasets.loaders.zones import Zones
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import EXFIL, UNLABELLED, Batch
from exfilwatch.sensor.formats.logs.lines import LineCutter
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.order import in_time_order
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.formats.logs.table import Header, Table
from exfilwatch.sensor.formats.logs.times.spellings import TimeReader
from exfilwatch.sensor.sources.spill import Spill

ANTIVIRUS_ZONES = ("e5.sk", "mcafee.com")  # ESET's and McAfee's lookups, which it marks as attacks
RUN = 500_000  # queries sorted at once

_PIECES = 256  # of a run. One piece of each run must fit in a run, so this many runs merge exactly
_HEADINGS = (b"client", b"domain", b"timestamp", b"label", b"qname", *[b"feature"] * 17)
_FIRST_LINES = 20  # that are searched for a row
# The client, the domain, a number, and True or False. The group is the separator between them.
_ROW = re.compile(rb'[^,;\t|]+([,;\t|])[^,;\t|]*\1[ "]*\d[^;\t|]*?\1[ "]*(?:true|false)[ "]*\1', re.I)
_ROW_START = 1024  # bytes that hold a row's first four cells


def separator_of(head: bytes) -> bytes | None:
    """What stands between cells, if a file that starts with these bytes is the data set."""
    for line in head.split(b"\n", _FIRST_LINES)[:_FIRST_LINES]:
        if not Header(line).missing:
            break
        row = _ROW.match(line, 0, _ROW_START)
        if row and line.count(row[1]) >= len(_HEADINGS) - 1:
            return row[1]
    return None


def read(
    chunks: Iterable[bytes], separator: bytes, ledger: SourceReport, options: TextOptions, run: int = RUN
) -> Iterator[Batch]:
    """In time order, with the anti-virus lookups unlabelled."""
    table = Table(Header(separator.join(_HEADINGS)), ledger, TimeReader(options))
    with closing(Spill()) as spill:
        runs = [spill.through(_pieces(batch, run)) for batch in _runs(_parse(chunks, table), run)]
        if not runs:
            raise ledger.error(f"no query in this table can be read; {ledger.first_damage}")
        ledger.warn_of_damage()
        for batch in in_time_order(heapq.merge(*runs, key=lambda piece: piece.ts[0]), ledger, run):
            ledger.tally.queries += len(batch)
            yield batch


def is_antivirus(batch: Batch) -> NDArray[np.bool_]:
    """The lookups that `read` left unlabelled."""
    unlabelled = np.asarray(batch.label == UNLABELLED)
    return unlabelled & _antivirus().hold(batch) if unlabelled.any() else unlabelled


@cache
def _antivirus() -> Zones:
    return Zones(map(names.from_text, ANTIVIRUS_ZONES))


def _parse(chunks: Iterable[bytes], table: Table) -> Iterator[Batch]:
    line = 1
    for block in filter(None, _blocks(chunks)):
        batch = table.parse(block.removeprefix(codecs.BOM_UTF8), line)
        attacks = np.flatnonzero(batch.label == EXFIL)
        batch.label[attacks[_antivirus().hold(batch.take(attacks))]] = UNLABELLED
        line += block.count(b"\n")
        yield batch


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    cutter = LineCutter()
    yield from map(cutter.cut, chunks)
    yield cutter.finish()


def _runs(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    held: list[Batch] = []
    count = 0
    for batch in filter(len, batches):
        held.append(batch)
        count += len(batch)
        if count >= size:
            yield Batch.join(held).in_time_order()
            held = []
            count = 0
    if held:
        yield Batch.join(held).in_time_order()


def _pieces(batch: Batch, run: int) -> Iterator[Batch]:
    step = max(run // _PIECES, 1)
    return (batch.slice(start, start + step) for start in range(0, len(batch), step))
