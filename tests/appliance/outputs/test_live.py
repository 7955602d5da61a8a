import json

import pytest

from exfilwatch.appliance.outputs.file import FILE_NAME
from exfilwatch.appliance.store import audit, deliveries
from support.outputs import webhook
from support.resolvers import free_port
from support.service import append, running, tunnel_names

SECRET = "s3cret"


@pytest.mark.process
def test_a_dead_webhook_is_reported_stops_nothing_and_loses_nothing_through_a_crash(tmp_path):
    port = free_port()
    log = tmp_path / "queries.csv"
    settings = f'[outputs]\nwebhook = "http://127.0.0.1:{port}/{SECRET}"\nwebhook_authorization = "{SECRET}"'
    append(log, ["www.example.com"])
    with running(tmp_path, "--follow", log, settings=settings) as service:
        append(log, tunnel_names("first.test"))
        service.wait(lambda: "output webhook: Connection refused" in service.log())
        append(log, tunnel_names("second.test"), client="10.0.0.8")
        service.wait((service.state / FILE_NAME).exists)
        service.wait(lambda: "second.test" in (service.state / FILE_NAME).read_text())
        said = service.shell("status")
        assert "webhook" in said
        assert "Connection refused" in said
        assert SECRET not in said + service.log() + str(service.read(audit.latest, 100))
        assert not any(SECRET.encode() in path.read_bytes() for path in service.state.glob("exfilwatch.db*"))
    with webhook(port) as server, running(tmp_path, "--follow", log, settings=settings) as service:
        service.wait(lambda: not any(output.waiting for output in service.read(deliveries.outputs)))
    opened = [document for document in server.taken if document["event"]["action"] == "case-opened"]
    assert [one["dns"]["question"]["registered_domain"] for one in opened] == ["first.test", "second.test"]
    assert json.loads((service.state / FILE_NAME).read_text().splitlines()[0]) == server.taken[0]
