"""Made-up things to steal, and the encodings that put them in names. None is anybody's data."""

import base64
import json

from numpy.random import Generator

from exfilwatch.datasets.patterns.draws import between, pick, weighted
from exfilwatch.datasets.patterns.pattern import example, examples
from exfilwatch.datasets.patterns.words import ENGLISH, HOSTS

_HEADERS = (
    b"PK\x03\x04\x14\x00\x00\x00\x08\x00",
    b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03",
    b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n",
    b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR",
    b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01",
    b"\x7fELF\x02\x01\x01" + bytes(9),
    b"MZ\x90\x00\x03\x00\x00\x00\x04\x00",
    b"7z\xbc\xaf\x27\x1c\x00\x04",
    b"SQLite format 3\x00",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16),
)
# Lines of commands' output. A space stands for itself; a pattern's labels hold 63 characters at most.
_OUTPUT = (
    "-rw-r--r-- 1 {brand%2} staff {100-99999} Jan {1-28} {term}.{txt|log|conf|csv}",
    "{brand}:x:{1000-1099}:100::/home/{brand}:/bin/{bash|sh}",
    "{100-9999} ?  00:{00-59}:{00-59} /usr/bin/{term}",
    "tcp 0 0 10.0.{0-9}.{1-254}:{1024-65535} {LISTEN|ESTABLISHED}",
    "{01-12}/{01-28}/2024  <DIR>  C:\\Users\\{brand%2}\\{word}",
    "{brand},{brand}@{brand}.com,{digit:16},{01-12}/{25-30}",
)
_SECRETS = (
    "{brand}:{word}{word}{1-9999}{!|#|}",
    "{DB|API|SMTP|ADMIN}_{PASSWORD|TOKEN|KEY}={base62:12-40}",
    "postgres://{term}:{base62:10-16}@{host}.{brand}.internal/{term}",
    "user={brand}&password={word}{digit:2-4}&host={term}{01-20}",
    "{digit:16}|{01-12}/{25-30}|{digit:3}|{brand} {brand}",
    "{brand}\\{brand}@DESKTOP-{base36:7} 10.0.{0-9}.{1-254}",
)
_LINES = 300  # of a text, after which it repeats
_PEM_WIDTH = 64  # characters of a line


def secret(rng: Generator) -> bytes:
    """One credential, key or record."""
    if rng.random() < 0.25:
        return rng.bytes(pick(rng, [20, 32, 48, 64]))
    return example(pick(rng, _SECRETS), rng).encode()


def text(rng: Generator, size: int) -> bytes:
    """Shell output, JSON, credentials, prose or a PEM key."""
    whole = weighted(rng, {_output: 4, _json: 2, _credentials: 2, _prose: 1, _pem: 1})(rng)
    data = whole.encode(weighted(rng, {"ascii": 9, "utf-16-le": 1}))
    return (data * (size // len(data) + 1))[:size]


def file(rng: Generator, size: int) -> bytes:
    """A file's header, and then what looks compressed."""
    return (pick(rng, _HEADERS) + rng.bytes(size))[:size]


def anything(rng: Generator, size: int) -> bytes:
    """Encrypted data, text or a file."""
    return weighted(rng, {_encrypted: 5, text: 4, file: 1})(rng, size)


def chunks(rng: Generator, data: bytes, size: int) -> tuple[str, ...]:
    """The data in pieces of about `size` bytes: each encoded alone, or cut from one encoded stream."""
    encode = weighted(rng, {_hex: 4, base64.b16encode: 1, _base32: 3, base64.b32encode: 1, _base64: 3})
    if rng.random() < 0.5:
        pieces = [encode(data[at : at + size]) for at in range(0, len(data), size)]
    else:
        stream = encode(data).rstrip(b"=")
        step = len(encode(bytes(size)).rstrip(b"="))
        pieces = [stream[at : at + step] for at in range(0, len(stream), step)]
    width = pick(rng, [63, 63, 60, between(rng, 24, 62)])
    return tuple(_labels(piece.rstrip(b"=").decode(), width) for piece in pieces)


def _labels(piece: str, width: int) -> str:
    return ".".join(piece[at : at + width] for at in range(0, len(piece), width))


def _hex(data: bytes) -> bytes:
    return data.hex().encode()


def _base32(data: bytes) -> bytes:
    return base64.b32encode(data).lower()


def _base64(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data)


def _encrypted(rng: Generator, size: int) -> bytes:
    return rng.bytes(size)


def _output(rng: Generator) -> str:
    return pick(rng, ["\n", "\n", "\r\n"]).join(examples(pick(rng, _OUTPUT), rng, _LINES))


def _credentials(rng: Generator) -> str:
    return "\n".join(examples(pick(rng, _SECRETS), rng, _LINES))


def _json(rng: Generator) -> str:
    keys = [pick(rng, HOSTS) for _ in range(between(rng, 1, 4))]
    rows = [{"id": row} | {key: pick(rng, ENGLISH) for key in keys} for row in range(_LINES)]
    return json.dumps(rows, separators=pick(rng, [(",", ":"), (", ", ": ")]))


def _prose(rng: Generator) -> str:
    return ".\n".join(examples("{word:3-7~ }", rng, _LINES))


def _pem(rng: Generator) -> str:
    kind = pick(rng, ["RSA PRIVATE KEY", "OPENSSH PRIVATE KEY", "PRIVATE KEY", "CERTIFICATE"])
    body = _labels(base64.b64encode(rng.bytes(between(rng, 400, 2400))).decode(), _PEM_WIDTH).replace(
        ".", "\n"
    )
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n"
