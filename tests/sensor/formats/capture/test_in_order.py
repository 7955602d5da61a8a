"""The fast path for TCP and fragments, and its handing over to the slow one."""

import random
from itertools import accumulate, pairwise

import pytest

from exfilwatch.sensor.formats.capture import in_order
from exfilwatch.sensor.formats.capture.reassembly import Reassembly
from support.packets import (
    START,
    SYN,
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

NAMES = [f"message{number}.example.com" for number in range(4)]
STREAM = b"".join(prefixed(query(name)) for name in NAMES)
OPENING = tcp_frame(b"", -1, SYN)


@pytest.fixture
def no_slow_path(monkeypatch):
    monkeypatch.delattr(Reassembly, "_accept")


@pytest.mark.parametrize("size", [1, 2, 17, len(STREAM) // 4, len(STREAM)])
@pytest.mark.parametrize("step", [None, 90])
def test_segments_in_order_never_reach_python_even_if_doubled(no_slow_path, size, step):
    frames = [OPENING] + [tcp_frame(STREAM[at : at + size], at) for at in range(0, len(STREAM), size)]
    batch, tally = decode(pcap([frame for frame in frames for _ in range(2)]), step)
    assert qnames(batch) == NAMES
    assert tally.skipped["TCP retransmission"] == len(frames) - 1


@pytest.mark.parametrize("direction", [1, -1])
def test_fragments_first_to_last_or_last_to_first_never_reach_python(no_slow_path, direction):
    frames = [frame for name in NAMES for frame in fragment_frames(udp(query(name)), 16)[::direction]]
    assert qnames(decode(pcap(frames))[0]) == NAMES


def test_a_message_is_finished_after_a_long_pause():
    frames = [OPENING, tcp_frame(STREAM[:60], 0), udp_frame(query()), tcp_frame(STREAM[60:], 60)]
    batch, _ = decode(pcap(frames, [START, START, START + 10, START + 20]))
    assert qnames(batch) == [NAMES[0], "a.example.com", *NAMES[1:]]


def test_a_message_is_joined_from_a_plain_segment_and_a_fragmented_one():
    rest = fragment_frames(tcp_frame(STREAM[20:], 20)[34:], 64, protocol=6)
    batch, _ = decode(pcap([OPENING, tcp_frame(STREAM[:20], 0), *rest]))
    assert sorted(qnames(batch)) == NAMES
    assert len(batch.strays) == 0


def rivals(rng):
    """The names and the interleaved frames of several connections and fragmented packets."""
    names, senders = [], []
    for number in range(4):
        own = [f"{turn}.connection{number}.test" for turn in range(3)]
        stream = b"".join(prefixed(query(name)) for name in own)
        edges = [0, *sorted(rng.sample(range(1, len(stream)), 4)), len(stream)]
        port = {"sport": 1000 + number}
        segments = [tcp_frame(stream[start:end], start, **port) for start, end in pairwise(edges)]
        senders.append([tcp_frame(b"", -1, SYN, **port), *segments])
        senders.append(fragment_frames(udp(query(f"packet{number}.test")), 8, identification=number))
        names += [*own, f"packet{number}.test"]
    turns = [sender for sender in senders for _ in sender]
    rng.shuffle(turns)
    return names, [sender.pop(0) for sender in turns]


@pytest.mark.parametrize("slots", [1, 3, 8])
def test_rivals_for_a_slot_lose_nothing_wherever_reads_are_cut(monkeypatch, slots):
    monkeypatch.setattr(in_order, "SLOTS", slots)
    for seed in range(25):
        names, frames = rivals(random.Random(seed))
        whole, tally = decode(pcap(frames))
        assert sorted(qnames(whole)) == sorted(names), seed
        assert len(whole.strays) == 0, seed
        cut, cut_tally = decode(pcap(frames), 700)
        assert list(cut.to_queries()) == list(whole.to_queries()), seed
        assert cut_tally == tally, seed


def damaged(rng):
    """Rivals' frames, of which some are lost, doubled, swapped, cut short or changed, and their times."""
    frames = [bytearray(frame) for frame in rivals(rng)[1]]
    for _ in range(rng.randrange(8)):
        at = rng.randrange(len(frames) - 1)
        match rng.randrange(5):
            case 0:
                del frames[at]
            case 1:
                frames.insert(rng.randrange(len(frames)), frames[at].copy())
            case 2:
                frames.insert(rng.randrange(len(frames)), frames.pop(at))
            case 3:
                del frames[at][max(len(frames[at]) - 9, 20) :]
            case 4:
                frames[at][rng.randrange(14, len(frames[at]))] = rng.randrange(256)
    return frames, [START + time for time in accumulate(rng.choice([0, 0, 0, 0.1, 3]) for _ in frames)]


@pytest.mark.parametrize("slots", [2, 64])
def test_damaged_traffic_reads_the_same_wherever_reads_are_cut(monkeypatch, slots):
    monkeypatch.setattr(in_order, "SLOTS", slots)
    for seed in range(60):
        content = pcap(*damaged(random.Random(seed)))
        whole, tally = decode(content)
        cut, cut_tally = decode(content, 700)
        assert list(cut.to_queries()) == list(whole.to_queries()), seed
        assert cut.strays.tobytes() == whole.strays.tobytes(), seed
        assert cut_tally == tally, seed
        assert min(tally.skipped.values()) > 0, seed
