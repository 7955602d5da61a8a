"""Rows of cells into batches, which is the same for lines of text, JSON and tables."""

import struct
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import NOT_SHOWN, STRAY, UNANSWERED, UNLABELLED, Batch
from exfilwatch.sensor.formats.logs.cells.columns import UNSET, Cells, Memo
from exfilwatch.sensor.formats.logs.cells.rows import Rows
from exfilwatch.sensor.formats.logs.cells.spans import Bytes, Mask, Numbers
from exfilwatch.sensor.formats.logs.log_format import LogFormat, Responses
from exfilwatch.sensor.formats.logs.meanings import answers, escapes, name_text, values
from exfilwatch.sensor.formats.logs.pairing import NONE, Outcomes, Pairing
from exfilwatch.sensor.formats.logs.skips import (
    BAD_NAME,
    NO_CLIENT,
    NO_NAME,
    RESPONSE,
    SourceReport,
    quote,
)
from exfilwatch.sensor.formats.logs.times import time_column
from exfilwatch.sensor.formats.logs.times.spellings import TimeReader

WITHHELD = "name withheld by the log as unprintable"
WITHHELD_SIZE = 100  # bytes: a guess at the query, since the log gives no size

_QUERY_ROLES = ("ts", "client", "qname", "qtype", "server", "process", "label")
_MEANINGLESS = -9  # in place of a type or label that can't be read
_HOST = struct.Struct("<QQ")
_RCODE_AT = 3  # in a DNS message, in the low four bits


