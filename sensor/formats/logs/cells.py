"""Kernels that cut a table's lines into cells, and read the cells that are common enough to compile."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.logs.times import FIRST_SECOND, LAST_SECOND
from exfilwatch.sensor.kernels.compile import checked_kernel

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]

LF, CR, TAB, SPACE, QUOTE, BACKSLASH, ZERO, NINE = b'\n\r\t "\\09'
DOT, PLUS, MINUS, COLON, LETTER_T, LETTER_Z = b".+-:TZ"
MAX_DIGITS = 18  # that always fit in 63 bits
DAYS_BEFORE_EPOCH = 719_468  # from 1 March of the year 0
FNV_PRIME, HASH_MASK = 0x01000193, 0xFFFFFFFF
MAX_PROBES = 16


@checked_kernel
def split(
    text: Bytes, separator: int, roles: Numbers, name_role: int, spans: Numbers, widths: Numbers
) -> None:
    """For each line, put where cell i starts and stops in spans[roles[i], line], unless that role is -1.

    A line's width is the number of cells up to the last that holds anything. Quoted cells are
    unquoted in place. `text` ends in a line feed.
    """
    at = 0
    for line in range(len(widths)):
        column, more = 0, True
        while more:
            role = roles[column] if column < len(roles) else -1
            # TSV is mostly written without quoting, so a quote in a name must not reach the next cell.
            start, stop, at = _cell(text, at, separator, TAB if role == name_role else LF)
            if role >= 0:
                spans[role, line, 0] = start
                spans[role, line, 1] = stop
            column += 1
            if stop > start:
                widths[line] = column
            more = text[at] != LF
            at += 1


@checked_kernel
def _cell(text: Bytes, at: int, separator: int, fence: int) -> tuple[int, int, int]:
    """Where the cell's content starts and stops, and the place of the separator or line feed after it."""
    while _is_padding(text[at], separator):
        at += 1
    start, stop = at, -1
    if text[at] == QUOTE:
        stop, at = _unquote(text, start, separator, fence)
    if stop < 0:
        while text[at] != separator and text[at] != LF:
            at += 1
        stop = at
    while start < stop and _is_padding(text[start], separator):
        start += 1
    while stop > start and _is_padding(text[stop - 1], separator):
        if text[stop - 1] == SPACE and stop - 2 >= start and text[stop - 2] == BACKSLASH:
            break
        stop -= 1
    return start, stop, at


@checked_kernel
def _is_padding(byte: int, separator: int) -> bool:
    return byte != separator and byte in (SPACE, CR, TAB)


@checked_kernel
def _unquote(text: Bytes, start: int, separator: int, fence: int) -> tuple[int, int]:
    """Where the content stops and the cell ends; or -1 and `start` if the quote is part of the content.

    A quote never reaches past its line or a `fence` byte.
    """
    close = start + 1
    while text[close] != QUOTE or text[close + 1] == QUOTE:
        if text[close] in (LF, fence):
            return -1, start
        close += 2 if text[close] == QUOTE else 1
    end = close + 1
    while _is_padding(text[end], separator):
        end += 1
    if text[end] != separator and text[end] != LF:
        return -1, start
    at, stop = start + 1, start
    while at < close:
        text[stop] = text[at]
        at += 2 if text[at] == QUOTE else 1
        stop += 1
    return stop, end


@checked_kernel
def number_cells(text: Bytes, spans: Numbers, slots: Numbers, codes: Numbers, firsts: Numbers) -> int:
    """Give equal cells one code, note the first row of each code, and return how many codes there are.

    `slots` is a hash table filled with -1, whose size is a power of two. A cell that collides too
    often gets a code of its own, which costs time and changes no result.
    """
    count = 0
    for row in range(len(spans)):
        cell = text[spans[row, 0] : spans[row, 1]]
        digest = 0
        for byte in cell:
            digest = ((digest ^ byte) * FNV_PRIME) & HASH_MASK
        code = count
        for probe in range(MAX_PROBES):
            slot = ((digest ^ digest >> 15) + probe) & (len(slots) - 1)
            if slots[slot] < 0:
                slots[slot] = count
                break
            other = firsts[slots[slot]]
            if _equal(cell, text[spans[other, 0] : spans[other, 1]]):
                code = slots[slot]
                break
        codes[row] = code
        if code == count:
            firsts[count] = row
            count += 1
    return count


