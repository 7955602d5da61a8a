"""Fragments and TCP."""

import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, fragment6

from exfilwatch.sensor.formats import capture
from exfilwatch.sensor.formats.capture import in_order, pending
from exfilwatch.sensor.tally import Tally
from support.packets import (
    START,
    SYN,
    Trickle,
    decode,
    fragment_frames,
    ip_frame,
    pcap,
    prefixed,
    qnames,
    query,
    tcp_frame,
    udp,
    udp_frame,
)

NAMES = [f"message{number}.example.com" for number in range(4)]
MESSAGES = [prefixed(query(name)) for name in NAMES]
STREAM, SIZE = b"".join(MESSAGES), len(MESSAGES[0])
OPENING = tcp_frame(b"", -1, SYN)  # so the stream starts at 0, just as the sequence number wraps


def segments(cuts):
    edges = sorted({0, *cuts, len(STREAM)})
    return [tcp_frame(STREAM[start:end], start) for start, end in pairwise(edges)]


@given(st.permutations(fragment_frames(udp(query(NAMES[0])), 8)))
def test_fragments_join_in_any_order(frames):
    batch, tally = decode(pcap(frames))
    assert (qnames(batch), tally.skipped) == (NAMES[:1], {"part of a fragmented packet": len(frames) - 1})


def test_ipv6_fragments_join():
    packet = IPv6(src="fd00::5", dst="fd00::53") / IPv6ExtHdrFragment() / UDP(sport=9) / query(NAMES[0])
    frames = fragment6(packet, 64)
    (found,) = decode(pcap(frames, link=101))[0].to_queries()
    assert (len(frames), found.client, found.server, found.qname) == (3, "fd00::5", "fd00::53", NAMES[0])


def test_a_fragmented_tunnel_may_carry_fragmented_tcp():
    inner = fragment_frames(tcp_frame(MESSAGES[0], 0)[34:], 32, protocol=6)
    outer = [
        part for frame in inner for part in fragment_frames(frame[14:], 24, protocol=4, client="192.0.2.1")
    ]
    assert qnames(decode(pcap(outer))[0]) == NAMES[:1]


def test_fragments_within_fragments_have_a_limit():
    frames = [udp_frame(query())]
    for depth in range(5):
        wrap = {"protocol": 4, "identification": depth}
        frames = [part for frame in frames for part in fragment_frames(frame[14:], 16, **wrap)]
        batch, tally = decode(pcap(frames))
        assert (len(batch), "nested too deeply" in tally.skipped) == ((1, False) if depth < 4 else (0, True))


def test_a_question_is_read_although_later_fragments_never_come():
    first, second = (fragment_frames(udp(query(name) + bytes(99)), 64)[0] for name in NAMES[:2])
    assert qnames(decode(pcap([first, second]))[0]) == NAMES[:2]


def test_other_traffic_with_the_same_identification_hides_no_query():
    decoy = fragment_frames(udp(bytes(100), dport=80), 16)[0]
    assert qnames(decode(pcap([decoy, *fragment_frames(udp(query(NAMES[0])), 16)]))[0]) == NAMES[:1]


@settings(max_examples=500)
@given(st.sets(st.integers(0, len(STREAM)), max_size=7), st.booleans(), st.data())
def test_each_query_comes_once_however_tcp_is_cut_reordered_and_repeated(cuts, opened, data):
    repeats = data.draw(st.lists(st.sampled_from(segments({9, 50, 51, 120})), max_size=3))
    frames = data.draw(st.permutations(segments(cuts) + repeats))
    batch, _ = decode(pcap([OPENING] * opened + frames))
    assert (sorted(qnames(batch)), len(batch.strays)) == (NAMES, 0)


def test_a_byte_at_a_time_with_ethernet_padding():
    frames = [frame.ljust(60, b"\0") for frame in segments(range(len(STREAM)))]
    assert qnames(decode(pcap(frames))[0]) == NAMES


@given(st.integers(0, len(STREAM)), st.integers(1, 60), st.booleans())
def test_a_hole_costs_only_the_messages_that_it_touches(start, length, opened):
    frames = [tcp_frame(STREAM[:start], 0), tcp_frame(STREAM[start + length :], start + length)]
    untouched = [name for row, name in enumerate(NAMES) if not start - SIZE < row * SIZE < start + length]
    batch, _ = decode(pcap([OPENING] * opened + frames))
    assert set(untouched) <= set(qnames(batch)) <= set(NAMES)
    assert len(batch.strays) == 0


def test_a_mirror_port_that_doubles_segments_doubles_no_query():
    frames = [tcp_frame(MESSAGES[0], -1, SYN), tcp_frame(MESSAGES[1], SIZE)]
    batch, tally = decode(pcap([frame for frame in frames for _ in range(2)]))
    assert (qnames(batch), tally.skipped) == (NAMES[:2], {"TCP retransmission": 2})


