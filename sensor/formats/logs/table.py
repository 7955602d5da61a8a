"""Tables: a header, then one record a line.

The rules differ from a CSV library's, because attackers write the names and many exporters don't quote
them. A quote with no partner on its line is an ordinary byte, where a library would read the rows after
it as part of the cell. Rows may also be short, padded with spaces, or not UTF-8.
"""

import codecs
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from exfilwatch.sensor.formats.logs.catalog.schemas import PLAIN
from exfilwatch.sensor.formats.logs.cells.columns import Cells, first_given, places_of
from exfilwatch.sensor.formats.logs.cells.rows import LINE, Rows
from exfilwatch.sensor.formats.logs.documents import SAVED_ENCODING
from exfilwatch.sensor.formats.logs.log_format import REQUIRED, LogFormat
from exfilwatch.sensor.formats.logs.reader import Reader
from exfilwatch.sensor.formats.logs.skips import HEADER, SourceReport
from exfilwatch.sensor.formats.logs.text_reader import groups_of
from exfilwatch.sensor.formats.logs.times.spellings import TimeReader

SEPARATORS = b"\t,;|"
MAX_HEADER = 1 << 16  # bytes
TOO_WIDE = "more cells than the header"
ANY_MORE = b"..."  # as the last heading: a row may have more cells than the header
ZEEK_FIELDS = b"#fields"

_PADDING = b" \t\r"
_QUOTED = re.compile(rb'[ \t\r]*"((?:[^"]++|"")*+)"[ \t\r]*')
_PUNCTUATION = re.compile(rb"[^a-z0-9\x80-\xff]")


def _cell_pattern(separator: int, fence: bytes = b"") -> bytes:
    """A quote reaches past no `fence` byte."""
    padding = rb"[%s]*+" % _PADDING.replace(bytes([separator]), b"")
    quoted = rb'%s"(?:[^"%s]++|"")*+"%s(?=\%c|\Z)' % (padding, fence, padding, separator)
    return rb"(?>%s|[^\%c]*+)" % (quoted, separator)


_CELL = {one: re.compile(rb"(?:^|\%c)(%s)" % (one, _cell_pattern(one))) for one in SEPARATORS}


def _content(cell: bytes) -> bytes:
    """Without quotes and padding. An escaped space belongs to the name."""
    if quoted := _QUOTED.fullmatch(cell):
        cell = quoted[1].replace(b'""', b'"')
    content = cell.strip(_PADDING)
    if content.endswith(b"\\") and cell.lstrip(_PADDING).startswith(b" ", len(content)):
        return content + b" "
    return content


def _contents(cells: Cells) -> Cells:
    """The same for a column. Python reads only the cells that have a quote inside, or an escaped space."""
    padded = cells.trimmed(_PADDING)
    inner = padded.trimmed(b'"')
    quotes = np.abs(inner.spans - padded.spans)  # at each end
    is_plain = (quotes[:, 0] == quotes[:, 1]) & (quotes[:, 0] <= 1) | padded.among(b'""')
    is_odd = ~is_plain | inner.containing(b'"') | cells.containing(b"\\ ")
    return inner.trimmed(_PADDING).replaced(is_odd, Cells.from_list(list(map(_content, cells.take(is_odd)))))


class _Separated:
    """Lines that have no quotes, cut at each separator."""

    def __init__(self, lines: Cells, separator: int) -> None:
        self._lines = lines
        self._separators = np.append(places_of(separator, lines.data), len(lines.text))
        self._firsts = np.searchsorted(self._separators, lines.starts)
        self.widths = np.searchsorted(self._separators, lines.stops) - self._firsts + 1

    def column(self, place: int, to_the_end: bool = False) -> Cells:
        """A line that is too short has an empty cell."""
        lines = self._lines
        starts = self._separators.take(self._firsts + place - 1, mode="clip") + 1 if place else lines.starts
        stops = lines.stops if to_the_end else self._separators.take(self._firsts + place, mode="clip")
        return Cells.between(lines.data, np.minimum(starts, lines.stops), np.minimum(stops, lines.stops))


def _plain(heading: bytes) -> bytes:
    return _PUNCTUATION.sub(b"", heading.lower())


def _places(form: LogFormat, headings: list[bytes]) -> dict[str, list[int]]:
    """By role, its columns, best first. Case, spaces and punctuation in a heading don't matter."""
    places = {}
    for role in form.fields:
        names = dict.fromkeys(_plain(name.encode()) for name in form.names(role))
        if found := [headings.index(name) for name in names if name in headings]:
            places[role] = found[:1] if role in ("ts", "qname") else found
    return places


