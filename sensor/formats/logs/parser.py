"""Whole lines in, batches out, in the format of the first line that any format claims."""

import codecs
from typing import Any

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.logs import broken_rows, table
from exfilwatch.sensor.formats.logs.log import Log
from exfilwatch.sensor.formats.logs.record import SAVED_ENCODING
from exfilwatch.sensor.formats.logs.skips import HEADER, NOT_A_QUERY, SourceReport
from exfilwatch.sensor.formats.logs.times import TimeReader

UNKNOWN = "not a capture, dnstap, a known DNS log, or a table with the columns ts, client and qname"
MAX_TITLE_LINES = 1000  # above a table's header
BLANK = b' \t,;|"'  # a line of only these bytes is an empty row


class Parser:
    """Reads one source as a table or as a log, whichever its first lines show it to be."""

    def __init__(self, report: SourceReport, times: TimeReader) -> None:
        self.lines = 0
        self.found = 0  # queries and strays
        self._report = report
        self._times = times
        self._table: table.Table | None = None
        self._log = Log(report, times)
        self._waiting = b""  # lines of a table row whose end is still to come
        self.unclaimed = 0  # lines that came before the format was known
        self._why_unknown = UNKNOWN

    @property
    def title(self) -> str | None:
        """What the file is, once that is known."""
        if self._table:
            return "table"
        return self._log.format.title if self._log.format else None

    def why_empty(self) -> str:
        """Why the lines so far gave no query."""
        if self.title is None:
            return self._why_unknown
        if self._report.damaged:
            return f"no query in this {self.title} can be read; {self._report.first_damage}"
        hint = self._log.format.hint if self._log.format else "it has a header and no rows"
        return f"no client queries in this {self.title}: {hint}"

    def parse(self, block: bytes, last: bool = False) -> Batch:
        """`block` is empty or ends in a line feed. What comes after the `last` block is a new file."""
        block = self._waiting + block
        self._waiting = b""
        if self.lines == 0:
            block = block.removeprefix(codecs.BOM_UTF8)
        block = self._skip_head(block)
        if self._table:
            block, self._waiting = broken_rows.mend(block, self._table.separator, self._table.width, last)
        reader = self._table or self._log
        batch = reader.parse(block, self.lines + 1) if block else Batch.empty()
        self.lines = 0 if last else self.lines + block.count(b"\n")
        self.found += len(batch) + len(batch.strays)
        return batch

    def save(self) -> dict[str, Any]:
        """All that earlier lines tell about later ones, as JSON."""
        return {
            "lines": self.lines,
            "table": self._table.header.decode(SAVED_ENCODING) if self._table else None,
            "waiting": self._waiting.decode(SAVED_ENCODING),
            **self._log.save(),
            "date_order": self._times.date_order,
            "time": self._times.previous,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.lines = int(state["lines"])
        self._waiting = state["waiting"].encode(SAVED_ENCODING)
        if state["table"]:
            header = table.Header(state["table"].encode(SAVED_ENCODING))
            self._table = table.Table(header, self._report, self._times)
        self._log.restore(state)
        self._times.date_order = self._times.date_order or state["date_order"]
        self._times.previous = float(state["time"])

    def _skip_head(self, block: bytes) -> bytes:
        """The block from its first row or log line on."""
        at = 0
        while at < len(block) and self._is_in_head():
            end = block.index(b"\n", at) + 1
            line = block[at:end].rstrip(b"\r\n")
            if self.lines > MAX_TITLE_LINES or not self._take_header(line):
                if self._table or self._log.recognise(line):
                    self._count_unclaimed(NOT_A_QUERY)
                    break
                if line.strip(BLANK):
                    self.unclaimed += 1
            self.lines += 1
            at = end
        if self._table:
            self._count_unclaimed(HEADER)
        return block[at:]

    def _is_in_head(self) -> bool:
        if self._table:
            return self.lines == 0  # the file that follows a rotated table may have another header, or none
        return self._log.format is None

    def _take_header(self, line: bytes) -> bool:
        """Start a table, if the line is the header of one."""
        if not table.may_be_header(line):
            return False
        header = table.Header(line)
        if not header.missing:
            self._table = table.Table(header, self._report, self._times)
        elif len(header.missing) == 1 and self._why_unknown == UNKNOWN:
            self._why_unknown = f"line {self.lines + 1}: the table has no column named {header.missing[0]}"
        return not header.missing

    def _count_unclaimed(self, reason: str) -> None:
        self._report.tally.records += self.unclaimed
        self._report.ignore(reason, self.unclaimed)
        self.unclaimed = 0
