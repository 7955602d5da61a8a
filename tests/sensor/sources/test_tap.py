"""Each test runs in a network namespace of its own, so no packet can leave it."""

import fcntl
import json
import shutil
import socket
import struct
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from exfilwatch.sensor.batch import UNANSWERED, Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.sources import tap as tap_module
from exfilwatch.sensor.sources.tap import DROPPED, Tap
from support import packets
from support.namespaces import ip, own_namespace
from support.packets import BACK, decode, outcomes, pcap, qnames, query, response, udp_frame

pytestmark = pytest.mark.system

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
LONG_NAME = f"{'a' * 63}.{'b' * 63}.example.com"  # longer than what the kernel filter leaves of others


def make_pair():
    ip("link add sender type veth peer name mirror")
    for name in ("sender", "mirror"):
        ip(f"link set {name} addrgenmode none")  # so that it sends nothing of its own
        ip(f"link set {name} up")


@pytest.fixture
def namespace():
    if not all(map(shutil.which, ["ip", "tcpreplay", "setpriv"])):
        pytest.skip("needs ip, tcpreplay and setpriv")
    with own_namespace():
        make_pair()
        yield


@pytest.fixture
def tap(namespace):
    with closing(Tap("mirror")) as opened:
        yield opened


@pytest.fixture
def replay(namespace, tmp_path):
    def send(frames, loops=1):
        (tmp_path / "sent.pcap").write_bytes(pcap(frames))
        command = ["tcpreplay", "--intf1=sender", "--topspeed", f"--loop={loops}", tmp_path / "sent.pcap"]
        subprocess.run(command, check=True, capture_output=True)

    return send


def collect(tap, count):
    """What the tap gives until it has accounted for that many packets, and holds no query back."""
    batches, deadline = [], time.monotonic() + 10
    while time.monotonic() < deadline:
        if tap.tally.packets + tap.tally.skipped[DROPPED] >= count and not len(tap._decoder.held):
            break
        batches.append(tap.poll(0.1))
    return Batch.join([batch for batch in batches if batch is not None])


def mixed_frames():
    plain, datagram = udp_frame(query(LONG_NAME)), packets.udp(query(LONG_NAME))
    ipv6 = (
        plain[:12]
        + bytes.fromhex("86dd60000000")
        + len(datagram).to_bytes(2)
        + b"\x11\x40"
        + bytes(range(32))
    )
    return [
        plain,
        ipv6 + datagram,
        plain[:12] + b"\x81\0\0\5" + plain[12:],
        plain[:12] + b"\x88\xa8\0\5\x81\0\0\6" + plain[12:],
        udp_frame(bytes(8) + plain, dport=4789),
        packets.ip_frame(b"\0\0\x88\xbe" + plain, protocol=47),
        *packets.fragment_frames(datagram, 96),
        packets.tcp_frame(packets.prefixed(query(LONG_NAME)), 0),
        udp_frame(query(LONG_NAME, flags=0x8180), sport=53, dport=40000),
        packets.tcp_frame(bytes(1000), 0, dport=443),
        udp_frame(b"not DNS" * 50),
    ]


def test_the_tap_gives_what_the_file_gives(tap, replay):
    frames = mixed_frames() + [udp_frame(query(f"{number}.test")) for number in range(5000)]
    expected, tally = decode(pcap(frames))
    before = time.time()
    replay(frames)
    batch = collect(tap, len(frames))
    assert [each[1:] for each in batch.to_queries()] == [each[1:] for each in expected.to_queries()]
    assert (tap.tally.queries, tap.tally.skipped, list(batch.strays["size"])) == (5008, tally.skipped, [350])
    assert before <= batch.ts.min() <= batch.ts.max() <= time.time()


def test_responses_pass_the_kernels_filter_whole(tap, replay):
    asked = query(LONG_NAME)
    answer = response(asked, sizes=[500, 500])
    segments = [
        packets.tcp_frame(packets.prefixed(asked), 0),
        packets.tcp_frame(packets.prefixed(answer), 0, **BACK),
    ]
    replay([udp_frame(asked), udp_frame(answer, **BACK), *segments, udp_frame(asked + b"hidden")])
    batch = collect(tap, 5)
    assert outcomes(batch) == [(0, 1000), (0, 1000), (UNANSWERED, 0)]
    assert batch.strays["size"].tolist() == [6]


