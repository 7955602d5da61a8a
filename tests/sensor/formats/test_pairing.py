"""Queries and their responses."""

import random

import dns.message
import dns.rcode
import numpy as np
import pytest

from exfilwatch.sensor.batch import NOT_SHOWN, UNANSWERED
from exfilwatch.sensor.formats import capture, pairing
from exfilwatch.sensor.formats.capture import decoder
from exfilwatch.sensor.tally import Tally
from support import logs
from support.packets import (
    BACK,
    CLIENT,
    SERVER,
    START,
    Trickle,
    decode,
    fragment_frames,
    outcomes,
    pcap,
    prefixed,
    qnames,
    query,
    response,
    tcp_frame,
    udp,
    udp_frame,
)

ONE, TWO = query("one.test", id=1), query("two.test", id=2)
EXCHANGE = [udp_frame(ONE), udp_frame(response(ONE, sizes=[4]), **BACK)]
LOST = (UNANSWERED, 0)


def paired(frames, times=None):
    return outcomes(decode(pcap(frames, times))[0])


def test_queries_keep_their_order_whichever_is_answered_first():
    answers = [response(TWO, sizes=[200, 30]), response(ONE, rcode=3)]
    batch, tally = decode(
        pcap([udp_frame(ONE), udp_frame(TWO), *(udp_frame(one, **BACK) for one in answers)])
    )
    assert qnames(batch) == ["one.test", "two.test"]
    assert outcomes(batch) == [(3, 0), (0, 230)]
    assert tally.skipped == {"response": 2}


@pytest.mark.parametrize(
    "frame",
    [
        udp_frame(response(query("two.test", id=3)), **BACK),
        udp_frame(response(query("owt.test", id=2)), **BACK),
        udp_frame(response(TWO), **BACK | {"dport": 40001}),
        udp_frame(response(TWO), **BACK | {"client": "10.0.0.54"}),
        udp_frame(response(TWO), **BACK | {"server": "10.0.0.6"}),
        udp_frame(TWO, **BACK),
    ],
    ids=["id", "name", "port", "server", "client", "no response"],
)
def test_a_response_to_another_query_answers_nothing(frame):
    assert paired([*EXCHANGE, udp_frame(TWO), frame]) == [(0, 4), LOST]


def test_a_one_way_mirror_shows_no_responses_although_it_has_those_of_other_queries():
    assert paired([udp_frame(TWO), EXCHANGE[1]]) == [(NOT_SHOWN, 0)]


def test_a_response_may_change_the_case_or_leave_out_the_question():
    answers = [response(query("ONE.test", id=1)), TWO[:2] + b"\x81\x85" + bytes(8)]
    frames = [udp_frame(ONE), udp_frame(TWO), *(udp_frame(one, **BACK) for one in answers)]
    assert paired(frames) == [(0, 0), (5, 0)]


@pytest.mark.parametrize("length", range(1, 12))
def test_short_names_get_their_responses_too(length):
    asked = [query(f"{chr(ord('a') + at) * length}.io", id=at) for at in range(26)]
    frames = [*map(udp_frame, asked), *(udp_frame(response(one), **BACK) for one in asked)]
    assert paired(frames) == [(0, 0)] * 26


def test_an_extended_code_is_read():
    answer = dns.message.make_response(dns.message.make_query("one.test", "A", id=1, use_edns=0))
    answer.set_rcode(dns.rcode.BADCOOKIE)
    assert paired([udp_frame(ONE), udp_frame(answer.to_wire(), **BACK)]) == [(23, 0)]


def test_servers_that_ask_from_port_53():
    frames = [udp_frame(ONE, sport=53), udp_frame(response(ONE, sizes=[4]), **BACK | {"dport": 53})]
    assert paired(frames) == [(0, 4)]


def test_each_response_answers_one_copy_of_a_repeated_query():
    assert paired([EXCHANGE[0], *EXCHANGE]) == [LOST, (0, 4)]
    assert paired([EXCHANGE[0], *EXCHANGE, EXCHANGE[1]]) == [(0, 4), (0, 4)]


def test_further_questions_share_the_code_but_not_the_bytes():
    both = ONE[:5] + b"\2" + ONE[6:] + TWO[12:]
    assert paired([udp_frame(both), udp_frame(response(both, sizes=[9]), **BACK)]) == [(0, 9), (0, 0)]


def test_a_long_response_is_measured_by_its_first_fragment_or_segment():
    long = response(ONE, sizes=[100] * 30)
    fragments = fragment_frames(udp(long, 53, 40000), 1480, client=SERVER, server=CLIENT)
    assert paired([udp_frame(ONE), *fragments]) == [(0, 3000)]
    assert paired([tcp_frame(prefixed(ONE), 0), tcp_frame(prefixed(long)[:1400], 0, **BACK)]) == [(0, 3000)]


