"""The response policy zone that resolvers load."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from exfilwatch.appliance.atomic_file import replacing
from exfilwatch.sensor import names
from exfilwatch.sensor.errors import InputError

ORIGIN = "exfilwatch.rpz"
TTL = 60  # seconds for which a client may remember a block that has been lifted

_ROOM = names.MAX_NAME - len(names.from_text(ORIGIN))  # bytes that a record's name has before the origin
_WILDCARD = names.from_labels([b"*"])
_PLAIN_LABEL = re.compile(rb"[a-z0-9_-]+")
_TIMERS = f"60 60 604800 {TTL}"  # refresh, retry and expiry for secondaries; the TTL of a refusal
_MAILBOX = "exfilwatch.invalid."  # in the SOA record, where it marks the file as ours
_OUR_SOA = re.compile(rb"\sSOA localhost\. " + re.escape(_MAILBOX.encode()) + rb" (\d+) ")
_HEAD = 512  # bytes, within which our file has its SOA record
_READABLE = 0o644  # by the resolver's user; the folder decides who gets that far


def is_writable(wire: bytes) -> bool:
    """Whether the name means just itself in a zone file, and fits there with its wildcard."""
    return len(_WILDCARD + wire) <= _ROOM and all(map(_PLAIN_LABEL.fullmatch, names.to_labels(wire)))


def to_text(blocked: Iterable[str], serial: int) -> str:
    """Raises ValueError for a name that would mean more than itself and what is under it."""
    lines = [
        f"$ORIGIN {ORIGIN}.",
        f"@ {TTL} IN SOA localhost. {_MAILBOX} {serial} {_TIMERS}",
        f"@ {TTL} IN NS localhost.",
    ]
    for wire in _outermost(set(map(_checked, blocked))):
        lines += [f"{owner} {TTL} IN CNAME ." for owner in _owners(wire)]  # which means NXDOMAIN
    return "\n".join(lines) + "\n"


def write(path: Path, blocked: Iterable[str], after: int) -> int:
    """Replace the file whole, and return its serial, which is above `after` and the old file's.

    Unbound drops every block when it reloads a zone that it can't parse.
    """
    serial = max(after + 1, _serial_in(path) + 1, int(time.time()))
    text = to_text(blocked, serial)
    with replacing(path, mode=_READABLE) as file:
        file.write(text.encode())
    return serial


def has_blocks(path: Path) -> bool:
    """Whether the file is a zone that exfilwatch wrote, and blocks any name."""
    with suppress(OSError):
        text = path.read_bytes() if path.is_file() else b""
        return bool(_OUR_SOA.search(text[:_HEAD])) and b" CNAME " in text
    return False


def _checked(text: str) -> bytes:
    wire = names.from_text(text)
    labels = names.to_labels(wire)
    if not is_writable(wire) or len(labels) < 2 or labels[-1].startswith(b"rpz-"):
        raise ValueError(f"{names.to_text(wire)} can't be written in a response policy zone")
    return wire


def _outermost(wires: set[bytes]) -> Iterator[bytes]:
    """A wildcard covers nothing under a name that exists (RFC 4592, section 2.2.1).

    So a record for t.x.evil.com, which makes x.evil.com exist, would be a hole in *.evil.com.
    """
    for wire in sorted(wires):
        labels = names.to_labels(wire)
        above = (names.from_labels(labels[start:]) for start in range(1, len(labels)))
        if wires.isdisjoint(above):
            yield wire


def _owners(wire: bytes) -> Iterator[str]:
    """NAME, *.NAME, *.*.NAME and so on: a wildcard exists too, so only another covers what is under it."""
    text = names.to_text(wire)
    for depth in range((_ROOM - len(wire)) // len(_WILDCARD) + 1):
        yield "*." * depth + text


def _serial_in(path: Path) -> int:
    """Raises InputError for a file that is someone else's."""
    if not path.is_file() or not path.stat().st_size:
        return 0
    with path.open("rb") as file:
        soa = _OUR_SOA.search(file.read(_HEAD))
    if not soa:
        raise InputError(f"{path}: is not a zone that exfilwatch wrote, so it is left alone; move it away")
    return int(soa[1])
