"""The plain table: a header, then one query a line."""

import re
from collections.abc import Callable
from datetime import UTC

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import UNLABELLED, Batch
from exfilwatch.sensor.formats.logs import cells, name_text, time_cells, values
from exfilwatch.sensor.formats.logs.lines import OVERLONG, TOO_LONG
from exfilwatch.sensor.formats.logs.skips import (
    BAD_NAME,
    BAD_TIME,
    HEADER,
    NO_CLIENT,
    NO_NAME,
    Damaged,
    SourceReport,
    quote,
)
from exfilwatch.sensor.formats.logs.times import AmbiguousDate, TimeReader

TS, CLIENT, QNAME, QTYPE, LABEL, SERVER = range(6)
# By role, the headings that name it, best first, without case, spaces or punctuation.
HEADINGS = (
    (b"ts", b"timestamp", b"datetime", b"time"),
    (b"client", b"clientip", b"srcip", b"sourceip"),
    (b"qname", b"queryname", b"query"),
    (b"qtype", b"querytype"),
    (b"label",),
    (b"server", b"serverip"),
)
REQUIRED = (TS, CLIENT, QNAME)
SEPARATORS = b"\t,;|"
MAX_HEADER = 1 << 16  # bytes
NO_ROLE = -1  # of a column that is not read
TOO_WIDE = "more cells than the header"
# The years 1982 to 2064 as a spreadsheet counts days.
SERIAL_DAYS = (30_000, 60_000)

_MARK = re.compile(rb"client|name|query|ip", re.IGNORECASE)  # spares most other lines a closer look
_LOG_STARTS = (b"#fields", b"{")  # of log lines that list field names, as a header does
_CELL = {
    separator: re.compile(rb'(?:^|\%c)( *"(?:[^"]|"")*+" *|[^\%c]*)' % (separator, separator))
    for separator in SEPARATORS
}


def may_be_header(line: bytes) -> bool:
    return bool(_MARK.search(line, 0, MAX_HEADER)) and not line.startswith(_LOG_STARTS)


class Header:
    """A line, read with the separator that finds the most required columns in it."""

    def __init__(self, line: bytes) -> None:
        self.line = line
        readings = [(separator, _headings(line[:MAX_HEADER], separator)) for separator in SEPARATORS]
        self.separator, self.headings = min(readings, key=lambda reading: len(_missing(reading[1])))
        self.missing = _missing(self.headings)

    def roles(self, report: SourceReport) -> NDArray[np.int64]:
        """For each column, its role (such as TS or CLIENT) or NO_ROLE."""
        roles = np.full(len(self.headings), NO_ROLE, np.int64)
        for role, choices in enumerate(HEADINGS):
            heading = next((choice for choice in choices if choice in self.headings), None)
            if heading is None:
                continue
            if self.headings.count(heading) > 1:
                raise report.error(f"two columns are named {heading.decode()}: rename one")
            roles[self.headings.index(heading)] = role
        return roles


def _headings(line: bytes, separator: int) -> list[bytes]:
    return [re.sub(rb"[^a-z0-9]", b"", cell) for cell in _CELL[separator].findall(line.lower())]


def _missing(headings: list[bytes]) -> list[str]:
    return [HEADINGS[role][0].decode() for role in REQUIRED if set(HEADINGS[role]).isdisjoint(headings)]


class Table:
    """Turns the lines under one header into batches. A bad row is counted under its first fault."""

    def __init__(self, header: Header, report: SourceReport, times: TimeReader) -> None:
        self.header = header.line
        self.separator = header.separator
        self.width = len(header.headings)
        self._roles = header.roles(report)
        self._time_heading = header.headings[self._roles.tolist().index(TS)]
        self._report = report
        self._times = times

    def parse(self, block: bytes, first_line: int) -> Batch:
        rows = _Rows(block, first_line, self.separator, self._roles, self._report)
        rows.reject(rows.widths > self.width, TOO_WIDE)
        ts = self._read_times(rows)
        aliases: dict[int, str] = {}
        client = rows.hosts(CLIENT, aliases)
        server = rows.hosts(SERVER, aliases)
        rows.reject(np.isin(rows.codes(CLIENT), rows.codes_of(CLIENT, values.MISSING)), NO_CLIENT)
        rows.reject(rows.spans[QNAME, :, 0] == rows.spans[QNAME, :, 1], NO_NAME)
        names, offsets, valid = name_text.to_wire(rows.text, rows.spans[QNAME])
        rows.reject(~valid, BAD_NAME, QNAME)
        qtype = rows.meanings(QTYPE, values.qtype, 0, "is no query type; such rows are read without one")
        label = rows.meanings(
            LABEL, values.label, UNLABELLED, "is neither exfil nor benign; such rows stay unlabelled"
        )
        batch = Batch(
            ts=ts,
            client=client,
            server=server,
            qtype=qtype.astype(np.uint16),
            label=label.astype(np.int8),
            names=names,
            offsets=offsets,
            aliases=aliases,
        )
        return batch if rows.good.all() else batch.take(rows.good)

    def _read_times(self, rows: "_Rows") -> NDArray[np.float64]:
        ts = np.empty(len(rows.good))
        time_cells.read_times(rows.text, rows.spans[TS], self._times.zone is UTC, ts)
        for row in np.flatnonzero(np.isnan(ts) & rows.good).tolist():
            try:
                ts[row] = self._times.read(rows.cell(TS, row))
            except AmbiguousDate as error:
                raise self._report.error(f"line {rows.first_line + row}: {error}") from None
            except Damaged as damage:
                rows.good[row] = False
                self._explain(rows.first_line + row, rows.cell(TS, row), damage)
        if np.any((ts > SERIAL_DAYS[0]) & (ts < SERIAL_DAYS[1]) & rows.good):
            self._report.warn(
                "serial",
                "some times are read as seconds on 1 January 1970; "
                "if they are a spreadsheet's day numbers, save them as dates",
            )
        return ts

    def _explain(self, line: int, cell: bytes, damage: Damaged) -> None:
        if damage.reason == BAD_TIME and _headings(cell, cells.TAB) == [self._time_heading]:
            self._report.ignore(HEADER)  # of a second file, joined to the first
        else:
            self._report.reject(line, damage.reason, damage.value)


