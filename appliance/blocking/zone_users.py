"""Which unflagged clients have used which zones in the last week, in bounded memory.

A zone is a domain, or a name up to DEPTH labels below it. One client outside a case is enough to
refuse a block, so a zone keeps only a few as witnesses. Whatever doesn't fit leaves a mark that also
refuses: `crowded` for a further client, `spread` for an unlisted zone below, and a Bloom filter for
a zone that was evicted. So the record can refuse a harmless block, but it forgets no user.

A forwarder stands for hosts that can't be told apart, so being in a case doesn't excuse it: it stays
a witness to the zones in which it has asked for ordinary names.
"""

import secrets
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.lookup import Lookup, is_forwarder, is_in_case
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor import hosts
from exfilwatch.sensor.domains import scratch
from exfilwatch.sensor.features.novelty import ORIGINAL
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import Bytes, mix, suffix_keys
from exfilwatch.sensor.kernels.lru_index import Index, claim, find, level_of, table, to_ticks, touch

DEPTH = 3
MEMORY = 7 * 86_400
ZONES_KEPT = 1 << 18
ZONES_OF_DOMAIN = 4096  # listed in a week, so that one domain's one-off names can't flush the table
WITNESSES = 4
_FILTER_BYTES = 1 << 22  # wrong about one zone in 80 after three million evictions
_FILTER_PROBES = 3
_CROWD_SECONDS = 60  # for so long after a zone was found crowded, its witnesses aren't looked at

# Times are whole seconds, and 0 is never.
ZONE = np.dtype(
    [
        ("key", "i8"),
        ("domain", "i8"),
        ("clients", "i8", (WITNESSES, 2)),
        ("client_keys", "i8", (WITNESSES,)),
        ("seen", "u4", (WITNESSES,)),
        ("ordinary", "u4", (WITNESSES,)),  # when it last asked for a name that is no part of a tunnel
        ("crowded", "u4"),
        ("spread", "u4"),
        ("listed", "u4"),  # of a domain: the zones below it that were added in `week`
        ("week", "u4"),
    ],
    align=True,
)


class Usage(NamedTuple):
    zone_index: Index
    zones: NDArray[Any]
    evicted: NDArray[np.uint8]  # a Bloom filter for even weeks, and one for odd
    evicted_weeks: NDArray[np.int64]  # the week that each holds
    seed: NDArray[np.int64]  # of the zones' keys


class Users(NamedTuple):
    """Of a zone."""

    clients: list[str]  # whose channel is in no case
    forwarders: list[str]  # that asked for ordinary names there
    crowded: bool  # there are others than these
    spread: bool  # some zones below it are not listed
    evicted: bool  # it may have had others


class _Queries(NamedTuple):
    ts: NDArray[np.float64]
    client: NDArray[np.int64]
    names: Bytes
    offsets: NDArray[np.int64]
    facts: NDArray[Any]
    scores: NDArray[np.float32]
    ordinary: NDArray[np.bool_]


class _Context(NamedTuple):
    usage: Usage
    evidence: Lookup


def empty_usage(zones: int = ZONES_KEPT) -> Usage:
    filters = table(2 * _FILTER_BYTES, np.uint8).reshape(2, -1)
    seed = np.array([secrets.randbits(63)])
    return Usage(table(zones), table(zones, ZONE), filters, table(2), seed)


def note_usage(usage: Usage, scored: Scored, ordinary: NDArray[np.bool_], evidence: Lookup) -> None:
    batch = scored.batch
    clients = batch.client.view(np.int64)
    queries = _Queries(batch.ts, clients, batch.names, batch.offsets, scored.facts, scored.scores, ordinary)
    _note(queries, _Context(usage, evidence), scratch())


def note_gap(usage: Usage, domain: bytes, ts: float) -> None:
    """Some of a domain's queries are left out, which is as if zones below it were not listed. One of
    them must have been noted, so that the domain is either listed or marked as evicted."""
    slot = _slot_of(usage, np.frombuffer(bytearray(domain), np.uint8), scratch())
    if slot >= 0:
        usage.zones["spread"][slot] = max(int(ts), int(usage.zones["spread"][slot]), 1)


def users_of(usage: Usage, zone: bytes, pipeline: Pipeline, evidence: Lookup) -> Users:
    name = np.frombuffer(bytearray(zone), np.uint8)
    now = int(np.nan_to_num(pipeline.now))
    slot, outside, behind, evicted = _look_up(name, now, _Context(usage, evidence), scratch())
    if slot < 0:
        return Users([], [], False, False, evicted)
    entry = usage.zones[slot]
    texts = [
        hosts.to_text(address, pipeline.evidence.aliases) for address in entry["clients"].view(np.uint64)
    ]
    clients = [text for at, text in enumerate(texts) if outside >> at & 1]
    forwarders = [text for at, text in enumerate(texts) if behind >> at & 1]
    crowded = bool(entry["crowded"]) and now - int(entry["crowded"]) <= MEMORY
    spread = bool(entry["spread"]) and now - int(entry["spread"]) <= MEMORY
    return Users(clients, forwarders, crowded, spread, evicted)


@kernel
def _note(queries: _Queries, context: _Context, room: NDArray[np.int64]) -> None:
    starts, keys = room[0], room[1]
    for row in range(len(queries.ts)):
        fact = queries.facts[row]
        name = queries.names[queries.offsets[row] : queries.offsets[row + 1]]
        if fact["copy"] != ORIGINAL or fact["domain_start"] == len(name):
            continue
        if not queries.ordinary[row] and (
            queries.scores[row] >= FLAGGED or is_in_case(context.evidence, fact["channel"], queries.ts[row])
        ):
            continue
        suffix_keys(context.usage.seed[0], name, starts, keys)
        top = 0
        while starts[top] < fact["domain_start"]:
            top += 1
        _note_zones(keys[max(top - DEPTH, 0) : top + 1], queries, row, context)


