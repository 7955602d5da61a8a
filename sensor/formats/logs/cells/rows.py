"""The records of one block, and which of them are still good."""

from collections.abc import Mapping

import numpy as np

from exfilwatch.sensor.formats.logs.cells.columns import Cells
from exfilwatch.sensor.formats.logs.cells.spans import Mask, Numbers
from exfilwatch.sensor.formats.logs.lines import OVERLONG, TOO_LONG
from exfilwatch.sensor.formats.logs.skips import SourceReport

LINE = "line"  # the role of a record's whole text


class Rows:
    """Records as a column of cells for each role. A bad row is counted under its first fault."""

    def __init__(self, columns: Mapping[str, Cells | None], numbers: Numbers, report: SourceReport) -> None:
        self.columns = {role: cells for role, cells in columns.items() if cells is not None}
        self.numbers = numbers  # of their lines
        self.good = np.ones(len(numbers), bool)
        self._report = report

    @classmethod
    def from_lines(cls, lines: Cells, first_line: int, blank: bytes, report: SourceReport) -> "Rows":
        """Counts the records. A line of only `blank` bytes is none."""
        rows = cls({LINE: lines}, np.arange(first_line, first_line + len(lines)), report)
        rows.good = ~lines.trimmed(blank).is_empty()
        report.tally.records += int(np.count_nonzero(rows.good))
        rows.reject(lines.among(OVERLONG), TOO_LONG)
        return rows

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, role: str) -> Cells:
        return self.columns[role] if role in self.columns else Cells.unset(len(self))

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
        self.columns = {role: self.columns[role] for role in roles if role in self.columns}
        if not self.good.all():
            wanted = np.flatnonzero(self.good)
            self.columns = {role: cells.take(wanted) for role, cells in self.columns.items()}
            self.numbers = self.numbers[wanted]
            self.good = np.ones(len(wanted), bool)

    def good_lines(self) -> Cells:
        self.keep_good(LINE)
        return self[LINE]
