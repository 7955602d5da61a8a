"""dns2tcp: Base64 of a session (2 bytes), an acknowledgement (2), a sequence number (2) and a type (1)."""

import re
from collections import defaultdict
from collections.abc import Sequence

from exfilwatch.detector.payload.encodings import BASE64
from exfilwatch.detector.payload.kinds import identify
from exfilwatch.detector.payload.nesting import unwrap
from exfilwatch.detector.payload.payload import Doubt, Payload, Tool
from exfilwatch.detector.payload.tools.reading import Reading
from exfilwatch.detector.payload.transfers import Name, Piece, unwrapped

HEADER = 7  # bytes
NOP, DATA = 0x04, 0x08
ACK = 0x10
MODULUS = (1 << 16) - 1  # after 65,535 comes 1
LEAST_PACKETS = 4  # whose numbers follow each other, to name the tool without its handshake

# The first six bits of the seventh byte, so that most other names need no decoding.
_TYPE = re.compile(rb".{8}[BCFG]", re.DOTALL)
_HANDSHAKE = re.compile(rb"[^=]{10,}\.=(?:auth|connect|resource)(?:\..*)?", re.IGNORECASE)


def _payload(packets: Sequence[Piece]) -> Payload:
    """Polls take sequence numbers too, so a gap may have held no data."""
    numbers = unwrapped([packet.number for packet in packets], MODULUS)
    bodies: dict[int, bytes] = {}
    for number, packet in zip(numbers, packets, strict=True):
        bodies[number] = bodies.get(number) or packet.data
    doubts = [Doubt.GAPS] if len(bodies) <= max(bodies) - min(bodies) else []
    data = b"".join(bodies[number] for number in sorted(bodies))
    return identify(*unwrap(data, BASE64.name), packets[0].name.ts, doubts, Tool.DNS2TCP)


def read(names: Sequence[Name]) -> Reading:
    own = {name.text for name in names if b".=" in name.text and _HANDSHAKE.fullmatch(name.text)}
    greeted = bool(own)
    sessions = defaultdict(list)
    for name in names:
        text = name.text.replace(b".", b"")
        if not _TYPE.match(text) or not BASE64.fits(text):
            continue
        raw = BASE64.decode(text)
        if len(raw) >= HEADER and raw[6] & ~ACK in (NOP, DATA):
            body = raw[HEADER:] if raw[6] & DATA else b""
            sessions[raw[:2]].append(Piece(name, body, int.from_bytes(raw[4:6])))
    payloads = []
    for packets in sessions.values():
        numbers = {packet.number for packet in packets}
        followed = sum(number + 1 in numbers for number in numbers)
        if greeted or (followed >= LEAST_PACKETS - 1 and 2 * followed >= len(numbers)):
            payloads.append(_payload(packets))
            own |= {packet.name.text for packet in packets}
    return Reading.of(Tool.DNS2TCP, BASE64.name, payloads, names, own)
