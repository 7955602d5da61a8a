"""Other hosts that asked under a case's zones: fellow victims, and visitors.

An idle implant's names score nothing, so a host is told by their spelling. One that asks for words
such as `www` or `mail2`, or only for the zone itself, is a visitor, whom a block would hurt.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from exfilwatch.appliance.incident.findings import Sighting
from exfilwatch.detector.evidence.allowlist import Allow
from exfilwatch.sensor import hosts, names

if TYPE_CHECKING:
    from exfilwatch.sensor.batch import Batch

MOST_SIGHTINGS = 100  # of a case
MOST_FELLOWS = 20  # with more other hosts than this, the zone is taken for a shared service

_WORD = rb"[a-z]{1,14}[0-9]{0,2}"
_WORDS = re.compile(rb"_?%s(-%s){0,2}" % (_WORD, _WORD))


class Lookup(NamedTuple):
    ts: float
    client: str
    name: bytes


def sightings_in(
    lookups: Iterable[Lookup], zones: Sequence[str], allowed: Collection[Allow]
) -> list[Sighting]:
    """Of the hosts that asked under the zones, the earliest first. Allow-listed lookups don't count."""
    suffixes = {tuple(names.to_labels(names.from_text(zone))) for zone in zones}
    found: dict[str, Sighting] = {}
    asked_oddly: set[str] = set()
    asked_for_words: set[str] = set()
    for ts, client, name in lookups:
        below = _labels_below(name, suffixes)
        if below is None or is_allowed(client, name, allowed):
            continue
        known = found.get(client, Sighting(client, 0, ts, ts, is_fellow=False))
        found[client] = Sighting(client, known.queries + 1, min(known.first, ts), max(known.last, ts), False)
        if not all(map(is_word, below)):
            asked_oddly.add(client)
        elif below:
            asked_for_words.add(client)
    fellows = asked_oddly - asked_for_words
    in_order = sorted(found.values(), key=lambda one: (one.first, one.host))
    return [one._replace(is_fellow=one.host in fellows) for one in in_order]


def joined(known: Sequence[Sighting], found: Sequence[Sighting]) -> list[Sighting]:
    """A host stays named after its queries have left the archive, and a later crowd unseats no fellow."""
    merged = {one.host: one for one in known}
    is_shared = len(merged.keys() | {one.host for one in found}) > MOST_FELLOWS
    for one in found:
        old = merged.get(one.host, one._replace(is_fellow=False))
        merged[one.host] = Sighting(
            one.host,
            max(old.queries, one.queries),
            min(old.first, one.first),
            max(old.last, one.last),
            one.is_fellow and (old.is_fellow or not is_shared),
        )
    return list(merged.values())[:MOST_SIGHTINGS]


def is_word(label: bytes) -> bool:
    """The label is in lower case."""
    return bool(_WORDS.fullmatch(label))


def is_allowed(client: str, name: bytes, allowed: Collection[Allow]) -> bool:
    lowered = name.lower()
    for entry in allowed:
        if lowered.endswith(entry.zone) and names.is_under(name, entry.zone):
            address = hosts.address_of(client)
            if entry.network is None or (address is not None and address in entry.network):
                return True
    return False


def names_not_allowed(batch: "Batch", allowed: Collection[Allow]) -> set[bytes]:
    addresses = [tuple(address) for address in batch.client.tolist()]
    clients = {address: hosts.to_text(address, batch.aliases) for address in set(addresses)}
    asked = {(clients[address], batch.name(row)) for row, address in enumerate(addresses)}
    return {name for client, name in asked if not is_allowed(client, name, allowed)}


def _labels_below(name: bytes, suffixes: Collection[tuple[bytes, ...]]) -> tuple[bytes, ...] | None:
    labels = tuple(names.to_labels(name.lower()))
    return next((labels[:at] for at in range(len(labels)) if labels[at:] in suffixes), None)
