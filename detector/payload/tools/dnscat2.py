"""dnscat2: hex of a packet id (2 bytes), a type (1) and a session (2), then the type's own fields."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exfilwatch.detector.payload.encodings import HEX
from exfilwatch.detector.payload.kinds import identify
from exfilwatch.detector.payload.nesting import unwrap
from exfilwatch.detector.payload.payload import Doubt, Kind, Payload, Tool
from exfilwatch.detector.payload.tools.reading import Reading
from exfilwatch.detector.payload.transfers import Name, unwrapped

SYN, MSG, KEY_EXCHANGE = 0, 1, 3
MODULUS = 1 << 16
PLAIN_HEADER = 9  # bytes: the common five, a sequence number and an acknowledgement
ENCRYPTED_HEADER = 17  # bytes: a signature (6) and a nonce (2) come before those two
KEY_PACKET = 73  # bytes: the common five, a subtype, flags and a P-256 point
COMMAND_HEADER = 8  # bytes: a length (4), a request id (2) and a command (2)
DOWNLOAD = b"\x00\x03"
FORWARDED = b"\x10\x01"  # a connection's id (4 bytes), then some of its data
COMMAND_SESSION = 0x20  # among a SYN's options

_PACKET = re.compile(
    rb"(?:dnscat\.)?([0-9a-f]{4}(?:0[0-3]|ff)[0-9a-f]{12,}+(?:\.[0-9a-f]++(?![^.]))*+)(?:\..*)?"
)
_COMMAND = re.compile(rb"[\0-\x0f]...(?:[\x80-\xff].(?:\0[\0-\x06]|\xff\xff)|..\x10[\0-\x02])", re.DOTALL)
# Early versions don't set a response's first bit. Too many files start like this to trust it without a SYN.
_UNMARKED_COMMAND = re.compile(rb"[\0-\x0f].....(?:\0[\0-\x06]|\xff\xff|\x10[\0-\x02])", re.DOTALL)


class _Packet(NamedTuple):
    name: Name
    raw: bytes

    def field(self, at: int) -> int:
        return int.from_bytes(self.raw[at : at + 2])


def _opens(packet: _Packet) -> bool:
    """Whether the packet is a key exchange, or a plain SYN that names its session."""
    raw = packet.raw
    if raw[2] == KEY_EXCHANGE:
        return len(raw) == KEY_PACKET and raw[5:9] == bytes(4)
    named = re.fullmatch(rb"\0[\x01\x21][ -~]+\0", raw[7:])
    return raw[2] == SYN and named is not None


def _is_plain(messages: Sequence[_Packet]) -> bool:
    """Whether most packets end where another begins, or repeat another's place."""
    starts = defaultdict(set)
    for packet in messages:
        starts[packet.field(5)].add(packet.field(0))
    followed = 0
    for packet in messages:
        end = (packet.field(5) + len(packet.raw) - PLAIN_HEADER) % MODULUS
        followed += len(starts.get(end, ())) > (end == packet.field(5))
    resent = len(messages) - len({packet.raw[5:] for packet in messages})
    return len(messages) > 1 and 2 * max(followed, resent) >= len(messages)


def _is_encrypted(packets: Sequence[_Packet]) -> bool:
    """Whether the nonces count, while the signatures before them differ."""
    nonces = {packet.field(11) for packet in packets if len(packet.raw) >= ENCRYPTED_HEADER}
    followed = sum(nonce + 1 in nonces for nonce in nonces)
    signatures = {packet.raw[5:8] for packet in packets}
    return followed >= 2 and 2 * followed >= len(packets) and len(signatures) > followed


def _encrypted(messages: Sequence[_Packet]) -> Payload:
    bodies = {packet.raw[5:13]: packet.raw[ENCRYPTED_HEADER:] for packet in messages}
    data = b"".join(bodies.values())
    first = messages[0].name.ts
    return Payload(data, Kind.ENCRYPTED, "bin", HEX.name, Tool.DNSCAT2, (Doubt.RESENT,), first=first)


def _plain(messages: Sequence[_Packet], syn: _Packet | None) -> Iterator[Payload]:
    numbers = [packet.field(5) for packet in messages]
    offsets = unwrapped([syn.field(5) if syn else numbers[0], *numbers], MODULUS)
    bodies = [packet.raw[PLAIN_HEADER:] for packet in messages]
    end = min(offsets)
    stream = bytearray()
    doubts = set()
    for offset, body in sorted(zip(offsets[1:], bodies, strict=True), key=lambda pair: pair[0]):
        if offset > end:
            doubts.add(Doubt.GAPS)
        stream += body[max(0, end - offset) :]
        end = max(end, offset + len(body))
    command = _UNMARKED_COMMAND if syn and syn.field(7) & COMMAND_SESSION else _COMMAND
    for data, whole in _files(bytes(stream), command):
        cut = set() if whole else {Doubt.UNFINISHED}
        yield identify(*unwrap(data, HEX.name), messages[0].name.ts, doubts | cut, Tool.DNSCAT2)


def _files(stream: bytes, command: re.Pattern[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each file that a command session sent, and whether it is whole; then each connection, and the rest."""
    connections: dict[bytes, bytearray] = defaultdict(bytearray)
    at = 0
    while command.match(stream, at):
        end = at + max(COMMAND_HEADER, 4 + int.from_bytes(stream[at : at + 4]))
        body = stream[at + COMMAND_HEADER : end]
        kind = stream[at + 6 : at + COMMAND_HEADER]
        if kind == DOWNLOAD:
            yield body, end <= len(stream)
        elif kind == FORWARDED:
            connections[body[:4]] += body[4:]
        at = end
    for sent in connections.values():
        yield bytes(sent), True
    yield stream[at:], True


def read(names: Sequence[Name]) -> Reading:
    sessions = defaultdict(list)
    firsts: dict[bytes, Name] = {}
    for name in names:
        firsts.setdefault(name.text, name)
    for name in firsts.values():
        match = _PACKET.fullmatch(name.text.lower())
        if match:
            raw = HEX.decode(match[1].replace(b".", b""))
            sessions[raw[3:5]].append(_Packet(name, raw))
    payloads: list[Payload] = []
    own: set[bytes] = set()
    for packets in sessions.values():
        messages = [packet for packet in packets if packet.raw[2] == MSG]
        opened = [packet for packet in packets if _opens(packet)]
        exchanged = any(packet.raw[2] == KEY_EXCHANGE for packet in opened)
        if messages and (exchanged or _is_encrypted(packets)):
            payloads.append(_encrypted(messages))
        elif messages and (opened or _is_plain(messages)):
            syns = (packet for packet in packets if packet.raw[2] == SYN)
            payloads += _plain(messages, next(syns, None))
        elif not opened:
            continue
        own |= {packet.name.text for packet in packets}
    return Reading.of(Tool.DNSCAT2, HEX.name, payloads, names, own)
