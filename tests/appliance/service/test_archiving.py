"""The archive in the running service."""

import queue
import time
from contextlib import contextmanager

import pytest

from exfilwatch.appliance.archive import files
from exfilwatch.appliance.service.local_input import LocalInput
from exfilwatch.appliance.service.service import Service
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import audit
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.tally import Tally
from support.archive import archived
from support.service import ManualClock, Stepped, append, running, stepped, tunnel_names

ORDINARY = [f"www{at}.example.org" for at in range(10)]


class Live:
    """A source that can't be read again."""

    name = "live"

    def __init__(self, names):
        self.tally = Tally()
        self._batches = queue.SimpleQueue()
        now = time.time()
        self._batches.put(
            Batch.from_queries(Query(now + at / 100, "10.0.0.8", one) for at, one in enumerate(names))
        )

    def poll(self, timeout):
        return None if self._batches.empty() else self._batches.get()

    def close(self):
        pass


@contextmanager
def tapped(folder, log, names):
    settings = Settings(listen="127.0.0.1:0", follow=[log])
    clock = ManualClock()
    with Service(
        folder / "state", settings, LocalInput(settings, [Live(names)], clock), clock=clock
    ) as service:
        yield Stepped(folder / "state", service, clock, None)


def test_every_query_is_archived_with_its_score_and_searches_are_audited(tmp_path):
    log = tmp_path / "queries.csv"
    append(log, [*ORDINARY, ORDINARY[-1]])
    with stepped(tmp_path, follow=[log]) as service:
        service.await_scored(11)
        service.stop()
        found = service.listed("hunt", "--domain", "example.org")
        entry = service.read(audit.latest, 1)[0]
    assert [query["qname"] for query in found] == [*ORDINARY, ORDINARY[-1]]
    assert all(0 <= query["score"] <= 1 for query in found)
    assert [query["echo"] for query in found] == [False] * 10 + [True]
    assert (entry.action, entry.detail) == ("archive searched", "domain example.org")


def test_with_the_archive_off_nothing_is_kept(tmp_path):
    log = tmp_path / "queries.csv"
    append(log, ORDINARY)
    with stepped(tmp_path, "[archive]\nenabled = false", follow=[log]) as service:
        service.await_scored(10)
        service.stop()
        assert "has no archive" in service.command("hunt").stderr
    assert not (service.state / files.FOLDER).exists()


def test_crashes_lose_no_history_and_double_no_query_or_alert(tmp_path):
    log = tmp_path / "queries.csv"
    append(log, ORDINARY)
    with tapped(tmp_path, log, ["saved.example.net"] * 5) as service:
        service.await_scored(15)
        service.stop()
    append(log, ORDINARY)
    tunnel = tunnel_names("tunnel.net", 100)
    with tapped(tmp_path, log, tunnel) as service:
        service.await_scored(125)
        case = service.await_case("tunnel.net")
        opened = service.events("opened")
    for _ in range(2):
        with tapped(tmp_path, log, []) as service:
            service.await_scored(125)
            service.step()
            assert service.status().counts["scored"] == 125
            assert [one.id for one in service.cases()] == [case.id]
            assert service.events("opened") == opened
    assert sorted(archived(service.state)) == sorted(
        [*ORDINARY, *ORDINARY, *tunnel, *["saved.example.net"] * 5]
    )


def test_an_archive_that_cannot_be_written_is_a_problem_and_scoring_goes_on(tmp_path):
    log = tmp_path / "queries.csv"
    append(log, ORDINARY)
    (tmp_path / "state").mkdir(0o700)
    (tmp_path / "state" / files.FOLDER).touch()
    with stepped(tmp_path, follow=[log]) as service:
        service.await_scored(10)
        service.service.archiving.keeper.writer.flush()
        service.step()
        assert "archive: can't be written" in service.status().problems[0]
        assert "queries not archived: 10 so far" in service.status().warnings[0]


@pytest.mark.process
def test_a_killed_service_archives_each_line_of_a_log_once(tmp_path):
    log = tmp_path / "queries.csv"
    start = time.time() - 100
    names = [f"n{at}.example.org" for at in range(300)]
    append(log, names[:100], start=start)
    with running(tmp_path, "--follow", log) as service:
        service.wait(lambda: len(archived(service.state)) == 100)
        append(log, names[100:200], start=start + 1)
        service.await_scored(200)
    append(log, names[200:], start=start + 2)
    with running(tmp_path, "--follow", log) as service:
        service.await_scored(300)
        assert service.stop() == 0
    assert archived(service.state) == names
