from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.skips import Damaged
from exfilwatch.sensor.formats.logs.times import kernels
from exfilwatch.sensor.formats.logs.times.spellings import AmbiguousDate, TimeReader
from support.logs import START, queries


def utc(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp()


def compiled(text):
    ts = np.zeros(1)
    kernels.read_times(np.frombuffer(text.encode(), np.uint8), np.array([[0, len(text)]]), True, ts)
    return ts[0]


@pytest.mark.parametrize(
    "text",
    [
        *("1700000000" + "000" * scale for scale in range(4)),
        "1,700,000,000.0",
        "1.700000000e9",
        "2023-11-14T22:13:20Z",
        "2023-11-14 23:13:20.000+01:00",
        "20231114T221320Z",
        "2023-11-14 22:13:20 UTC",
        "2023/11/14 22:13:20",
        "14.11.2023 22:13:20",
        "14/11/23 22:13:20",
        "11/14/2023 10:13:20\u202fPM",
        "14-Nov-2023 22:13:20.000",
        "Tue, 14 Nov 2023 17:13:20 -0500",
        "Tue Nov 14 22:13:20 2023",
        "November 14, 2023 10:13:20 p.m.",
        "20231114 22:13:20",
    ],
)
def test_spellings_of_one_moment(text):
    assert queries(f"ts;client;qname\n{text};h;a\n")[0].ts == START


@pytest.mark.parametrize(
    "text", ["", "inf", "-5", "17000000000", "20231114221320", "2023-02-29T00:00:00Z", "22:13:20", "9" * 20]
)
def test_what_is_no_certain_time_is_refused(text):
    assert np.isnan(compiled(text))
    with pytest.raises(Damaged):
        TimeReader(TextOptions()).read(text.encode())


@given(st.integers(5 * 10**14, 7 * 10**15), st.integers(-14 * 60, 14 * 60))
def test_the_kernel_agrees_with_python(microseconds, minutes):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds)
    iso = moment.astimezone(timezone(timedelta(minutes=minutes))).isoformat()
    for text in (iso, str(microseconds), repr(moment.timestamp())):
        assert compiled(text) == TimeReader(TextOptions()).read(text.encode()) == moment.timestamp()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"Dec 31 23:59:59", (2026, 12, 31, 23, 59, 59)),
        (b"Jan  1 00:00:01", (2027, 1, 1, 0, 0, 1)),
        (b"Feb 29 12:00:00", (2024, 2, 29, 12)),
    ],
)
def test_a_date_with_no_year_read_in_january_is_in_the_past(text, expected):
    assert TimeReader(TextOptions(), now=lambda: utc(2027, 1, 2)).read(text) == utc(*expected)


def test_the_time_zone_applies_only_to_times_without_one():
    text = "ts,client,qname\n2023-11-14 23:13:20,h,a\n2023-11-14T22:13:20Z,h,a\n1700000000,h,a\n"
    assert [query.ts for query in queries(text, timezone="Europe/Berlin")] == [START] * 3


def test_time_goes_on_through_the_hour_that_repeats():
    reader = TimeReader(TextOptions("Europe/Berlin"))
    times = [reader.read(b"2023-10-29 %s:00" % clock) for clock in (b"02:40", b"02:55", b"02:10", b"02:25")]
    assert np.diff(times).tolist() == [900] * 3


def test_day_and_month_are_settled_by_the_option_or_an_earlier_date_and_never_guessed():
    assert TimeReader(TextOptions(date_order="dmy")).read(b"4/11/2026 12:05 AM") == utc(2026, 11, 4, 0, 5)
    reader = TimeReader(TextOptions())
    with pytest.raises(AmbiguousDate):
        reader.read(b"4/11/2026 0:00")
    reader.read(b"3/31/2026 0:00")
    assert reader.read(b"4/11/2026 0:00") == utc(2026, 4, 11)


@pytest.mark.parametrize("options", [{"timezone": "Mars/Base"}, {"timezone": "../x"}, {"date_order": "ydm"}])
def test_a_wrong_option_is_refused_by_value(options):
    with pytest.raises(InputError, match=next(iter(options.values()))):
        TextOptions(**options)