class Header:
    """A line, read with the separator and as the format that find the most columns in it."""

    def __init__(self, line: bytes, formats: Iterable[LogFormat] = (PLAIN,)) -> None:
        self.line = line
        cells = {separator: _CELL[separator].findall(line[:MAX_HEADER]) for separator in SEPARATORS}
        plain = {separator: list(map(_plain, found)) for separator, found in cells.items()}
        separators = [one for one in SEPARATORS if len(cells[one]) > 1] or [SEPARATORS[0]]
        readings = [(form, one, _places(form, plain[one])) for form in formats for one in separators]
        self.format, self.separator, self.places = max(readings, key=lambda reading: _merit(reading[2]))
        self.cells = list(map(_content, cells[self.separator]))
        self.headings = plain[self.separator]
        self.missing = [role for role in REQUIRED if role not in self.places]


def _merit(places: Mapping[str, list[int]]) -> tuple[int, int]:
    return sum(role in places for role in REQUIRED), len(places)


class Table(Reader):
    """Reads the lines under one header."""

    def __init__(self, header: Header, report: SourceReport, times: TimeReader) -> None:
        super().__init__(header.format, report, times)
        self.separator = header.separator
        self.width = len(header.headings)
        self._header = header
        self._is_open = header.cells[-1] == ANY_MORE
        self._wanted = sorted({place for places in header.places.values() for place in places})
        self._row = self._row_pattern()
        for place, *_ in header.places.values():
            if header.headings.count(header.headings[place]) > 1:
                name = header.headings[place].decode(errors="replace")
                raise report.error(f"two columns are named {name}: rename one")

    def save(self) -> dict[str, Any]:
        return {"table": self._header.line.decode(SAVED_ENCODING)}

    def _row_pattern(self) -> re.Pattern[bytes]:
        """Has a group for each wanted cell, and one for what follows the last column."""
        cell = _cell_pattern(self.separator)
        # TSV is mostly written without quoting, so a quote in a name must not reach the next cell.
        name = _cell_pattern(self.separator, fence=b"\t")
        after = rb"(?:\%c|\Z)" % self.separator
        parts = []
        done = 0
        for place in self._wanted:
            parts.append(rb"(?:%s%s){%d}" % (cell, after, place - done))
            parts.append(rb"(%s)%s" % (name if place in self._header.places["qname"] else cell, after))
            done = place + 1
        parts.append(rb"(?:%s%s){%d}(.*)" % (cell, after, self.width - done))
        return re.compile(b"".join(parts), re.DOTALL)

    def _rows(self, lines: Cells, first_line: int) -> Rows:
        blank = _PADDING + bytes([self.separator]) + b'"'
        rows = Rows.from_lines(lines, first_line, blank, self._report)
        lines = rows.good_lines()
        if b'"' in lines.data:
            *found, beyond = groups_of(lines, self._row, b"")
        else:
            separated = _Separated(lines, self.separator)
            found = list(map(separated.column, self._wanted))
            beyond = separated.column(self.width, to_the_end=True)
        by_place = dict(zip(self._wanted, map(_contents, found), strict=True))
        columns = {
            role: first_given([by_place[place] for place in places])
            for role, places in self._header.places.items()
        }
        rows = Rows(columns, rows.numbers, self._report)
        if not self._is_open:
            rows.reject(~beyond.trimmed(blank).is_empty(), TOO_WIDE)
        self._ignore_headers(rows)
        return rows

    def _ignore_headers(self, rows: Rows) -> None:
        """Those of further files, joined to the first."""
        heading = self._header.headings[self._header.places["ts"][0]]
        is_word = ~rows["ts"].starting_with(b"0123456789")
        plain = rows["ts"].converted(is_word, lambda cell: _plain(cell.removeprefix(codecs.BOM_UTF8)))
        rows.ignore(plain.among(heading), HEADER)


class ZeekTable(Reader):
    """Zeek's TSV, which has no quoting, under one #fields line."""

    def __init__(self, header: bytes, form: LogFormat, report: SourceReport, times: TimeReader) -> None:
        super().__init__(form, report, times)
        self._header = header
        self._separator = header[len(ZEEK_FIELDS) : len(ZEEK_FIELDS) + 1]
        self._headings = [_plain(heading) for heading in header.split(self._separator)[1:]]
        self._places = _places(form, self._headings)
        self.is_dns = "qname" in self._places

    def save(self) -> dict[str, Any]:
        return {"zeek": self._header.decode(SAVED_ENCODING)}

    def _rows(self, lines: Cells, first_line: int) -> Rows:
        if b"\r" in lines.data:
            lines = Cells.from_lines(lines.data.replace(b"\r\n", b"\n"))
        rows = Rows.from_lines(lines, first_line, b"\r ", self._report)
        rows.ignore(rows[LINE].starting_with(b"#"), HEADER)
        if not self.is_dns:
            rows.reject(rows.good, "no #fields line with a field named query, as dns.log has")
        separated = _Separated(rows[LINE], self._separator[0])
        rows.reject(separated.widths != len(self._headings), "not as many fields as #fields names")
        for role, places in self._places.items():
            cells = first_given(list(map(separated.column, places)))
            assert cells is not None
            rows.columns[role] = cells.converted(cells.among(b"(empty)"), lambda _: b"")
        rows.keep_good(*self._places)
        return rows
