"""Tables: a header, then one record a line.

The rules differ from a CSV library's, because attackers write the names and many exporters don't quote
them. A quote with no partner on its line is an ordinary byte, where a library would read the rows after
it as part of the cell. Rows may also be short, padded with spaces, or not UTF-8.
"""

import codecs
import re
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

import numpy as np

from exfilwatch.sensor.formats.logs.catalog.schemas import PLAIN
from exfilwatch.sensor.formats.logs.columns import UNSET, Cells, Mask, first_given
from exfilwatch.sensor.formats.logs.documents import SAVED_ENCODING
from exfilwatch.sensor.formats.logs.log_format import REQUIRED, LogFormat
from exfilwatch.sensor.formats.logs.reader import Reader
from exfilwatch.sensor.formats.logs.rows import Lines, Rows
from exfilwatch.sensor.formats.logs.skips import HEADER, SourceReport
from exfilwatch.sensor.formats.logs.times import TimeReader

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
    joined = b"\n".join(cells)
    if b'"' in joined:
        inner = joined[1:-1].replace(b'"\n"', b"\n")
        is_simple = len(inner) == len(joined) - 2 * len(cells) and joined[0] == joined[-1] == ord('"')
        if not is_simple or b'"' in inner:
            return list(map(_content, cells))
        joined = inner
        cells = inner.split(b"\n")
    if not any(byte in joined for byte in _PADDING):
        return cells
    if b"\\ " in joined:
        return list(map(_content, cells))
    return list(map(bytes.strip, cells, repeat(_PADDING)))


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

    def _rows(self, block: bytes, first_line: int) -> Rows:
        separator = bytes([self.separator])
        blank = _PADDING + separator + b'"'
        lines = Lines(block.split(b"\n")[:-1], first_line, blank, self._report)
        if not lines.text:
            return Rows({}, lines.numbers, self._report)
        beyond: Cells = ()
        if b'"' not in block and _has_width(lines.text, separator, self.width).all():
            cells = separator.join(lines.text).split(separator)
            found: list[Cells] = [cells[place :: self.width] for place in self._wanted]
        else:
            matches = filter(None, map(self._row.match, lines.text))
            found = list(zip(*map(re.Match.groups, matches), strict=True))
            beyond = found.pop()
        by_place = dict(zip(self._wanted, map(_contents, found), strict=True))
        columns = {
            role: first_given(by_place[place] for place in places)
            for role, places in self._header.places.items()
        }
        rows = Rows(columns, lines.numbers, self._report)
        if any(beyond) and not self._is_open:
            rows.reject(np.array([bool(rest.strip(blank)) for rest in beyond]), TOO_WIDE)
        self._ignore_headers(rows)
        return rows

    def _ignore_headers(self, rows: Rows) -> None:
        """Those of further files, joined to the first."""
        if max(rows["ts"])[:1] > b"9":  # some time starts with no digit
            heading = self._header.headings[self._header.places["ts"][0]]
            cells = (_plain(cell.removeprefix(codecs.BOM_UTF8)) for cell in rows["ts"])
            rows.ignore(np.array([cell == heading for cell in cells]), HEADER)


def _has_width(lines: list[bytes], separator: bytes, width: int) -> Mask:
    separators = np.fromiter(map(bytes.count, lines, repeat(separator)), np.int64, len(lines))
    return np.asarray(separators == width - 1)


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

    def _rows(self, block: bytes, first_line: int) -> Rows:
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n")
        lines = Lines(block.split(b"\n")[:-1], first_line, b"\r ", self._report)
        if b"#" in block:
            lines.ignore(np.array([line.startswith(b"#") for line in lines.text], bool), HEADER)
        if not self.is_dns:
            reason = "no #fields line with a field named query, as dns.log has"
            lines.reject(np.ones(len(lines.text), bool), reason)
        width = len(self._headings)
        lines.reject(~_has_width(lines.text, self._separator, width), "not as many fields as #fields names")
        if not lines.text:
            return Rows({}, lines.numbers, self._report)
        cells = self._separator.join(lines.text).split(self._separator)
        columns = {
            role: first_given(cells[place::width] for place in places)
            for role, places in self._places.items()
        }
        rows = Rows(columns, lines.numbers, self._report)
        for role, empty in (("qname", b""), ("answers", UNSET)):
            if b"(empty)" in rows[role]:
                rows.columns[role] = [empty if cell == b"(empty)" else cell for cell in rows[role]]
        return rows
