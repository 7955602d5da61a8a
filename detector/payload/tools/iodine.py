"""iodine: a user (1 character), a header (3) and a nonce (1), then a fragment of a compressed IP packet.

Before version 502 of its protocol there is no nonce. Each user chooses a codec.
The packets stay compressed: inflating an attacker's bytes is left to the analyst's own tools.
"""

import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from exfilwatch.detector.payload.encodings import Encoding
from exfilwatch.detector.payload.payload import Doubt, Kind, Payload, Tool
from exfilwatch.detector.payload.tools.reading import Reading
from exfilwatch.detector.payload.transfers import Name

HEADERS = (5, 4)  # characters, with the nonce and without
ZLIB = b"\x78\xda"  # how every packet begins
LEAST_SIGNS = 3  # packets or codec checks, to name the tool without its greeting

_LETTERS = (string.ascii_lowercase + string.ascii_uppercase).encode()
_DIGITS = string.digits.encode()
_BASE32_ALPHABET = _LETTERS[:26] + _DIGITS[:6]
_BASE32 = Encoding("iodine's Base32", _BASE32_ALPHABET)
_CODECS = (
    _BASE32,
    Encoding("iodine's Base64", _LETTERS + b"-" + _DIGITS + b"+"),
    Encoding("iodine's Base64u", _LETTERS + b"-" + _DIGITS + b"_"),
    Encoding("iodine's Base128", _LETTERS + _DIGITS + bytes(range(0xBC, 0xFE))),
)
_GREETING = re.compile(rb"vaaaak[a-z0-5]{5}(?:\.|\Z)|z[a-z0-5]{3}aa-aaahhh-drink-mal", re.IGNORECASE)
_CODEC_CHECK = re.compile(rb"y[tsuvr]b[a-z0-5]{3}(?:\.|\Z)", re.IGNORECASE)
_CONTROL = re.compile(rb"[ilnoprsvyz][a-z0-5]{3}", re.IGNORECASE)
_FIRST_FRAGMENT = re.compile(rb".[aeimquy2][a-h]", re.IGNORECASE)  # see `_place`
_DATA = re.compile(rb"[0-9a-f][a-z0-5]{3}[a-z0-9].", re.IGNORECASE | re.DOTALL)


def _place(name: Name) -> tuple[int, int, bool]:
    """The packet's number, the fragment's, and whether the fragment is the last."""
    high, middle, low = map(_BASE32_ALPHABET.index, name.text[1:4].lower())
    return high >> 2, (high & 3) << 2 | middle >> 3, bool(low & 1)


class _Framing(NamedTuple):
    header: int
    codec: Encoding

    def body(self, name: Name) -> bytes:
        return name.text[self.header :].replace(b".", b"")

    def fits(self, name: Name) -> bool:
        return self.codec.fits(self.body(name))

    def starts_packet(self, name: Name) -> bool:
        start = name.text[self.header : self.header + 4]
        return self.codec.fits(start) and self.codec.decode(start).startswith(ZLIB) and self.fits(name)


_FRAMINGS = [_Framing(header, codec) for header in HEADERS for codec in _CODECS]


def _payload(fragments: Sequence[Name], framing: _Framing) -> Payload:
    bodies = {}
    doubts = set()
    expected = 0
    for name in fragments:
        packet, fragment, last = _place(name)
        body = framing.codec.decode(framing.body(name))
        key = (packet, fragment, body)  # decoded, since a resolver may change the letter case of a retry
        if key in bodies:
            continue
        bodies[key] = body
        if fragment != expected:
            doubts.add(Doubt.GAPS)
        expected = 0 if last else fragment + 1
    data = b"".join(bodies.values())
    first = fragments[0].ts
    return Payload(data, Kind.COMPRESSED, "bin", framing.codec.name, Tool.IODINE, tuple(doubts), first=first)


def _starts(fragments: Sequence[Name]) -> list[Name]:
    """The first fragment of each packet, without retries."""
    starts = {name.text[HEADERS[0] :]: name for name in fragments if _FIRST_FRAGMENT.match(name.text)}
    return list(starts.values())


def _framing(fragments: Sequence[Name]) -> tuple[_Framing, int]:
    """The framing in which most of a user's packets begin as they must, and how many do."""
    starts = _starts(fragments)
    counts = Counter(framing for name in starts for framing in _FRAMINGS if framing.starts_packet(name))
    most = max(counts.values(), default=0)
    best = [framing for framing in _FRAMINGS if counts[framing] == most]
    if not most or len(best) == 1:
        return best[0], most
    # The two kinds of Base64 differ in one character, which no first fragment may have had.
    return max(best, key=lambda framing: sum(map(framing.fits, fragments))), most


def read(names: Sequence[Name]) -> Reading:
    fragments = [name for name in names if _DATA.match(name.text)]
    users: dict[bytes, list[Name]] = {}
    for name in fragments:
        users.setdefault(name.text[:1].lower(), []).append(name)
    framings = {}
    packets = 0
    for user, sent in users.items():
        framing, count = _framing(sent)
        if count:
            framings[user] = framing
            packets += count
    checks = {name.text for name in names if _CODEC_CHECK.match(name.text)}
    greeted = any(_GREETING.match(name.text) for name in names)
    checked = len(checks) >= LEAST_SIGNS and 2 * len(checks) >= len({name.text for name in names})
    if not (greeted or checked or (packets >= LEAST_SIGNS and 2 * packets >= len(_starts(fragments)))):
        return Reading([], names)
    own = {name.text for name in names if _CONTROL.match(name.text)}
    payloads = []
    for user, framing in framings.items():
        spelt = list(filter(framing.fits, users[user]))
        payloads.append(_payload(spelt, framing))
        own |= {name.text for name in spelt}
    return Reading.of(Tool.IODINE, _BASE32.name, payloads, names, own)
