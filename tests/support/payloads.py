"""Files to steal, and made-up tools that send them."""

import base64
import random
import struct
import zlib
from dataclasses import dataclass

from exfilwatch.detector.payload.recovery import CaseQuery, recover
from exfilwatch.sensor.names import from_labels

DOMAINS = (b"one.example", b"two.example", b"three.example")
_WORDS = b"the quarterly figures are late and nobody in Finance knows why 17 invoices went to Oslo".split()

ENCODERS = {
    "hex": lambda data: data.hex().encode(),
    "upper hex": lambda data: data.hex().upper().encode(),
    "base32": lambda data: base64.b32encode(data).rstrip(b"="),
    "lower base32": lambda data: base64.b32encode(data).lower().rstrip(b"="),
    "base32 padded with 0": lambda data: base64.b32encode(data).replace(b"=", b"0"),
    "base32hex": lambda data: base64.b32hexencode(data).lower().rstrip(b"="),
    "base64": base64.b64encode,
    "url-safe base64": lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
}


def wire(text):
    return from_labels(text.split(b"."))


def queries_of(texts, client="10.0.0.5", domains=DOMAINS[:1], start=0.0):
    return [
        CaseQuery(start + at, client, wire(text + b"." + domains[at % len(domains)]))
        for at, text in enumerate(texts)
    ]


def recovered(texts, domains=DOMAINS[:1]):
    return recover(queries_of(texts, domains=domains), map(wire, domains))


def cut(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def dotted(text, size=60):
    return b".".join(cut(text, size))


def prose(rng, size=900):
    return b" ".join(rng.choices(_WORDS, k=size))[:size]


def private_key(rng, size=600):
    body = b"\n".join(cut(base64.b64encode(rng.randbytes(size)), 64))
    return b"-----BEGIN RSA PRIVATE KEY-----\n" + body + b"\n-----END RSA PRIVATE KEY-----\n"


def png(rng, side=30):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    pixels = zlib.compress(b"".join(b"\0" + rng.randbytes(side) for _ in range(side)))
    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + pixels) + chunk(b"IEND")


@dataclass
class Framing:
    """A tool drawn at random. Its counter is a field, a prefix of the text, or inside the encoding."""

    encoding: str
    joined: bool
    size: int
    counter: str
    place: str
    start: int
    before: list
    after: list
    separator: bytes

    @classmethod
    def draw(cls, rng):
        place = rng.choice(["before", "before", "after", "prefix", "inside", "nowhere"])
        formats = {"prefix": ["%04d", "%04x", "%03d"], "inside": [">H", "<H", ">I", "<I"]}
        fields = rng.sample(["tag", "session", "nonce", "checksum", "total"], rng.randrange(4))
        split = rng.randint(0, len(fields))
        framing = cls(
            encoding=rng.choice(list(ENCODERS)),
            joined=place != "inside" and rng.random() < 0.5,
            size=rng.randint(18, 70),
            counter=rng.choice(formats.get(place, ["%d", "%04d", "%x", "seq%d", "%03x"])),
            place=place,
            start=rng.choice([0, 1, 1000] if place in ("before", "after") else [0, 1]),
            before=fields[:split],
            after=fields[split:],
            separator=rng.choice([b".", b".", b"-"]),
        )
        if place in ("before", "after"):
            side = getattr(framing, place)
            side.insert(rng.randint(0, len(side)), "counter")
        return framing

    def names(self, data, seed=0):
        rng = random.Random(seed)
        encode = ENCODERS[self.encoding]
        pieces = cut(encode(data) if self.joined else data, self.size)
        session = rng.randbytes(4).hex().encode()
        names = []
        for number, piece in enumerate(pieces, self.start):
            if self.place == "inside":
                text = encode(struct.pack(self.counter, number) + piece)
            else:
                text = piece if self.joined else encode(piece)
            count = b"" if self.place == "inside" else (self.counter % number).encode()
            fields = {
                "tag": b"up",
                "session": session,
                "nonce": bytes(rng.choices(b"abcdefghijklmnopqrstuvwxyz0123456789", k=5)),
                "checksum": b"%04x" % (zlib.crc32(piece) & 0xFFFF),
                "total": b"%d" % len(pieces),
                "counter": count,
            }
            body = dotted(
                count + text if self.place == "prefix" else text, 50 if self.separator == b"." else 28
            )
            parts = [fields[name] for name in self.before] + [body] + [fields[name] for name in self.after]
            names.append(self.separator.join(parts))
        return names
