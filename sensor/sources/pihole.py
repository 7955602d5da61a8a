"""Pi-hole's database of queries, pihole-FTL.db. It is only ever read, so Pi-hole may be running."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.cells.columns import UNSET, Cells
from exfilwatch.sensor.formats.logs.cells.rows import Rows
from exfilwatch.sensor.formats.logs.log_format import Filter, LogFormat
from exfilwatch.sensor.formats.logs.meanings import escapes
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.order import in_time_order
from exfilwatch.sensor.formats.logs.reader import Reader
from exfilwatch.sensor.formats.logs.skips import NoDnsLog, SourceReport
from exfilwatch.sensor.formats.logs.times.spellings import TimeReader
from exfilwatch.sensor.tally import Tally

ROWS = 10_000  # in one transaction, which is short so that Pi-hole never waits long
MAX_CELL = 1024  # bytes that are read of a value
BUSY_SECONDS = 5.0  # to wait while Pi-hole writes
PAUSE = 1.0  # seconds between looks for new rows

# Pi-hole's own numbers, from its documentation of the query database.
_TYPE_NAMES = b"A AAAA ANY SRV SOA PTR TXT NAPTR MX DS RRSIG DNSKEY NS OTHER SVCB HTTPS".split()
_TYPES = {b"%d" % number: name for number, name in enumerate(_TYPE_NAMES, 1)}
_OTHER_TYPES = 100  # which it adds to the number of any other type
_REPLIES = {
    **dict.fromkeys(b"1 3 4 5 6 13".split(), b"NOERROR"),
    b"2": b"NXDOMAIN",
    b"7": b"SERVFAIL",
    b"8": b"REFUSED",
    b"9": b"NOTIMP",
}
_COLUMNS = {"ts": "timestamp", "client": "client", "qname": "domain", "qtype": "type", "rcode": "reply_type"}


def _qtype(cell: bytes) -> bytes:
    if cell.isdigit() and int(cell) > _OTHER_TYPES:
        return b"%d" % (int(cell) - _OTHER_TYPES)
    return _TYPES.get(cell, UNSET)


_FORMAT = LogFormat(
    "Pi-hole database",
    filters=(Filter("qname", frozenset([b"hidden"]), True, "hidden by Pi-hole's privacy level"),),
    convert={"qtype": _qtype, "rcode": lambda cell: _REPLIES.get(cell, UNSET)},
    spelling=escapes.plain,
)


class Database:
    """A live source, whose `position` is as a Follower's. It starts at the oldest row."""

    def __init__(
        self, path: Path, position: dict[str, Any] | None = None, tally: Tally | None = None
    ) -> None:
        self.name = str(path)
        self.tally = tally or Tally()
        self.report = SourceReport(self.name, self.tally)
        self.report.unit = "row"
        self.position = {"id": (position or {}).get("id", 0)}
        self._uri = f"{path.absolute().as_uri()}?mode=ro"
        self._reader = Reader(_FORMAT, self.report, TimeReader(TextOptions()))
        self._next_look = 0.0

    def poll(self, timeout: float) -> Batch | None:
        time.sleep(min(max(self._next_look - time.monotonic(), 0), timeout))
        if time.monotonic() < self._next_look:
            return None
        try:
            batch = self.fetch()
            self.tally.problem = ""
        except InputError as error:
            batch = None
            self.tally.problem = str(error)
        self.report.warn_of_damage()
        if batch is None:
            self._next_look = time.monotonic() + PAUSE
            return None
        self.tally.queries += len(batch)
        return batch.in_time_order()

    def close(self) -> None:
        """The database is open only during a fetch."""

    def fetch(self) -> Batch | None:
        """The next rows, or None if there are none. Raises InputError."""
        try:
            with closing(sqlite3.connect(self._uri, BUSY_SECONDS, uri=True)) as connection:
                roles, found = self._select(connection)
        except sqlite3.Error as error:
            raise self.report.error(f"can't read the database: {error}") from None
        if not found:
            return None
        numbers, *columns = zip(*found, strict=True)
        self.position = {"id": numbers[-1]}
        self.tally.records += len(numbers)
        rows = Rows(
            dict(zip(roles, map(Cells.from_list, columns), strict=True)), np.array(numbers), self.report
        )
        return self._reader.convert(rows)

    def _select(self, connection: sqlite3.Connection) -> tuple[list[str], list[Any]]:
        present = {row[1] for row in connection.execute("PRAGMA table_info(queries)")}
        if not present >= {"id", "timestamp", "client", "domain"}:
            raise NoDnsLog(f"{self.name}: an SQLite database, but not Pi-hole's pihole-FTL.db")
        [newest] = connection.execute("SELECT id FROM queries ORDER BY id DESC LIMIT 1").fetchone() or [0]
        if newest < self.position["id"]:  # the database was made anew
            self.position = {"id": 0}
        roles = [role for role, column in _COLUMNS.items() if column in present]
        cells = (f"ifnull(substr(CAST({_COLUMNS[role]} AS BLOB), 1, {MAX_CELL}), x'')" for role in roles)
        query = f"SELECT id, {', '.join(cells)} FROM queries WHERE id > ? ORDER BY id LIMIT {ROWS}"
        return roles, connection.execute(query, [self.position["id"]]).fetchall()


def read(path: Path, tally: Tally) -> Iterator[Batch]:
    """Every query of the database, in time order."""
    database = Database(path, tally=tally)
    yield from in_time_order(iter(database.fetch, None), database.report)
    database.report.warn_of_damage()
