"""Data outside a query's first question, in a capture and in dnstap. dnspython builds the messages."""

import random
import struct

import dns.edns
import dns.message
import dns.rrset
import dns.tsig
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import logs
from support.commands import replayed
from support.packets import (
    CLIENT,
    decode,
    fragment_frames,
    pcap,
    prefixed,
    qnames,
    query,
    tcp_frame,
    udp,
    udp_frame,
)

NAME = "www.example.com"
DATA = random.Random(0).randbytes(100)
COOKIE = dns.edns.GenericOption(10, DATA[:40])

CARRIERS = {
    "UDP": lambda message: decode(pcap([udp_frame(message)]))[0],
    "TCP": lambda message: decode(pcap([tcp_frame(prefixed(message), 0)]))[0],
    "fragments": lambda message: decode(pcap(fragment_frames(udp(message), 24)))[0],
    "dnstap": lambda message: logs.read(logs.BEGIN + logs.frame(message))[0],
}


def with_options(*options, pad=0):
    return dns.message.make_query(NAME, "A", options=list(options), pad=pad, use_edns=0).to_wire()


def with_record(section, rdtype, text, qtype="A"):
    message = dns.message.make_query(NAME, qtype)
    message.sections[section].append(dns.rrset.from_text(f"{NAME}.", 0, "IN", rdtype, text))
    return message.to_wire()


def with_raw_records(*records, qtype=1):
    """Each is a type and its data, under the root name."""
    message = bytearray(query(NAME, qtype))
    message[11] = len(records)
    return bytes(message) + b"".join(
        struct.pack("!xHH4xH", kind, 255, len(data)) + data for kind, data in records
    )


def with_questions(names):
    message = dns.message.make_query(NAME, "A")
    message.question += [dns.message.make_query(name, "TXT").question[0] for name in names]
    return message.to_wire()


def signed():
    message = dns.message.make_query(NAME, "A", options=[COOKIE], use_edns=0)
    message.use_tsig(dns.tsig.Key("transfer-key.example.com", DATA, "hmac-sha512"))
    return message.to_wire()


ORDINARY = {
    "plain": query(NAME),
    "EDNS": with_options(),
    "cookie, subnet and keepalive": with_options(
        COOKIE, dns.edns.ECSOption("2001:db8::1", 128), dns.edns.GenericOption(11, b"")
    ),
    "padding": with_options(COOKIE, pad=468),
    "TSIG": signed(),
    "SIG(0)": with_raw_records((24, DATA * 3)),
    "IXFR": with_record(2, "SOA", "ns.example.com. admin.example.com. 1 2 3 4 5", "IXFR"),
    "GSS-TSIG": with_raw_records((249, DATA * 30), qtype=249),
    "zeros behind": query(NAME) + bytes(40),
}
# Each with its number of spare bytes.
HIDING = {
    "unknown option": (with_options(COOKIE, dns.edns.GenericOption(65432, DATA)), 104),
    "long cookie": (with_options(dns.edns.GenericOption(10, DATA[:41])), 45),
    "second cookie": (with_options(COOKIE, COOKIE), 44),
    "long subnet": (with_options(dns.edns.GenericOption(8, DATA)), 104),
    "padding": (with_options(dns.edns.GenericOption(12, DATA)), 104),
    "second OPT": (with_raw_records((41, b""), (41, b"\0\x0a\0\x08" + DATA[:8])), 23),
    "answer": (with_record(1, "NULL", f"\\# 100 {DATA.hex()}"), 112),
    "authority": (with_record(2, "SOA", "a. b. 1 2 3 4 5"), 38),
    "additional": (with_record(3, "TXT", "x" * 99), 112),
    "long TSIG": (with_raw_records((250, DATA * 3)), 311),
    "second signature": (with_raw_records((24, DATA), (250, DATA)), 111),
    "TKEY in another query": (with_raw_records((249, DATA)), 111),
    "unfinished record": (with_raw_records((250, DATA))[:-1], 110),
    "behind": (query(NAME) + DATA, 100),
    "behind EDNS": (with_options(COOKIE) + DATA, 100),
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_an_ordinary_query_gives_no_stray(carrier):
    for kind, message in ORDINARY.items():
        batch = CARRIERS[carrier](message)
        assert qnames(batch) == [NAME], kind
        assert len(batch.strays) == 0, kind


@pytest.mark.parametrize("carrier", CARRIERS)
def test_spare_bytes_are_a_stray_beside_the_query(carrier):
    for kind, (message, spare) in HIDING.items():
        batch = CARRIERS[carrier](message)
        assert qnames(batch) == [NAME], kind
        assert batch.strays["size"].tolist() == [spare], kind
        assert (batch.strays["client"] == batch.client).all(), kind
        assert (batch.strays["server"] == batch.server).all(), kind


@pytest.mark.parametrize("carrier", CARRIERS)
def test_each_question_is_a_query(carrier):
    batch = CARRIERS[carrier](with_questions(["one.example.com", "two.test"]))
    found = [(each.qname, each.qtype) for each in batch.to_queries()]
    assert found == [(NAME, 1), ("one.example.com", 16), ("two.test", 16)]
    assert len(batch.strays) == 0


def test_many_packets_full_of_long_questions_are_all_read():
    names = [f"{number}.{'a' * 63}.{'b' * 63}.{'c' * 63}.test" for number in range(15)]
    assert qnames(decode(pcap([udp_frame(with_questions(names))] * 100))[0]) == [NAME, *names] * 100


def test_a_question_that_points_at_no_name_is_spare():
    message = bytearray(query(NAME) + b"\x3f" + DATA[:63] + b"\xc0\x0d\0\1\0\1")
    message[5] = 2
    batch = CARRIERS["UDP"](message)
    assert qnames(batch) == [NAME]
    assert batch.strays["size"].tolist() == [70]


def test_the_snap_length_makes_no_stray_and_hides_no_bulk():
    frames = [udp_frame(message)[:96] for message in (signed(), with_options(pad=468), query(NAME) + DATA)]
    assert decode(pcap(frames))[0].strays["size"].tolist() == [100]


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(HIDING)), st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=4)
)
def test_a_mutated_query_never_has_more_spare_bytes_than_bytes(kind, changes):
    message = bytearray(HIDING[kind][0])
    for at, value in changes:
        message[at % len(message)] = value
    sizes = CARRIERS["UDP"](message).strays["size"].tolist()
    assert len(sizes) <= 1
    assert all(0 < size <= len(message) for size in sizes)


def test_sustained_spare_bytes_open_a_case_and_ordinary_options_none(tmp_path):
    frames = [udp_frame(HIDING["unknown option"][0]), udp_frame(signed(), client="10.0.0.6")] * 40
    (tmp_path / "in.pcap").write_bytes(pcap(frames))
    (case,) = replayed(tmp_path / "in.pcap")
    assert case["clients"] == [CLIENT]
