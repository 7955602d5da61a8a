"""Dialects: the ways in which a tunnel spells its names. The data in them is made up."""

import base64
import string
from dataclasses import dataclass, field

from dns.rdatatype import AAAA, CNAME, MX, NS, NULL, PTR, SRV, TXT, A
from numpy.random import Generator

from exfilwatch.datasets.network import grammar
from exfilwatch.datasets.network.grammar import under
from exfilwatch.datasets.patterns.draws import between, log_uniform, pick, weighted
from exfilwatch.datasets.patterns.pattern import example, examples
from exfilwatch.datasets.patterns.words import ALPHABETS, ENGLISH, HOSTS, LISTS, SHORT, SYLLABLES
from exfilwatch.sensor.names import MAX_LABEL

SHORTEST = 6  # characters of a subdomain
LONGEST = 230  # likewise
OBFUSCATED_LENGTH = 24  # most characters of data in an obfuscated name
BOOKS = ("code book", "host book")  # families whose names carry only a few bits each

_KEY = 25  # a query type
PRIVATE_USE = 65399  # the query type that iodine calls PRIVATE
# The query types that one tunnel uses, and the weight of each choice.
_QTYPES: dict[tuple[int, ...], float] = {(A,): 10, (TXT,): 6, (AAAA,): 1.5, (TXT, CNAME, MX): 1}
_QTYPES |= {(qtype,): 0.3 for qtype in (CNAME, MX, NS, NULL, SRV, _KEY, PRIVATE_USE)}
_EIGHT_BIT = ALPHABETS["base62"] + "".join(map(chr, range(0xBC, 0xFE)))
_LEAST_DATA = 4  # characters


@dataclass(frozen=True)
class Dialect:
    """`Dialect("mine", "{#digit}.{base32:10-60}")` is a whole dialect; see `patterns.pattern` for the fields.

    A field of the scope `client` is a host's session id, and one of `domain` is the same throughout.
    """

    family: str
    pattern: str
    symbols: tuple[str, ...] = field(default=(), repr=False)  # the list that patterns know as `data`
    idle_pattern: str = ""  # of the polls between uploads
    idle_share: float = 0
    first_count: int = 0
    transfer: int = 0  # if set, the counter and fields of the scope `visit` start anew after so many names
    qtypes: tuple[int, ...] = (A,)
    paired: bool = False  # each name is asked for as A and as AAAA
    retry_share: float = 0
    # If set, runs of data names and of idle names take turns, each from the least to the most names long.
    data_run: tuple[int, int] | None = None
    idle_run: tuple[int, int] = (1, 1)
    burst_gap: float = 0  # if set, the seconds before a data name, and the idle names come first
    shared_count: bool = False  # the clients share one counter, and so one payload
    repeats: int = 1  # times that each name is sent, at the campaign's pace


def loud(rng: Generator) -> Dialect:
    """Names as full as they can be, as tunnelling tools send by default."""
    alphabet = pick(rng, ["hex", "base32", "base32", "base64url"])
    longest = between(rng, 110, 190)
    shortest = longest - between(rng, 0, 20)
    width = between(rng, 56, MAX_LABEL)
    data = f"{{{alphabet}:{shortest}-{longest}/{width}}}"
    header = pick(rng, ["{#digit}.", "{hex:4@client}.{#hex:4}.", "{base32:5@client}{#base32:3}."])
    return Dialect("loud", header + data, qtypes=weighted(rng, _QTYPES))


