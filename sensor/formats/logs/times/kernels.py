"""Kernels that read the two common spellings of times, and the seconds of any other (see `spellings`).

Helpers take a slice and no place, since numba would compile them anew for each constant place.
"""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.logs.cells.spans import Bytes, Mask, Numbers, same
from exfilwatch.sensor.formats.logs.times.spellings import FIRST_SECOND, LAST_SECOND, MAX_TIME_TEXT
from exfilwatch.sensor.kernels.compile import checked_kernel

ZERO, NINE, DOT, COMMA, PLUS, MINUS, COLON, SPACE, LETTER_T, LETTER_Z = b"09.,+-: TZ"
MAX_DIGITS = 18  # that always fit in 63 bits
DAYS_BEFORE_EPOCH = 719_468  # from 1 March of the year 0
MINUTE = 60  # seconds
HOUR = 3600
DAY = 86_400

# Where each field of 2026-03-14T10:00:07 starts, and where that text ends.
_CENTURY_AT = 0
_YEAR_AT = 2
_MONTH_AT = 5
_DAY_AT = 8
_HOUR_AT = 11
_MINUTE_AT = 14
_SECOND_AT = 17
_ISO_END = 19

_SECONDS_AT = len(":MM:")
_SECONDS_END = len(":MM:SS")
_NO_FIELD = 10_000  # in place of two digits, and outside the range of every field


@checked_kernel
def read_times(text: Bytes, spans: Numbers, zone_is_utc: bool, times: NDArray[np.float64]) -> None:
    """Read counts since the epoch and full ISO 8601 times. Anything else becomes NaN."""
    for row in range(len(spans)):
        cell = text[spans[row, 0] : spans[row, 1]]
        if len(cell) >= _ISO_END and cell[_MONTH_AT - 1] == MINUS:
            times[row] = _iso(cell, zone_is_utc)
        else:
            times[row] = _since_epoch(cell)


@checked_kernel
def split_seconds(text: Bytes, spans: Numbers, seconds: NDArray[np.float64], is_first: Mask) -> None:
    """Read each time's seconds, or NaN, and mark the times that differ in more from the one before."""
    last_start = last_stop = 0  # of the seconds of the time before, in `text`
    for row in range(len(spans)):
        first, end = spans[row, 0], spans[row, 1]
        seconds[row], start, stop = _seconds(text[first:end])
        is_first[row] = (
            row == 0
            or np.isnan(seconds[row] + seconds[row - 1])
            or not same(text, first, first + start, text, spans[row - 1, 0], last_start)
            or not same(text, first + stop, end, text, last_stop, spans[row - 1, 1])
        )
        last_start = first + start
        last_stop = first + stop


@checked_kernel
def _seconds(cell: Bytes) -> tuple[float, int, int]:
    """The seconds of the first :MM:SS, with their fraction, and where they start and stop."""
    if len(cell) > MAX_TIME_TEXT:
        return np.nan, 0, 0
    for at in range(len(cell) - _SECONDS_END + 1):
        start = at + _SECONDS_AT
        if cell[at] == COLON and cell[start - 1] == COLON:
            part, size = _fraction(cell[at + _SECONDS_END :])
            stop = at + _SECONDS_END + size
            is_whole = stop == len(cell) or (
                cell[stop] != COLON and cell[stop] != COMMA and not ZERO <= cell[stop] <= NINE
            )
            if is_whole and cell[stop - 1] != DOT:
                second = _field(cell[start:])
                return second + part if second < MINUTE else np.nan, start, stop
    return np.nan, 0, 0


@checked_kernel
def _digits(text: Bytes) -> tuple[int, int]:
    """The value of the digits at the start, and how many they are."""
    value = count = 0
    while count < len(text) and ZERO <= text[count] <= NINE:
        value = value * 10 + text[count] - ZERO
        count += 1
    return value, count


@checked_kernel
def _fraction(text: Bytes) -> tuple[float, int]:
    """The value of a decimal point at the start with its digits, and their size."""
    if len(text) == 0 or text[0] != DOT:
        return 0.0, 0
    value, count = _digits(text[1 : 1 + MAX_DIGITS])
    return value / 10.0**count, 1 + count


@checked_kernel
def _since_epoch(cell: Bytes) -> float:
    """A count of seconds, milliseconds, microseconds or nanoseconds, as seconds."""
    most = MAX_DIGITS
    if len(cell) > 0 and cell[0] < NINE:  # then one more digit fits, which nanoseconds need
        most += 1
    whole, point = _digits(cell[:most])
    part, size = _fraction(cell[point:])
    if point == 0 or point + size < len(cell):
        return np.nan
    for unit in (1, 1_000, 1_000_000, 1_000_000_000):
        earliest = 0 if unit == 1 else FIRST_SECOND
        if earliest <= whole // unit < LAST_SECOND:
            return whole // unit + (whole % unit + part) / unit
    return np.nan


@checked_kernel
def _field(text: Bytes) -> int:
    """The two digits at the start, or _NO_FIELD."""
    value, count = _digits(text[:2])
    return value if count == 2 else _NO_FIELD


@checked_kernel
def _iso(cell: Bytes, zone_is_utc: bool) -> float:
    if cell[_DAY_AT - 1] != MINUS or (cell[_HOUR_AT - 1] != LETTER_T and cell[_HOUR_AT - 1] != SPACE):
        return np.nan
    if cell[_MINUTE_AT - 1] != COLON or cell[_SECOND_AT - 1] != COLON:
        return np.nan
    year = _field(cell[_CENTURY_AT:]) * 100 + _field(cell[_YEAR_AT:])
    month = _field(cell[_MONTH_AT:])
    day = _field(cell[_DAY_AT:])
    hour = _field(cell[_HOUR_AT:])
    minute = _field(cell[_MINUTE_AT:])
    second = _field(cell[_SECOND_AT:])
    if not (1900 <= year < 2200 and 1 <= month <= 12 and day >= 1 and hour < 24 and max(minute, second) < 60):
        return np.nan
    days = _days_before(year, month) + day - 1
    clock = hour * HOUR + minute * MINUTE + second
    part, size = _fraction(cell[_ISO_END:])
    ts = days * DAY + clock - _offset(cell[_ISO_END + size :], zone_is_utc) + part
    is_in_month = days < _days_before(year, month + 1)
    return ts if is_in_month and ts >= 0 else np.nan


@checked_kernel
def _days_before(year: int, month: int) -> int:
    """Days from the epoch to the start of a month. Years count from March, so that leap days come last."""
    if month <= 2:
        year -= 1
        month += 12
    leap_days = year // 4 - year // 100 + year // 400
    since_march = (153 * (month - 3) + 2) // 5  # from March on, each five months have 153 days
    return year * 365 + leap_days + since_march - DAYS_BEFORE_EPOCH


@checked_kernel
def _offset(zone: Bytes, zone_is_utc: bool) -> float:
    """Seconds ahead of UTC, from nothing, Z, +0100 or +01:00."""
    if len(zone) == 0:
        return 0.0 if zone_is_utc else np.nan
    if len(zone) == 1 and zone[0] == LETTER_Z:
        return 0.0
    has_minutes = len(zone) == 5 or (len(zone) == 6 and zone[3] == COLON)
    if not has_minutes or (zone[0] != PLUS and zone[0] != MINUS):
        return np.nan
    hours = _field(zone[1:])
    minutes = _field(zone[-2:])
    if hours >= 24 or minutes >= 60:
        return np.nan
    seconds = hours * HOUR + minutes * MINUTE
    return seconds if zone[0] == PLUS else -seconds
