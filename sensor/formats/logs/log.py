"""The lines of a server's or sensor's log, into batches."""

import numpy as np

from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import STRAY, UNLABELLED, Batch
from exfilwatch.sensor.formats.logs import bind, dnsmasq, name_text, suricata, unbound, values, windows, zeek
from exfilwatch.sensor.formats.logs.lines import OVERLONG, TOO_LONG
from exfilwatch.sensor.formats.logs.record import LogFormat, Record
from exfilwatch.sensor.formats.logs.skips import BAD_NAME, NO_CLIENT, NOT_A_QUERY, Damaged, Ignored, Ledger
from exfilwatch.sensor.formats.logs.times import AmbiguousDate, TimeReader

WITHHELD = "name withheld by the log as unprintable"
WITHHELD_SIZE = 100  # bytes: a guess at the query, since the log gives no size
MAX_MARK = 1024  # how far into a line a format's mark is sought

Row = tuple[int, float, Record]  # with its line number and time


class Log:
    """The format is settled by the first query, since syslog mixes the lines of many programs."""

    def __init__(self, ledger: Ledger, times: TimeReader) -> None:
        self.zeek = zeek.Tsv()
        self.formats = (
            self.zeek.format,
            zeek.JSON_FORMAT,
            suricata.FORMAT,
            windows.FORMAT,
            dnsmasq.FORMAT,
            unbound.FORMAT,
            bind.FORMAT,
        )
        self.format: LogFormat | None = None
        self.settled = False
        self._ledger, self._times = ledger, times

    def recognise(self, line: bytes) -> bool:
        """Take up the format whose mark comes first in the line: a name further on may imitate another."""
        marks = [
            (found.start(), form) for form in self.formats if (found := form.mark.search(line, 0, MAX_MARK))
        ]
        if marks:
            self.format = min(marks, key=lambda mark: mark[0])[1]
        return bool(marks)

    def parse(self, block: bytes, first_line: int) -> Batch:
        rows: list[Row] = []
        for number, raw in enumerate(block.split(b"\n"), first_line):
            if not (line := raw.rstrip(b"\r ")):
                continue
            self._ledger.tally.records += 1
            try:
                record = self._read(line)
                rows.append((number, self._times.read(record.time), record))
            except Ignored as ignored:
                self._ledger.ignore(ignored.args[0])
            except Damaged as damage:
                self._ledger.reject(number, damage.reason, damage.value)
            except AmbiguousDate as error:
                raise self._ledger.error(f"line {number}: {error}") from None
        return self._batch(rows)

    def _read(self, line: bytes) -> Record:
        if line == OVERLONG:
            raise Damaged(TOO_LONG)
        if not self.settled:
            self.recognise(line)
        if self.format is None:
            raise Ignored(NOT_A_QUERY)
        record = self.format.read(line)
        self.settled = True
        if record.client in values.MISSING:
            raise Damaged(NO_CLIENT)
        return record

    def _batch(self, rows: list[Row]) -> Batch:
        aliases: dict[int, str] = {}
        texts = {record.client for _, _, record in rows} | {record.server for _, _, record in rows}
        known = {text: values.host(text, aliases) for text in texts}
        strays = [
            (ts, known[row.client], hosts.UNKNOWN, WITHHELD_SIZE) for _, ts, row in rows if row.name is None
        ]
        self._ledger.ignore(WITHHELD, len(strays))
        rows = [row for row in rows if row[2].name is not None]
        records = [record for _, _, record in rows]
        names, offsets, valid = name_text.list_to_wire([record.name or b"" for record in records])
        for row in np.flatnonzero(~valid).tolist():
            self._ledger.reject(rows[row][0], BAD_NAME, records[row].name or b"")
        batch = Batch(
            ts=np.array([ts for _, ts, _ in rows], np.float64),
            client=np.array([known[record.client] for record in records], np.uint64).reshape(-1, 2),
            server=np.array([known[record.server] for record in records], np.uint64).reshape(-1, 2),
            qtype=np.array([values.qtype(record.qtype) or 0 for record in records], np.uint16),
            label=np.full(len(rows), UNLABELLED, np.int8),
            names=names,
            offsets=offsets,
            aliases=aliases,
        )
        return (batch if valid.all() else batch.take(valid)).with_strays(np.array(strays, STRAY))