@inline
def _note_zones(keys: NDArray[np.int64], queries: _Queries, row: int, context: _Context) -> None:
    """`keys` are those of one name's zones, with its domain last."""
    usage = context.usage
    fact = queries.facts[row]
    now = max(int(queries.ts[row]), 1)
    ticks = to_ticks(queries.ts[row])
    domain = -1  # the slot of the name's domain
    above = -1  # and that of the zone above the one at hand
    for at in range(len(keys) - 1, -1, -1):
        slot = _slot(usage, keys[at])
        if slot >= 0:
            touch(usage.zone_index, slot, ticks, level_of(usage.zone_index, slot) + 1)
        elif domain >= 0 and not _may_list(usage.zones[domain], now):
            usage.zones[above]["spread"] = now
            return
        else:
            slot = claim(usage.zone_index, keys[at], ticks)[0]
            _replace(usage.zones[slot], keys[at], fact["domain"], now, context)
            touch(usage.zone_index, slot, ticks, 0)
        _witness(usage.zones[slot], queries.client[row], fact["client"], queries.ordinary[row], now, context)
        if domain < 0:
            domain = slot
        above = slot


@inline
def _slot(usage: Usage, key: int) -> int:
    slot = find(usage.zone_index, key, 0)[0]
    return slot if slot >= 0 and usage.zones[slot]["key"] == key else -1


@kernel
def _slot_of(usage: Usage, zone: Bytes, room: NDArray[np.int64]) -> int:
    suffix_keys(usage.seed[0], zone, room[0], room[1])
    return _slot(usage, room[1, 0])


@inline
def _may_list(domain: Any, now: int) -> bool:
    if domain["week"] != now // MEMORY:
        domain["week"] = now // MEMORY
        domain["listed"] = 0
    if domain["listed"] >= ZONES_OF_DOMAIN:
        return False
    domain["listed"] += 1
    return True


@inline
def _witness(
    zone: Any, address: NDArray[np.int64], client: int, is_ordinary: bool, now: int, context: _Context
) -> None:
    if zone["crowded"] and abs(now - np.int64(zone["crowded"])) < _CROWD_SECONDS:
        return
    place = -1
    for at in range(WITNESSES):
        if zone["seen"][at] and zone["client_keys"][at] == client:
            place = at
    if place < 0:
        place = _free_place(zone, now, context)
        if place < 0:
            zone["crowded"] = now
            return
        zone["clients"][place, 0], zone["clients"][place, 1] = address[0], address[1]
        zone["client_keys"][place] = client
        zone["ordinary"][place] = 0
    zone["seen"][place] = now
    if is_ordinary:
        zone["ordinary"][place] = now


@inline
def _free_place(zone: Any, now: int, context: _Context) -> int:
    for at in range(WITNESSES):
        if not _is_recent(zone["seen"][at], now):
            return at
    outside, behind = _standing(zone, now, context)
    for at in range(WITNESSES):
        if not (outside | behind) >> at & 1:
            return at
    return -1


@kernel
def _standing(zone: Any, now: int, context: _Context) -> tuple[int, int]:
    """A bit for each recent witness that is in no case, and for each forwarder with ordinary names."""
    outside = behind = 0
    for at in range(WITNESSES):
        client = zone["client_keys"][at]
        if _is_recent(zone["seen"][at], now):
            if not is_in_case(context.evidence, mix(client, zone["domain"]), float(now)):
                outside |= 1 << at
            if _is_recent(zone["ordinary"][at], now) and is_forwarder(context.evidence, client):
                behind |= 1 << at
    return outside, behind


@kernel
def _replace(zone: Any, key: int, domain: int, now: int, context: _Context) -> None:
    usage = context.usage
    outside, behind = _standing(zone, now, context)
    if _is_recent(zone["crowded"], now) or _is_recent(zone["spread"], now) or outside | behind:
        week = now // MEMORY
        bits = usage.evicted[week & 1]
        if usage.evicted_weeks[week & 1] < week:
            usage.evicted_weeks[week & 1] = week
            for at in range(len(bits)):
                bits[at] = 0
        for probe in range(_FILTER_PROBES):
            bit = _bit(zone["key"], probe)
            bits[bit >> 3] |= 1 << (bit & 7)
    zone["key"] = key
    zone["domain"] = domain
    zone["crowded"] = zone["spread"] = zone["listed"] = 0
    for at in range(WITNESSES):
        zone["seen"][at] = 0


@kernel
def _look_up(name: Bytes, now: int, context: _Context, room: NDArray[np.int64]) -> tuple[int, int, int, bool]:
    usage = context.usage
    suffix_keys(usage.seed[0], name, room[0], room[1])
    key = room[1, 0]
    evicted = False
    for parity in range(2):
        found = usage.evicted_weeks[parity] >= now // MEMORY - 1
        for probe in range(_FILTER_PROBES):
            bit = _bit(key, probe)
            found = found and usage.evicted[parity, bit >> 3] >> (bit & 7) & 1 == 1
        evicted = evicted or found
    slot = _slot(usage, key)
    outside, behind = _standing(usage.zones[slot], now, context) if slot >= 0 else (0, 0)
    return slot, outside, behind, evicted


@inline
def _bit(key: int, probe: int) -> int:
    return mix(key, probe + 1) & (_FILTER_BYTES * 8 - 1)


@inline
def _is_recent(then: int, now: int) -> bool:
    return bool(then != 0 and now - np.int64(then) <= MEMORY)
