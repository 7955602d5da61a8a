import json
import math
import socket
from contextlib import closing, contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.appliance import settings
from exfilwatch.appliance.outputs import pacing
from exfilwatch.appliance.outputs.delivery import GATHER_SECONDS, Courier, Delivery
from exfilwatch.appliance.outputs.file import FILE_NAME
from exfilwatch.appliance.outputs.settings import OutputSettings
from exfilwatch.appliance.store import deliveries, schema
from exfilwatch.appliance.store.database import Database
from exfilwatch.sensor.errors import InputError
from support.outputs import NOW, event, store_cases, wait, webhook

SECRET = "s3cret"


@pytest.fixture
def database(tmp_path):
    with closing(Database.create(tmp_path)) as database:
        yield database


@contextmanager
def delivering(database, folder, **given):
    delivery = Delivery(database, OutputSettings(**given), folder)
    delivery.start()
    try:
        yield
    finally:
        delivery.stop()


def status_of(database, name):
    with database.reading() as connection:
        return next(output for output in deliveries.outputs(connection) if output.name == name)


def case_ids(documents):
    return [document["exfilwatch"]["case"]["id"] for document in documents]


class Collecting(list):
    at_once = 3
    send = list.extend


def test_a_webhook_gets_what_it_missed_once_and_in_order_across_restarts(database, tmp_path, caplog):
    with webhook() as server:
        given = {"webhook": f"{server.url}/{SECRET}?key=1", "webhook_authorization": f"Bearer {SECRET}"}
        with delivering(database, tmp_path, **given):
            store_cases(database, "a")
            wait(lambda: server.taken)
            server.status = 503
            store_cases(database, "b", "c")
            wait(lambda: status_of(database, "webhook").error)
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
    assert "HTTP 503" in caplog.text
    assert SECRET not in caplog.text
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
    with webhook() as server:
        server.status = 307
        with delivering(database, tmp_path, webhook=f"{server.url}/hook"):
            assert "redirect" in wait(lambda: status_of(database, "webhook").error)
    assert {path for path, _ in server.requests} == {"/hook"}


@pytest.mark.system
def test_https_needs_a_trusted_certificate(database, tmp_path, certificate):
    store_cases(database, "a")
    with webhook(tls=certificate[1]) as server:
        with delivering(database, tmp_path, webhook=server.url):
            assert "not trusted" in wait(lambda: status_of(database, "webhook").error)
        assert not server.requests
        with delivering(database, tmp_path, webhook=server.url, ca_file=certificate[0]):
            assert case_ids(wait(lambda: server.taken)) == ["a"]


def test_an_output_added_later_starts_with_the_next_event_and_a_removed_one_holds_none_back(database):
    with database.writing() as connection:
        deliveries.enrol(connection, ["file", "syslog"])
        store_cases(database, "a", "b")
        deliveries.advance(connection, "file", 1)
        assert deliveries.enrol(connection, ["file", "webhook"]) == {"file": 1, "webhook": 2}
        assert deliveries.delivered_to_all(connection) == 1


@pytest.mark.parametrize("later", [100 + GATHER_SECONDS, math.inf])
def test_notices_past_the_rate_wait_for_one_digest_or_the_stop(database, later):
    store_cases(database, *"abcdefg")
    with database.writing() as connection:
        connection.execute(schema.events.update().values(recorded=NOW))
    sent = Collecting()
    courier = Courier(database, "syslog", sent, 2, 0)
    assert courier.deliver(100)
    assert [message.id for message in sent] == ["1", "2"]
    assert courier.deliver(later)
    assert [message.id for message in sent] == ["1", "2", "3-7"]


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


@pytest.mark.parametrize(
    "line",
    [
        f'webhook = "ftp://host.test/{SECRET}"',
        f'webhook = "https://me:{SECRET}@host.test/"',
        f'webhook = "https://host.test:{SECRET}/"',
        f'webhook = "https://host.test/{SECRET} x"',
        f'webhook = ["https://host.test/{SECRET}"]',
        f'webhook_authorization = "{SECRET}\\nX-Other: 1"',
        f'webhok = "https://host.test/{SECRET}"',
        'syslog = "host.test:514"',
    ],
)
def test_a_wrong_setting_is_refused_by_name_and_no_secret_is_quoted(tmp_path, line):
    (tmp_path / "conf.toml").write_text(f"[outputs]\n{line}\n")
    with pytest.raises(InputError, match=f"outputs.{line.split()[0]}") as refusal:
        settings.load(tmp_path / "conf.toml")
    assert SECRET not in str(refusal.value)