def test_closing_loses_no_query_that_waits(tap, replay):
    replay([udp_frame(query()), packets.fragment_frames(packets.udp(query("cut.test") + bytes(99)), 64)[0]])
    batches, deadline = [], time.monotonic() + 10
    while tap.tally.packets < 2 and time.monotonic() < deadline:
        batches.append(tap.poll(0.1))
    tap.close()
    assert qnames(Batch.join(list(filter(None, [*batches, tap.poll(0)])))) == ["a.example.com", "cut.test"]
    assert tap.poll(0) is None
    assert tap.tally.queries == 2


def test_the_tap_is_promiscuous_and_sends_nothing(tap, replay):
    replay(mixed_frames())
    collect(tap, len(mixed_frames()))
    (link,) = json.loads(
        subprocess.check_output(["ip", "-json", "-details", "-stats", "link", "show", "mirror"])
    )
    assert (link["promiscuity"], link["stats64"]["tx"]["packets"]) == (1, 0)


def test_a_loopback_packet_is_seen_once(namespace):
    ip("link set lo up")
    with closing(Tap("lo")) as tap, socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 53))
        server.sendto(query(LONG_NAME), ("127.0.0.1", 53))
        assert qnames(collect(tap, 1)) == [LONG_NAME]
        assert (tap.poll(0.3), tap.tally.packets) == (None, 1)


def test_an_interface_with_no_link_layer(namespace):
    if not Path("/dev/net/tun").exists():
        pytest.skip("needs /dev/net/tun")
    with Path("/dev/net/tun").open("r+b", buffering=0) as tun:
        fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", b"tunnel", IFF_TUN | IFF_NO_PI))
        ip("link set tunnel addrgenmode none")
        ip("link set tunnel up")
        with closing(Tap("tunnel")) as tap:
            tun.write(udp_frame(query(LONG_NAME))[14:])
            assert qnames(collect(tap, 1)) == [LONG_NAME]


@pytest.mark.parametrize("deleted", [False, True])
def test_capture_resumes_when_the_interface_comes_back(tap, replay, deleted):
    ip("link delete mirror" if deleted else "link set mirror down")
    assert tap.poll(0.01) is tap.poll(0.01) is None
    make_pair() if deleted else ip("link set mirror up")
    tap.poll(0.01)
    replay([udp_frame(query())])
    assert qnames(collect(tap, 1)) == ["a.example.com"]
    assert tap.tally.warnings == ["interface mirror was down; capture resumes whenever it is up"]


def test_each_packet_beyond_the_ring_is_counted_as_dropped_and_the_ring_goes_round(replay, monkeypatch):
    monkeypatch.setattr(tap_module, "_BLOCKS", 3)
    with closing(Tap("mirror")) as tap:
        for sent in (10_000, 20_000):
            before = tap.tally.queries
            replay([udp_frame(query())] * 1000, loops=10)
            collect(tap, sent)
            assert before < tap.tally.queries == sent - tap.tally.skipped[DROPPED] < sent


@pytest.mark.parametrize(
    ("kept", "outcome"), [(",+net_raw", b"opened"), ("", b"needs root or the capability")]
)
def test_cap_net_raw_is_all_that_it_needs(namespace, kept, outcome):
    script = "from exfilwatch.sensor.sources.tap import Tap; Tap('mirror').close(); print('opened')"
    command = ["setpriv", f"--bounding-set=-all{kept}", "--inh-caps=-all", sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True)
    assert outcome in (done.stdout or done.stderr).splitlines()[-1]


def test_bulk_traffic_is_counted_but_takes_little_of_the_ring(replay, monkeypatch):
    monkeypatch.setattr(tap_module, "_BLOCKS", 4)  # 1 MB, for 1.7 MB of traffic
    with closing(Tap("mirror")) as tap:
        replay([packets.tcp_frame(bytes(1400), 0, dport=443), udp_frame(bytes(1400), dport=443)] * 600)
        collect(tap, 1200)
        assert tap.tally.skipped == {"not port 53": 1200}


def test_a_missing_interface_is_named_beside_those_that_exist(namespace):
    with pytest.raises(InputError, match=r"interface 'miror' does not exist; this machine has .*mirror"):
        Tap("miror")
