import json

import httpx
import pytest

from exfilwatch.appliance.outputs.file import FILE_NAME
from exfilwatch.appliance.store import audit, deliveries
from exfilwatch.appliance.store.database import StoreError
from support.commands import run
from support.receivers import http_receiver
from support.resolvers import free_port
from support.service import append, running, stepped, tunnel_names

SECRET = "s3cret"


@pytest.mark.process
def test_a_dead_webhook_is_reported_stops_nothing_and_loses_nothing_through_a_crash(tmp_path):
    port = free_port()
    log = tmp_path / "queries.csv"
    settings = f'[outputs]\nwebhook = "http://127.0.0.1:{port}/{SECRET}"\nwebhook_authorization = "{SECRET}"'
    settings += '\nconsole_url = "https://dns.test"'
    append(log, ["www.example.com"])
    with running(tmp_path, "--follow", log, settings=settings) as service:
        append(log, tunnel_names("first.test"))
        service.wait(lambda: "output webhook: Connection refused" in service.log())
        append(log, tunnel_names("second.test"), client="10.0.0.8")
        service.wait((service.state / FILE_NAME).exists)
        service.wait(lambda: "second.test" in (service.state / FILE_NAME).read_text())
        service.wait(lambda: service.status().problems)
        failing = run("status", "--state", service.state)
        assert failing.returncode == 1
        assert httpx.get(f"{service.status().url}/healthz", trust_env=False).status_code == 503
        said = failing.stdout
        assert "webhook" in said
        assert "Connection refused" in said
        assert SECRET not in said + service.log() + str(service.read(audit.latest, 100))
        assert not any(SECRET.encode() in path.read_bytes() for path in service.state.glob("exfilwatch.db*"))
    with http_receiver(port=port) as server, running(tmp_path, "--follow", log, settings=settings) as service:
        service.wait(lambda: not any(output.waiting for output in service.read(deliveries.outputs)))
        assert not service.status().problems
    opened = [document for document in server.taken if document["event"]["action"] == "case-opened"]
    assert [one["dns"]["question"]["registered_domain"] for one in opened] == ["first.test", "second.test"]
    assert json.loads((service.state / FILE_NAME).read_text().splitlines()[0]) == server.taken[0]


def test_the_siem_hears_of_a_case_while_the_disk_is_full_and_only_once(tmp_path):
    def refuse(connection):
        raise StoreError("database or disk is full")

    log = tmp_path / "queries.csv"
    with (
        http_receiver() as server,
        stepped(tmp_path, f'outputs.webhook = "{server.url}"', follow=[log]) as service,
    ):
        service.database.guard = refuse
        append(log, tunnel_names("during.test"))
        service.wait(lambda: server.taken)
        assert not service.cases()
        service.database.guard = None
        [stored] = service.wait(lambda: service.events("opened"))
        service.wait(lambda: not any(output.waiting for output in service.read(deliveries.outputs)))
    [alert] = [document for document in server.taken if document["event"]["action"] == "case-opened"]
    assert alert["event"]["id"] == stored.uid
    assert alert["event"]["url"] == f"{service.url}/cases/{stored.case.id}"
