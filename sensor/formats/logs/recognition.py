"""Which format a source is in. A line that holds a query settles that, or a table's header."""

import re
from dataclasses import replace
from typing import Any

from exfilwatch.sensor.formats.logs import catalog, table
from exfilwatch.sensor.formats.logs.catalog import cloud, schemas, sensors
from exfilwatch.sensor.formats.logs.documents import SAVED_ENCODING
from exfilwatch.sensor.formats.logs.json.reader import Envelope, JsonReader, Sample
from exfilwatch.sensor.formats.logs.log_format import REQUIRED, LogFormat
from exfilwatch.sensor.formats.logs.reader import Reader
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.formats.logs.text_reader import PADDING, TextReader
from exfilwatch.sensor.formats.logs.times.spellings import TimeReader

UNKNOWN = "not a capture, dnstap, a known DNS log, or a table with the columns ts, client and qname"
MAX_MARK = 1024  # bytes of a line in which a format's mark is sought
MAX_LISTED = 40  # fields that a refusal lists
MAX_FIELD = 60  # characters of each

# Every format's record of a query has one of these, which spares most other lines a closer look.
_QUERY_WORDS = (b"query", b"qname", b"question", b"rrname", b"domain", b'"qh"', b" in ", b"packet")
_CLOCK = re.compile(rb"\d\d:\d\d:\d\d")  # which a line of a log has, and a header doesn't


class Recogniser:
    def __init__(self, report: SourceReport, times: TimeReader, fields: dict[str, str]) -> None:
        """`fields` are the user's own names, by role."""
        self.suspect: LogFormat | None = None  # the format of lines that held no query
        self.envelope: Envelope | None = None
        self.why_unknown = UNKNOWN
        self._report = report
        self._times = times
        own = (
            [replace(schemas.PLAIN, title="log", fields={**schemas.PLAIN.fields, **fields})] if fields else []
        )
        self._own = own
        self._json = [*own, *catalog.STRUCTURED]
        self._words = (*_QUERY_WORDS, *(name.rpartition(".")[2].lower().encode() for name in fields.values()))
        self._fewest_missing = len(REQUIRED) + 1

    def header(self, line: bytes, number: int) -> Reader | None:
        """The reader of the rows below the line, if that is the header of a table."""
        if line.lstrip().startswith((b"#fields", b"#separator", b"{")) or _CLOCK.search(line, 0, MAX_MARK):
            return None
        header = table.Header(line, self._own or [schemas.PLAIN])
        if not self._own or header.missing:
            builtin = (
                table.Header(line, [schemas.PLAIN, *catalog.STRUCTURED]) if self._has_word(line) else header
            )
            header = header if builtin.missing else builtin
        if not header.missing:
            return table.Table(header, self._report, self._times)
        if (
            len(header.cells) >= len(REQUIRED)
            and line.decode(errors="replace").replace("\t", "").isprintable()
        ):
            found = [cell.decode(errors="replace") for cell in header.cells]
            self._explain(f"line {number}: the table has no column", header.format, header.missing, found)
        return None

    def record(self, line: bytes, number: int) -> Reader | None:
        """The reader of this line and those after it, if the line settles the format."""
        if line.startswith(table.ZEEK_FIELDS) and len(line) > len(table.ZEEK_FIELDS):
            return self.zeek_table(line)
        if cloud.UMBRELLA_ROW.match(line):
            return table.Table(
                table.Header(cloud.UMBRELLA_HEADER, [cloud.UMBRELLA]), self._report, self._times
            )
        brace = line.find(b"{", 0, MAX_MARK)
        # The mark that comes first counts: a name further on may imitate another format.
        form = _marked(line, catalog.TEXT, MAX_MARK if brace < 0 else brace)
        if form:
            self.suspect = form
            is_record = form.pattern and form.pattern.match(line.strip(PADDING))
            return TextReader(form, self._report, self._times) if is_record else None
        if brace < 0 or (self.suspect and not self._has_word(line)):
            return None
        return self._json_record(line, number)

    def zeek_table(self, header: bytes) -> Reader:
        return table.ZeekTable(header, sensors.ZEEK_TSV, self._report, self._times)

    def restore(self, saved: dict[str, Any]) -> Reader | None:
        """The reader that was saved. If its format is gone, the next lines are looked at anew."""
        formats = {form.title: form for form in (*self._json, *catalog.TEXT, cloud.UMBRELLA)}
        form = formats.get(saved["log"])
        self.suspect = None if saved["settled"] else form
        if saved.get("envelope") is not None:
            self.envelope = Envelope(tuple(saved["envelope"]))
        if saved.get("table"):
            header = table.Header(saved["table"].encode(SAVED_ENCODING), [form or schemas.PLAIN])
            return None if header.missing else table.Table(header, self._report, self._times)
        if saved.get("zeek"):
            return self.zeek_table(saved["zeek"].encode(SAVED_ENCODING))
        if form is None or not saved["settled"]:
            return None
        if form.pattern:
            return TextReader(form, self._report, self._times)
        return JsonReader(form, tuple(saved.get("wrapper", ())), self._report, self._times)

    def _has_word(self, line: bytes) -> bool:
        lowered = line.lower()
        return any(word in lowered for word in self._words)

    def _json_record(self, line: bytes, number: int) -> Reader | None:
        try:
            sample = Sample(line)
        except ValueError:
            return None
        if found := sample.find(self._json):
            return JsonReader(*found, self._report, self._times)
        self.suspect = _marked(line, catalog.STRUCTURED, MAX_MARK) or self.suspect
        names = sample.names[()]
        plain = self._own[0] if self._own else schemas.PLAIN
        missing = [role for role in REQUIRED if not any(name in names for name in plain.names(role))]
        self._explain(f"{self._report.unit} {number}: the JSON has no field", plain, missing, list(names))
        wrapper = sample.envelope()
        return None if wrapper is None or self.envelope else self._enveloped(line, number, Envelope(wrapper))

    def _enveloped(self, line: bytes, number: int, envelope: Envelope) -> Reader | None:
        self.envelope = envelope  # also keeps an envelope inside this one shut
        reader = self.record(envelope.unwrap(line + b"\n")[:-1], number)
        if reader is None:
            self.envelope = None
        return reader

    def _explain(self, lack: str, form: LogFormat, missing: list[str], found: list[str]) -> None:
        """Keep the refusal that fits the line which came closest."""
        if not missing or len(missing) >= self._fewest_missing:
            return
        self._fewest_missing = len(missing)
        listed = ", ".join(ascii(name[:MAX_FIELD])[1:-1] for name in found[:MAX_LISTED])
        if len(found) > MAX_LISTED:
            listed += ", ..."
        wanted = " and none named ".join(_choices(form, role) for role in missing)
        flags = " ".join(f"--field {role}=NAME" for role in missing)
        self.why_unknown = f"{lack} named {wanted}. It has: {listed}. Say which to use with {flags}"
        if len(missing) == len(REQUIRED):
            self.why_unknown = f"{UNKNOWN}; {self.why_unknown}"


def _choices(form: LogFormat, role: str) -> str:
    first, *others = form.names(role)
    return f"{first} (or {', '.join(others)})" if others else first


def _marked(line: bytes, formats: tuple[LogFormat, ...], limit: int) -> LogFormat | None:
    """The format whose mark comes first."""
    found = None
    for form in formats:
        mark = form.mark and form.mark.search(line, 0, MAX_MARK)
        if mark and mark.start() < limit:
            limit = mark.start()
            found = form
    return found
