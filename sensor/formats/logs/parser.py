"""Whole lines in, batches out, in the format of the first line that any format claims."""

import codecs
from typing import Any

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.logs import broken_rows, table
from exfilwatch.sensor.formats.logs.log import Log
from exfilwatch.sensor.formats.logs.skips import HEADER, NOT_A_QUERY, Ledger
from exfilwatch.sensor.formats.logs.times import TimeReader

UNKNOWN = "not a capture, dnstap, a known DNS log, or a table with the columns ts, client and qname"
MAX_TITLE_LINES = 1000  # above a table's header
TEXT = "latin-1"  # carries any bytes through JSON


class Parser:
    def __init__(self, ledger: Ledger, times: TimeReader) -> None:
        self.lines = 0
        self.found = 0  # queries and strays
        self._ledger, self._times = ledger, times
        self._table: table.Table | None = None
        self._log = Log(ledger, times)
        self._waiting = b""  # lines of a table row whose end is still to come
        self.unclaimed = 0  # lines that came before the format was known
        self._why_unknown = UNKNOWN

    @property
    def title(self) -> str | None:
        """What the file is, once that is known."""
        return "table" if self._table else self._log.format.title if self._log.format else None

    def why_empty(self) -> str:
        """Why the lines so far gave no query."""
        if self.title is None:
            return self._why_unknown
        if self._ledger.damaged:
            return f"no query in this {self.title} can be read; {self._ledger.first_damage}"
        hint = self._log.format.hint if self._log.format else "it has a header and no rows"
        return f"no client queries in this {self.title}: {hint}"

    def parse(self, block: bytes, last: bool = False) -> Batch:
        """`block` is empty or ends in a line feed. What comes after the `last` block is a new file."""
        block, self._waiting = self._waiting + block, b""
        block = self._skip_head(block if self.lines else block.removeprefix(codecs.BOM_UTF8))
        if self._table:
            block, self._waiting = broken_rows.mend(block, self._table.separator, self._table.width, last)
        batch = (self._table or self._log).parse(block, self.lines + 1) if block else Batch.empty()
        self.lines = 0 if last else self.lines + block.count(b"\n")
        self.found += len(batch) + len(batch.strays)
        return batch

    def save(self) -> dict[str, Any]:
        """All that earlier lines tell about later ones, as JSON."""
        return {
            "lines": self.lines,
            "table": self._table.header.decode(TEXT) if self._table else None,
            "waiting": self._waiting.decode(TEXT),
            "log": self._log.format.title if self._log.format else None,
            "settled": self._log.settled,
            "zeek": self._log.zeek.header.decode(TEXT),
            "date_order": self._times.date_order,
            "time": self._times.previous,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.lines, self._waiting = int(state["lines"]), state["waiting"].encode(TEXT)
        if state["table"]:
            self._table = table.Table(table.Header(state["table"].encode(TEXT)), self._ledger, self._times)
        if state["zeek"]:
            self._log.zeek.set_header(state["zeek"].encode(TEXT))
        self._log.format = next((form for form in self._log.formats if form.title == state["log"]), None)
        self._log.settled = state["settled"]
        self._times.date_order = self._times.date_order or state["date_order"]
        self._times.previous = float(state["time"])

    def _skip_head(self, block: bytes) -> bytes:
        """The block from its first row or log line on."""
        at = 0
        # The file that follows a rotated table may have another header, or none.
        while at < len(block) and (self.title is None or (self._table and not self.lines)):
            end = block.index(b"\n", at) + 1
            line = block[at:end].rstrip(b"\r\n")
            if self.lines > MAX_TITLE_LINES or not self._take_header(line):
                if self._table or self._log.recognise(line):
                    self._count_unclaimed(NOT_A_QUERY)
                    break
                self.unclaimed += bool(line.strip(b' \t,;|"'))
            self.lines += 1
            at = end
        if self._table:
            self._count_unclaimed(HEADER)
        return block[at:]

    def _take_header(self, line: bytes) -> bool:
        if not table.MARK.search(line, 0, table.MAX_HEADER) or line.startswith((b"#fields", b"{")):
            return False
        header = table.Header(line)
        if not header.missing:
            self._table = table.Table(header, self._ledger, self._times)
        elif len(header.missing) == 1 and self._why_unknown == UNKNOWN:
            self._why_unknown = f"line {self.lines + 1}: the table has no column named {header.missing[0]}"
        return not header.missing

    def _count_unclaimed(self, reason: str) -> None:
        self._ledger.tally.records += self.unclaimed
        self._ledger.ignore(reason, self.unclaimed)
        self.unclaimed = 0
