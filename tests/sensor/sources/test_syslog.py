import socket
import subprocess
from contextlib import closing, suppress

import pytest

from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.sources.syslog import MAX_MESSAGE, SyslogListener
from support import resolvers
from support.logs import START, drain
from support.service import stepped, tunnel_names

TIME = "2023-11-14T22:13:20Z"
DNSMASQ = f"<30>1 {TIME} gw dnsmasq 7 - - query[A] one.example from 10.0.0.1".encode()
BIND = f"<30>{TIME} ns named[7]: client 10.0.0.2#4000 (a): query: two.example IN A + (::1)".encode()
CRON = f"<78>{TIME} ns cron[1]: hello".encode()


@pytest.fixture
def listener():
    with closing(SyslogListener(str(resolvers.free_port()))) as listener:
        yield listener


def place(listener):
    host, _, port = listener.address.rpartition(":")
    return host, int(port)


def test_it_listens_on_loopback_and_reads_each_program_in_its_own_format(listener):
    assert place(listener)[0] == "127.0.0.1"
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for message in (CRON, DNSMASQ, BIND):
            sender.sendto(message, place(listener))
    found = [query[:3] for query in drain(listener, 2)]
    assert found == [(START, "10.0.0.1", "one.example"), (START, "10.0.0.2", "two.example")]
    assert listener.tally.skipped == {"not a client's query": 1}


@pytest.mark.parametrize("frame", [lambda text: text + b"\n", lambda text: b"%d %s" % (len(text), text)])
def test_tcp_is_read_in_either_framing_wherever_it_is_cut(listener, frame):
    data = frame(DNSMASQ) + frame(BIND) + frame(DNSMASQ)
    found = []
    with socket.create_connection(place(listener)) as sender:
        sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for at in range(len(data) - 1):
            sender.send(data[at : at + 1])
            found += batch.to_queries() if (batch := listener.poll(0)) else []
        sender.send(data[-1:])
        found += drain(listener, 3 - len(found))
    assert sorted(query.qname for query in found) == ["one.example", "one.example", "two.example"]


def test_an_endless_message_closes_only_its_connection(listener):
    with socket.create_connection(place(listener)) as bad, socket.create_connection(place(listener)) as good:
        for _ in range(8):
            with suppress(ConnectionError):
                bad.sendall(b"x" * (MAX_MESSAGE // 4))
            listener.poll(0.01)
        good.sendall(BIND + b"\n")
        assert len(drain(listener, 1)) == 1
    assert "longer than 64 KiB" in listener.tally.problem


def test_datagrams_that_the_kernel_drops_are_counted(listener):
    count = 40_000  # more than the largest buffer holds
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for _ in range(count):
            sender.sendto(DNSMASQ, place(listener))
        while listener.poll(0.05):
            pass
        sender.sendto(DNSMASQ, place(listener))
    drain(listener, 1)
    assert listener.tally.queries + listener.tally.skipped["dropped by the kernel"] == count + 1
    assert "send over TCP" in listener.tally.problem


@pytest.mark.parametrize("address", ["port", ":514", "/run/log"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(InputError, match="syslog"):
        SyslogListener(address)


@pytest.mark.system
@pytest.mark.parametrize("protocol", ["udp", "tcp"])
def test_a_tunnel_through_real_bind_and_rsyslog_opens_a_case(tmp_path, protocol):
    port = resolvers.free_port()
    with stepped(tmp_path, syslog=[str(port)]) as service, resolvers.bind(tmp_path / "bind") as bind:
        (tmp_path / "rsyslog.conf").write_text(f"""
            global(workDirectory="{tmp_path}")
            module(load="imfile")
            input(type="imfile" file="{bind.log}" tag="named:")
            action(type="omfwd" target="127.0.0.1" port="{port}" protocol="{protocol}")
        """)
        command = [resolvers.program("rsyslogd"), "-n", "-f", tmp_path / "rsyslog.conf", "-i", "NONE"]
        with subprocess.Popen(command) as rsyslog:
            try:
                for name in tunnel_names("evil.com", 60):
                    bind.ask(name, "TXT")
                assert service.await_case("evil.com").clients == ["127.0.0.1"]
            finally:
                rsyslog.terminate()
