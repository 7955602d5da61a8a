"""The response policy zone that resolvers load."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import dns.exception
import dns.name
import dns.rdataset
import dns.zone

from exfilwatch.appliance.atomic_file import replacing
from exfilwatch.appliance.blocking import never_block
from exfilwatch.sensor import names
from exfilwatch.sensor.errors import InputError

TTL = 60  # how long a client may remember a block that has been lifted
_TIMERS = f"60 60 604800 {TTL}"  # refresh, retry and expiry for secondaries; the TTL of a refusal
_MAILBOX = "exfilwatch.invalid."  # in the SOA record, where it marks the file as ours
_READABLE = 0o644  # by the resolver's user; the folder decides who gets that far


def build(blocked: Iterable[str], serial: int) -> dns.zone.Zone:
    """Raises ValueError for a name that would mean more than itself and what is under it."""
    zone = dns.zone.Zone(never_block.ORIGIN)
    zone.replace_rdataset("@", _record("SOA", f"localhost. {_MAILBOX} {serial} {_TIMERS}"))
    zone.replace_rdataset("@", _record("NS", "localhost."))
    for text in blocked:
        labels = names.to_labels(wire := names.from_text(text))
        if not never_block.is_writable(wire) or len(labels) < 2 or labels[-1].startswith(b"rpz-"):
            raise ValueError(f"{names.to_text(wire)} can't be written in a response policy zone")
        for owner in (labels, [b"*", *labels]):
            zone.replace_rdataset(dns.name.Name(owner), _record("CNAME", "."))  # which means NXDOMAIN
    return zone


def write(path: Path, blocked: Iterable[str], after: int) -> int:
    """Replace the file, whole and checked, and return its serial, which is above `after` and the old file's.

    Unbound drops every block when it reloads a zone that it can't parse.
    """
    serial = max(after + 1, _serial_in(path) + 1, int(time.time()))
    zone = build(blocked, serial)
    text = zone.to_text(want_origin=True)
    if dns.zone.from_text(text, never_block.ORIGIN) != zone:
        raise ValueError("the zone does not read back as it was written")
    with replacing(path, mode=_READABLE) as file:
        file.write(text.encode())
    return serial


def _serial_in(path: Path) -> int:
    """Raises InputError for a file that is someone else's."""
    if not path.is_file() or not path.stat().st_size:
        return 0
    with suppress(dns.exception.DNSException, ValueError):
        soa = dns.zone.from_file(str(path), never_block.ORIGIN, allow_include=False).get_soa()
        if soa.rname.to_text() == _MAILBOX:
            return int(soa.serial)
    raise InputError(f"{path}: is not a zone that exfilwatch wrote, so it is left alone; move it away")


def _record(kind: str, value: str) -> dns.rdataset.Rdataset:
    return dns.rdataset.from_text("IN", kind, TTL, value)
