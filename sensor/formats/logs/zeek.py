"""Zeek's dns.log, as TSV and as JSON. Fields are found by name."""

import re
from collections.abc import Callable

from exfilwatch.sensor.formats.logs import escapes
from exfilwatch.sensor.formats.logs.record import (
    DNS_PORT,
    LogFormat,
    Record,
    json_object,
    json_text,
)
from exfilwatch.sensor.formats.logs.skips import (
    HEADER,
    NO_NAME,
    NOT_A_QUERY,
    OTHER_PORT,
    RESPONSE,
    Damaged,
    Ignored,
)

FIELDS = b"#fields"
UNSET = b"-"
EMPTY = b"(empty)"
HINT = "give Zeek's dns.log, from a sensor that sees queries to port 53"

_JSON_MARK = re.compile(rb'[{,] ?"(?:id[._])?orig_h" ?:')
_TSV_MARK = re.compile(rb"^#(?:separator |fields\W)")


def _record(field: Callable[[str], bytes | None]) -> Record:
    if field("id_resp_p") not in (DNS_PORT, None):  # NetBIOS, mDNS and LLMNR share the log
        raise Ignored(OTHER_PORT)
    name = field("query")
    if name is None:
        raise Ignored(NO_NAME)
    # Zeek takes the name from a response too, but the type only from a query.
    qtype = field("qtype") or field("qtype_name")
    if qtype is None:
        raise Ignored(RESPONSE)
    if field("opcode") not in (b"0", None):
        raise Ignored(NOT_A_QUERY)
    return Record(
        field("ts") or b"",
        field("id_orig_h") or b"",
        escapes.hexadecimal(name),
        qtype,
        field("id_resp_h") or b"",
    )


def _read_json(line: bytes) -> Record:
    row = json_object(line)
    if isinstance(row.get("id"), dict):
        row |= {f"id_{key}": value for key, value in row["id"].items()}
    return _record(lambda key: json_text(row.get(key, row.get(key.replace("id_", "id.")))))


JSON_FORMAT = LogFormat("Zeek JSON log", _JSON_MARK, _read_json, HINT)


def tsv_format() -> LogFormat:
    """A new one for each log, since reading a line depends on the log's header."""
    reader = _TsvReader()
    return LogFormat("Zeek log", _TSV_MARK, reader.read, HINT, state=reader)


class _TsvReader:
    """Remembers the latest #fields line: a log that Zeek reopened, or two joined, has several."""

    key = "zeek"

    def __init__(self) -> None:
        self._header = b""
        self._separator = b"\t"
        self._columns: dict[str, int] = {}
        self._width = 0

    def save(self) -> bytes:
        return self._header

    def restore(self, saved: bytes) -> None:
        self._set_header(saved)

    def read(self, line: bytes) -> Record:
        if line.startswith(b"#"):
            if line.startswith(FIELDS) and len(line) > len(FIELDS):
                self._set_header(line)
            raise Ignored(HEADER)
        if "query" not in self._columns:
            raise Damaged("no #fields line with a field named query, as dns.log has")
        cells = line.split(self._separator)
        if len(cells) != self._width:
            raise Damaged("not as many fields as #fields names")

        def field(key: str) -> bytes | None:
            cell = cells[self._columns[key]] if key in self._columns else UNSET
            if cell == UNSET:
                return None
            return b"" if cell == EMPTY else cell

        return _record(field)

    def _set_header(self, line: bytes) -> None:
        self._header = line
        self._separator = line[len(FIELDS) : len(FIELDS) + 1]
        keys = [key.decode("latin-1").replace(".", "_") for key in line.split(self._separator)[1:]]
        self._columns = {key: column for column, key in enumerate(keys)}
        self._width = len(keys)
