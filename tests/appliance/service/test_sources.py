import threading
import time

import pytest

from exfilwatch.appliance.service.sources import (
    MOST_QUEUED,
    MOST_TAKEN,
    MUTE_SECONDS,
    OVERFLOW,
    Feed,
    take_turn,
)
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.sources.follow import Follower
from exfilwatch.sensor.tally import Tally

SIZE = 10_000
BATCH = Batch.from_queries([Query(5, "10.0.0.1", "example.com")] * SIZE)


class Live:
    name = "live"

    def __init__(self, batches):
        self.tally = Tally()
        self._batches = iter(batches)

    def poll(self, timeout):
        batch = next(self._batches, None)
        if isinstance(batch, Exception):
            raise batch
        self.tally.queries += len(batch or ())
        return batch

    def close(self):
        pass


class File(Live):
    @property
    def position(self):
        return self.tally.queries


def wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def feed():
    made = []
    yield lambda source, aligned=False: made.append(Feed(source, threading.Event(), aligned)) or made[-1]
    for one in made:
        one.stop()


def test_a_live_source_is_read_although_nothing_is_scored_and_what_overflows_is_counted(feed):
    live = feed(Live([BATCH] * 80))
    wait(lambda: live.tally.queries == 80 * SIZE)
    kept = sum(map(len, iter(live.take, None)))
    assert kept <= MOST_QUEUED + SIZE
    assert kept + live.tally.skipped[OVERFLOW] == 80 * SIZE


def test_a_file_waits_and_its_bookmark_stands_for_what_was_taken(feed):
    file = feed(File([BATCH] * 80))
    taken = 0
    while taken < 80 * SIZE:
        wait(lambda: file.next_time is not None)
        assert file.tally.queries - taken <= 2 * MOST_TAKEN + SIZE
        taken += len(file.take())
        assert file.bookmark.position == taken


def test_backlogs_keep_their_times_and_the_earliest_goes_first(feed):
    files = [feed(File([Batch.from_queries([Query(ts, "::1", "a.com")])]), aligned=True) for ts in (9, 2)]
    wait(lambda: all(file.next_time for file in files))
    assert [batch.ts[0] for _ in files for batch in take_turn(files)] == [2, 9]


class Busy(File):
    """A log that has a new line whenever its reader has paused."""

    def poll(self, timeout):
        if not timeout:
            return None
        return Batch.from_queries([Query(time.time() - 3600, "::1", "a.com")])


def test_the_clock_of_a_busy_log_is_checked(feed):
    file = feed(Busy([]))
    wait(lambda: file.skew)
    assert file.skew == pytest.approx(3600, abs=60)
    assert file.offset == 0


def test_a_pause_between_two_files_of_a_backlog_is_no_sign_of_a_wrong_clock(feed):
    old = Batch.from_queries([Query(5, "::1", "a.com")])
    file = feed(File([old, None, old]), aligned=True)
    wait(lambda: file.tally.queries == 2)
    assert file.skew == 0


def test_a_log_with_lines_and_no_query_gets_a_warning_until_it_has_one(feed, tmp_path):
    log = tmp_path / "dns.csv"
    log.write_text("when,who,what\n")
    file = feed(Follower(log))
    file.heard -= MUTE_SECONDS
    wait(lambda: "no query in what was read" in "".join(file.tally.warnings))
    with log.open("a") as rows:
        rows.write("ts,client,qname\n5,10.0.0.1,example.com\n")
    wait(lambda: file.tally.queries)
    assert not file.tally.warnings


def test_a_source_that_fails_says_why_and_keeps_what_it_read(feed):
    live = feed(Live([BATCH, InputError("live: ambiguous date")]))
    wait(lambda: live.failure == "live: ambiguous date")
    assert len(live.take()) == SIZE
