import socket
import stat
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from exfilwatch.sensor.batch import NOT_SHOWN, Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.sources.dnstap import MAX_CONNECTIONS, OVERFLOW, REFUSED, Listener
from exfilwatch.sensor.sources.follow import Follower
from support import resolvers
from support.logs import ACCEPT, BEGIN, FINISH, READY, STOP, drain, frame
from support.packets import outcomes, qnames, query, response


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own may be too long for a socket's name
        yield Path(folder) / "tap"


@pytest.fixture
def listener(path):
    with closing(Listener(str(path))) as listener:
        yield listener


def connect(listener, handshake=True):
    if "/" in listener.address:
        link = socket.socket(socket.AF_UNIX)
        link.connect(listener.address)
    else:
        link = socket.create_connection(("127.0.0.1", int(listener.address.rpartition(":")[2])))
    link.settimeout(10)
    if handshake:
        link.sendall(READY)
        assert link.recv(100) == ACCEPT
        link.sendall(BEGIN)
    return link


def first_warning(listener):
    deadline = time.monotonic() + 10
    while not listener.tally.warnings and time.monotonic() < deadline:
        listener.poll(0.02)
    return listener.tally.warnings[0]


@pytest.mark.parametrize("tcp", [False, True])
def test_several_writers_shake_hands_send_and_finish(path, tcp):
    with closing(Listener("127.0.0.1:0" if tcp else str(path))) as listener:
        assert listener.poll(0) is None
        with connect(listener) as one, connect(listener) as two:
            one.sendall(frame("a")[:9])
            two.sendall(frame("b") + STOP)
            assert two.recv(100) == FINISH
            one.sendall(frame("a")[9:])
            assert [query.qname for query in drain(listener, 2)] == ["b", "a"]
        assert (listener.tally.queries, listener.tally.records, listener.tally.warnings) == (2, 2, [])


def test_lost_framing_closes_that_connection_alone(listener):
    with connect(listener) as good, connect(listener) as bad:
        bad.sendall(frame("before") + b"\xff" * 8)
        assert bad.recv(100) == b""
        good.sendall(frame("after"))
        assert [query.qname for query in drain(listener, 2)] == ["before", "after"]
    assert "closed a connection" in first_warning(listener)


def test_reading_goes_on_while_nobody_polls_and_overflow_is_counted(path):
    with closing(Listener(str(path), max_queued=1000)) as listener, connect(listener) as link:
        link.sendall((frame(query()) + frame(response(query()), kind=6)) * 50_000 + STOP)
        assert link.recv(100) == FINISH
    kept = len(listener.poll(0))
    assert 1000 <= kept < 6000
    assert kept + listener.tally.skipped[OVERFLOW] == 50_000


def test_connections_are_bounded(listener):
    with ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS):
            stack.enter_context(connect(listener))
        assert stack.enter_context(connect(listener, handshake=False)).recv(100) == b""
    assert "refused" in first_warning(listener)
    assert listener.tally.skipped[REFUSED] == 1


@pytest.mark.parametrize("sent", [b"", frame("a", kind=6)], ids=["silent", "responses"])
def test_a_server_that_sends_no_queries_is_reported(path, sent):
    with closing(Listener(str(path), quiet_seconds=0.05)) as listener, connect(listener) as link:
        link.sendall(sent)
        assert "no client queries" in first_warning(listener)


def test_a_server_that_sends_only_its_own_queries_is_reported_beside_one_that_works(path):
    with closing(Listener(str(path), quiet_seconds=0.05)) as listener, connect(listener) as good:
        good.sendall(frame(query()) + frame(response(query()), kind=6))
        drain(listener, 1)
        with connect(listener) as recursor:
            recursor.sendall(frame("a", kind=3))
            deadline = time.monotonic() + 10
            while "dnsdist" not in "".join(listener.tally.warnings) and time.monotonic() < deadline:
                listener.poll(0.02)
    assert "dnsdist" in listener.tally.warnings[-1]


