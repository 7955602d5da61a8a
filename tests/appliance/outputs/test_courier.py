import json
import math
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from exfilwatch.appliance.outputs.courier import FIRST_PAUSE, GATHER_SECONDS, PATIENCE, Courier, Route
from exfilwatch.appliance.store import audit, deliveries, events, labels, schema
from exfilwatch.appliance.store.database import StoreError
from exfilwatch.detector.cases.case import CaseEvent, Notice
from support.commands import refusal, run
from support.outputs import CASE, NOW, Collecting, case_ids, opened, status_of, store_cases
from support.receivers import http_receiver


@pytest.fixture
def server():
    with http_receiver() as server:
        yield server


@pytest.fixture
def courier(database, server):
    with database.writing() as connection:
        deliveries.enrol(connection, ["soar"])
    return Courier(database, Route("soar", opened(kind="webhook", url=server.url)), 0)


def refusing(case_id, status=400):
    return lambda document: status if case_ids([document]) == [case_id] else None


def unstored(*ids):
    return [events.unstored(Notice(CaseEvent.OPENED, NOW, replace(CASE, id=case_id))) for case_id in ids]


def refuse_writes(connection):
    raise StoreError("database or disk is full")


def record_at_once(database):
    with database.writing() as connection:
        connection.execute(schema.events.update().values(recorded=NOW))


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_message_refused_for_good_is_set_aside_and_holds_up_nothing(database, server, courier, status):
    store_cases(database, *"abcd")
    server.status = refusing("b", status)
    assert courier.deliver(1) == 0
    assert courier.deliver(2) == 0
    assert case_ids(server.taken) == ["a", "c", "d"]
    assert len(server.requests) == 4
    found = status_of(database, "soar")
    assert (found.waiting, found.set_aside, found.error, found.outcome) == (0, 1, "", "delivered")
    with database.reading() as connection:
        assert deliveries.delivered_to_all(connection) == 4


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503])
def test_a_failure_that_would_meet_every_message_sets_none_aside(database, server, courier, status):
    store_cases(database, "a", "b")
    server.status = status
    assert [courier.deliver(now) for now in range(1, 9)] == [1, 2, 4, 8, 16, 32, 60, 60]
    found = status_of(database, "soar")
    assert (found.waiting, found.set_aside, found.delivered) == (2, 0, None)
    assert f"HTTP {status}" in courier.problem
    server.status = None
    courier.deliver(9)
    assert case_ids(server.taken) == ["a", "b"]


@pytest.mark.parametrize("status", [403, 500])
def test_messages_that_a_firewall_dislikes_are_set_aside_once_a_later_one_passes(
    database, server, courier, status
):
    store_cases(database, *"abcd")
    server.status = lambda document: status if case_ids([document])[0] in "ab" else None
    for now in range(1, PATIENCE + 2):
        courier.deliver(now)
    assert case_ids(server.taken) == ["c", "d"]
    found = status_of(database, "soar")
    assert (found.waiting, found.set_aside, found.error) == (0, 2, "")

    with database.writing() as connection:
        deliveries.resend(connection, "soar", "ana")
    courier.deliver(10)
    store_cases(database, "e")
    with database.writing() as connection:
        deliveries.discard(connection, "soar", "ana")
    assert courier.deliver(11) == 0
    assert case_ids(server.taken) == ["c", "d", "e"]


def test_the_shell_shows_what_is_set_aside_and_sends_it_again_after_a_restart(
    database, server, courier, tmp_path
):
    store_cases(database, "a", "b")
    server.status = refusing("a")
    courier.deliver(1)
    listed = run("outputs", "--state", tmp_path).stdout
    assert "soar: 0 events to deliver, 1 set aside, last delivered at" in listed
    assert "case a opened: 10.0.0.7 to tunnel.test" in listed
    assert "HTTP 400" in listed

    restarted = Courier(database, courier.route, 2)
    assert "1 event" in run("outputs", "--state", tmp_path, "--resend", "soar").stdout
    restarted.deliver(2)
    restarted.deliver(3)
    assert len(server.requests) == 3
    assert json.loads(run("outputs", "--state", tmp_path, "--json").stdout)["set_aside"] == 1

    server.status = None
    run("outputs", "--state", tmp_path, "--resend", "soar")
    restarted.deliver(4)
    assert case_ids(server.taken) == ["b", "a"]
    assert status_of(database, "soar").set_aside == 0
    assert restarted.problem == ""
    assert "no event set aside" in refusal("outputs", "--state", tmp_path, "--resend", "soar")
    assert "the outputs are soar" in refusal("outputs", "--state", tmp_path, "--discard", "siem")


def test_an_output_that_refuses_everything_fails_until_its_events_are_dealt_with(
    database, server, courier, tmp_path
):
    store_cases(database, "a", "b")
    server.status = 400
    courier.deliver(1)
    courier.deliver(2)
    assert "set aside" in courier.problem
    assert status_of(database, "soar").delivered is None
    run("outputs", "--state", tmp_path, "--discard", "soar")
    courier.deliver(3)
    assert courier.problem == ""
    assert status_of(database, "soar").error == ""
    with database.reading() as connection:
        assert audit.latest(connection, 1)[0].detail == "soar: 2 events"


