"""What some bytes are, judged by patterns alone. Every repetition in a secret's pattern is bounded."""

import math
import re
from binascii import crc32
from collections import Counter
from collections.abc import Iterable

from exfilwatch.detector.payload.payload import Doubt, Kind, Payload, Tool

TEXT_SHARE = 0.9  # of bytes that are readable, in text
MIXED_SHARE = 0.25  # and in text with binary data between, as a shell's output may be
BREAK_COST = 6  # bytes of score that a run of text costs, so that one long run beats many short ones
FORMAT_SCORE = 1_000_000  # for a known format: more than any text can score
RANDOM_SLACK = 0.35  # bits a byte by which encrypted data may fall short of random bytes
LEAST_RANDOM = 32  # bytes; fewer can't be told from anything else
ENTROPY_SAMPLE = 4096  # bytes
LEAST_RUN = 10  # bytes of text; random bytes hold a run this long once in some 5,000

_PNG = b"\x89PNG\r\n\x1a\n"
# What a browser or a shell would run (SVG, HTML, scripts, programs) gets no extension that says so.
_FORMATS = (
    (re.escape(_PNG), Kind.IMAGE, "png"),
    (rb"\xff\xd8\xff[\xdb\xe0-\xef\xfe]", Kind.IMAGE, "jpg"),
    (rb"GIF8[79]a", Kind.IMAGE, "gif"),
    (rb"RIFF....WEBP", Kind.IMAGE, "webp"),
    (rb"BM....\0\0\0\0..\0\0", Kind.IMAGE, "bmp"),
    (rb"II\*\0|MM\0\*", Kind.IMAGE, "tif"),
    (rb"%PDF-\d", Kind.DOCUMENT, "pdf"),
    (rb"PK\x03\x04.{26}(?:\[Content_Types\]|_rels/|docProps/|word/|xl/|mimetype)", Kind.DOCUMENT, "zip"),
    (rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1|\{\\rtf1|SQLite format 3\0", Kind.DOCUMENT, "bin"),
    (rb"PK\x03\x04", Kind.ARCHIVE, "zip"),
    (rb"\x1f\x8b\x08[\0-\x1f]", Kind.ARCHIVE, "gz"),
    (rb"BZh[1-9]1AY&SY", Kind.ARCHIVE, "bz2"),
    (rb"\xfd7zXZ\0", Kind.ARCHIVE, "xz"),
    (rb"\x28\xb5\x2f\xfd", Kind.ARCHIVE, "zst"),
    (rb"7z\xbc\xaf\x27\x1c", Kind.ARCHIVE, "7z"),
    (rb"Rar!\x1a\x07", Kind.ARCHIVE, "rar"),
    (rb".{257}ustar[\0 ]", Kind.ARCHIVE, "tar"),
    (rb"\x7fELF|MZ[\x90P]\0|\xcf\xfa\xed\xfe", Kind.PROGRAM, "bin"),
    (rb"\x03\xd9\xa2\x9a\x67\xfb\x4b\xb5", Kind.CREDENTIALS, "bin"),  # KeePass
    # OpenSSH's own format, then DER: PKCS #1, PKCS #8 and SEC 1.
    (rb"openssh-key-v1\0|\x30\x82..\x02\x01\0\x02[\x81\x82]", Kind.PRIVATE_KEY, "bin"),
    (rb"\x30(?:\x82..|\x81.|.)\x02\x01(?:\0\x30.\x06|\x01\x04[\x20\x30\x42])", Kind.PRIVATE_KEY, "bin"),
    (rb"Salted__|age-encryption\.org/|SSH-2\.0-|\x16\x03[\0-\x03]..\x01\0", Kind.ENCRYPTED, "bin"),
)
_FORMAT = re.compile(b"|".join(b"(" + pattern + b")" for pattern, _, _ in _FORMATS), re.DOTALL)

# A key's first line counts only with some of its body, since manuals and programs quote the line.
_PRIVATE_KEY = re.compile(
    rb"-BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?[- ]{4,5}(?s:.{0,200}?)[A-Za-z0-9+/]{20}"
    rb"|[A-Za-z0-9+/=]{4}\r?\n-----END [A-Z0-9 ]{0,20}PRIVATE KEY"
    rb"|PuTTY-User-Key-File-\d: |AGE-SECRET-KEY-1[0-9A-Z]{20}"
)
_CREDENTIALS = re.compile(
    rb":\$(?:1|2[aby]|5|6|y|apr1|argon2id?)\$[\w./$=,+]{20}"  # /etc/shadow, htpasswd
    rb"|:\d{3,7}:[0-9a-f]{32}:[0-9a-f]{32}:"  # dumped Windows hashes
    rb"|A[KS]IA[0-9A-Z]{16}\b|gh[pousr]_\w{36}|xox[bpa]-\d{8}|sk_live_\w{20}"  # AWS, GitHub, Slack, Stripe
    rb"|://[\w.%-]{1,64}:[^\s/@:]{3,64}@\w"  # a password in a URL
    rb"|Authorization: (?:Basic|Bearer) [\w+/.=-]{12}"
)
_ASSIGNED_SECRET = re.compile(
    rb"(?:pass(?:word|wd|phrase)|[_ &;,\n]pass|[;&]pwd|secret(?:_access)?_?key|_secret|api_?key|_token)"
    rb"""["']?[ \t]{0,8}[=:][ \t]{0,8}["']?"""
    rb"(?!none|null|true|false|files|compat|required|/|\$[{(a-z])[^\s\"'*<{%][^\s\"'(]{3,128}+"
    rb"""(?:["'\r\n]|\Z| {1,8}[\w-]{1,32}[=:])"""
)
_CHARACTER = rb"[\t\n\r\x1b -~]++|[\xc2-\xdf][\x80-\xbf]|[\xe1-\xef][\x80-\xbf]{2}"
# The look ahead passes over most of the short runs that random bytes are full of.
_RUN = re.compile(rb"(?=[\t\n\r\x1b -~\x80-\xef]{%d})(?:%s)++" % (LEAST_RUN, _CHARACTER))
_WIDE_TEXT = re.compile(rb"(?:\xff\xfe)?(?:[\t\n\r -~]\0){4}")
_PLAIN_RUN = re.compile(rb"[\0\t\n\r\x1b -~]{%d}|(?:[\xc2-\xef][\x80-\xbf]{1,2}[ -~]{0,4}){4}" % LEAST_RUN)


def _narrowed(data: bytes) -> bytes:
    """UTF-16, as PowerShell writes it, with one byte for each ASCII character."""
    if _WIDE_TEXT.match(data):
        return data.removeprefix(b"\xff\xfe").replace(b"\0", b"")
    return data


def _runs(data: bytes) -> list[int]:
    return [length for length in map(len, _RUN.findall(data)) if length >= LEAST_RUN]


def text_share(data: bytes) -> float:
    text = _narrowed(data).rstrip(b"\0")
    return sum(_runs(text)) / max(1, len(text))


def plausibility(data: bytes) -> int:
    """How much the bytes look like a right decoding. Random bytes score 0."""
    if _FORMAT.match(data):
        return FORMAT_SCORE + (0 if flaw(data) is Doubt.DAMAGED else 1)
    text = _narrowed(data)
    runs = _runs(text)
    if sum(runs) < MIXED_SHARE * len(text):
        return 0
    return sum(runs) - BREAK_COST * len(runs)


def holds_run(data: bytes) -> bool:
    """Whether any part is text, in UTF-8 or UTF-16, or the zeros with which a format fills its fields."""
    return _PLAIN_RUN.search(data) is not None


def holds_format(data: bytes) -> bool:
    return _FORMAT.search(data) is not None


def starts_file(data: bytes) -> bool:
    return data.startswith(b"-----BEGIN ") or _FORMAT.match(data) is not None


def is_random(data: bytes) -> bool:
    sample = data[-ENTROPY_SAMPLE:]
    size = len(sample)
    if size < LEAST_RANDOM:
        return False
    entropy = -sum(count / size * math.log2(count / size) for count in Counter(sample).values())
    # A sample of random bytes shows less than 8 bits; this follows its mean to within 0.2.
    expected = -math.log2(1 / 256 + 1 / size)
    return entropy >= expected - RANDOM_SLACK


def flaw(data: bytes) -> Doubt | None:
    """What a file's own framing says is wrong with it. Only PNG and PEM are checked."""
    if data.startswith(b"-----BEGIN ") and b"-----END " not in data:
        return Doubt.UNFINISHED
    if not data.startswith(_PNG):
        return None
    at = len(_PNG)
    while True:
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if end + 4 > len(data):
            return Doubt.UNFINISHED
        if crc32(data[at + 4 : end]) != int.from_bytes(data[end : end + 4]):
            return Doubt.DAMAGED
        if data[at + 4 : at + 8] == b"IEND":
            return None
        at = end + 4


def is_checked(data: bytes) -> bool:
    """Whether its own checksums show every byte to be in its place."""
    return data.startswith(_PNG) and flaw(data) is None


def _secret(data: bytes) -> Kind | None:
    text = _narrowed(data)
    if _PRIVATE_KEY.search(text):
        return Kind.PRIVATE_KEY
    if _CREDENTIALS.search(text) or _ASSIGNED_SECRET.search(text.lower()):
        return Kind.CREDENTIALS
    return None


def _form(data: bytes) -> tuple[Kind, str, Doubt | None]:
    found = _FORMAT.match(data)
    if found and found.lastindex:
        _, kind, extension = _FORMATS[found.lastindex - 1]
        return kind, extension, None
    share = text_share(data)
    if share >= TEXT_SHARE:
        return Kind.TEXT, "txt", None
    if share >= MIXED_SHARE:
        return Kind.TEXT, "txt", Doubt.MIXED
    if is_random(data):
        return Kind.ENCRYPTED, "bin", Doubt.UNRECOGNISED
    return Kind.UNKNOWN, "bin", Doubt.UNRECOGNISED


def identify(
    data: bytes, encoding: str, first: float, doubts: Iterable[Doubt] = (), tool: Tool | None = None
) -> Payload:
    """The bytes as a payload of the kind that they look like."""
    kind, extension, doubt = _form(data)
    if kind not in (Kind.PROGRAM, Kind.IMAGE):  # these hold such patterns for other reasons
        kind = _secret(data) or kind
    found = {*doubts, doubt, flaw(data)}
    in_order = tuple(each for each in Doubt if each in found)
    return Payload(data, kind, extension, encoding, tool, in_order, first=first)
