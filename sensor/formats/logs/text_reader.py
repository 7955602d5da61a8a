"""Lines of text, read by a pattern whose groups are named by role."""

import re
from itertools import repeat

import numpy as np

from exfilwatch.sensor.formats.logs.columns import UNSET, Cells, among
from exfilwatch.sensor.formats.logs.log_format import REQUIRED
from exfilwatch.sensor.formats.logs.reader import Reader
from exfilwatch.sensor.formats.logs.rows import Lines, Rows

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
        text = list(map(bytes.rstrip, block.split(b"\n")[:-1], repeat(PADDING)))
        lines = Lines(text, first_line, PADDING, self._report)
        if self.format.word:
            lines.ignore(lines.lacking(self.format.word), self.format.other)
        attempts = list(map(pattern.match, lines.text))
        matches = list(filter(None, attempts))
        if len(matches) < len(attempts):
            lines.ignore(~np.fromiter(map(bool, attempts), bool), self.format.other)
        if not matches:
            return Rows({}, lines.numbers, self._report)
        groups = list(zip(*map(re.Match.groups, matches, repeat(UNSET)), strict=True))
        columns: dict[str, Cells] = {
            role: groups[group - 1]
            for role, group in pattern.groupindex.items()
            if role in REQUIRED or groups[group - 1].count(UNSET) < len(matches)
        }
        columns["ts"] = _with_later_times(groups[pattern.groupindex["ts"] - 1], matches)
        return Rows(columns, lines.numbers, self._report)


def _with_later_times(times: Cells, matches: list[re.Match[bytes]]) -> Cells:
    """Where a line doesn't begin with its time, the first time before the program's own words."""
    if UNSET not in times:
        return times
    found = list(times)
    for row in np.flatnonzero(among(times, [UNSET])).tolist():
        match = matches[row]
        if time := _TIME.search(match.string, 0, min(match.start("words"), MAX_PREFIX)):
            found[row] = time[0]
    return found
