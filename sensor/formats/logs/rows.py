"""The records of one block, and which of them are still good."""

from collections.abc import Mapping
from itertools import compress, repeat

import numpy as np

from exfilwatch.sensor.formats.logs.columns import UNSET, Cells, Mask, Numbers
from exfilwatch.sensor.formats.logs.lines import OVERLONG, TOO_LONG
from exfilwatch.sensor.formats.logs.skips import SourceReport


class Lines:
    """Lines with their numbers. Each line that is dropped is counted under a reason."""

    def __init__(self, lines: list[bytes], first_line: int, blank: bytes, report: SourceReport) -> None:
        """A line of only `blank` bytes is no record."""
        self.text = lines
        self.numbers = np.arange(first_line, first_line + len(lines))
        self._report = report
        filled = list(map(bytes.lstrip, lines, repeat(blank)))
        if not all(filled):
            self._keep(np.fromiter(map(bool, filled), bool))
        report.tally.records += len(self.text)
        if OVERLONG in self.text:
            self.reject(np.array([line == OVERLONG for line in self.text]), TOO_LONG)

    def lacking(self, word: bytes) -> Mask:
        return np.fromiter(map(bytes.find, self.text, repeat(word)), np.int64, len(self.text)) < 0

    def ignore(self, unwanted: Mask, reason: str) -> None:
        if unwanted.any():
            self._report.ignore(reason, int(unwanted.sum()))
            self._keep(~unwanted)

    def reject(self, bad: Mask, reason: str, is_quoted: bool = False) -> None:
        if bad.any():
            first = int(bad.argmax())
            value = self.text[first] if is_quoted else b""
            self._report.reject(int(self.numbers[first]), reason, value, int(bad.sum()))
            self._keep(~bad)

    def _keep(self, wanted: Mask) -> None:
        self.text = list(compress(self.text, wanted.tobytes()))
        self.numbers = self.numbers[wanted]


class Rows:
    """Records as a column of cells for each role. A bad row is counted under its first fault."""

    def __init__(self, columns: Mapping[str, Cells | None], numbers: Numbers, report: SourceReport) -> None:
        self.columns = {role: cells for role, cells in columns.items() if cells is not None}
        self.numbers = numbers  # of their lines
        self.good = np.ones(len(numbers), bool)
        self._report = report

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, role: str) -> Cells:
        return self.columns[role] if role in self.columns else [UNSET] * len(self)

    def ignore(self, unwanted: Mask, reason: str) -> None:
        self._report.ignore(reason, int(np.count_nonzero(unwanted & self.good)))
        self.good &= ~unwanted

    def reject(self, bad: Mask, reason: str, role: str = "") -> None:
        """Count the rows as damaged. The message quotes the first one's cell of `role`."""
        rows = np.flatnonzero(bad & self.good)
        if len(rows):
            value = self[role][rows[0]] if role else b""
            self._report.reject(int(self.numbers[rows[0]]), reason, value, len(rows))
            self.good[rows] = False

    def keep_good(self, *roles: str) -> None:
        """Take out the rows that were ignored or rejected, and all columns but those of `roles`."""
        wanted = self.good.tobytes()
        self.columns = {role: self.columns[role] for role in roles if role in self.columns}
        if not self.good.all():
            self.columns = {role: list(compress(cells, wanted)) for role, cells in self.columns.items()}
            self.numbers = self.numbers[self.good]
            self.good = np.ones(len(self.numbers), bool)
