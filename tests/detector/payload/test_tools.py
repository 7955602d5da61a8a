import base64
import random
import string
import struct
import zlib

from exfilwatch.detector.payload.payload import Doubt, Kind, Tool
from exfilwatch.detector.payload.recovery import CaseQuery, recover
from support.payloads import cut, dotted, png, private_key, prose, recovered, wire

KEY = private_key(random.Random(1))
TEXT = prose(random.Random(2))
PACKETS = [zlib.compress(piece, 9) for piece in cut(KEY, 250)]
IODINE_BASE32 = b"abcdefghijklmnopqrstuvwxyz012345"


def dnscat2(stream, session=0x1234, start=65_000, options=0):
    rng = random.Random(session)
    packets = [struct.pack(">BHHH", 0, session, start, options)]
    for at in range(0, len(stream), 90):
        packets.append(struct.pack(">BHHH", 1, session, (start + at) % 65_536, 7) + stream[at : at + 90])
    return [dotted((rng.randbytes(2) + packet).hex().encode()) + b".www" for packet in packets * 2]


def dns2tcp(stream, start=1):
    pieces = [each for piece in cut(stream, 100) for each in (piece, b"")]
    packets = [
        struct.pack(">HHHB", 77, 0, number % 65_535 + 1, 8 if piece else 4) + piece
        for number, piece in enumerate(pieces, start - 1)
    ]
    return [dotted(base64.b64encode(packet).rstrip(b"=")) for packet in packets]


def base32(data):
    alphabet = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", IODINE_BASE32)
    return base64.b32encode(data).rstrip(b"=").translate(alphabet)


def base64u(data):
    usual = f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/"
    own = f"{string.ascii_letters}-{string.digits}_"
    return base64.b64encode(data).rstrip(b"=").translate(bytes.maketrans(usual.encode(), own.encode()))


def iodine(packets, user=b"0", nonce=b"a", encode=base32):
    names = []
    for number, packet in enumerate(packets):
        fragments = cut(packet, 100)
        for at, fragment in enumerate(fragments):
            fields = (number % 8 << 2 | at >> 2, (at & 3) << 3, at == len(fragments) - 1)
            header = user + bytes(IODINE_BASE32[field] for field in fields) + nonce
            names.append(dotted(header + encode(fragment)))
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
    (payload,) = recovered(iodine(PACKETS))
    assert (payload.tool, payload.kind, payload.doubts) == (Tool.IODINE, Kind.COMPRESSED, ())
    assert payload.data == b"".join(PACKETS)


def test_a_handshake_alone_names_its_tool():
    (payload,) = recovered([b"vaaaakardli"])
    assert (payload.tool, payload.description) == (Tool.IODINE, "no data")
    assert recovered([b"AAAAAIE6AA.=auth"])[0].tool is Tool.DNS2TCP


def command(request, kind, body):
    return struct.pack(">IHH", len(body) + 4, request, kind) + body


def test_dnscat2_needs_no_domain_after_its_tag():
    names = [b"dnscat." + name.removesuffix(b".www") for name in dnscat2(KEY)]
    queries = [CaseQuery(at, "10.0.0.5", wire(name)) for at, name in enumerate(names)]
    assert [(payload.tool, payload.data) for payload in recover(queries, [])] == [(Tool.DNSCAT2, KEY)]


def test_an_encrypted_dnscat2_session_is_called_encrypted_without_its_key_exchange():
    rng = random.Random(6)
    bodies = [rng.randbytes(60) for _ in range(6)]
    packets = [
        rng.randbytes(2) + struct.pack(">BH6sH4s", 1, 9, rng.randbytes(6), nonce, rng.randbytes(4)) + body
        for nonce, body in enumerate(bodies, 40)
    ]
    (payload,) = recovered([dotted(packet.hex().encode()) for packet in packets])
    assert (payload.tool, payload.kind, payload.data) == (Tool.DNSCAT2, Kind.ENCRYPTED, b"".join(bodies))


def test_an_early_dnscat2_does_not_mark_its_responses():
    stream = command(1, 0x0001, b"\x12\x34") + command(2, 0x0003, KEY)
    assert [payload.data for payload in recovered(dnscat2(stream, options=0x20))] == [KEY]


def test_only_a_command_session_has_such_responses():
    stream = command(2, 0x0003, KEY)
    assert [payload.data for payload in recovered(dnscat2(stream))] == [stream]


def test_dnscat2s_forwarded_connections_are_apart_and_without_their_closing_words():
    stream = command(0x8001, 0x1000, b"\0\0\0\1")
    for of_key, of_text in zip(cut(KEY, 300), cut(TEXT, 300), strict=True):
        stream += command(2, 0x1001, b"\0\0\0\1" + of_key) + command(3, 0x1001, b"\0\0\0\2" + of_text)
    stream += command(4, 0x1002, b"\0\0\0\1closed\0")
    assert [payload.data for payload in recovered(dnscat2(stream))] == [KEY, TEXT]


def test_dns2tcp_skips_zero_when_its_numbers_wrap():
    (payload,) = recovered(dns2tcp(KEY, start=65_530))
    assert (payload.data, payload.doubts) == (KEY, ())


def test_dns2tcp_tells_of_a_packet_lost_at_the_wrap():
    names = dns2tcp(KEY, start=65_530)
    del names[6]
    assert recovered(names)[0].doubts == (Doubt.GAPS,)


def test_iodine_before_version_502_has_no_nonce():
    (payload,) = recovered(iodine(PACKETS, nonce=b""))
    assert (payload.tool, payload.data, payload.doubts) == (Tool.IODINE, b"".join(PACKETS), ())


def test_an_iodine_retry_in_other_letter_case_is_read_once():
    names = [each for name in iodine(PACKETS) for each in (name, name.upper())]
    (payload,) = recovered(names)
    assert (payload.data, payload.doubts) == (b"".join(PACKETS), ())


def test_each_iodine_user_has_its_own_codec():
    names = iodine(PACKETS) + iodine(PACKETS[:3], user=b"1", encode=base64u)
    found = [(payload.encoding, payload.data) for payload in recovered(names)]
    assert found == [("iodine's Base32", b"".join(PACKETS)), ("iodine's Base64u", b"".join(PACKETS[:3]))]


def test_iodines_base64u_may_show_only_in_later_fragments():
    packets = [b"\x78\xda" + bytes([number]) * 98 + b"\xff" * 30 for number in range(3)]
    (payload,) = recovered(iodine(packets, encode=base64u))
    assert payload.data == b"".join(packets)
