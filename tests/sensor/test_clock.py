import pytest
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.clock import LATENESS, LATEST, Clock
from support.traffic import DAY, HOST, START

STEADY = [START + second for second in range(12)]


def settled(times, size=100):
    clock, whole = Clock(), Batch.from_queries(Query(ts, HOST, f"n{at}") for at, ts in enumerate(times))
    parts = [clock.admit(whole.slice(start, start + size)) for start in range(0, len(times), size)]
    out = Batch.join([*parts, clock.admit(Batch.empty(), flush=True)])
    assert out.names.tobytes() == whole.names.tobytes()
    return out.ts.tolist(), clock.wild


@pytest.mark.parametrize("wild", [0, -5, 4e9, 1e18])
@pytest.mark.parametrize("at", [0, 1, 5, 10, 11])
def test_one_wild_time_takes_its_neighbours(wild, at):
    before, after = STEADY[:at], STEADY[at + 1 :]
    assert settled([*before, wild, *after]) == ([*before, (before[-1:] or after)[0], *after], 1)


@pytest.mark.parametrize(
    "times",
    [
        [*STEADY, STEADY[-1] - LATENESS, *STEADY],
        STEADY + [ts + 900 * DAY for ts in STEADY],
        STEADY + [ts - 30 * DAY for ts in STEADY],
        [START + day * DAY for day in range(9)],
    ],
    ids=["late", "a leap ahead", "a leap back", "sparse"],
)
def test_times_that_are_believed(times):
    assert settled(times) == (times, 0)


@given(st.lists(st.sampled_from([*STEADY[:3], START + DAY, 0, -1, 4e9, 1e18]), min_size=1), st.integers(1, 6))
def test_cuts_change_nothing_and_every_time_fits_the_tables(times, size):
    assert settled(times, size) == settled(times)
    assert all(0 <= ts <= LATEST for ts in settled(times)[0])