class Reader:
    """Reads the blocks of one source in one format. A subclass cuts a block's lines into cells."""

    def __init__(self, form: LogFormat, report: SourceReport, times: TimeReader) -> None:
        self.format = form
        self.pairing = Pairing(holds=not times.is_live)
        self._report = report
        self._times = times
        if form.is_utc:
            times.use_utc()
        self._aliases: dict[int, str] = {}
        self._hosts = Memo(lambda cell: _HOST.pack(*values.host(cell, self._aliases)), "V16")
        self._processes = Memo(lambda cell: values.process(cell, self._aliases), "u8")
        self._qtypes = Memo(lambda cell: _or_meaningless(values.qtype(cell)), "i8")
        self._labels = Memo(lambda cell: _or_meaningless(values.label(cell)), "i8")
        self._rcodes = Memo(values.rcode, "i1")

    def save(self) -> dict[str, Any]:
        """What, besides the format, it takes to make this reader again."""
        return {}

    def parse(self, block: bytes, first_line: int) -> Batch:
        """`block` ends in a line feed."""
        return self.parse_lines(Cells.from_lines(block), first_line)

    def parse_lines(self, lines: Cells, first_line: int) -> Batch:
        """Queries that wait for a response come later, or from `pairing`."""
        return self.convert(self._rows(lines, first_line))

    def convert(self, rows: Rows) -> Batch:
        if not len(rows):
            return Batch.empty()
        self._trim_memos()
        for role, convert in self.format.convert.items():
            if role in rows.columns:
                rows.columns[role] = rows[role].converted(~rows[role].among(UNSET), convert)
        if self.format.responses:
            return self._paired(rows, self.format.responses)
        self._filter(rows, np.ones(len(rows), bool))
        return self._batch(rows, *self._outcomes(rows))

    def _rows(self, lines: Cells, first_line: int) -> Rows:
        raise NotImplementedError

    def _trim_memos(self) -> None:
        memos = (self._hosts, self._processes, self._qtypes, self._labels, self._rcodes)
        if any(memo.is_full for memo in memos):
            for memo in memos:
                memo.clear()
            self._aliases = {}

    def _filter(self, rows: Rows, subject: Mask) -> None:
        for rule in self.format.filters:
            matches = rows[rule.role].among(*rule.values)
            rows.ignore((matches == rule.skips_matches) & subject, rule.reason)
        rows.ignore(rows["qname"].among(UNSET) & subject, NO_NAME)

    def _paired(self, rows: Rows, responses: Responses) -> Batch:
        is_response = rows["kind"].among(*responses.kinds)
        self._filter(rows, ~is_response | responses.count_alone)
        key = [rows[role] for role in responses.key]
        numbers, answered = self.pairing.match(key, rows.good & ~is_response, rows.good & is_response)
        rcode, answer_bytes = self._outcomes(rows)
        is_paired = answered != NONE
        outcomes = Outcomes(answered[is_paired], rcode[is_paired], answer_bytes[is_paired])
        if not is_response.all():  # a record that calls itself a query says nothing of a response
            rcode[~is_response & ~rows["kind"].among(*values.MISSING)] = NOT_SHOWN
        rows.ignore(is_paired if responses.count_alone else is_response, RESPONSE)
        numbers = numbers[rows.good]
        batch = self._batch(rows, rcode, answer_bytes)
        return self.pairing.release(batch, numbers[rows.good], outcomes)

    def _outcomes(self, rows: Rows) -> tuple[NDArray[np.int8], NDArray[np.uint16]]:
        """Each row's response code, and the size of its answers."""
        rcode = np.full(len(rows), NOT_SHOWN, np.int8)
        size = np.zeros(len(rows), np.uint16)
        if "rcode" in rows.columns:
            rcode = self._rcodes.of(rows["rcode"])
        if "awaited" in rows.columns:  # a field that shows that the sensor waited for the response
            rcode[(rcode == NOT_SHOWN) & ~rows["awaited"].among(UNSET)] = UNANSWERED
        if "answers" in rows.columns:
            size = answers.sizes(rows["answers"])
        for row, message in enumerate(rows.columns.get("message", ())):
            if len(message) > _RCODE_AT:
                rcode[row] = message[_RCODE_AT] & 0x0F
                size[row] = answers.size_in_message(message)
        return rcode, size

    def _batch(self, rows: Rows, rcode: NDArray[np.int8], answer_bytes: NDArray[np.uint16]) -> Batch:
        """The good rows. Those that were no longer good at the call are taken out of `rows`."""
        columns: dict[str, Any] = {"rcode": rcode[rows.good], "answer_bytes": answer_bytes[rows.good]}
        rows.keep_good(*_QUERY_ROLES)
        columns["ts"] = time_column.read(rows, self._times, self._report, self.format.time_hint)
        for role in ("client", "server"):
            if role == "client" or role in rows.columns:
                columns[role] = self._hosts.of(rows[role]).view(np.uint64).reshape(-1, 2)
        rows.reject(rows["client"].among(*values.MISSING), NO_CLIENT)
        strays = self._strays(rows, columns["ts"], columns["client"])
        names, offsets = self._names(rows)
        if "qtype" in rows.columns:
            complaint = "is no query type; such rows are read without one"
            columns["qtype"] = self._meanings(rows, "qtype", self._qtypes, 0, complaint).astype(np.uint16)
        if "label" in rows.columns:
            complaint = "is neither exfil nor benign; such rows stay unlabelled"
            labels = self._meanings(rows, "label", self._labels, UNLABELLED, complaint)
            columns["label"] = labels.astype(np.int8)
        if "process" in rows.columns:
            columns["process"] = self._processes.of(rows["process"])
        batch = Batch(**columns, names=names, offsets=offsets)
        if not rows.good.all():
            batch = batch.take(rows.good)
        # The batch gets a dictionary of its own, since the reader's goes on growing.
        return replace(batch, strays=strays, aliases=self._aliases or {}).with_own_aliases()

    def _strays(self, rows: Rows, ts: NDArray[np.float64], client: NDArray[np.uint64]) -> NDArray[np.void]:
        if not self.format.withheld:
            return np.zeros(0, STRAY)
        is_withheld = rows["qname"].among(self.format.withheld) & rows.good
        rows.ignore(is_withheld, WITHHELD)
        strays = np.zeros(np.count_nonzero(is_withheld), STRAY)
        strays["ts"] = ts[is_withheld]
        strays["client"] = client[is_withheld]
        strays["size"] = WITHHELD_SIZE
        return strays

    def _names(self, rows: Rows) -> tuple[Bytes, Numbers]:
        cells = rows["qname"]
        names, offsets, valid = name_text.to_wire(cells.text, cells.spans)
        if self.format.spelling is None:
            rows.reject(cells.is_empty(), NO_NAME)
        else:
            is_odd = (~valid | cells.containing(*escapes.ODD)) & rows.good
            if is_odd.any():
                cells = cells.converted(is_odd, self._respell)
                names, offsets, valid = name_text.to_wire(cells.text, cells.spans)
        rows.reject(~valid, BAD_NAME, "qname")
        return names, offsets

    def _respell(self, name: bytes) -> bytes:
        if self.format.spelling is None or len(name) > escapes.MAX_TEXT:
            return name
        if self.format.spelling is escapes.unbound and escapes.is_cut_by_unbound(name):
            self._report.warn("cut", escapes.CUT_BY_UNBOUND)
        return self.format.spelling(name)

    def _meanings(self, rows: Rows, role: str, memo: Memo[int], default: int, complaint: str) -> Numbers:
        """Each row's cell as a number. A cell with no meaning gets the default, and a warning."""
        found = memo.of(rows[role])
        unknown = np.flatnonzero((found == _MEANINGLESS) & rows.good)
        if len(unknown):
            place = f"{self._report.unit} {rows.numbers[unknown[0]]}"
            self._report.warn(complaint, f"{place}: {quote(rows[role][unknown[0]])} {complaint}")
        return np.where(found == _MEANINGLESS, default, found)


def _or_meaningless(number: int | None) -> int:
    return _MEANINGLESS if number is None else number
