import random

import pytest

from exfilwatch.detector.payload.payload import Kind, Payload
from exfilwatch.detector.payload.severity import only_counters, severity
from support.payloads import DOMAINS, queries_of, wire


@pytest.mark.parametrize(
    ("kind", "size", "present", "expected"),
    [
        (Kind.PRIVATE_KEY, 399, "low", "critical"),
        (Kind.CREDENTIALS, 20, "medium", "critical"),
        (Kind.ARCHIVE, 300, "low", "high"),
        (Kind.TEXT, 300, "low", "medium"),
        (Kind.TEXT, 3000, "low", "high"),
        (Kind.TEXT, 20, "critical", "critical"),
        (Kind.ENCRYPTED, 3000, "medium", "medium"),
    ],
)
def test_content_raises_severity(kind, size, present, expected):
    payloads = [Payload(bytes(size), kind, "bin", "hex")]
    assert severity(payloads, present) == expected
    assert severity(payloads, present, idle=True) == expected


def test_only_an_idle_case_is_lowered():
    assert severity([], "high") == "high"
    assert severity([], "high", idle=True) == "medium"
    assert severity([], "low", idle=True) == "low"


def idle(names):
    return only_counters(queries_of(names), [wire(DOMAINS[0])])


def test_counters_are_idle():
    assert idle([b"%d.172209439.x4206" % number for number in range(500)])


def test_data_is_not_idle_however_it_is_spelt():
    rng = random.Random(1)
    assert not idle([b"%d.%d" % (number, rng.randrange(10**9)) for number in range(100)])
    assert not idle([b"%d.%d" % (number, rng.randrange(256)) for number in range(1000)])
    assert not idle([b"%d.%s" % (number, rng.choice([b"cat", b"dog", b"owl"])) for number in range(1000)])
    assert not idle([])
