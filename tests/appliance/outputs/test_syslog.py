import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from exfilwatch.appliance.outputs import cef
from exfilwatch.appliance.outputs.syslog import Syslog
from support.outputs import message, opened, wait
from support.resolvers import free_port, program

MESSAGES = [message(number=1), message(number=2, reasons=["two\nlines"], severity="critical")]
UNUSED = ssl.create_default_context()


def is_taken(output, messages):
    try:
        output.send(messages)
    except ConnectionRefusedError:
        return False
    return True


@pytest.mark.system
@pytest.mark.parametrize("scheme", ["udp", "tcp"])
def test_rsyslog_reads_each_message_whole_and_its_absence_is_noticed(tmp_path, scheme):
    port = free_port()
    log = tmp_path / "log"
    output = Syslog(f"{scheme}://127.0.0.1:{port}", UNUSED)
    assert not is_taken(output, MESSAGES[:1])
    (tmp_path / "conf").write_text(f"""
        module(load="im{scheme}")
        input(type="im{scheme}" address="127.0.0.1" port="{port}" ruleset="ours")
        template(name="parts" type="string" string="%pri-text% %app-name% %msg%\\n")
        ruleset(name="ours") {{ action(type="omfile" file="{log}" template="parts") }}
    """)
    with subprocess.Popen([program("rsyslogd"), "-n", "-iNONE", "-f", tmp_path / "conf"]) as server:
        try:
            wait(lambda: is_taken(output, MESSAGES))
            wait(lambda: log.exists() and "externalId=2" in log.read_text() and log.read_text()[-1] == "\n")
        finally:
            server.terminate()
    assert log.read_text().splitlines() == [
        f"local0.err exfilwatch {cef.to_text(MESSAGES[0])}",
        f"local0.crit exfilwatch {cef.to_text(MESSAGES[1])}",
    ]


def test_a_server_that_closes_without_reading_has_not_taken_them():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        sending = pool.submit(Syslog(f"tcp://127.0.0.1:{server.getsockname()[1]}", UNUSED).send, MESSAGES)
        with server.accept()[0] as connection:
            connection.recv(1)
        assert isinstance(sending.exception(), OSError)


@pytest.mark.system
def test_over_tls_each_message_follows_its_length(pki, server_tls):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        url = f"tls://127.0.0.1:{server.getsockname()[1]}"
        trust = pki / "ca.pem"
        sending = pool.submit(Syslog(url, ssl.create_default_context(cafile=trust)).send, MESSAGES)
        with server_tls.wrap_socket(server.accept()[0], server_side=True) as connection:
            rest = b"".join(iter(lambda: connection.recv(4096), b""))
        sending.result()
    for one in MESSAGES:
        size, _, rest = rest.partition(b" ")
        assert rest[: int(size)].decode().endswith(cef.to_text(one))
        rest = rest[int(size) :]
    assert not rest


def test_a_server_that_hangs_up_by_itself_has_not_taken_them_even_if_it_read_them(monkeypatch):
    monkeypatch.setattr("exfilwatch.appliance.outputs.syslog._REJECTION_SECONDS", 60)  # however slow we are
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        sending = pool.submit(Syslog(f"tcp://127.0.0.1:{server.getsockname()[1]}", UNUSED).send, MESSAGES)
        with server.accept()[0] as connection:
            connection.shutdown(socket.SHUT_WR)
            assert "hung up" in str(sending.exception())


@pytest.mark.system
@pytest.mark.parametrize("driver", ["gtls", "ossl"])
def test_rsyslog_takes_a_client_certificate_and_its_rejection_never_counts_as_sent(tmp_path, pki, driver):
    if not any(Path("/usr/lib").glob(f"*/rsyslog/lmnsd_{driver}.so")):
        pytest.skip("needs rsyslog-gnutls and rsyslog-openssl")
    port = free_port()
    log = tmp_path / "log"
    given = {"kind": "syslog", "url": f"tls://127.0.0.1:{port}", "ca_file": pki / "ca.pem"}
    known = opened(**given, certificate=pki / "client.pem", key=pki / "client.key")
    stranger = opened(**given, certificate=pki / "stranger.pem", key=pki / "stranger.key")
    (tmp_path / "conf").write_text(f"""
        global(DefaultNetstreamDriverCAFile="{pki}/ca.pem"
               DefaultNetstreamDriverCertFile="{pki}/server.pem"
               DefaultNetstreamDriverKeyFile="{pki}/server.key")
        module(load="imtcp" StreamDriver.Name="{driver}" StreamDriver.Mode="1"
               StreamDriver.AuthMode="x509/certvalid")
        input(type="imtcp" address="127.0.0.1" port="{port}" ruleset="ours")
        template(name="parts" type="string" string="%msg%\\n")
        ruleset(name="ours") {{ action(type="omfile" file="{log}" template="parts") }}
    """)
    with subprocess.Popen([program("rsyslogd"), "-n", "-iNONE", "-f", tmp_path / "conf"]) as server:
        try:
            wait(lambda: is_taken(known, MESSAGES[:1]))
            for rejected in [opened(**given), stranger] * 20:
                with pytest.raises(OSError, match="client certificate"):
                    rejected.send(MESSAGES)
            known.send(MESSAGES[1:])
            wait(lambda: log.exists() and "externalId=2" in log.read_text() and log.read_text()[-1] == "\n")
        finally:
            server.terminate()
    assert log.read_text().splitlines() == [cef.to_text(one) for one in MESSAGES]