def test_a_digest_that_is_too_large_is_sent_again_as_single_notices(database, server, courier):
    store_cases(database, *"abcd")
    record_at_once(database)
    server.status = lambda document: 413 if document["event"]["action"] == "digest" else None
    paced = Courier(database, courier.route._replace(rate=1), 0)
    paced.deliver(math.inf)
    with database.writing() as connection:
        deliveries.resend(connection, "soar", "ana")
    paced.deliver(1)
    assert case_ids(server.taken) == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("status", "header", "pause"),
    [
        (429, "120", 120),
        (503, "0", FIRST_PAUSE),
        (413, "7", 7),
        (429, "9" * 500, 3600),
        (429, "soon", FIRST_PAUSE),
    ],
    ids=["seconds", "none", "temporary 413", "endless", "malformed"],
)
def test_retry_after_sets_the_pause(database, server, courier, status, header, pause):
    store_cases(database, "a")
    server.status = status
    server.headers["Retry-After"] = header
    assert courier.deliver(1) == pause
    assert status_of(database, "soar").waiting == 1


def test_retry_after_may_be_a_date_and_holds_even_at_a_stop(database, server, courier):
    store_cases(database, "a")
    server.status = 503
    server.headers["Retry-After"] = formatdate(time.time() + 1800, usegmt=True)
    assert courier.deliver(1) == pytest.approx(1800, abs=120)
    courier.deliver(math.inf)
    assert len(server.requests) == 1


def test_a_digest_that_is_tried_again_keeps_its_id_though_more_notices_came(database, server, courier):
    store_cases(database, *"abc")
    record_at_once(database)
    tried = []
    server.status = lambda document: (
        tried.append(document["event"]["id"]) or (503 if len(tried) == 2 else None)
    )
    paced = Courier(database, courier.route._replace(rate=1), 0)
    paced.deliver(math.inf)
    store_cases(database, "d")
    record_at_once(database)
    paced.deliver(math.inf)
    assert tried[1] == tried[2]
    assert len(set(tried)) == 3


@pytest.mark.parametrize("later", [100 + GATHER_SECONDS, math.inf])
def test_notices_past_the_rate_wait_for_one_digest_or_the_stop(database, later):
    store_cases(database, *"abcdefg")
    record_at_once(database)
    sent = Collecting()
    courier = Courier(database, Route("syslog", sent, 2), 0)
    assert courier.deliver(100) == 0
    assert sent.numbers() == [[1], [2]]
    assert courier.deliver(later) == 0
    assert sent.numbers() == [[1], [2], [3, 4, 5, 6, 7]]


def test_an_output_passes_over_what_is_below_its_lowest_severity(database):
    for severity in ("medium", "high", "low", "critical"):
        store_cases(database, severity, severity=severity)
    with database.writing() as connection:
        labels.add(connection, "high", "exfil", "ana")
        labels.add(connection, "critical", "benign", "ana")
    sent = Collecting()
    Courier(database, Route("pager", sent, lowest_severity="high"), 0).deliver(1)
    assert [(one.last.case.id, one.action) for one in sent] == [
        ("high", "case-opened"),
        ("critical", "case-opened"),
        ("high", "case-labelled-exfil"),
    ]
    assert status_of(database, "pager").waiting == 0


def test_alerts_go_out_while_the_store_cannot_be_written_and_not_again_after(database, server, courier):
    store_cases(database, "a")
    database.guard = refuse_writes
    courier.unstored = unstored("b", "c")
    courier.deliver(1)
    courier.deliver(2)
    assert case_ids(server.taken) == ["a", "b", "c"]
    assert courier.problem == ""
    database.guard = None
    store_cases(database, "b", "c", "d")
    courier.deliver(3)
    assert case_ids(server.taken) == ["a", "b", "c", "d"]
    assert status_of(database, "soar").waiting == 0


def test_an_alert_sent_before_it_was_stored_has_the_same_id_after_a_restart(database, server, courier):
    courier.unstored = unstored("a")
    courier.deliver(1)
    store_cases(database, "a")
    Courier(database, courier.route, 0).deliver(2)
    early, stored = server.taken
    assert early["event"]["id"] == stored["event"]["id"]


def test_alerts_go_out_while_the_store_cannot_even_be_read(database, server, courier, monkeypatch):
    monkeypatch.setattr(database, "reading", lambda: refuse_writes(None))
    courier.unstored = unstored("a")
    courier.deliver(1)
    assert case_ids(server.taken) == ["a"]


def test_what_is_refused_on_a_full_disk_is_set_aside_once_there_is_room(database, server, courier):
    store_cases(database, "a")
    database.guard = refuse_writes
    server.status = 400
    courier.unstored = unstored("b")
    courier.deliver(1)
    courier.deliver(2)
    assert len(server.requests) == 2
    database.guard = None
    courier.unstored = ()
    store_cases(database, "b")
    courier.deliver(3)
    assert status_of(database, "soar").set_aside == 2
