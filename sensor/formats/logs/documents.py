"""Bytes in, one record a line out, whether the file has lines, a JSON document or Windows events in XML."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from exfilwatch.sensor.formats.logs.lines import MAX_LINE, OVERLONG, LineCutter

SAVED_ENCODING = "latin-1"  # carries any bytes through text, such as the JSON of a saved position
MAX_DAMAGED = 1000  # objects in one step. Each costs the JSON library a pass over the step
HEAD = 64  # bytes of a first line that show the kind of file

# The start of an object whose list holds the records, as Azure, AWS and Splunk write it.
_LIST = r'\{\s*"(?:[Rr]ecords|events|logEvents|results|value)"\s*:\s*\['
_LIST_START = re.compile(_LIST)
_JSON_START = re.compile(rb"\s*(?:\[\s*\{|\{[ \r]*\n|%s)" % _LIST.encode())
_XML_START = re.compile(rb"\s*<(?:\?xml|!--|!DOCTYPE|Events?\b)")
_UNDECIDED = re.compile(rb"\s*(?:\[\s*)?|\s*[^\n]{1,%d}" % HEAD)
_EVENT_START = re.compile(rb"<Event[\s>]")
_EVENT_END = b"</Event>"
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)
_TOO_DEEP = 512  # bytes to pass over where nesting is past Python's limit, which takes more than these


class TooDamaged(Exception):
    """A JSON document has more than MAX_DAMAGED damaged objects close together."""


class RecordCutter:
    """Holds at most about MAX_LINE bytes of an unfinished record."""

    def __init__(self) -> None:
        self.kind = ""  # lines, json or xml, once that is known
        self._lines = LineCutter()
        self._held = b""

    @property
    def pending(self) -> int:
        return len(self._held) + self._lines.pending

    def save(self) -> dict[str, Any]:
        return {"kind": self.kind, "held": (self._held + self._lines.held()).decode(SAVED_ENCODING)}

    def restore(self, saved: dict[str, Any]) -> None:
        self.kind = saved["kind"]
        self._held = saved["held"].encode(SAVED_ENCODING)
        if self.kind == "lines":
            self._lines.cut(self._held)
            self._held = b""

    def cut(self, chunk: bytes, last: bool = False) -> bytes:
        """The records that `chunk` completes. Each ends in a line feed."""
        data = self._held + chunk
        self._held = b""
        if not self.kind:
            start = data.removeprefix(codecs.BOM_UTF8)
            if not last and len(data) <= MAX_LINE and _UNDECIDED.fullmatch(start):
                self._held = data
                return b""
            data = start
            self.kind = _kind_of(data)
        if self.kind == "lines":
            return self._lines.cut(data) + (self._lines.finish() if last else b"")
        return b"".join(record + b"\n" for record in self._records(data, last))

    def _records(self, data: bytes, last: bool) -> Iterator[bytes]:
        """A document is read in steps, since damage costs a pass over all that is read at once."""
        cut = _objects if self.kind == "json" else _events
        for start in range(0, len(data), MAX_LINE):
            stop = start + MAX_LINE
            records, self._held = cut(self._held + data[start:stop], last and stop >= len(data))
            yield from records


def _kind_of(start: bytes) -> str:
    if _JSON_START.match(start):
        return "json"
    return "xml" if _XML_START.match(start) else "lines"


def _objects(data: bytes, last: bool) -> tuple[list[bytes], bytes]:
    """The outermost objects, and the bytes that must wait. Of a damaged object, the part up to the damage."""
    text = data.decode(SAVED_ENCODING)
    records: list[bytes] = []
    damaged = 0
    at = 0
    while (start := text.find("{", at)) >= 0:
        if wrapper := _LIST_START.match(text, start):
            at = wrapper.end()
            continue
        try:
            _, at = _DECODER.raw_decode(text, start)
        except RecursionError:
            at = start + _TOO_DEEP
        except json.JSONDecodeError as error:
            may_go_on = text.find("\n", error.pos) < 0  # no token of JSON spans lines
            if may_go_on and not last and len(text) - start <= MAX_LINE:
                return records, data[start:]
            damaged += 1
            if damaged > MAX_DAMAGED:
                raise TooDamaged from None
            at = error.pos
        records.append(data[start:at].replace(b"\n", b" ") if at - start <= MAX_LINE else OVERLONG)
    return records, b""


def _events(data: bytes, last: bool) -> tuple[list[bytes], bytes]:
    """The Event elements as JSON, and the bytes that must wait."""
    starts = [found.start() for found in _EVENT_START.finditer(data)]
    records = []
    rest = data[-len(_EVENT_END) :]  # which may be the first half of a start
    for start, stop in zip(starts, [*starts[1:], len(data)], strict=False):
        event, end, _ = data[start:stop].partition(_EVENT_END)
        if len(event) > MAX_LINE:
            records.append(OVERLONG)
        elif end or last or stop < len(data):
            records.append(event_to_json(event + end))
        else:
            rest = event
    return records, b"" if last else rest


def event_to_json(event: bytes) -> bytes:
    """A Windows event's fields, by the names that NXLog gives them. Bad XML stays as it is, on one line.

    An event is parsed without the document around it. So no entity can be declared, and none is expanded.
    """
    try:
        root = ElementTree.fromstring(event.decode(errors="replace"))
    except (ElementTree.ParseError, ValueError):
        return event.replace(b"\n", b" ")
    fields: dict[str, str | None] = {}
    for element in root.iter():
        tag = element.tag.rpartition("}")[2]
        if tag == "Data":
            fields[element.get("Name", "")] = element.text
        elif tag in ("EventID", "Computer"):
            fields[tag] = element.text
        elif tag == "Provider":
            fields["SourceName"] = element.get("Name")
        elif tag == "TimeCreated":
            fields["EventTime"] = element.get("SystemTime")
    return json.dumps(fields, ensure_ascii=False).encode()
