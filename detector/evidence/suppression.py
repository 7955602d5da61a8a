"""What never becomes evidence: allow-listed queries, and behaviour already labelled benign.

Where an exfil label covers a query too, the exfil label wins.
"""

import ipaddress
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.allowlist import Allow, reputation_services
from exfilwatch.detector.evidence.queries import Queries, domain_at, name_at
from exfilwatch.detector.model.shapes import ALPHANUMERIC, DIGITS, HEX, LETTERS, alphabet
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.domains import scratch
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import Bytes, first_not_below, suffix_keys

Keys = NDArray[np.int64]

UNCOVERED = -1
ALLOWED = -2

_BY_CHANCE = {
    ALPHANUMERIC: LETTERS,
    HEX: DIGITS,
}  # what a random name of one alphabet now and then looks like

_NETWORK = [("network", "i8", (2,)), ("mask", "i8", (2,))]
_ALLOWED = np.dtype([*_NETWORK, ("is_shipped", "?")])
_QUIET = np.dtype(
    [
        *_NETWORK,
        ("alphabets", "i8"),
        ("length", "f4", (2,)),
        ("subdomains", "f4", (2,)),
        ("new_bits", "f4"),
        ("label", "i8"),
        ("most_queries", "f8"),
        ("case", "i8"),  # the `ref` of the case on which its queries are counted, or 0
        ("is_outgrown", "?"),
    ]
)


@dataclass(frozen=True)
class Behaviour:
    """The kind of name, and the amount, that an analyst labelled."""

    zone: bytes
    client: str | None
    alphabets: int  # a bit for each
    length: tuple[float, float]
    subdomains: tuple[float, float]
    new_bits: float  # of one channel
    label: int = 0
    most_queries: float = math.inf  # suspect ones in about a day, over all that the label covers
    is_exfil: bool = False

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
        seen = {alphabet(row) for row in features}
        seen |= {_BY_CHANCE[one] for one in seen if one in _BY_CHANCE}
        slack = THRESHOLDS.quiet_length_slack
        return cls(
            max(names.from_labels(zone), under, key=len),
            client,
            alphabets=sum(1 << one for one in seen),
            length=(low[c.LENGTH] / slack - 1, high[c.LENGTH] * slack + 1),
            subdomains=(low[c.SUBDOMAINS], high[c.SUBDOMAINS]),
            new_bits=high[c.NEW_BITS] * THRESHOLDS.quiet_growth,
        )

    def overlaps(self, other: "Behaviour") -> bool:
        """Whether some name could be of both kinds, whoever sends it."""
        spans = (self.length, other.length), (self.subdomains, other.subdomains)
        return (
            (names.is_under(self.zone, other.zone) or names.is_under(other.zone, self.zone))
            and self.alphabets & other.alphabets != 0
            and all(one[0] <= two[1] and two[0] <= one[1] for one, two in spans)
        )

    @cached_property
    def record(self) -> bytes:
        """As kernels take it. Made once, since each new label has all behaviours compiled again."""
        network = None
        if self.client:
            high, low = hosts.from_text(self.client, {})
            network = ipaddress.IPv6Network(high << 64 | low)
        kind = self.alphabets, self.length, self.subdomains, self.new_bits
        return np.array(
            [(*_masked(network), *kind, self.label, self.most_queries, 0, False)], _QUIET
        ).tobytes()


class Entries(NamedTuple):
    """In order of their zones' keys."""

    zones: Keys
    conditions: NDArray[Any]


class Suppression(NamedTuple):
    seed: int
    allowed: Entries
    quiet: Entries
    exfil: Entries
    longest_zone: int  # bytes; no longer part of a name needs a key

    @classmethod
    def of(cls, allowed: Sequence[Allow], quiet: Sequence[Behaviour] = (), seed: int = 0) -> "Suppression":
        shipped = set(reputation_services())
        networks = np.array([(*_masked(entry.network), entry in shipped) for entry in allowed], _ALLOWED)
        zones = [entry.zone for entry in allowed] + [behaviour.zone for behaviour in quiet]
        return cls(
            seed,
            _in_order([entry.zone for entry in allowed], networks, seed),
            _entries([behaviour for behaviour in quiet if not behaviour.is_exfil], seed),
            _entries([behaviour for behaviour in quiet if behaviour.is_exfil], seed),
            max(map(len, zones), default=0),
        )

    def count_on(self, cases: Mapping[int, int]) -> None:
        """Count what each of these labels keeps quiet on the case with that `ref`."""
        conditions = self.quiet.conditions
        conditions["case"] = [cases.get(label, 0) for label in conditions["label"].tolist()]

    def lift(self, outgrown: Collection[int]) -> None:
        """These labels keep nothing quiet any more."""
        conditions = self.quiet.conditions
        conditions["is_outgrown"] = np.isin(conditions["label"], list(outgrown))

    def without_limits(self) -> "Suppression":
        """A copy that counts nothing, for queries that were counted when they came."""
        conditions = self.quiet.conditions.copy()
        conditions["case"] = 0
        conditions["most_queries"] = math.inf
        return self._replace(quiet=Entries(self.quiet.zones, conditions))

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


def _entries(behaviours: Sequence[Behaviour], seed: int) -> Entries:
    conditions = np.frombuffer(b"".join(behaviour.record for behaviour in behaviours), _QUIET)
    return _in_order([behaviour.zone for behaviour in behaviours], conditions, seed)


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
    """UNCOVERED, ALLOWED, or the place in `quiet` of the entry that covers the query.

    An entry with no zone covers no forwarder, and a label on names with no domain covers no name with one.
    A shipped entry doesn't cover a name that `is_direct`: sent to an outside server that is no resolver.
    """
    name = name_at(queries, at)
    start = 0
    while len(name) - start > suppression.longest_zone:
        start += 1 + name[start]
    labels = suffix_keys(suppression.seed, name[start:], room[0], room[1])
    with_root = room[1, : labels + 1]
    without_root = room[1, :labels]
    if _is_allowed(
        suppression.allowed, without_root if is_forwarder else with_root, queries.address[at], is_direct
    ):
        return ALLOWED
    zones = without_root if len(domain_at(queries, at)) else with_root
    if _covering(suppression.exfil, zones, queries.client[at], queries.features[at]) != UNCOVERED:
        return UNCOVERED
    return _covering(suppression.quiet, zones, queries.client[at], queries.features[at])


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
def _covering(entries: Entries, zones: Keys, client: Keys, row: NDArray[np.float32]) -> int:
    for zone in zones:
        at = first_not_below(entries.zones, zone)
        while at < len(entries.zones) and entries.zones[at] == zone:
            entry = entries.conditions[at]
            if is_within(entry["network"], entry["mask"], client) and _is_alike(entry, row):
                return at
            at += 1
    return UNCOVERED


@inline
def is_within(network: Keys, mask: Keys, host: Keys) -> bool:
    return bool(host[0] & mask[0] == network[0] and host[1] & mask[1] == network[1])


@inline
def _is_alike(behaviour: Any, row: NDArray[np.float32]) -> bool:
    return bool(
        not behaviour["is_outgrown"]
        and (behaviour["alphabets"] >> alphabet(row)) & 1 == 1
        and behaviour["length"][0] <= row[c.LENGTH] <= behaviour["length"][1]
        and behaviour["subdomains"][0] <= row[c.SUBDOMAINS] <= behaviour["subdomains"][1]
        and row[c.NEW_BITS] <= behaviour["new_bits"]
    )
