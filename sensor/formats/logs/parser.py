"""Bytes in, batches out, in the format of the first line that settles one."""

import re
from typing import Any

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.logs import broken_rows
from exfilwatch.sensor.formats.logs.cells.columns import Cells, lines_in_pieces
from exfilwatch.sensor.formats.logs.documents import SAVED_ENCODING, RecordCutter, TooDamaged
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.reader import Reader
from exfilwatch.sensor.formats.logs.recognition import Recogniser
from exfilwatch.sensor.formats.logs.skips import HEADER, NOT_A_QUERY, SourceReport
from exfilwatch.sensor.formats.logs.table import ZEEK_FIELDS, Table, ZeekTable
from exfilwatch.sensor.formats.logs.times.spellings import TimeReader

MAX_TITLE_LINES = 1000  # above a table's header
QUIET_LINES = 200  # of a live source, that may pass without a query before a warning says why
BLANK = b' \t,;|"'  # a line of only these bytes is an empty row

_ZEEK_HEADER = re.compile(rb"^(?=#fields[^\r\n])", re.MULTILINE)


class Parser:
    """Reads one source. It does no I/O, and can save its state between any two chunks."""

    def __init__(self, report: SourceReport, options: TextOptions) -> None:
        self.lines = 0
        self.found = 0  # queries and strays
        self.unclaimed = 0  # lines that came before the format was known
        self.cutter = RecordCutter()
        self._report = report
        self._times = TimeReader(options)
        self._recogniser = Recogniser(report, self._times, dict(options.fields))
        self._reader: Reader | None = None
        self._waiting = b""  # lines of a table row whose end is still to come

    @property
    def title(self) -> str | None:
        """What the file is, once that is known."""
        form = self._reader.format if self._reader else self._recogniser.suspect
        return form.title if form else None

    @property
    def is_foreign(self) -> bool:
        """Whether the file is known to be a log of something else, such as Zeek's conn.log."""
        return isinstance(self._reader, ZeekTable) and not self._reader.is_dns

    def why_empty(self) -> str:
        """Why the lines so far gave no query."""
        form = self._reader.format if self._reader else self._recogniser.suspect
        if form is None:
            return self._recogniser.why_unknown
        if self._report.damaged:
            return f"no query in this {form.title} can be read; {self._report.first_damage}"
        return f"no client queries in this {form.title}: {form.hint}"

    def warn(self) -> None:
        """For a live source, which has no end at which to tell of damage or of a lack of queries."""
        self._report.warn_of_damage()
        if not self.found and max(self.unclaimed, self.lines) >= QUIET_LINES:
            self._report.warn("silent", self.why_empty())

    def parse(self, chunk: bytes, last: bool = False) -> Batch:
        """What comes after the `last` chunk is a new file."""
        try:
            block = self._waiting + self.cutter.cut(chunk, last)
        except TooDamaged:
            raise self._report.error("the JSON is too damaged to read on") from None
        self._waiting = b""
        if self.cutter.kind in ("json", "xml"):
            self._report.unit = "record"
        block = self._skip_head(block)
        batches = []
        unread = len(block)
        for lines in lines_in_pieces(block):
            unread -= len(lines.data)
            batches += self._read(lines, last and not unread)
        if last:
            self.lines = 0
            self.cutter = RecordCutter()
            if self._reader:
                batches.append(self._reader.pairing.flush())
        batch = Batch.join([batch for batch in batches if len(batch) or len(batch.strays)])
        self.found += len(batch) + len(batch.strays)
        return batch

    def save(self) -> dict[str, Any]:
        """All that earlier bytes tell about later ones, as JSON."""
        envelope = self._recogniser.envelope
        saved = {
            "lines": self.lines,
            "cutter": self.cutter.save(),
            "waiting": self._waiting.decode(SAVED_ENCODING),
            "log": self.title,
            "settled": self._reader is not None,
            "envelope": envelope and list(envelope.wrapper),
            "zeek": "",
            "date_order": self._times.date_order,
            "counts_days": self._times.counts_days,
            "time": self._times.previous,
        }
        if self._reader:
            saved |= self._reader.save()
            responses = self._reader.format.responses
            if responses and responses.count_alone:
                saved["asked"] = self._reader.pairing.save()
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        self.lines = int(saved["lines"])
        self.cutter.restore(saved.get("cutter", {"kind": "lines" if self.lines else "", "held": ""}))
        self._waiting = saved["waiting"].encode(SAVED_ENCODING)
        self._reader = self._recogniser.restore(saved)
        if self._reader:
            self._reader.pairing.restore(saved.get("asked", ""))
        self._times.date_order = self._times.date_order or saved["date_order"]
        self._times.counts_days = saved.get("counts_days")
        self._times.previous = float(saved["time"])

    def _read(self, lines: Cells, last: bool) -> list[Batch]:
        block = self._waiting + lines.data
        if self._recogniser.envelope:
            block = self._recogniser.envelope.unwrap(block)
        if isinstance(self._reader, Table):
            block, self._waiting = broken_rows.mend(block, self._reader.separator, self._reader.width, last)
        # A log that Zeek reopened, or two joined, has several headers.
        has_headers = isinstance(self._reader, ZeekTable) and b"#" in block
        batches = []
        for part in filter(None, _ZEEK_HEADER.split(block) if has_headers else [block]):
            if has_headers and part.startswith(ZEEK_FIELDS) and _ZEEK_HEADER.match(part):
                self._reader = self._recogniser.zeek_table(part[: part.index(b"\n")].rstrip(b"\r"))
            assert self._reader
            own_lines = lines if part is lines.data else Cells.from_lines(part)
            batches.append(self._reader.parse_lines(own_lines, self.lines + 1))
            self.lines += len(own_lines)
        return batches

    def _skip_head(self, block: bytes) -> bytes:
        """The block from its first record on."""
        at = 0
        while at < len(block) and self._is_in_head():
            end = block.index(b"\n", at) + 1
            line = block[at:end].rstrip(b"\r\n")
            may_be_header = self.lines <= MAX_TITLE_LINES and not self._recogniser.suspect
            table = self._recogniser.header(line, self.lines + 1) if may_be_header else None
            if table:
                self._reader = table
                self.count_unclaimed(HEADER)
            elif self._reader:
                break
            elif reader := self._recogniser.record(line, self.lines + 1):
                self._reader = reader
                self.count_unclaimed(NOT_A_QUERY)
                break
            elif line.strip(BLANK):
                self.unclaimed += 1
                if self._recogniser.suspect:
                    self.count_unclaimed(HEADER if line.startswith(b"#") else self._recogniser.suspect.other)
            self.lines += 1
            at = end
        return block[at:]

    def _is_in_head(self) -> bool:
        if isinstance(self._reader, Table):
            return self.lines == 0  # the file that follows a rotated table may have another header, or none
        return self._reader is None

    def count_unclaimed(self, reason: str) -> None:
        """Count the lines that came before the format was known as skipped."""
        self._report.tally.records += self.unclaimed
        self._report.ignore(reason, self.unclaimed)
        self.unclaimed = 0