@pytest.mark.parametrize("asked_at", [[0], [0, 9], [9, 0]], ids=["whole", "split", "reordered"])
@pytest.mark.parametrize("cut", [0, 2], ids=["with its length", "after its length"])
def test_responses_over_tcp(asked_at, cut):
    asked = prefixed(ONE) + prefixed(TWO)
    frames = [tcp_frame(asked[at : 9 if not at and len(asked_at) > 1 else None], at) for at in asked_at]
    first, second = prefixed(response(TWO, 2)), prefixed(response(ONE, sizes=[16]))
    parts = [first[:cut], first[cut:], second] if cut else [first + second]
    batch, _ = decode(pcap(frames + [tcp_frame(part, 0, **BACK) for part in parts]))
    assert dict(zip(qnames(batch), outcomes(batch), strict=True)) == {"one.test": (0, 16), "two.test": (2, 0)}


@pytest.mark.parametrize(("delay", "outcome"), [(1.9, (0, 0)), (2.1, LOST)])
def test_a_query_waits_for_two_seconds_of_traffic(delay, outcome):
    frames = [*EXCHANGE, udp_frame(TWO), *EXCHANGE, udp_frame(response(TWO), **BACK)]
    assert paired(frames, [START] * 3 + [START + delay] * 3)[1] == outcome


@pytest.mark.parametrize("wild", [1, 4_000_000_000])
def test_a_wild_timestamp_releases_nothing(wild):
    frames = [EXCHANGE[0], udp_frame(TWO), udp_frame(TWO), EXCHANGE[1]]
    assert paired(frames, [START, wild, START, START])[0] == (0, 4)


def test_a_source_with_no_responses_is_not_waited_for_until_it_shows_one():
    silent = [udp_frame(TWO)] * (pairing.PATIENCE + 10)
    content = pcap(
        silent + EXCHANGE * 2, [START + second for second in range(len(silent))] + [START + 99] * 4
    )
    assert outcomes(decode(content)[0])[-3:] == [(NOT_SHOWN, 0), (NOT_SHOWN, 0), (0, 4)]


def test_no_more_are_held_than_the_ring_takes(monkeypatch):
    monkeypatch.setattr(decoder, "RING", 256)
    frames = EXCHANGE + [udp_frame(query(f"{number}.test", id=number)) for number in range(2000)]
    batches = list(capture.read(Trickle(pcap(frames, [START] * len(frames)), 9000), "flood", Tally()))
    assert len(batches[-1]) == 224
    assert [name for batch in batches for name in qnames(batch)][1:] == [f"{n}.test" for n in range(2000)]


def test_a_stray_does_not_overtake_a_held_query():
    frames = [udp_frame(ONE), udp_frame(b"this is not DNS")]
    (batch,) = capture.read(Trickle(pcap(frames), 50), "stray", Tally())
    assert (len(batch), len(batch.strays)) == (1, 1)


@pytest.mark.parametrize("ring", [256, decoder.RING])
def test_outcomes_are_true_and_the_same_wherever_reads_are_cut(monkeypatch, ring):
    monkeypatch.setattr(decoder, "RING", ring)
    rng = random.Random(ring)
    timed, sizes = [], []
    for number in range(1500):
        asked = query(f"{number}.test", id=rng.randrange(50))
        sizes.append(rng.randrange(100))
        timed.append((START + number / 200, udp_frame(asked)))
        answered = START + number / 200 + rng.expovariate(1)
        timed.append((answered, udp_frame(response(asked, sizes=sizes[-1:]), **BACK)))
    times, frames = zip(*sorted(timed), strict=True)
    whole = outcomes(decode(pcap(frames, times))[0])
    assert all(outcome in ((0, size), LOST) for outcome, size in zip(whole, sizes, strict=True))
    assert 100 < whole.count(LOST) < 600
    for step in (333, 20_000):
        assert outcomes(decode(pcap(frames, times), step)[0]) == whole


def test_an_idle_source_releases_each_query_by_its_own_arrival():
    live = decoder.Decoder(Tally())

    def arrive(message):
        frame = np.frombuffer(bytearray(udp_frame(message)), np.uint8)
        return qnames(live.decode(frame, np.array([(START, 0, len(frame), 1)], capture.frames.FRAME)))

    assert arrive(ONE) == qnames(live.held.release_overdue(100)) == []
    assert arrive(TWO) == qnames(live.held.release_overdue(101)) == []
    assert qnames(live.held.release_overdue(102)) == ["one.test"]
    assert qnames(live.held.release_overdue(103)) == ["two.test"]


@pytest.mark.parametrize("kind", [1, 5], ids=["authoritative", "recursive"])
def test_dnstap_pairs_what_the_server_answered_and_not_what_it_was_told(kind):
    frames = [
        logs.frame(ONE, kind=kind),
        logs.frame(TWO, kind=kind),
        logs.frame(response(TWO), kind=4),
        logs.frame(response(ONE, 3, [7]), kind=kind + 1),
    ]
    batch, tally = logs.read(logs.BEGIN + b"".join(frames))
    assert outcomes(batch) == [(3, 7), LOST]
    assert tally.skipped == {"response": 2}