def test_a_port_can_be_used_again():
    frames = [OPENING, tcp_frame(MESSAGES[0], 0), tcp_frame(b"", 4, SYN), tcp_frame(MESSAGES[1], 5)]
    assert qnames(decode(pcap(frames))[0]) == NAMES[:2]


@pytest.mark.parametrize("opened", [False, True])
@pytest.mark.parametrize(("snap", "found"), [(54 + SIZE, NAMES), (54 + SIZE - 6, [])])
def test_tcp_cut_by_the_snap_length_is_no_stray(opened, snap, found):
    messages = [prefixed(query(name) + bytes(20)) for name in NAMES]
    frames = [tcp_frame(message, row * len(message))[:snap] for row, message in enumerate(messages)]
    batch, _ = decode(pcap([OPENING] * opened + frames))
    assert (qnames(batch), len(batch.strays)) == (found, 0)


@pytest.mark.parametrize("opened", [False, True])
@pytest.mark.parametrize("parts", [[b"id\n"], [b"SSH-2.0-OpenSSH_9.2\r\n", *[bytes(range(250))] * 40]])
def test_every_byte_of_another_protocol_on_port_53_is_in_a_stray(opened, parts):
    frames = [tcp_frame(part, sum(map(len, parts[:row]))) for row, part in enumerate(parts)]
    batch, _ = decode(pcap([OPENING] * opened + frames))
    assert (len(batch), batch.strays["size"].sum()) == (0, sum(map(len, parts)))


def test_one_broken_message_does_not_end_a_connection():
    broken = prefixed(query()[:-4])
    batch, _ = decode(pcap([OPENING, tcp_frame(MESSAGES[0] + broken + MESSAGES[1], 0)]))
    assert (qnames(batch), list(batch.strays["size"])) == (NAMES[:2], [len(broken)])


@pytest.mark.parametrize("step", [None, 1, 100, 300])
def test_all_paths_keep_packet_order_whatever_the_chunk_size(step):
    first, second = fragment_frames(udp(query("3.test")), 16)
    frames = [first, udp_frame(query("1.test")), tcp_frame(prefixed(query("2.test")), 0), second]
    batch, _ = decode(pcap([*frames, udp_frame(query("4.test"))], times=[START] * 5), step)
    assert qnames(batch) == ["1.test", "2.test", "3.test", "4.test"]


@pytest.mark.parametrize("step", [None, 100])
def test_an_unfinished_message_is_given_up_once_it_has_waited(step):
    unfinished = tcp_frame(prefixed(query(NAMES[0]) + bytes(50))[:-1], 0)
    frames = [OPENING, unfinished] + [udp_frame(query())] * 59
    batch, _ = decode(pcap(frames, times=[START + second for second in range(61)]), step)
    assert (qnames(batch).index(NAMES[0]), batch.ts.min()) == (31, START + 1)


@pytest.mark.parametrize("wild", [1, 4_000_000_000])
def test_a_wild_timestamp_expires_nothing(wild):
    first, second = segments({20})
    frames = [udp_frame(query()), first, udp_frame(query()), udp_frame(query()), second]
    batch, _ = decode(pcap(frames, times=[START, START, wild, START, START]))
    assert qnames(batch)[3:] == NAMES


def unfinished_fragment(number, size):
    return ip_frame(bytes(size), identification=number, offset=8, more=True)


def unfinished_flow(number, size):
    return tcp_frame(bytes(size), 0, sport=1000 + number)


def endless_fragments(number, size):
    return ip_frame(bytes(size), offset=8 + number * 8 % 65000, more=True)


def endless_holes(number, size):
    return tcp_frame(bytes(size), number * (size + 1))


@pytest.mark.parametrize("flood", [unfinished_fragment, unfinished_flow, endless_fragments, endless_holes])
@pytest.mark.parametrize(("count", "size"), [(6000, 8), (2000, 1400)])
def test_a_flood_takes_bounded_memory_and_a_query_after_it_is_read(monkeypatch, flood, count, size):
    monkeypatch.setattr(in_order, "SLOTS", 50)
    monkeypatch.setattr(pending, "MAX_ENTRIES", 200)
    monkeypatch.setattr(pending, "MAX_BYTES", 200_000)
    frames = [flood(number, size) for number in range(count)]
    frames += [
        tcp_frame(MESSAGES[0], 0, sport=9),
        *fragment_frames(udp(query(NAMES[1])), 16, client="10.9.9.9"),
    ]
    decode(pcap(frames[-5:]))  # loads the kernels
    stream = Trickle(pcap(frames, [START] * len(frames)), 20_000)
    found, fixed = [], peak_memory(Trickle(pcap([]), 20_000), [])
    assert peak_memory(stream, found) - fixed < 1_000_000
    assert found == NAMES[:2]


def peak_memory(stream, found):
    tracemalloc.start()
    try:
        for batch in capture.read(stream, "flood", Tally()):
            found += qnames(batch)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
