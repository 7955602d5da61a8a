"""Times as people and servers write them."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal

from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.skips import BAD_TIME, Damaged, quote

# A count since the epoch is in seconds below LAST_SECOND (the year 2286). It is in ms, µs or ns
# only where that gives a year from 1985 on, so that no count has two readings.
FIRST_SECOND = 500_000_000
LAST_SECOND = 10_000_000_000
MAX_TIME_TEXT = 64  # bytes
# A date with no year may lie this far ahead, which allows for a wrong time zone.
FUTURE_SLACK = 2 * 86_400  # seconds
LEAP_YEAR_GAP = 8  # the most years from one 29 February to the next
CENTURY = 2000  # of a year with two digits
SERIAL_DAYS = (30_000, 60_000)  # the years 1982 to 2064, as a spreadsheet counts days
SERIAL_START = datetime(1899, 12, 30)  # noqa: DTZ001 - in the source's zone
ROUNDED = "time rounded by a spreadsheet"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMBER = re.compile(r"\d+(?:[.,]\d*)?(?:e\+?\d\d?)?")
_GROUPED = re.compile(r"\d{1,3}([,.' ])\d{3}(?:\1\d{3}){2,}(?!\1)(?:[.,]\d+)?")
_CLOCK = re.compile(
    r"(?P<date>.+?)(?:t|,? +|:)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    r" ?(?P<half>[ap])?(?(half)\.?m\.?) ?(?P<utc>z|utc|gmt)? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?"
    r"(?: (?P<year>\d{4}))?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DATES = [
    re.compile(r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"),
    re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"),
    re.compile(rf"{_WEEKDAY}(?P<day>\d\d?)[-/ ](?P<month>[a-z]{{3}})[a-z]*[-/ ]{_YEAR}"),
    re.compile(rf"{_WEEKDAY}(?P<month>[a-z]{{3}})[a-z]* +(?P<day>\d\d?)(?:,? {_YEAR})?"),
    re.compile(rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}"),  # no locale puts the month first with dots
    re.compile(rf"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]{_YEAR}"),
]


class AmbiguousDate(Exception):
    """Nothing says whether a date starts with the day or the month."""


class TimeReader:
    """Reads the times of one source, in the order written: earlier ones settle later ones."""

    def __init__(self, options: TextOptions, now: Callable[[], float] = time.time) -> None:
        self.zone = options.zone()
        self.date_order = options.date_order
        self.is_live = options.live
        self.counts_days: bool | None = None  # whether its numbers are a spreadsheet's, once that is known
        self.previous = 0.0
        self.now = now
        self._previous_text: bytes | None = None

    @property
    def is_utc(self) -> bool:
        return self.zone is UTC

    def use_utc(self) -> None:
        self.zone = UTC

    def from_serial(self, days: float) -> float:
        """A spreadsheet's day number, which is exact to a millisecond at best."""
        return self._to_seconds(SERIAL_START + timedelta(milliseconds=round(days * 86_400_000)))

    def read(self, text: bytes) -> float:
        """Seconds since the epoch. Raises Damaged or AmbiguousDate."""
        if text != self._previous_text:
            try:
                ts = self._parse(text)
            except (ValueError, OverflowError):
                raise Damaged(BAD_TIME, text) from None
            self.previous = ts
            self._previous_text = text
        return self.previous

    def _parse(self, raw: bytes) -> float:
        if len(raw) > MAX_TIME_TEXT:
            raise ValueError
        # Spreadsheets and Windows put no-break spaces before PM and between thousands.
        text = " ".join(raw.decode().lower().split())
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        if _NUMBER.fullmatch(text):
            return _from_count(Decimal(text.replace(",", ".")), raw)
        try:
            ts = self._to_seconds(datetime.fromisoformat(text.upper()))
        except ValueError:
            ts = self._from_words(text, raw)
        if not 0 <= ts < LAST_SECOND:
            raise ValueError
        return ts

    def _from_words(self, text: str, raw: bytes) -> float:
        clock = _CLOCK.fullmatch(text)
        if not clock:
            raise ValueError
        date = _match_date(clock["date"])
        month, day = self._month_and_day(date.groupdict(), raw)
        within_year = (month, day, _hour_of(clock), int(clock["minute"]), int(clock["second"] or 0))
        part = float(f"0.{clock['part'] or 0}")
        zone = _zone_of(clock)
        year_text = date["year"] or clock["year"]
        if not year_text:
            return self._latest_past(within_year, zone) + part
        year = int(year_text)
        if len(year_text) == 2:
            year += CENTURY
        return self._to_seconds(datetime(year, *within_year, tzinfo=zone)) + part

    def _month_and_day(self, date: dict[str, str], raw: bytes) -> tuple[int, int]:
        if "month" in date:
            written = date["month"]
            month = int(written) if written.isdigit() else _MONTHS.index(written) + 1
            return month, int(date["day"])
        first = int(date["first"])
        second = int(date["second"])
        if self.date_order is None and first != second:
            if not 1 <= min(first, second) <= 12 or max(first, second) > 31:
                raise ValueError
            if max(first, second) <= 12:
                raise AmbiguousDate(
                    f"{quote(raw)} may start with the day or the month: "
                    "give --date-order dmy or mdy (the setting date_order)"
                )
            self.date_order = "dmy" if first > 12 else "mdy"
        return (second, first) if self.date_order == "dmy" else (first, second)

    def _latest_past(self, within_year: tuple[int, int, int, int, int], zone: tzinfo | None) -> float:
        """A date with no year, in the latest year that doesn't put it in the future."""
        limit = self.now() + FUTURE_SLACK
        latest = time.gmtime(limit).tm_year
        for year in range(latest, latest - LEAP_YEAR_GAP - 1, -1):
            try:
                ts = self._to_seconds(datetime(year, *within_year, tzinfo=zone))
            except ValueError:  # 29 February
                continue
            if ts <= limit:
                return ts
        raise ValueError

    def _to_seconds(self, moment: datetime) -> float:
        if moment.tzinfo:
            return moment.timestamp()
        early = moment.replace(tzinfo=self.zone).timestamp()
        if self.zone is UTC:
            return early
        # When clocks go back an hour occurs twice: take the one nearer to the line before.
        late = moment.replace(tzinfo=self.zone, fold=1).timestamp()
        if late > early and abs(late - self.previous) < abs(early - self.previous):
            return late
        return early


def _match_date(text: str) -> re.Match[str]:
    for form in _DATES:
        if date := form.fullmatch(text):
            return date
    raise ValueError


def _hour_of(clock: re.Match[str]) -> int:
    hour = int(clock["hour"])
    if clock["half"] == "a":
        return hour % 12
    if clock["half"] == "p":
        return hour % 12 + 12
    return hour


def _zone_of(clock: re.Match[str]) -> tzinfo | None:
    if offset := clock["offset"]:
        digits = offset[1:].replace(":", "")
        shift = timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
        return timezone(-shift if offset[0] == "-" else shift)
    return UTC if clock["utc"] else None


def _from_count(count: Decimal, raw: bytes) -> float:
    for digits in (0, 3, 6, 9):
        seconds = count.scaleb(-digits)
        earliest = FIRST_SECOND if digits else 0
        if earliest <= seconds < LAST_SECOND:
            if int(seconds.as_tuple().exponent) > 0:  # 1.7E+09 has lost its seconds
                raise Damaged(ROUNDED, raw)
            return float(seconds)
    raise ValueError
