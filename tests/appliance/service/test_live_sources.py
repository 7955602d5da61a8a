"""The real service on each kind of source."""

import ctypes
import shutil
import socket
import subprocess
import time
from pathlib import Path

import dns.message
import pytest

from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.writers.files import write_pcap
from exfilwatch.sensor.batch import Batch, Query
from support.commands import replayed
from support.logs import BEGIN, READY, frame
from support.service import append, running, stepped, tunnel_names

CLONE_NEWNET = 0x40000000


@pytest.fixture
def veth():
    """A pair, `sender` and `mirror`, in a network namespace that no packet can leave."""
    if not all(map(shutil.which, ["ip", "tcpreplay"])):
        pytest.skip("needs ip and tcpreplay")
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as original:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip("needs root, to make a network namespace")
        try:
            for command in (
                "add sender type veth peer name mirror",
                "set sender up",
                "set mirror up",
                "set lo up",
            ):
                subprocess.run(["ip", "link", *command.split()], check=True)
            yield
        finally:
            assert libc.setns(original.fileno(), CLONE_NEWNET) == 0


@pytest.mark.system
def test_tcpreplay_opens_the_same_cases_as_replay(veth, tmp_path):
    benign = Network(20, 0, 3000).day(0)
    benign.ts[:] = (
        benign.ts[0] + (benign.ts - benign.ts[0]) / 86_400 * 4
    )  # so that it is sent at its own pace
    tunnels = [
        Query(benign.ts[0] + at * 0.07, f"10.9.0.{number + 1}", name, 16)
        for number, domain in enumerate(["one.com", "two.net", "three.org"])
        for at, name in enumerate(tunnel_names(domain, 50))
    ]
    capture = tmp_path / "sent.pcap"
    queries = write_pcap(capture, [Batch.join([benign, Batch.from_queries(tunnels)]).in_time_order()])
    expected = replayed(capture)
    with running(tmp_path, "--interface", "mirror") as service:
        subprocess.run(["tcpreplay", "--intf1=sender", capture], check=True, capture_output=True)
        service.await_scored(queries)
        assert service.stop() == 0
        assert service.status().counts["scored"] == queries
        live = service.listed("cases")

    def essence(cases):
        return sorted((case["domains"], case["clients"], case["queries"], case["bytes"]) for case in cases)

    assert len(expected) >= 3
    assert essence(live) == essence(expected)


def response_to(name):
    """Without one, a query waits for two seconds."""
    return dns.message.make_response(dns.message.make_query(name, "TXT", id=1)).to_wire()


def test_sources_whose_clocks_disagree_make_one_stream(tmp_path):
    log = tmp_path / "dns.csv"
    with stepped(tmp_path, follow=[log], dnstap=["127.0.0.1:0"]) as service:
        port = int(service.status().sources[1].name.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as resolver:
            resolver.sendall(READY)
            resolver.recv(100)
            resolver.sendall(BEGIN)
            for turn in range(6):
                append(log, tunnel_names(f"{turn}.right.com", 10))
                late = time.time() - 30 * 86_400
                for name in tunnel_names(f"{turn}.late.com", 10):
                    resolver.sendall(frame(name, late) + frame(response_to(name), late, kind=6))
                service.await_scored(20 * (turn + 1))
        service.stop()
        status = service.status()
        assert [round(source.clock_offset / 86_400) for source in status.sources] == [0, 30]
        assert "behind this machine's, so its times are corrected" in service.log()
        assert sorted((case.domains, case.queries) for case in service.cases()) == [
            (["late.com"], 60),
            (["right.com"], 60),
        ]
        assert all(abs(case.first - time.time()) < 3600 for case in service.cases())
        assert not service.events("closed")
