import dns.exception
import dns.message
import dns.name
import dns.opcode
import dns.update
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exfilwatch.sensor import names
from exfilwatch.sensor.formats.dns_message import (
    CUT,
    NO_QUESTION,
    NOT_DNS,
    OTHER_OPCODE,
    QUERY,
    RESPONSE,
    read_question,
)
from support.packets import query

HEADER, TYPE_AND_CLASS = query()[:12], b"\0\x10\0\1"


def read(message):
    name = np.zeros(names.MAX_NAME, np.uint8)
    verdict, length, behind = read_question(np.frombuffer(bytearray(message), np.uint8), name)
    return verdict, name[:length].tobytes(), int.from_bytes(message[behind : behind + 2])


def update():
    message = dns.update.UpdateMessage("example.com", id=1)
    message.add("host", 60, "A", "192.0.2.1")
    return message.to_wire()


@pytest.mark.parametrize(
    ("message", "verdict"),
    [
        (query(flags=0x8180), RESPONSE),
        (query(flags=4 << 11), OTHER_OPCODE),
        (update(), OTHER_OPCODE),
        (bytes(12), NO_QUESTION),
        (bytes(12) + b"hidden", NOT_DNS),
        (query(flags=0x8180) + b"hidden", NOT_DNS),
        (query(flags=9 << 11), NOT_DNS),
        (b"SSH-2.0-OpenSSH_9.2\r\n", NOT_DNS),
        (query()[:-3], CUT),
        (b"hi", CUT),
        (HEADER + b"\x40" + b"a" * 64 + b"\0" + TYPE_AND_CLASS, NOT_DNS),
        (HEADER + b"\1a\xc0\x0c" + TYPE_AND_CLASS, NOT_DNS),
        (HEADER + b"\1a" * 127 + b"\0" + TYPE_AND_CLASS, QUERY),
        (HEADER + b"\1a" * 126 + b"\2aa\0" + TYPE_AND_CLASS, NOT_DNS),
    ],
)
def test_each_kind_of_message_has_its_verdict(message, verdict):
    assert read(message)[0] == verdict


def test_a_name_is_bytes_and_keeps_its_case():
    assert read(HEADER + b"\4\xff.\0A\3cOm\0" + TYPE_AND_CLASS) == (QUERY, b"\4\xff.\0A\3cOm", 16)


def test_a_pointer_into_the_header_hides_no_name():
    assert read(HEADER + b"\6secret\3com\xc0\x04" + TYPE_AND_CLASS) == (QUERY, b"\6secret\3com", 16)


def test_random_bytes_are_not_taken_for_dns():
    payloads = np.random.default_rng(1).integers(0, 256, (5000, 100), np.uint8)
    assert {read(payload)[0] for payload in payloads} <= {NOT_DNS, CUT}


@st.composite
def mutated_queries(draw):
    labels = draw(st.lists(st.binary(min_size=1, max_size=63), max_size=3))
    message = bytearray(dns.message.make_query(dns.name.Name([*labels, b""]), 16, use_edns=0, id=1).to_wire())
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(message) - 1))
        message[at] = draw(st.sampled_from([0, 1, 2, 63, 64, 0xC0]) | st.integers(0, 255))
    return bytes(message[: draw(st.none() | st.integers(0, len(message)))])


@settings(max_examples=1500)
@given(mutated_queries())
def test_a_mutated_query_reads_as_dnspython_reads_it(message):
    verdict, name, qtype = read(message)
    try:
        parsed = dns.message.from_wire(message, question_only=True)
    except (dns.exception.DNSException, ValueError):
        parsed = None
    if parsed and parsed.question and parsed.opcode() == dns.opcode.QUERY and not parsed.flags & 0x8000:
        first = parsed.question[0]
        assert (verdict, name, qtype) == (QUERY, names.from_labels(first.name.labels), first.rdtype)
    else:
        assert verdict != QUERY
