import re
import ssl
from pathlib import Path

import pytest

from exfilwatch.appliance import tls
from exfilwatch.sensor.errors import InputError
from support.outputs import message, opened
from support.receivers import TOKEN, http_receiver, teams


def test_only_one_module_makes_a_clients_context():
    folder = Path(tls.__file__).parent
    pattern = re.compile(r"create_default_context\(|PROTOCOL_TLS_CLIENT")
    assert [path.name for path in folder.rglob("*.py") if pattern.search(path.read_text())] == ["tls.py"]


@pytest.mark.system
def test_a_plain_private_authority_is_trusted_under_python_3_13s_defaults(pki, server_tls, monkeypatch):
    lenient = ssl.create_default_context

    def strict(*arguments, **options):
        context = lenient(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    with http_receiver(tls=server_tls) as server:
        opened(kind="webhook", url=server.url, ca_file=pki / "ca.pem").send([message()])
    assert len(server.taken) == 1


@pytest.mark.system
def test_a_webhook_shows_its_client_certificate(pki, server_tls):
    server_tls.verify_mode = ssl.CERT_REQUIRED
    server_tls.load_verify_locations(pki / "ca.pem")
    with http_receiver(tls=server_tls) as server:
        given = {"kind": "webhook", "url": server.url, "ca_file": pki / "ca.pem"}
        with pytest.raises(OSError):
            opened(**given).send([message()])
        opened(**given, certificate=pki / "client.pem", key=pki / "client.key").send([message()])
    assert len(server.taken) == 1


@pytest.mark.system
def test_teams_trusts_the_authority_that_is_set(pki, server_tls):
    with http_receiver(teams, tls=server_tls) as server:
        url = f"workflows://127.0.0.1:{server.server_port}/a1/{TOKEN}"
        with pytest.raises(OSError, match="not trusted"):
            opened(kind="teams", url=url).send([message()])
        opened(kind="teams", url=url, ca_file=pki / "ca.pem").send([message()])
    assert len(server.taken) == 1


@pytest.mark.system
@pytest.mark.parametrize(
    ("files", "error"),
    [
        (["absent"], "ca_file: .*No such file"),
        (["ca.key"], "ca_file: .*holds no certificate"),
        (["ca.pem", "client.pem", "server.key"], "certificate and key: .*its own key"),
        (["ca.pem", "client.pem", "absent"], "certificate and key: .*No such file"),
    ],
)
def test_a_wrong_file_is_refused_by_its_setting(pki, files, error):
    with pytest.raises(InputError, match=f"outputs.to.siem.{error}"):
        tls.client_context("outputs.to.siem", *(pki / name for name in files))
