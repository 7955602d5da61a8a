"""Lines of text, read by a pattern whose groups are named by role."""

import re
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

from exfilwatch.sensor.formats.logs.cells.columns import UNSET, Cells
from exfilwatch.sensor.formats.logs.cells.rows import LINE, Rows
from exfilwatch.sensor.formats.logs.reader import Reader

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
    def _rows(self, lines: Cells, first_line: int) -> Rows:
        pattern = self.format.pattern
        assert pattern
        rows = Rows.from_lines(lines, first_line, PADDING, self._report)
        if self.format.word:
            rows.ignore(~rows[LINE].containing(self.format.word), self.format.other)
        lines = rows.good_lines().trimmed(PADDING)
        always = re.compile(pattern.pattern + b"|", pattern.flags)
        rows.columns = dict(zip(pattern.groupindex, groups_of(lines, always, UNSET), strict=True))
        rows.ignore(rows["words"].among(UNSET), self.format.other)
        is_untimed = rows["ts"].among(UNSET) & rows.good
        later = [_later_time(line, pattern) for line in lines.take(is_untimed)]
        rows.columns["ts"] = rows["ts"].replaced(is_untimed, Cells.from_list(later))
        rows.keep_good(*pattern.groupindex)
        return rows


def groups_of(lines: Cells, pattern: re.Pattern[bytes], default: bytes) -> list[Cells]:
    """A column for each group of a pattern that matches any line.

    Each match is dropped at once: thousands kept alive would set off Python's garbage collector.
    """
    matches: Iterator[Any] = map(
        pattern.match, repeat(lines.data), lines.starts.tolist(), lines.stops.tolist()
    )
    groups = map(b"\n".join, map(re.Match.groups, matches, repeat(default)))
    cells = Cells.from_lines(b"\n".join(chain(groups, [b""])))
    return [cells.take(slice(group, None, pattern.groups)) for group in range(pattern.groups)]


def _later_time(line: bytes, pattern: re.Pattern[bytes]) -> bytes:
    """Of a line that doesn't begin with its time, the first time before the program's own words."""
    match = pattern.match(line)
    time = match and _TIME.search(line, 0, min(match.start("words"), MAX_PREFIX))
    return time[0] if time else UNSET
