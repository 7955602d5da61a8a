import base64
import random
import struct
import zlib

from exfilwatch.detector.payload.payload import Doubt, Kind, Tool
from support.payloads import cut, dotted, png, private_key, prose, recovered

KEY = private_key(random.Random(1))
TEXT = prose(random.Random(2))
IODINE_BASE32 = b"abcdefghijklmnopqrstuvwxyz012345"


def dnscat2(stream, session=0x1234, start=65_000):
    rng = random.Random(session)
    packets = [struct.pack(">BHHH", 0, session, start, 0)]
    for at in range(0, len(stream), 90):
        packets.append(struct.pack(">BHHH", 1, session, (start + at) % 65_536, 7) + stream[at : at + 90])
    return [dotted((rng.randbytes(2) + packet).hex().encode()) + b".www" for packet in packets * 2]


def dns2tcp(stream):
    pieces = [each for piece in cut(stream, 100) for each in (piece, b"")]
    packets = [
        struct.pack(">HHHB", 77, 0, number, 8 if piece else 4) + piece
        for number, piece in enumerate(pieces, 1)
    ]
    return [dotted(base64.b64encode(packet).rstrip(b"=")) for packet in packets]


def iodine(packets):
    alphabet = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", IODINE_BASE32)
    names = []
    for number, packet in enumerate(packets):
        fragments = cut(packet, 100)
        for at, fragment in enumerate(fragments):
            fields = (number % 8 << 2 | at >> 2, (at & 3) << 3, at == len(fragments) - 1)
            header = b"0" + bytes(IODINE_BASE32[field] for field in fields) + b"a"
            names.append(dotted(header + base64.b32encode(fragment).rstrip(b"=").translate(alphabet)))
    return names


def test_dnscat2_sessions_are_read_in_any_order_and_past_the_wrap():
    names = dnscat2(KEY) + dnscat2(TEXT, session=9)
    random.Random(3).shuffle(names)
    found = [(payload.tool, payload.data, payload.doubts) for payload in recovered(names)]
    assert found == [(Tool.DNSCAT2, KEY, ()), (Tool.DNSCAT2, TEXT, ())]


def test_dnscat2_downloads_are_files_of_their_own():
    files = [KEY, png(random.Random(4))]
    stream = b"".join(struct.pack(">IHH", len(data) + 4, 0x8001, 3) + data for data in files)
    assert [payload.data for payload in recovered(dnscat2(stream))] == files
    assert recovered(dnscat2(stream[:-200]))[1].partial


def test_dnscat2_tells_of_a_lost_packet():
    names = dnscat2(TEXT)[:11]
    del names[3]
    (payload,) = recovered(names)
    assert (payload.data, payload.doubts) == (TEXT[:180] + TEXT[270:], (Doubt.GAPS,))


def test_a_counter_in_plain_hex_is_not_dnscat2():
    names = [(struct.pack(">HBH", at, 1, 5) + piece).hex().encode() for at, piece in enumerate(cut(KEY, 25))]
    assert [(payload.tool, payload.data) for payload in recovered(names)] == [(None, KEY)]


def test_dns2tcp_is_read_in_any_order_without_its_handshake():
    names = dns2tcp(KEY)
    random.Random(5).shuffle(names)
    (payload,) = recovered(names)
    assert (payload.tool, payload.data, payload.doubts) == (Tool.DNS2TCP, KEY, ())


def test_iodine_packets_stay_compressed():
    packets = [zlib.compress(piece, 9) for piece in cut(KEY, 250)]
    (payload,) = recovered(iodine(packets))
    assert (payload.tool, payload.kind, payload.doubts) == (Tool.IODINE, Kind.COMPRESSED, ())
    assert payload.data == b"".join(packets)


def test_a_handshake_alone_names_its_tool():
    (payload,) = recovered([b"vaaaakardli"])
    assert (payload.tool, payload.description) == (Tool.IODINE, "no data")
    assert recovered([b"AAAAAIE6AA.=auth"])[0].tool is Tool.DNS2TCP
