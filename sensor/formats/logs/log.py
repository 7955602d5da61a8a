"""The lines of a server's or sensor's log, into batches."""

from typing import Any

import numpy as np

from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import STRAY, Batch
from exfilwatch.sensor.formats.logs import bind, dnsmasq, name_text, suricata, unbound, values, windows, zeek
from exfilwatch.sensor.formats.logs.lines import OVERLONG, TOO_LONG
from exfilwatch.sensor.formats.logs.record import SAVED_ENCODING, LogFormat, Record
from exfilwatch.sensor.formats.logs.skips import (
    BAD_NAME,
    NO_CLIENT,
    NOT_A_QUERY,
    Damaged,
    Ignored,
    SourceReport,
)
from exfilwatch.sensor.formats.logs.times import AmbiguousDate, TimeReader

WITHHELD = "name withheld by the log as unprintable"
WITHHELD_SIZE = 100  # bytes: a guess at the query, since the log gives no size
MAX_MARK = 1024  # bytes of a line in which a format's mark is sought

Row = tuple[int, float, Record]  # with its line number and time


def formats() -> tuple[LogFormat, ...]:
    """Every log format. Those with state are made anew."""
    return (
        zeek.tsv_format(),
        zeek.JSON_FORMAT,
        suricata.FORMAT,
        windows.FORMAT,
        dnsmasq.FORMAT,
        unbound.FORMAT,
        bind.FORMAT,
    )


class Log:
    """The format is settled by the first query, since syslog mixes the lines of many programs."""

    def __init__(self, report: SourceReport, times: TimeReader) -> None:
        self.format: LogFormat | None = None
        self._formats = formats()
        self._states = [form.state for form in self._formats if form.state]
        self._settled = False
        self._report = report
        self._times = times

    def save(self) -> dict[str, Any]:
        """The format, and what each format has learnt, as JSON."""
        saved = {"log": self.format.title if self.format else None, "settled": self._settled}
        return saved | {state.key: state.save().decode(SAVED_ENCODING) for state in self._states}

    def restore(self, saved: dict[str, Any]) -> None:
        """A format that is newer than the saved position starts with no state."""
        self.format = next((form for form in self._formats if form.title == saved["log"]), None)
        self._settled = saved["settled"]
        for state in self._states:
            if saved.get(state.key):
                state.restore(saved[state.key].encode(SAVED_ENCODING))

    def recognise(self, line: bytes) -> bool:
        """Take up the format whose mark comes first in the line: a name further on may imitate another."""
        earliest = MAX_MARK
        for form in self._formats:
            mark = form.mark.search(line, 0, MAX_MARK)
            if mark and mark.start() < earliest:
                earliest = mark.start()
                self.format = form
        return earliest < MAX_MARK

    def parse(self, block: bytes, first_line: int) -> Batch:
        rows: list[Row] = []
        for number, raw in enumerate(block.split(b"\n"), first_line):
            line = raw.rstrip(b"\r ")
            if not line:
                continue
            self._report.tally.records += 1
            try:
                record = self._read(line)
                rows.append((number, self._times.read(record.time), record))
            except Ignored as ignored:
                self._report.ignore(ignored.args[0])
            except Damaged as damage:
                self._report.reject(number, damage.reason, damage.value)
            except AmbiguousDate as error:
                raise self._report.error(f"line {number}: {error}") from None
        return self._batch(rows)

    def _read(self, line: bytes) -> Record:
        if line == OVERLONG:
            raise Damaged(TOO_LONG)
        if not self._settled:
            self.recognise(line)
        if self.format is None:
            raise Ignored(NOT_A_QUERY)
        record = self.format.read(line)
        self._settled = True
        if record.client in values.MISSING:
            raise Damaged(NO_CLIENT)
        return record

    def _batch(self, rows: list[Row]) -> Batch:
        aliases: dict[int, str] = {}
        texts = {record.client for _, _, record in rows} | {record.server for _, _, record in rows}
        known = {text: values.host(text, aliases) for text in texts}
        strays = [
            (ts, known[record.client], hosts.UNKNOWN, WITHHELD_SIZE)
            for _, ts, record in rows
            if record.name is None
        ]
        self._report.ignore(WITHHELD, len(strays))
        rows = [row for row in rows if row[2].name is not None]
        records = [record for _, _, record in rows]
        names, offsets, valid = name_text.list_to_wire([record.name or b"" for record in records])
        for row in np.flatnonzero(~valid).tolist():
            self._report.reject(rows[row][0], BAD_NAME, records[row].name or b"")
        batch = Batch(
            ts=np.array([ts for _, ts, _ in rows], np.float64),
            client=np.array([known[record.client] for record in records], np.uint64).reshape(-1, 2),
            server=np.array([known[record.server] for record in records], np.uint64).reshape(-1, 2),
            qtype=np.array([values.qtype(record.qtype) or 0 for record in records], np.uint16),
            names=names,
            offsets=offsets,
            aliases=aliases,
        )
        if not valid.all():
            batch = batch.take(valid)
        return batch.with_strays(np.array(strays, STRAY))
