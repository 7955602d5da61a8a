"""iodine: a user (1 character), a header (3) and a nonce (1), then a fragment of a compressed IP packet.

The packets stay compressed: inflating an attacker's bytes is left to the analyst's own tools.
"""

import re
import string
from collections import Counter
from collections.abc import Sequence

from exfilwatch.detector.payload.encodings import Encoding
from exfilwatch.detector.payload.payload import Doubt, Kind, Payload, Tool
from exfilwatch.detector.payload.tools.reading import Reading
from exfilwatch.detector.payload.transfers import Name

HEADER = 5  # characters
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


def _body(name: Name) -> bytes:
    return name.text[HEADER:].replace(b".", b"")


def _payload(fragments: Sequence[Name], codec: Encoding) -> Payload:
    bodies = {}
    doubts = set()
    expected = 0
    for name in fragments:
        packet, fragment, last = _place(name)
        key = (packet, fragment, _body(name))
        if key in bodies:
            continue
        bodies[key] = codec.decode(_body(name))
        if fragment != expected:
            doubts.add(Doubt.GAPS)
        expected = 0 if last else fragment + 1
    data = b"".join(bodies.values())
    return Payload(
        data, Kind.COMPRESSED, "bin", codec.name, Tool.IODINE, tuple(doubts), first=fragments[0].ts
    )


def read(names: Sequence[Name]) -> Reading:
    fragments = [name for name in names if _DATA.match(name.text)]
    starts = {_body(name) for name in fragments if _FIRST_FRAGMENT.match(name.text)}
    packets = Counter(
        codec
        for body in starts
        for codec in _CODECS
        if codec.fits(body[:4]) and codec.decode(body[:4]).startswith(ZLIB) and codec.fits(body)
    )
    codec, count = max(packets.items(), key=lambda item: item[1], default=(_BASE32, 0))
    checks = {name.text for name in names if _CODEC_CHECK.match(name.text)}
    greeted = any(_GREETING.match(name.text) for name in names)
    checked = len(checks) >= LEAST_SIGNS and 2 * len(checks) >= len({name.text for name in names})
    if not (greeted or checked or (count >= LEAST_SIGNS and 2 * count >= len(starts))):
        return Reading([], names)
    users: dict[bytes, list[Name]] = {}
    for name in fragments:
        if count and codec.fits(_body(name)):
            users.setdefault(name.text[:1].lower(), []).append(name)
    own = {name.text for name in names if _CONTROL.match(name.text)}
    own |= {name.text for user in users.values() for name in user}
    return Reading.of(Tool.IODINE, codec.name, [_payload(user, codec) for user in users.values()], names, own)
