import json
import socket
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.appliance.outputs import pacing
from exfilwatch.appliance.outputs.delivery import Delivery
from exfilwatch.appliance.outputs.file import FILE_NAME
from exfilwatch.appliance.outputs.settings import OutputSettings
from exfilwatch.appliance.store import deliveries
from support.outputs import NOW, case_ids, event, status_of, store_cases, wait
from support.receivers import http_receiver

SECRET = "s3cret"


@contextmanager
def delivering(database, folder, **given):
    """Gives the problems, by topic."""
    problems = {}
    delivery = Delivery(
        database, OutputSettings(**given), folder, "http://127.0.0.1:8053", problems.__setitem__
    )
    delivery.start()
    try:
        yield problems
    finally:
        delivery.stop()


def test_a_webhook_gets_what_it_missed_once_and_in_order_across_restarts(database, tmp_path, caplog):
    with http_receiver() as server:
        given = {"webhook": f"{server.url}/{SECRET}?key=1", "webhook_authorization": f"Bearer {SECRET}"}
        with delivering(database, tmp_path, **given) as problems:
            store_cases(database, "a")
            wait(lambda: server.taken)
            server.status = 503
            store_cases(database, "b", "c")
            problem = wait(lambda: problems.get("output webhook"))
        behind = status_of(database, "webhook")
        assert (behind.waiting, behind.error) == (2, "the server answered HTTP 503")
        assert behind.lag_seconds
        server.status = 200
        with delivering(database, tmp_path, **given):
            wait(lambda: not status_of(database, "webhook").waiting)
    assert case_ids(server.taken) == ["a", "b", "c"]
    assert not status_of(database, "webhook").error
    path, headers = server.requests[0]
    assert (path, headers["Authorization"]) == (f"/{SECRET}?key=1", f"Bearer {SECRET}")
    assert "HTTP 503" in problem
    assert SECRET not in problem + caplog.text
    assert case_ids(map(json.loads, (tmp_path / FILE_NAME).read_text().splitlines())) == ["a", "b", "c"]


def test_a_webhook_that_hangs_holds_up_neither_the_file_nor_a_stop(database, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        with delivering(database, tmp_path, webhook=f"http://127.0.0.1:{server.getsockname()[1]}"):
            store_cases(database, "a")
            held = server.accept()[0]
            store_cases(database, "b")
            wait(lambda: not status_of(database, "file").waiting)
        assert status_of(database, "webhook").waiting == 2
        held.close()


def test_a_redirect_is_a_failure_and_is_not_followed(database, tmp_path):
    store_cases(database, "a")
    with http_receiver() as server:
        server.status = 307
        with delivering(database, tmp_path, webhook=f"{server.url}/hook"):
            assert "redirect" in wait(lambda: status_of(database, "webhook").error)
    assert {path for path, _ in server.requests} == {"/hook"}


@pytest.mark.system
def test_https_needs_a_trusted_certificate(database, tmp_path, pki, server_tls):
    store_cases(database, "a")
    with http_receiver(tls=server_tls) as server:
        with delivering(database, tmp_path, webhook=server.url):
            assert "not trusted" in wait(lambda: status_of(database, "webhook").error)
        assert not server.requests
        with delivering(database, tmp_path, webhook=server.url, ca_file=pki / "ca.pem"):
            assert case_ids(wait(lambda: server.taken)) == ["a"]


def test_an_output_added_later_starts_with_the_next_event_and_a_removed_one_holds_none_back(database):
    with database.writing() as connection:
        deliveries.enrol(connection, ["file", "syslog"])
        store_cases(database, "a", "b")
        deliveries.advance(connection, "file", 1)
        assert deliveries.enrol(connection, ["file", "webhook"]) == {"file": 1, "webhook": 2}
        assert deliveries.delivered_to_all(connection) == 1


def test_a_backlog_that_built_up_slowly_makes_no_digest():
    backlog = [event(number, recorded=NOW + number * 10) for number in range(300)]
    assert len(pacing.arrange(backlog, pacing.Spent(), 30)[0]) == 300


@given(st.lists(st.tuples(st.integers(-5, 30), st.booleans(), st.integers(1, 150)), max_size=8))
def test_pacing_keeps_every_event_in_order_and_never_gathers_the_loops(runs):
    events = []
    now = NOW
    for gap, has_case, count in runs:
        now += gap
        made = [event(len(events) + at, recorded=now) for at in range(count)]
        events += made if has_case else [made[0]._replace(case=None)]
    messages = pacing.arrange(events, pacing.Spent(), 5)[0]
    assert [one for message in messages for one in message.events] == events
    for digest in (message.events for message in messages if message.is_digest):
        assert len(digest) <= pacing.LARGEST_DIGEST
        assert all(one.case for one in digest)


def test_any_number_of_one_kind_each_get_their_own_and_a_short_form_keeps_its_place(database, tmp_path):
    with database.writing() as connection:
        deliveries.enrol(connection, ["file", "webhook"])
    store_cases(database, "missed")
    with http_receiver() as old, http_receiver() as pager:
        tables = {
            "webhook": {"kind": "webhook", "url": old.url},
            "pager": {"kind": "webhook", "url": pager.url, "lowest_severity": "critical"},
            "copy": {"kind": "file", "path": tmp_path / "copy"},
        }
        with delivering(database, tmp_path, to=tables, console_url="https://dns.test/"):
            store_cases(database, "high")
            store_cases(database, "critical", severity="critical")
            wait(lambda: not any(status_of(database, name).waiting for name in [*tables, "file"]))
    assert case_ids(old.taken) == ["missed", "high", "critical"]
    assert case_ids(map(json.loads, (tmp_path / "copy").read_text().splitlines())) == ["high", "critical"]
    assert [document["event"]["url"] for document in pager.taken] == ["https://dns.test/cases/critical"]
