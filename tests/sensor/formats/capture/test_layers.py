"""Headers built by scapy, as a second opinion on each format."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.contrib.erspan import ERSPAN_II, ERSPAN_III, ERSPAN_PlatformSpecific
from scapy.contrib.geneve import GENEVE, GeneveOptions
from scapy.contrib.mpls import MPLS, EoMCW
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import (
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
)
from scapy.layers.ipsec import AH
from scapy.layers.l2 import (
    GRE,
    GRE_PPTP,
    LLC,
    SNAP,
    CookedLinux,
    CookedLinuxV2,
    Dot1AD,
    Dot1Q,
    Dot3,
    Ether,
    Loopback,
)
from scapy.layers.ppp import PPP, PPPoE
from scapy.layers.vxlan import VXLAN

from exfilwatch.sensor.batch import Query
from exfilwatch.sensor.formats.capture.reassembly import Reassembly
from support import packets
from support.packets import CLIENT, SERVER, START, decode, pcap, qnames, query, udp_frame

MACS = {"src": "02:00:00:00:00:01", "dst": "02:00:00:00:00:02"}
ETHER, OUTER = Ether(**MACS), Ether(**MACS) / IP(src="192.0.2.1", dst="192.0.2.2")
DATAGRAM = UDP(sport=40000, dport=53) / query()
INNER, IPV6 = IP(src=CLIENT, dst=SERVER) / DATAGRAM, IPv6(src="fd00::5", dst="fd00::53")
SPANNED = bytes(ETHER / INNER)


def nflog(order):
    attribute = struct.pack(f"{order}HH", 7, 10) + b"ab\0\0"
    return b"\2\0\0\0" + attribute + struct.pack(f"{order}HH", 4 + len(INNER), 9) + bytes(INNER)


WRAPPED = {
    "Ethernet": (1, ETHER / INNER),
    "wrong checksums": (1, ETHER / IP(src=CLIENT, dst=SERVER, chksum=1) / UDP(sport=9, chksum=1) / query()),
    "no IP length": (1, ETHER / IP(src=CLIENT, dst=SERVER, len=0) / DATAGRAM),
    "IP options": (1, ETHER / IP(src=CLIENT, dst=SERVER, options=[IPOption_NOP()] * 8) / DATAGRAM),
    "VLAN": (1, ETHER / Dot1Q() / INNER),
    "QinQ": (1, ETHER / Dot1AD() / Dot1Q() / INNER),
    "SNAP": (1, Dot3(**MACS) / LLC() / SNAP() / INNER),
    "MPLS": (1, ETHER / MPLS(label=20, s=0) / MPLS(label=21, s=1) / INNER),
    "Ethernet over MPLS": (1, ETHER / MPLS(label=20, s=1) / EoMCW() / SPANNED),
    "PPPoE": (1, ETHER / PPPoE() / PPP() / INNER),
    "PPP": (50, b"\xff\3\0\x21" + bytes(INNER)),
    "SLL": (113, CookedLinux() / INNER),
    "SLL2": (276, CookedLinuxV2() / INNER),
    "raw IP": (101, INNER),
    "loopback": (0, Loopback() / INNER),
    "NFLOG": (239, nflog("<")),
    "big-endian NFLOG": (239, nflog(">")),
    "GRE": (1, OUTER / GRE(chksum_present=1, key_present=1, seqnum_present=1) / INNER),
    "PPTP": (1, OUTER / GRE_PPTP(seqnum_present=1, acknum_present=1) / PPP() / INNER),
    "ERSPAN I": (1, OUTER / GRE(proto=0x88BE) / SPANNED),
    "ERSPAN II": (1, OUTER / GRE(seqnum_present=1) / ERSPAN_II() / SPANNED),
    "ERSPAN III": (1, OUTER / GRE(seqnum_present=1) / ERSPAN_III() / SPANNED),
    "ERSPAN III, subheader": (1, OUTER / GRE() / ERSPAN_III(o=1) / ERSPAN_PlatformSpecific() / SPANNED),
    "ERSPAN III of IP": (1, OUTER / GRE() / ERSPAN_III(ft=2) / INNER),
    "VXLAN": (1, OUTER / UDP(sport=9, dport=4789) / VXLAN() / SPANNED),
    "Geneve": (
        1,
        OUTER
        / UDP(sport=9, dport=6081)
        / GENEVE(proto=0x6558, options=GeneveOptions(data=b"1234"))
        / SPANNED,
    ),
    "IP in IP": (1, OUTER / INNER),
    "IP in IPv6": (1, ETHER / IPV6 / INNER),
}


@pytest.mark.parametrize("kind", WRAPPED)
def test_every_wrapping_gives_the_innermost_query(kind):
    link, frame = WRAPPED[kind]
    batch, tally = decode(pcap([frame], link=link))
    assert list(batch.to_queries()) == [Query(START, CLIENT, "a.example.com", 1, SERVER)]
    assert not tally.skipped


@pytest.mark.parametrize("kind", WRAPPED)
def test_a_packet_cut_anywhere_is_counted_and_is_no_stray(kind):
    link, frame = WRAPPED[kind]
    cuts = [bytes(frame)[:length] for length in range(len(frame))]
    batch, tally = decode(pcap(cuts, link=link))
    assert (len(batch), tally.skipped.total()) == (0, len(cuts))
    assert len(batch.strays) == 0 or kind == "no IP length"  # where nothing shows the cut


def test_ipv6_extension_headers_are_passed_over():
    options = IPv6ExtHdrHopByHop() / IPv6ExtHdrRouting(addresses=["fd00::1"]) / IPv6ExtHdrDestOpt()
    signed = IPv6(src="fd00::5", dst="fd00::53", nh=51) / AH(nh=17, payloadlen=4, icv=bytes(12))
    frames = [ETHER / IPV6 / options / IPv6ExtHdrFragment() / DATAGRAM, ETHER / signed / packets.udp(query())]
    found = [(each.client, each.server, each.qname) for each in decode(pcap(frames))[0].to_queries()]
    assert found == [("fd00::5", "fd00::53", "a.example.com")] * 2


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (udp_frame(query(flags=0x8180), sport=53, dport=4789), "response"),
        (udp_frame(query(flags=0x8180), sport=53, dport=53), "response"),
        (udp_frame(query(flags=4 << 11)), "DNS but not a query"),
        (udp_frame(query(), dport=5353), "not port 53"),
        (udp_frame(query(), dport=5355), "not port 53"),
        (udp_frame(query(), dport=137), "not port 53"),
        (udp_frame(b""), "no data"),
        (udp_frame(query())[:-3], "cut by the snap length"),
        (OUTER / ICMP(type=3) / INNER, "not port 53"),
        (Ether(**MACS, type=0x0806) / bytes(28), "not IP"),
        (ETHER / IP(src=CLIENT, dst=SERVER, ihl=2) / DATAGRAM, "malformed"),
        (ETHER / IP(src=CLIENT, dst=SERVER, len=10) / DATAGRAM, "malformed"),
        (OUTER / UDP(len=3) / query(), "malformed"),
        (OUTER / TCP(dport=53, dataofs=15), "malformed"),
        (bytes(12) + b"\x81\0\0\1" * 40, "nested too deeply"),
    ],
)
def test_a_packet_with_no_query_is_counted_under_its_reason(frame, reason):
    batch, tally = decode(pcap([frame, udp_frame(query())]))
    assert (len(batch), len(batch.strays), tally.skipped) == (1, 0, {reason: 1})


@pytest.mark.parametrize("payload", [b"x", b"root:x:0:0:root:/root:/bin/sh\n", query()[:-3], bytes(40)])
def test_what_is_not_dns_is_a_stray(payload):
    batch, tally = decode(pcap([udp_frame(payload) + bytes(20), udp_frame(query())]))
    assert (qnames(batch), tally.skipped) == (["a.example.com"], {"not DNS": 1})
    (stray,) = batch.strays
    assert (stray["ts"], stray["size"]) == (START, len(payload))
    assert (stray["client"] == batch.client[0]).all()
    assert (stray["server"] == batch.server[0]).all()


def test_a_stray_cut_by_the_snap_length_has_its_size_on_the_wire():
    assert list(decode(pcap([udp_frame(b"x" * 900)[:96]]))[0].strays["size"]) == [900]


def test_responses_and_other_traffic_never_reach_python(monkeypatch):
    monkeypatch.delattr(Reassembly, "_accept")
    frames = [
        packets.tcp_frame(bytes(100), 1, sport=53, dport=40000),
        packets.tcp_frame(bytes(100), 1, dport=443),
        packets.tcp_frame(b"", 1),
        *packets.fragment_frames(packets.udp(bytes(3000), sport=53, dport=40000), 1480),
        *packets.fragment_frames(packets.udp(bytes(3000), dport=2049), 1480),
    ]
    assert decode(pcap(frames))[1].skipped == {"response": 4, "not port 53": 4, "no data": 1}


@settings(max_examples=600)
@given(
    st.sampled_from(sorted(WRAPPED)),
    st.lists(st.tuples(st.integers(0, 120), st.integers(0, 255)), max_size=5),
)
def test_a_mutated_packet_is_accounted_for_and_harms_no_other(kind, changes):
    link, frame = WRAPPED[kind][0], bytes(WRAPPED[kind][1])
    mutated = bytearray(frame)
    for at, value in changes:
        mutated[at % len(frame)] = value
    batch, tally = decode(pcap([mutated, frame], link=link))
    assert Query(START + 0.001, CLIENT, "a.example.com", 1, SERVER) in batch.to_queries()
    assert len(batch) + tally.skipped.total() >= 2
