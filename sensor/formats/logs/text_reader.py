"""Lines of text, read by a pattern whose groups are named by role."""

import re
from itertools import chain, repeat

import numpy as np

from exfilwatch.sensor.formats.logs.columns import UNSET, Cells
from exfilwatch.sensor.formats.logs.reader import Reader
from exfilwatch.sensor.formats.logs.rows import LINE, Rows

MAX_PREFIX = 256  # bytes of a line in which its time is sought
PADDING = b"\r "

_DATED = (
    rb"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d++)?+(?:Z|[+-]\d\d:?\d\d| UTC)?+"
    rb"|\d\d?-[A-Za-z]{3}-\d{4} \d\d:\d\d:\d\d(?:\.\d++)?+"  # BIND
    rb"|[A-Z][a-z]{2} ++\d\d?(?: \d{4})? \d\d:\d\d:\d\d(?:\.\d++)?+(?: \d{4}(?= ))?+"  # syslog
)
_COUNT = rb"\d{9,16}(?:\.\d++)?+(?=\]? )"  # Unbound; journalctl
_TIME = re.compile(_DATED)


def line_pattern(initials: bytes, start: bytes, rest: bytes) -> re.Pattern[bytes]:
    """A line with any prefix, then the first `start`, which begins with one of `initials`, then `rest`.

    Only the first `start` counts, since a name further on may imitate a whole line.
    """
    time = rb"(?:<\d++>(?:1 )?|\[(?=\d{9}))?+(?P<ts>%s|%s)?+" % (_DATED, _COUNT)
    prefix = rb"[^%s]*+(?:.[^%s]*+){0,64}?" % (initials, initials)
    return re.compile(rb"%s(?>%s(?P<words>)%s)%s" % (time, prefix, start, rest), re.DOTALL)


class TextReader(Reader):
    def _rows(self, block: bytes, first_line: int) -> Rows:
        pattern = self.format.pattern
        assert pattern
        rows = Rows.from_lines(block, first_line, PADDING, self._report)
        if self.format.word:
            rows.ignore(~rows[LINE].containing(self.format.word), self.format.other)
        lines = rows.good_lines().trimmed(PADDING)
        attempts = list(map(pattern.match, repeat(block), lines.starts.tolist(), lines.stops.tolist()))
        matches = list(filter(None, attempts))
        if len(matches) < len(attempts):
            rows.ignore(~np.fromiter(map(bool, attempts), bool), self.format.other)
        columns = dict(zip(pattern.groupindex, groups_of(matches, pattern, UNSET), strict=True))
        columns["ts"] = _with_later_times(columns["ts"], matches)
        return Rows(columns, rows.numbers[rows.good], self._report)


def groups_of(matches: list[re.Match[bytes]], pattern: re.Pattern[bytes], default: bytes) -> list[Cells]:
    """A column for each group. No group holds a line feed."""
    groups = map(b"\n".join, map(re.Match.groups, matches, repeat(default)))
    cells = Cells.from_lines(b"\n".join(chain(groups, [b""])))
    return [cells.take(slice(group, None, pattern.groups)) for group in range(pattern.groups)]


def _with_later_times(times: Cells, matches: list[re.Match[bytes]]) -> Cells:
    """Where a line doesn't begin with its time, the first time before the program's own words."""
    is_unset = times.among(UNSET)
    found = []
    for row in np.flatnonzero(is_unset).tolist():
        match = matches[row]
        time = _TIME.search(match.string, match.pos, min(match.start("words"), match.pos + MAX_PREFIX))
        found.append(time[0] if time else UNSET)
    return times.replaced(is_unset, Cells.from_list(found))