@checked_kernel
def _equal(one: Bytes, other: Bytes) -> bool:
    at = 0
    while at < min(len(one), len(other)) and one[at] == other[at]:
        at += 1
    return at == len(one) == len(other)


@checked_kernel
def read_times(text: Bytes, spans: Numbers, zone_is_utc: bool, times: NDArray[np.float64]) -> None:
    """Read counts since the epoch and full ISO 8601 times. Anything else is NaN, and left to `times`."""
    for row in range(len(spans)):
        cell = text[spans[row, 0] : spans[row, 1]]
        times[row] = _iso(cell, zone_is_utc) if len(cell) >= 19 and cell[4] == MINUS else _count(cell)


@checked_kernel
def _digits(cell: Bytes, at: int, most: int) -> tuple[int, int]:
    """The value of a run of digits, and where it ends."""
    value, stop = 0, min(len(cell), at + most)
    while at < stop and ZERO <= cell[at] <= NINE:
        value = value * 10 + cell[at] - ZERO
        at += 1
    return value, at


@checked_kernel
def _fraction(cell: Bytes, at: int) -> tuple[float, int]:
    if at == len(cell) or cell[at] != DOT:
        return 0.0, at
    value, end = _digits(cell, at + 1, MAX_DIGITS)
    return value / 10.0 ** (end - at - 1), end


@checked_kernel
def _count(cell: Bytes) -> float:
    whole, point = _digits(cell, 0, MAX_DIGITS + (len(cell) > 0 and cell[0] < NINE))
    part, end = _fraction(cell, point)
    if point == 0 or end < len(cell):
        return np.nan
    for unit in (1, 1_000, 1_000_000, 1_000_000_000):
        if (0 if unit == 1 else FIRST_SECOND) <= whole // unit < LAST_SECOND:
            return whole // unit + (whole % unit + part) / unit
    return np.nan


@checked_kernel
def _field(cell: Bytes, at: int, lowest: int, highest: int) -> float:
    """Two digits within a range, or NaN."""
    value, end = _digits(cell, at, 2)
    return value if end == at + 2 and lowest <= value <= highest else np.nan


@checked_kernel
def _iso(cell: Bytes, zone_is_utc: bool) -> float:
    if cell[7] != MINUS or cell[10] not in (LETTER_T, SPACE) or cell[13] != COLON or cell[16] != COLON:
        return np.nan
    year = _field(cell, 0, 19, 21) * 100 + _field(cell, 2, 0, 99)
    month, day = _field(cell, 5, 1, 12), _field(cell, 8, 1, 31)
    days = _days_before(year, month) + day - 1
    clock = _field(cell, 11, 0, 23) * 3600 + _field(cell, 14, 0, 59) * 60 + _field(cell, 17, 0, 59)
    part, end = _fraction(cell, 19)
    ts = days * 86_400 + clock - _offset(cell[end:], zone_is_utc) + part
    return ts if days < _days_before(year, month + 1) and ts >= 0 else np.nan


@checked_kernel
def _days_before(year: float, month: float) -> float:
    """Days from the epoch to the start of a month. Years count from March, so that leap days come last."""
    if month <= 2:
        year, month = year - 1, month + 12
    leap_days = year // 4 - year // 100 + year // 400
    return year * 365 + leap_days + (153 * (month - 3) + 2) // 5 - DAYS_BEFORE_EPOCH


@checked_kernel
def _offset(zone: Bytes, zone_is_utc: bool) -> float:
    if (len(zone) == 0 and zone_is_utc) or (len(zone) == 1 and zone[0] == LETTER_Z):
        return 0.0
    if (len(zone) == 5 or (len(zone) == 6 and zone[3] == COLON)) and zone[0] in (PLUS, MINUS):
        seconds = _field(zone, 1, 0, 23) * 3600 + _field(zone, len(zone) - 2, 0, 59) * 60
        return seconds if zone[0] == PLUS else -seconds
    return np.nan