class _Rows:
    """The lines of one block, cut into cells, and which of them are still good."""

    def __init__(
        self, block: bytes, first_line: int, separator: int, roles: NDArray[np.int64], report: SourceReport
    ) -> None:
        self._buffer = bytearray(block)
        self.text = np.frombuffer(self._buffer, np.uint8)
        count = np.count_nonzero(self.text == cells.LF)
        self.spans = np.zeros((len(HEADINGS), count, 2), np.int64)
        self.widths = np.zeros(count, np.int64)
        cells.split(self.text, separator, roles, QNAME, self.spans, self.widths)
        self.good = self.widths > 0
        self.first_line = first_line
        self._report = report
        self._distinct_cells: dict[int, tuple[NDArray[np.int64], list[bytes]]] = {}
        report.tally.records += int(np.count_nonzero(self.good))
        overlong = block.find(OVERLONG)
        if overlong >= 0:
            self.reject(np.arange(count) == block.count(b"\n", 0, overlong), TOO_LONG)

    def cell(self, role: int, row: int) -> bytes:
        return bytes(self._buffer[self.spans[role, row, 0] : self.spans[role, row, 1]])

    def reject(self, bad: NDArray[np.bool_], reason: str, role: int | None = None) -> None:
        """Count the rows as damaged. The message quotes the first one's cell of `role`."""
        rows = np.flatnonzero(bad & self.good)
        if len(rows):
            value = b"" if role is None else self.cell(role, rows[0])
            self._report.reject(self.first_line + int(rows[0]), reason, value, len(rows))
            self.good[rows] = False

    def codes(self, role: int) -> NDArray[np.int64]:
        return self._distinct(role)[0]

    def codes_of(self, role: int, wanted: tuple[bytes, ...]) -> list[int]:
        return [code for code, cell in enumerate(self._distinct(role)[1]) if cell in wanted]

    def hosts(self, role: int, aliases: dict[int, str]) -> NDArray[np.uint64]:
        codes, distinct = self._distinct(role)
        return np.array([values.host(cell, aliases) for cell in distinct], np.uint64).take(codes, axis=0)

    def meanings(
        self, role: int, meaning: Callable[[bytes], int | None], default: int, complaint: str
    ) -> NDArray[np.int64]:
        """Each row's cell as a number. A cell with no meaning gets the default, and a warning."""
        codes, distinct = self._distinct(role)
        found = [meaning(cell) for cell in distinct]
        is_unknown = np.array([value is None for value in found])
        unknown = np.flatnonzero(is_unknown[codes] & self.good)
        if len(unknown):
            row = int(unknown[0])
            self._report.warn(
                complaint, f"line {self.first_line + row}: {quote(self.cell(role, row))} {complaint}"
            )
        return np.array([default if value is None else value for value in found], np.int64)[codes]

    def _distinct(self, role: int) -> tuple[NDArray[np.int64], list[bytes]]:
        """Each row's code, and each code's cell: Python then reads a value once however often it occurs."""
        if role not in self._distinct_cells:
            count = len(self.good)
            slots = np.full(2 << count.bit_length(), -1, np.int64)  # at most half of them fill
            codes = np.empty(count, np.int64)
            firsts = np.empty(count, np.int64)
            found = cells.number_cells(self.text, self.spans[role], slots, codes, firsts)
            spans = self.spans[role, firsts[:found]].tolist()
            self._distinct_cells[role] = codes, [bytes(self._buffer[start:stop]) for start, stop in spans]
        return self._distinct_cells[role]