def obfuscated(rng: Generator, length: int = OBFUSCATED_LENGTH, words: bool = True) -> Dialect:
    """The SEI case study's: shorter names, with a three-letter word for each Base32 character.

    Names have from half of `length` characters to all of it, before any dots.
    """
    symbols = _sample(rng, SHORT, 32) if words else tuple(ALPHABETS["base32"])
    most = max(1, length // len(symbols[0]))
    return Dialect("obfuscated", f"{{data:{(most + 1) // 2}-{most}/{MAX_LABEL}}}", symbols)


def any_dialect(rng: Generator) -> Dialect:
    """A dialect of any family that lies under a domain."""
    kinds = {_encoded: 50, _plain_text: 13, _wordy: 15, _beacon: 8, _cdn_like: 6, _code_book: 5, _nibbles: 1}
    return weighted(rng, kinds)(rng)


def domainless(rng: Generator) -> Dialect:
    """For a server that is asked directly: after an optional tag, data up to the last label."""
    family = weighted(rng, {"hex": 5, "base32": 3, "base36": 1, "base64url": 1})
    tag = pick(rng, ["", "", "{brand@domain}.", "{brand@domain}.", "{host@domain}."])
    session = pick(rng, ["", any_session(rng), _nonce(rng) + any_session(rng)])
    counter = pick(rng, ["", any_counter(rng)])
    header = tag + session + counter
    most = round(log_uniform(rng, 20, 170))
    least = max(20, round(most * pick(rng, [1, 0.3])))
    width = between(rng, 40, MAX_LABEL)
    data = f"{{{family}:{least}-{most}/{width}}}"
    idle = pick(rng, ["", f"{header}{{{family}:{between(rng, 16, 30)}}}"])
    return _with_habits(rng, family, header + data, idle=idle)


def one_label(rng: Generator) -> Dialect:
    """Data where a registered name would be, directly under a top-level domain."""
    family = weighted(rng, {"hex": 3, "base32": 2, "base36": 1})
    most = between(rng, 28, 50)
    header = pick(rng, ["", f"{{#{family}:4}}", f"{{{family}:6@client}}{{#{family}:4}}"])
    least = pick(rng, [24, most])
    return _with_habits(rng, family, f"{header}{{{family}:{least}-{most}}}")


def _encoded(rng: Generator) -> Dialect:
    """Encrypted or compressed data, in one alphabet."""
    shares = {"hex": 9, "base32": 7, "base36": 2, "base62": 2, "base64": 2, "base64url": 3, "decimal": 2}
    family = weighted(rng, shares | {"letters": 2, "nibble letters": 2, "8-bit": 1})
    alphabets = ALPHABETS | {
        "base32": pick(
            rng, [ALPHABETS["base32"]] * 2 + ["".join(_sample(rng, list(ALPHABETS["base36"]), 32))]
        ),
        "decimal": string.digits,
        "letters": pick(rng, [string.ascii_lowercase, string.ascii_lowercase, string.ascii_letters]),
        "nibble letters": pick(
            rng, [string.ascii_lowercase[:16], "".join(_sample(rng, LISTS["letter"], 16))]
        ),
        "8-bit": _EIGHT_BIT,
    }
    alphabet = alphabets[family]
    if family in ("hex", "base32", "base36") and rng.random() < 0.25:
        alphabet = alphabet.upper()
    if family == "decimal" and rng.random() < 0.4:
        return _framed(rng, family, tuple(map(str, range(256))), joint=pick(rng, "-."))
    return _framed(rng, family, tuple(alphabet))


def _plain_text(rng: Generator) -> Dialect:
    """Text that was encoded but not encrypted. Each symbol is a whole group of its encoding."""
    text = _document(rng).encode(pick(rng, ["ascii"] * 5 + ["utf-16-le"]))
    encodings = [(bytes.hex, 2)] * 3 + [(_base32, 5)] * 2 + [(_base64, 3)] * 2 + [(_nibble_letters, 2)]
    encode, group = pick(rng, encodings)
    symbols = tuple(encode(text[at : at + group]) for at in range(0, len(text) - group, group))
    return _framed(rng, "plain text", symbols)


def _document(rng: Generator) -> str:
    """Made-up prose, listings, records of numbers, or a file that is mostly zeros."""
    words = _sample(rng, ENGLISH + HOSTS, 150)
    numbers = tuple(str(number) for number in rng.integers(0, 10 ** rng.integers(1, 17, 150)))
    tokens, joints = pick(
        rng,
        [
            (words, [" "] * 8 + [", ", ".\n"]),
            (words + numbers[:40], [":", "/", "/", "=", "\n", "\\", "    "]),
            (numbers + words[:20], [",", ",", "|", "\r\n"]),
            (words[:60] + numbers[:30], ["\0" * 2, "\0" * 12, "\x01\0\0\0"]),
        ],
    )
    return "".join(pick(rng, tokens) + pick(rng, joints) for _ in range(300))


def _base32(data: bytes) -> str:
    return base64.b32encode(data).decode().lower()


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode()


def _nibble_letters(data: bytes) -> str:
    return data.hex().translate(str.maketrans(ALPHABETS["hex"], string.ascii_lowercase[:16]))


def _wordy(rng: Generator) -> Dialect:
    """A word or syllable for each character or byte."""
    vocabularies = [("words", SHORT), ("words", ENGLISH), ("syllables", SYLLABLES), ("host words", HOSTS)]
    family, vocabulary = pick(rng, vocabularies)
    symbols = _sample(rng, vocabulary, pick(rng, [16, 32, 32, 64, 256, 1024]))
    return _framed(rng, family, symbols, joint=pick(rng, ["", "", "-", "-", "."]), bare=0.55, shortest=12)


def _beacon(rng: Generator) -> Dialect:
    """An idle implant, or a download: only a counter or a nonce changes."""
    session = any_session(rng)
    separator = pick(rng, ["", ".", "-"])
    return _with_habits(rng, "beacon", _poll(rng, session, separator, _zone(rng)))


def _cdn_like(rng: Generator) -> Dialect:
    return _with_habits(rng, "cdn-like", under(_cdn_label(rng), _zone(rng)))


def _cdn_label(rng: Generator) -> str:
    alphabet = pick(rng, ["base36", "base36", "base32", "hex"])
    prefix = pick(rng, ["", "", "{letter@domain}", "{host@domain}-"])
    return prefix + f"{{{alphabet}:{between(rng, 10, 16)}}}"


def _code_book(rng: Generator) -> Dialect:
    """Each name is one of a fixed set, and its choice is the message."""
    ordinary = pick(rng, [grammar.ordinary(rng), "{host}{1-99}"])
    family, style = weighted(rng, {("code book", _cdn_label(rng)): 2, ("host book", ordinary): 1})
    book = tuple(examples(style, rng, round(log_uniform(rng, 16, 1000))))
    return _with_habits(rng, family, under("{data}", _zone(rng)), book)


def _nibbles(rng: Generator) -> Dialect:
    """Reverse lookups of made-up IPv6 addresses. The campaign's domain is the delegated prefix."""
    return Dialect("ip6.arpa", "{hex:20~.}", qtypes=(PTR,))


def _framed(
    rng: Generator,
    family: str,
    symbols: tuple[str, ...],
    joint: str = "",
    bare: float = 0.2,
    shortest: int = SHORTEST,
) -> Dialect:
    """Data among the fields that a protocol needs. `bare` is the chance that there are no such fields."""
    session = any_session(rng)
    separator = pick(rng, ["", "", ".", ".", "-", "-", "_"])
    zone = _zone(rng)
    fields = {session: 0.6, any_counter(rng): 0.7, _message_type(rng): 0.3, _nonce(rng): 0.25}
    fields |= {"{1-999@visit}": 0.12, f"{{hex:{between(rng, 4, 8)}@visit}}": 0.12}  # a total, a file's id
    chosen = []
    if rng.random() > bare:
        chosen = [part for part, chance in fields.items() if rng.random() < chance]
    chosen = [chosen[index] for index in rng.permutation(len(chosen))]
    cut = pick(rng, [0, len(chosen), len(chosen), between(rng, 0, len(chosen))])
    before = separator.join(chosen[:cut])
    after = separator.join(chosen[cut:])
    taken = len(example(under(before, after, zone), rng))
    length = weighted(
        rng, {log_uniform(rng, shortest, LONGEST): 5, rng.uniform(16, 64): 3, rng.uniform(64, LONGEST): 2}
    )
    data = _data(rng, symbols, joint, max(min(length, LONGEST - taken - 2), _LEAST_DATA))
    body = pick(rng, [separator, "."]).join(filter(None, [before, data, after]))
    unchanging = under(session + separator + "{hex:6@client}", zone)
    idle = weighted(rng, {"": 7, _poll(rng, session, separator, zone): 2.3, unchanging: 0.7})
    return _with_habits(rng, family, under(body, zone), symbols, idle)


def _data(rng: Generator, symbols: tuple[str, ...], joint: str, characters: float) -> str:
    """The field that carries the data, of about this many characters with its dots."""
    width = weighted(
        rng, {MAX_LABEL: 4, between(rng, 48, 62): 3, between(rng, 16, 47): 2, between(rng, 3, 15): 1}
    )
    size = sum(map(len, symbols)) / len(symbols) + len(joint)
    fewest = 2 if size > 1 else _LEAST_DATA
    most = max(round(characters / size / (1 + 1 / width)), fewest)
    least = max(round(most * pick(rng, [1, 1, 1, 0.9, 0.6, 0.25])), fewest)
    joined_by = f"~{joint}" if joint else ""
    return f"{{data:{least}-{most}/{width}{joined_by}}}"


def _poll(rng: Generator, session: str, separator: str, zone: str) -> str:
    changing = pick(rng, [[any_counter(rng)], [_nonce(rng)], [any_counter(rng), _nonce(rng)]])
    extra: list[str] = pick(rng, [[], [_message_type(rng)], ["{hex:8-30@client}"]])
    parts = [session, *changing, *extra]
    if len(example("".join(parts), rng)) < SHORTEST:
        parts.append("{base36:4@client}")
    return under(separator.join(parts[index] for index in rng.permutation(len(parts))), zone)


def any_session(rng: Generator) -> str:
    alphabet = pick(rng, ["hex", "hex", "base32", "base36", "base62", "digit", "letter"])
    length = weighted(rng, {between(rng, 2, 8): 6, between(rng, 9, 20): 2, pick(rng, [24, 32, 40]): 1})
    host = pick(rng, ["desktop-{base36:7}", "{word}-pc", "{term}{01-20}", grammar.UUID])
    return grammar.scoped(f"{{{alphabet}:{length}}}" if rng.random() < 0.88 else host, "client")


def any_counter(rng: Generator) -> str:
    alphabet = pick(rng, ["hex", "hex", "base32", "base36", "base64url"])
    encoded = f"{{#{alphabet}:{between(rng, 3, 8)}}}"
    return pick(rng, ["{#digit}", "{#digit}", f"{{#digit:{between(rng, 3, 8)}}}", "{#hex}", encoded, encoded])


def _nonce(rng: Generator) -> str:
    alphabet = pick(rng, ["hex", "digit", "base36", "letter", "base62"])
    return f"{{{alphabet}:{between(rng, 3, 10)}@once}}"


def _message_type(rng: Generator) -> str:
    return pick(rng, ["{letter@domain}", "{letter%3}", "{digit:1-2@domain}", "{host@domain}", "{hex:2%2}"])


def _zone(rng: Generator) -> str:
    if rng.random() < 0.5:
        return ""
    return pick(rng, ["{host@domain}", "{letter@domain}", "ns{1-4@domain}", *[grammar.sub_zone(rng, 1)] * 3])


def _with_habits(
    rng: Generator, family: str, pattern: str, symbols: tuple[str, ...] = (), idle: str = ""
) -> Dialect:
    """A dialect of this pattern, with its polling, counting, query types and retries drawn."""
    qtypes = weighted(rng, _QTYPES)
    return Dialect(
        family,
        pattern,
        symbols,
        idle,
        idle_share=rng.uniform(0.1, 0.9) if idle else 0,
        first_count=pick(rng, [0, 1, 1, between(rng, 0, 60_000)]),
        transfer=pick(rng, [0, 0, round(log_uniform(rng, 4, 200))]) if symbols else 0,
        qtypes=qtypes,
        paired=qtypes == (A,) and rng.random() < 0.3,
        retry_share=weighted(rng, {0.0: 6, 0.03: 2, 0.2: 1, 0.55: 0.7}),
    )


def _sample(rng: Generator, words: list[str], count: int) -> tuple[str, ...]:
    return tuple(words[index] for index in rng.permutation(len(words))[:count])