def test_each_connection_has_its_own_responses_and_closing_loses_no_held_query(listener):
    with connect(listener) as quiet, connect(listener) as answering:
        quiet.sendall(frame(query()))
        answering.sendall(frame(query()) + frame(response(query(), 3), kind=6))
        batches = []
        deadline = time.monotonic() + 10
        while listener.tally.records < 3 and time.monotonic() < deadline:
            batches.append(listener.poll(0.05))
        listener.close()
    batch = Batch.join(list(filter(None, [*batches, listener.poll(0)])))
    assert qnames(batch) == ["a.example.com"] * 2
    assert sorted(outcomes(batch)) == [(NOT_SHOWN, 0), (3, 0)]


def test_a_live_socket_is_left_alone(listener, path):
    with pytest.raises(InputError, match="another program is listening"):
        Listener(str(path))
    connect(listener).close()


def test_a_stale_socket_is_replaced_closed_to_others_and_removed_at_the_end(path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    with closing(Listener(str(path))) as listener:
        connect(listener).close()
        assert stat.S_IMODE(path.stat().st_mode) == 0o660
    assert not path.exists()


def test_a_bad_address_is_refused_with_the_cause(path):
    path.write_text("precious")
    causes = {
        path: "no socket",
        f"{path}x/tap": "No such file",
        ":6000": "HOST:PORT",
        "127.0.0.1:x": "HOST:PORT",
    }
    for address, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            Listener(str(address))
    assert path.read_text() == "precious"


SERVERS = {
    "unbound": resolvers.unbound,
    "unbound-tcp": resolvers.unbound,
    "bind": resolvers.bind,
    "bind-authoritative": lambda folder, dnstap: resolvers.bind(folder, dnstap, recursion=False),
}


@pytest.mark.system
@pytest.mark.parametrize("server", SERVERS)
def test_a_real_resolver_delivers_each_query_once_by_dnstap_and_by_log(server, path, tmp_path):
    asked = [f"N{n}.tunnel.test" for n in range(50)] + ["caf\\233.dot\\.inside.test"]
    address = "127.0.0.1:0" if server.endswith("tcp") else str(path)
    with closing(Listener(address)) as listener:
        with SERVERS[server](tmp_path, listener.address) as resolver:
            found = drain(listener, 1)  # the probe: dnstap is connected
            for name in asked:
                assert resolver.ask(name, source="127.0.0.7").answer[0][0].address == resolvers.ANSWER
            found += drain(listener, len(asked))
        found += drain(listener, 100, seconds=0.2)
    found = [query for query in found if query.qname != resolvers.PROBE]
    assert [query[1:4] for query in found] == [("127.0.0.7", name, 1) for name in asked]
    assert abs(found[0].ts - time.time()) < 60
    assert not listener.tally.warnings

    with closing(Follower(resolver.log)) as follower:
        logged = [query for query in follower.poll(1).to_queries() if query.client == "127.0.0.7"]
    last = asked[-1] if server.startswith("bind") else "caf?.dot?inside.test"
    assert [query.qname for query in logged] == [*asked[:-1], last]
    assert abs(logged[0].ts - found[0].ts) < 2


@pytest.mark.system
@pytest.mark.parametrize("server", ["unbound", "bind"])
def test_a_real_resolvers_responses_are_paired(server, listener, tmp_path):
    more = {"extra": "dnstap:\n dnstap-log-client-response-messages: yes"} if server == "unbound" else {}
    with SERVERS[server](tmp_path, listener.address, **more) as resolver:
        drain(listener, 1)
        for number in range(20):
            resolver.ask(f"n{number}.tunnel.test")
        found = {}
        deadline = time.monotonic() + 10
        while "n19.tunnel.test" not in found and time.monotonic() < deadline:
            if batch := listener.poll(0.05):
                found.update(zip(qnames(batch), outcomes(batch), strict=True))
    assert [found.get(f"n{number}.tunnel.test") for number in range(20)] == [(0, 4)] * 20
