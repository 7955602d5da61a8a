"""The plain table: a header, then one query a line."""

import re
from collections.abc import Callable
from datetime import UTC

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import UNLABELLED, Batch
from exfilwatch.sensor.formats.logs import cells, name_text, values
from exfilwatch.sensor.formats.logs.lines import OVERLONG, TOO_LONG
from exfilwatch.sensor.formats.logs.skips import (
    BAD_NAME,
    BAD_TIME,
    HEADER,
    NO_CLIENT,
    NO_NAME,
    Damaged,
    Ledger,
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
MAX_HEADER = 1 << 16
TOO_WIDE = "more cells than the header"
# The years 1982 to 2064 as a spreadsheet counts days.
SERIAL_DAYS = (30_000, 60_000)

MARK = re.compile(rb"client|name|query|ip", re.IGNORECASE)  # spares most other lines a closer look
_CELL = {
    separator: re.compile(rb'(?:^|\%c)( *"(?:[^"]|"")*+" *|[^\%c]*)' % (separator, separator))
    for separator in SEPARATORS
}


class Header:
    """A line, read with the separator that finds the most required columns in it."""

    def __init__(self, line: bytes) -> None:
        self.line = line
        readings = [(separator, _headings(line[:MAX_HEADER], separator)) for separator in SEPARATORS]
        self.separator, self.headings = min(readings, key=lambda reading: len(_missing(reading[1])))
        self.missing = _missing(self.headings)

    def roles(self, ledger: Ledger) -> NDArray[np.int64]:
        """For each column, its role or -1."""
        roles = np.full(len(self.headings), -1, np.int64)
        for role, choices in enumerate(HEADINGS):
            if heading := next((choice for choice in choices if choice in self.headings), None):
                if self.headings.count(heading) > 1:
                    raise ledger.error(f"two columns are named {heading.decode()}: rename one")
                roles[self.headings.index(heading)] = role
        return roles


def _headings(line: bytes, separator: int) -> list[bytes]:
    return [re.sub(rb"[^a-z0-9]", b"", cell) for cell in _CELL[separator].findall(line.lower())]


def _missing(headings: list[bytes]) -> list[str]:
    return [HEADINGS[role][0].decode() for role in REQUIRED if set(HEADINGS[role]).isdisjoint(headings)]


class Table:
    def __init__(self, header: Header, ledger: Ledger, times: TimeReader) -> None:
        self.header = header.line
        self.separator, self.width, self._roles = header.separator, len(header.headings), header.roles(ledger)
        self._time_heading = header.headings[self._roles.tolist().index(TS)]
        self._ledger, self._times = ledger, times

    def parse(self, block: bytes, first_line: int) -> Batch:
        rows = _Rows(block, first_line, self.separator, self._roles, self._ledger)
        rows.reject(rows.widths > self.width, TOO_WIDE)
        ts = self._read_times(rows)
        aliases: dict[int, str] = {}
        client, server = rows.hosts(CLIENT, aliases), rows.hosts(SERVER, aliases)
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
        cells.read_times(rows.text, rows.spans[TS], self._times.zone is UTC, ts)
        for row in np.flatnonzero(np.isnan(ts) & rows.good).tolist():
            try:
                ts[row] = self._times.read(rows.cell(TS, row))
            except AmbiguousDate as error:
                raise self._ledger.error(f"line {rows.first_line + row}: {error}") from None
            except Damaged as damage:
                rows.good[row] = False
                self._explain(rows.first_line + row, rows.cell(TS, row), damage)
        if np.any((ts > SERIAL_DAYS[0]) & (ts < SERIAL_DAYS[1]) & rows.good):
            self._ledger.warn(
                "serial",
                "some times are read as seconds on 1 January 1970; "
                "if they are a spreadsheet's day numbers, save them as dates",
            )
        return ts

    def _explain(self, line: int, cell: bytes, damage: Damaged) -> None:
        if damage.reason == BAD_TIME and _headings(cell, cells.TAB) == [self._time_heading]:
            self._ledger.ignore(HEADER)  # of a second file, joined to the first
        else:
            self._ledger.reject(line, damage.reason, damage.value)


class _Rows:
    """The lines of one block, cut into cells, and which of them are still good."""

    def __init__(
        self, block: bytes, first_line: int, separator: int, roles: NDArray[np.int64], ledger: Ledger
    ) -> None:
        self._buffer = bytearray(block)
        self.text = np.frombuffer(self._buffer, np.uint8)
        count = np.count_nonzero(self.text == cells.LF)
        self.spans, self.widths = np.zeros((len(HEADINGS), count, 2), np.int64), np.zeros(count, np.int64)
        cells.split(self.text, separator, roles, QNAME, self.spans, self.widths)
        self.good = self.widths > 0
        self.first_line, self._ledger = first_line, ledger
        self._numbered: dict[int, tuple[NDArray[np.int64], list[bytes]]] = {}
        ledger.tally.records += int(np.count_nonzero(self.good))
        if (overlong := block.find(OVERLONG)) >= 0:
            self.reject(np.arange(count) == block.count(b"\n", 0, overlong), TOO_LONG)

    def cell(self, role: int, row: int) -> bytes:
        return bytes(self._buffer[self.spans[role, row, 0] : self.spans[role, row, 1]])

    def reject(self, bad: NDArray[np.bool_], reason: str, role: int | None = None) -> None:
        if len(rows := np.flatnonzero(bad & self.good)):
            value = b"" if role is None else self.cell(role, rows[0])
            self._ledger.reject(self.first_line + int(rows[0]), reason, value, len(rows))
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
        codes, distinct = self._distinct(role)
        found = [meaning(cell) for cell in distinct]
        if len(unknown := np.flatnonzero(np.array([value is None for value in found])[codes] & self.good)):
            row = int(unknown[0])
            self._ledger.warn(
                complaint, f"line {self.first_line + row}: {quote(self.cell(role, row))} {complaint}"
            )
        return np.array([default if value is None else value for value in found], np.int64)[codes]

    def _distinct(self, role: int) -> tuple[NDArray[np.int64], list[bytes]]:
        """Each row's code, and each code's cell: Python then reads a value once however often it occurs."""
        if role not in self._numbered:
            count = len(self.good)
            slots = np.full(2 << count.bit_length(), -1, np.int64)
            codes, firsts = np.empty(count, np.int64), np.empty(count, np.int64)
            found = cells.number_cells(self.text, self.spans[role], slots, codes, firsts)
            spans = self.spans[role, firsts[:found]].tolist()
            self._numbered[role] = codes, [bytes(self._buffer[start:stop]) for start, stop in spans]
        return self._numbered[role]
