"""Names as bytes and as text.

A name is held in wire form without the closing zero: each label follows its length, and the root
is empty. Text escapes every byte that is not printable ASCII, so it is safe in a terminal or log.
"""

from collections.abc import Iterable

import dns.exception
import dns.name

MAX_NAME = 254  # RFC 1035's 255, less the closing zero
MAX_LABEL = 63

# The text of each byte. Looking it up is ten times as fast as asking dnspython for each name.
_ESCAPES = [dns.name.Name([b"a%c" % byte]).to_text()[1:] for byte in range(256)]


def from_labels(labels: Iterable[bytes]) -> bytes:
    return b"".join(bytes([len(label)]) + label for label in labels if label)


def to_labels(wire: bytes) -> list[bytes]:
    labels, at = [], 0
    while at < len(wire):
        labels.append(wire[at + 1 : at + 1 + wire[at]])
        at += 1 + wire[at]
    return labels


def from_text(text: str) -> bytes:
    """Raises ValueError for text that is no name."""
    try:
        return from_labels(dns.name.from_text(text.encode()).labels)
    except dns.exception.DNSException as error:
        raise ValueError(f"{text!r} is not a domain name: {error}") from None


def to_text(wire: bytes) -> str:
    return ".".join([label.decode("latin-1").translate(_ESCAPES) for label in to_labels(wire)]) or "."


def is_under(wire: bytes, zone: bytes) -> bool:
    """Whether the name is the zone or lies below it, in any letter case."""
    labels, suffix = to_labels(wire.lower()), to_labels(zone.lower())
    return len(labels) >= len(suffix) and labels[len(labels) - len(suffix) :] == suffix
