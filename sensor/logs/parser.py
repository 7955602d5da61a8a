"""Whole lines in, batches out, in the format of the first line that any format claims."""

import codecs

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.logs.ledger import Ledger
from exfilwatch.sensor.logs.table import HEADER, Header, Table
from exfilwatch.sensor.logs.times import TimeReader


class Parser:
    def __init__(self, ledger: Ledger, times: TimeReader) -> None:
        self.format: Table | None = None
        self.lines = 0
        self._ledger, self._times = ledger, times
        self._nearly = ""

    def parse(self, block: bytes) -> Batch:
        """`block` is empty or ends in a line feed."""
        at = 0
        while self.format is None and at < len(block):
            end = block.index(b"\n", at) + 1
            self.lines += 1
            self._recognise(block[at:end].removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n"))
            at = end
        if self.format is None or at == len(block):
            return Batch.join([])
        batch = self.format.parse(block[at:], self.lines + 1)
        self.lines += block.count(b"\n", at)
        return batch

    def why_unknown(self) -> str:
        return self._nearly or "not a capture, dnstap, a known DNS log, or a table with ts, client and qname"

    def _recognise(self, line: bytes) -> None:
        header = Header(line)
        if not header.missing:
            self.format = Table(header, self._ledger, self._times)
        elif line.strip(b' \t,;|"'):
            if len(header.missing) == 1 and not self._nearly:
                self._nearly = f"line {self.lines}: the table has no column named {header.missing[0]}"
            self._ledger.tally.records += 1
            self._ledger.ignore(HEADER)
