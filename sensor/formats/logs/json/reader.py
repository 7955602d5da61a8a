"""Logs with a JSON object on each line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from exfilwatch.sensor.formats.logs import documents
from exfilwatch.sensor.formats.logs.cells.columns import Cells
from exfilwatch.sensor.formats.logs.cells.rows import LINE, Rows
from exfilwatch.sensor.formats.logs.json.fields import MAX_KEYS, Fields, Path
from exfilwatch.sensor.formats.logs.log_format import REQUIRED, LogFormat
from exfilwatch.sensor.formats.logs.reader import Reader
from exfilwatch.sensor.formats.logs.skips import BAD_JSON, SourceReport
from exfilwatch.sensor.formats.logs.times.spellings import TimeReader

MAX_WRAPPERS = 2  # objects that a shipper may have put around a record

# Where Docker, Kubernetes' shippers, Splunk, journald and the clouds put a line of another log, and its time.
_LINE = ["message", "log", "_raw", "MESSAGE", "properties.msg", "textPayload"]
_TIME = ["time", "_time", "@timestamp", "timestamp", "__REALTIME_TIMESTAMP"]


class Sample:
    """One record, looked at whole to learn its format. Raises ValueError if the line holds no object."""

    def __init__(self, line: bytes) -> None:
        try:
            record = json.loads(line[line.index(b"{") :].decode(errors="replace"), strict=False)
        except RecursionError:
            raise ValueError from None
        # By wrapper, outermost first: the dotted names of the fields inside it.
        self.names = {wrapper: dict.fromkeys(_names(inner)) for wrapper, inner in _objects(record, ())}

    def find(self, formats: Iterable[LogFormat]) -> tuple[LogFormat, Path] | None:
        """The first format whose required fields the record has, and the wrapper that they are in."""
        for wrapper, names in self.names.items():
            for form in formats:
                if all(any(name in names for name in form.names(role)) for role in REQUIRED):
                    return form, wrapper
        return None

    def envelope(self) -> Path | None:
        """The wrapper, if the record carries a line of text."""
        found = (wrapper for wrapper, names in self.names.items() if any(name in names for name in _LINE))
        return next(found, None)


def _objects(record: dict[str, Any], wrapper: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    yield wrapper, record
    for key, value in record.items():
        is_plain_key = key.isprintable() and not {'"', "\\"} & set(key)  # `Fields` finds no other
        if isinstance(value, dict) and len(wrapper) < MAX_WRAPPERS and is_plain_key:
            yield from _objects(value, (*wrapper, key))


def _names(record: dict[str, Any], prefix: str = "", depth: int = 1) -> Iterator[str]:
    for key, value in record.items():
        first = value[0] if isinstance(value, list) and value else value
        if not isinstance(first, dict):
            yield prefix + key
        elif depth < MAX_KEYS:
            yield from _names(first, f"{prefix}{key}.", depth + 1)


class JsonReader(Reader):
    def __init__(self, form: LogFormat, wrapper: Path, report: SourceReport, times: TimeReader) -> None:
        super().__init__(form, report, times)
        self._wrapper = wrapper
        names = [name for role in form.fields for name in form.names(role)]
        self._fields = Fields(wrapper, names, listed=form.names("answers"))

    def save(self) -> dict[str, Any]:
        return {"wrapper": list(self._wrapper)}

    def _rows(self, lines: Cells, first_line: int) -> Rows:
        form = self.format
        rows = Rows.from_lines(lines, first_line, b"\r ", self._report)
        if form.word:
            rows.ignore(~rows[LINE].containing(form.word, unless_after=form.aside), form.other)
        records = self._fields.read(rows.good_lines())
        rows.reject(~records.is_object, BAD_JSON, LINE)
        columns = {role: records.column(form.names(role)) for role in form.fields}
        return Rows(columns, rows.numbers[rows.good], self._report)


class Envelope:
    """Takes the lines of another log out of the JSON records in which a shipper has put them."""

    def __init__(self, wrapper: Path) -> None:
        self.wrapper = wrapper
        self._fields = Fields(wrapper, [*_LINE, *_TIME])

    def unwrap(self, block: bytes) -> bytes:
        """A line of text gets its envelope's time in front. A line that is no envelope stays as it is."""
        lines = block.split(b"\n")[:-1]
        records = self._fields.read(Cells.from_lines(block))
        places = np.flatnonzero(records.is_object).tolist()
        messages = records.column(_LINE) or Cells.unset(len(places))
        times = records.column(_TIME) or Cells.unset(len(places))
        for place, message, time in zip(places, messages, times, strict=True):
            if message.startswith(b"<Event"):
                message = documents.event_to_json(message)
            elif not message.startswith(b"{"):
                message = time + b" " + message
            lines[place] = message.replace(b"\n", b" ")
        return b"".join(line + b"\n" for line in lines)
