"""What never becomes evidence: allow-listed queries, and behaviour already labelled benign."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.allowlist import Allow, reputation_services
from exfilwatch.detector.evidence.queries import Queries, domain_at, name_at
from exfilwatch.detector.model.shapes import alphabet
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.domains import scratch
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import Bytes, first_not_below, suffix_keys

Keys = NDArray[np.int64]

UNCOVERED, ALLOWED, QUIET = range(3)

_NETWORK = [("network", "i8", (2,)), ("mask", "i8", (2,))]
_ALLOWED = np.dtype([*_NETWORK, ("is_shipped", "?")])
_QUIET = np.dtype(
    [*_NETWORK, ("alphabets", "i8"), ("length", "f4", (2,)), ("subdomains", "f4", (2,)), ("new_bits", "f4")]
)


@dataclass(frozen=True)
class Behaviour:
    """The kind of name, and the amount, that an analyst called benign."""

    zone: bytes
    client: str | None
    alphabets: int  # a bit for each
    length: tuple[float, float]
    subdomains: tuple[float, float]
    new_bits: float

    @classmethod
    def of(
        cls, sent: Sequence[bytes], features: NDArray[np.float32], under: bytes, client: str | None
    ) -> "Behaviour":
        """Of names that are all `under` one zone, which is narrowed to whatever more they share."""
        zone = names.to_labels(sent[0].lower())[1:]
        while not all(names.is_under(name, names.from_labels(zone)) for name in sent):
            zone = zone[1:]
        low = features.min(0).tolist()
        high = features.max(0).tolist()
        slack = THRESHOLDS.quiet_length_slack
        return cls(
            max(names.from_labels(zone), under, key=len),
            client,
            alphabets=sum({1 << alphabet(row) for row in features}),
            length=(low[c.LENGTH] / slack - 1, high[c.LENGTH] * slack + 1),
            subdomains=(low[c.SUBDOMAINS], high[c.SUBDOMAINS]),
            new_bits=high[c.NEW_BITS] * THRESHOLDS.quiet_growth,
        )


class Entries(NamedTuple):
    """In order of their zones' keys."""

    zones: Keys
    conditions: NDArray[Any]


class Suppression(NamedTuple):
    seed: int
    allowed: Entries
    quiet: Entries

    @classmethod
    def of(cls, allowed: Sequence[Allow], quiet: Sequence[Behaviour] = (), seed: int = 0) -> "Suppression":
        shipped = set(reputation_services())
        networks = np.array([(*_masked(entry.network), entry in shipped) for entry in allowed], _ALLOWED)
        behaviours = np.array([_conditions(behaviour) for behaviour in quiet], _QUIET)
        return cls(
            seed,
            _in_order([entry.zone for entry in allowed], networks, seed),
            _in_order([behaviour.zone for behaviour in quiet], behaviours, seed),
        )

    def allows(self, batch: Batch) -> NDArray[np.bool_]:
        """Which queries the allow-list covers, taking no client for a forwarder."""
        found = np.zeros(len(batch), np.bool_)
        _find_allowed(self, batch.names, batch.offsets, batch.client.view(np.int64), scratch(), found)
        return found

    def allows_hosts(self, addresses: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Which hosts it covers whatever they send."""
        offsets = np.zeros(len(addresses) + 1, np.int64)
        roots = Batch(client=np.ascontiguousarray(addresses), names=np.zeros(0, np.uint8), offsets=offsets)
        return self.allows(roots)


def _conditions(behaviour: Behaviour) -> tuple[Any, ...]:
    network = None
    if behaviour.client:
        high, low = hosts.from_text(behaviour.client, {})
        network = ipaddress.IPv6Network(high << 64 | low)
    return *_masked(network), behaviour.alphabets, behaviour.length, behaviour.subdomains, behaviour.new_bits


def _masked(network: hosts.Network | None) -> Keys:
    return hosts.masked(network).view(np.int64) if network else np.zeros((2, 2), np.int64)


def _in_order(zones: list[bytes], conditions: NDArray[Any], seed: int) -> Entries:
    room = scratch()
    keys = np.array([_key(seed, np.frombuffer(bytearray(zone), np.uint8), room) for zone in zones], np.int64)
    order = np.argsort(keys, kind="stable")
    return Entries(keys[order], conditions[order])


@kernel
def _key(seed: int, zone: Bytes, room: Keys) -> int:
    suffix_keys(seed, zone, room[0], room[1])
    return int(room[1, 0])


@kernel
def _find_allowed(
    suppression: Suppression,
    buffer: Bytes,
    offsets: Keys,
    addresses: Keys,
    room: Keys,
    found: NDArray[np.bool_],
) -> None:
    for at in range(len(found)):
        labels = suffix_keys(suppression.seed, buffer[offsets[at] : offsets[at + 1]], room[0], room[1])
        found[at] = _is_allowed(suppression.allowed, room[1, : labels + 1], addresses[at], False)


@inline
def verdict(
    suppression: Suppression, queries: Queries, at: int, is_forwarder: bool, is_direct: bool, room: Keys
) -> int:
    """UNCOVERED, ALLOWED or QUIET.

    An entry with no zone covers no forwarder, and a label on names with no domain covers no name with one.
    A shipped entry doesn't cover a name that `is_direct`: sent to an outside server that is no resolver.
    """
    labels = suffix_keys(suppression.seed, name_at(queries, at), room[0], room[1])
    with_root = room[1, : labels + 1]
    without_root = room[1, :labels]
    if _is_allowed(
        suppression.allowed, without_root if is_forwarder else with_root, queries.address[at], is_direct
    ):
        return ALLOWED
    zones = without_root if len(domain_at(queries, at)) else with_root
    if _is_quiet(suppression.quiet, zones, queries.client[at], queries.features[at]):
        return QUIET
    return UNCOVERED


@inline
def _is_allowed(entries: Entries, zones: Keys, address: Keys, is_direct: bool) -> bool:
    for zone in zones:
        at = first_not_below(entries.zones, zone)
        while at < len(entries.zones) and entries.zones[at] == zone:
            entry = entries.conditions[at]
            if is_within(entry["network"], entry["mask"], address) and not (
                is_direct and entry["is_shipped"]
            ):
                return True
            at += 1
    return False


@inline
def _is_quiet(entries: Entries, zones: Keys, client: Keys, row: NDArray[np.float32]) -> bool:
    for zone in zones:
        at = first_not_below(entries.zones, zone)
        while at < len(entries.zones) and entries.zones[at] == zone:
            entry = entries.conditions[at]
            if is_within(entry["network"], entry["mask"], client) and _is_alike(entry, row):
                return True
            at += 1
    return False


@inline
def is_within(network: Keys, mask: Keys, host: Keys) -> bool:
    return bool(host[0] & mask[0] == network[0] and host[1] & mask[1] == network[1])


@inline
def _is_alike(behaviour: Any, row: NDArray[np.float32]) -> bool:
    return bool(
        (behaviour["alphabets"] >> alphabet(row)) & 1 == 1
        and behaviour["length"][0] <= row[c.LENGTH] <= behaviour["length"][1]
        and behaviour["subdomains"][0] <= row[c.SUBDOMAINS] <= behaviour["subdomains"][1]
        and row[c.NEW_BITS] <= behaviour["new_bits"]
    )
