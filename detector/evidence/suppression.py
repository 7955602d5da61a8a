"""What never becomes evidence: allow-listed queries, and behaviour already labelled benign."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.allowlist import Allow
from exfilwatch.detector.model.shapes import alphabet
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.domains import scratch
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import Bytes, suffix_keys

RULE = np.dtype(
    [
        ("zone", "i8"),
        ("network", "i8", (2,)),
        ("mask", "i8", (2,)),
        ("alphabets", "i8"),
        ("length", "f4", (2,)),
        ("subdomains", "f4", (2,)),
        ("new_bits", "f4"),
        ("verdict", "i4"),
    ]
)
UNCOVERED, ALLOWED, QUIET = 0, 1, 2

_LENGTH_SLACK = 1.25
_GROWTH = 10  # this many times the new information that was labelled is new behaviour


@dataclass(frozen=True)
class Behaviour:
    """The kind of name, and the amount, that an analyst called benign."""

    zone: bytes
    client: str | None
    alphabets: int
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
        low, high = features.min(0).tolist(), features.max(0).tolist()
        return cls(
            max(names.from_labels(zone), under, key=len),
            client,
            sum({1 << alphabet(row) for row in features}),
            (low[c.LENGTH] / _LENGTH_SLACK - 1, high[c.LENGTH] * _LENGTH_SLACK + 1),
            (low[c.SUBDOMAINS], high[c.SUBDOMAINS]),
            high[c.NEW_BITS] * _GROWTH,
        )


def compile_rules(allowed: Sequence[Allow], quiet: Sequence[Behaviour], seed: int) -> NDArray[Any]:
    """Rules in order of their zone's key."""
    anything, room = (-np.inf, np.inf), scratch()

    def key(zone: bytes) -> int:
        return _zone_key(seed, np.frombuffer(bytearray(zone), np.uint8), room)

    rows = [(key(a.zone), *_masked(a.network), -1, anything, anything, np.inf, ALLOWED) for a in allowed]
    for b in quiet:
        network = ipaddress.IPv6Network(_number(hosts.from_text(b.client, {}))) if b.client else None
        rows.append((key(b.zone), *_masked(network), b.alphabets, b.length, b.subdomains, b.new_bits, QUIET))
    rules = np.array(rows, RULE)
    return rules[np.argsort(rules["zone"], kind="stable")]


def _number(host: hosts.Host) -> int:
    return host[0] << 64 | host[1]


def _masked(network: hosts.Network | None) -> NDArray[np.int64]:
    return hosts.masked(network).view(np.int64) if network else np.zeros((2, 2), np.int64)


@kernel
def _zone_key(seed: int, zone: Bytes, room: NDArray[np.int64]) -> int:
    suffix_keys(seed, zone, room[0], room[1])
    return int(room[1, 0])


@inline
def verdict(
    rules: NDArray[Any],
    keys: NDArray[np.int64],
    client: NDArray[np.int64],
    row: NDArray[np.float32],
    relays: bool,
    has_domain: bool,
) -> int:
    """`keys` are those of every suffix of the name, the root last. A client that `relays` is a
    forwarder, which no entry without a domain may cover. A label on names with no domain covers no other.

    A label goes by the first two numbers of `client`, and the allow-list by the last two. In a fleet
    those are the client with its site, and its bare address."""
    for at in range(len(keys)):
        first, count = 0, len(rules)
        while count > 1:
            half = count // 2
            first, count = first + half * (rules[first + half - 1]["zone"] < keys[at]), count - half
        while first < len(rules) and rules[first]["zone"] == keys[at]:
            rule = rules[first]
            refused = at == len(keys) - 1 and (relays if rule["verdict"] == ALLOWED else has_domain)
            if _covers(rule, client, row) and not refused:
                return int(rule["verdict"])
            first += 1
    return UNCOVERED


@inline
def _covers(rule: Any, client: NDArray[np.int64], row: NDArray[np.float32]) -> bool:
    at = len(client) - 2 if rule["verdict"] == ALLOWED else 0
    return bool(
        client[at] & rule["mask"][0] == rule["network"][0]
        and client[at + 1] & rule["mask"][1] == rule["network"][1]
        and (rule["alphabets"] >> alphabet(row)) & 1 == 1
        and rule["length"][0] <= row[c.LENGTH] <= rule["length"][1]
        and rule["subdomains"][0] <= row[c.SUBDOMAINS] <= rule["subdomains"][1]
        and row[c.NEW_BITS] <= rule["new_bits"]
    )
