"""pcap and pcapng, whole and damaged."""

import struct
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.l2 import Ether
from scapy.utils import PcapWriter, rdpcap

from exfilwatch.sensor.errors import InputError
from support.packets import START, block, decode, interface, packet_block, pcap, query, section, udp_frame

FRAME = udp_frame(query())
THREE = {"pcap": pcap([FRAME] * 3), "pcapng": section() + interface() + packet_block(FRAME) * 3}


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("nano", [False, True])
def test_pcap_in_each_byte_order_and_resolution(tmp_path, order, nano):
    packet = Ether(FRAME)
    packet.time = Decimal("1000.123456789")
    with PcapWriter(str(tmp_path / "a"), endianness=order, nano=nano) as writer:
        writer.write(packet)
    expected = 1000.123456789 if nano else 1000.123457
    assert list(decode((tmp_path / "a").read_bytes())[0].ts) == pytest.approx([expected], abs=1e-10, rel=0)


def test_big_endian_pcapng_reads_as_scapy_reads_it(tmp_path):
    content = (
        section(">") + interface(resolution=9, order=">") + packet_block(FRAME, 10**18 + 5000, order=">")
    )
    (tmp_path / "a").write_bytes(content)
    assert list(decode(content)[0].ts) == [float(packet.time) for packet in rdpcap(str(tmp_path / "a"))]


@pytest.mark.parametrize("step", [None, 1, 50])
def test_each_interface_of_each_section_has_its_own_link_and_clock(step):
    blocks = [
        *(section(), interface(resolution=3), packet_block(FRAME, 1500)),
        *(interface(101, resolution=0x80 | 10, offset=START), packet_block(FRAME[14:], 256, number=1)),
        *(block(5, bytes(12)), packet_block(FRAME, 2500)),
        *(section(">"), interface(101, 9, -1, ">"), packet_block(FRAME[14:], 4 * 10**9, order=">")),
    ]
    batch, tally = decode(b"".join(blocks), step)
    assert (list(batch.ts), tally.warnings) == ([1.5, START + 0.25, 2.5, 3.0], [])


def test_old_and_simple_packet_blocks_are_read():
    old = block(2, struct.pack("<HH4I", 0, 7, 0, 5 * 10**6, len(FRAME), len(FRAME)) + FRAME)
    simple = block(3, struct.pack("<I", len(FRAME)) + FRAME)
    assert list(decode(section() + interface() + old + simple)[0].ts) == [5, 5]


def test_more_packets_than_a_chunk_and_a_block_longer_than_one():
    content = section() + interface() + block(10, bytes(9 << 20)) + packet_block(FRAME) * 70_000
    assert len(decode(content)[0]) == len(decode(pcap([FRAME] * 70_000))[0]) == 70_000


@pytest.mark.parametrize("kind", THREE)
@pytest.mark.parametrize("cut", [1, 30, len(FRAME) + 10])
def test_all_before_a_cut_is_read_and_the_cut_is_reported(kind, cut):
    batch, tally = decode(THREE[kind][:-cut])
    (warning,) = tally.warnings
    assert len(batch) == 2
    assert warning.startswith("test.pcap: the capture is cut off")


@pytest.mark.parametrize("kind", THREE)
@pytest.mark.parametrize("tail", [bytes(64), b"\xff" * 64, packet_block(FRAME, number=1)[:8] + b"\xff" * 200])
def test_all_before_a_corrupt_tail_is_read_and_the_damage_is_reported(kind, tail):
    batch, tally = decode(THREE[kind] + tail)
    (warning,) = tally.warnings
    assert len(batch) == 3
    assert f"corrupt at byte {len(THREE[kind])}" in warning


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pcap([FRAME], link=127), r"link type 127 \(802.11 radiotap\) is not supported"),
        (section() + interface(147) + packet_block(FRAME), "link type 147 is not supported"),
        (section() + interface(147) + packet_block(FRAME)[:-1], "link type 147 is not supported"),
        (pcap([])[:10], "the capture is cut off inside its header"),
        (b"hello", "not a pcap or pcapng capture"),
    ],
)
def test_an_unusable_capture_is_refused_by_name(content, cause):
    with pytest.raises(InputError, match=f"^test.pcap: {cause}$"):
        decode(content)


def test_an_unknown_link_beside_a_usable_one_is_counted_and_named():
    content = section() + interface(147) + packet_block(FRAME) + interface() + packet_block(FRAME, number=1)
    batch, tally = decode(content)
    assert (len(batch), tally.skipped) == (1, {"unknown link type": 1})
    assert "link type 147" in tally.warnings[0]


@settings(max_examples=600)
@given(
    st.sampled_from(sorted(THREE)), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=4)
)
def test_a_mutated_file_is_read_or_refused_but_never_crashes(kind, changes):
    content = bytearray(THREE[kind])
    for at, value in changes:
        content[at % len(content)] = value
    try:
        batch, tally = decode(content)
    except InputError as error:
        assert str(error).startswith("test.pcap: ")
    else:
        assert len(batch) + tally.skipped.total() >= tally.packets
