"""The second stage: scored queries become evidence, and enough evidence tips into a case.

Suspicion is a fading sum over distinct names, to which a high score adds and a low one takes away
a little. It is kept for each channel, for each domain across its clients, and for each client
across domains whose names have the same shape.

`weigh` stops at every query that changes a case, for `cases` to act on, and is then called again
from the next. So a case is made from the tables as they were at that query, wherever batches end.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.familiar import Familiar, is_familiar
from exfilwatch.detector.forwarders import classify, observe
from exfilwatch.detector.model import FLAGGED, MARGIN
from exfilwatch.detector.rules import ALLOWED, UNCOVERED, verdict
from exfilwatch.detector.shapes import bytes_carried, shape
from exfilwatch.detector.tables import (
    ALLOWED_COUNT,
    CASES_KEPT,
    EVIDENCE_SERIAL,
    IDLE,
    QUIET_COUNT,
    SAMPLES,
    Tables,
    add_totals,
    clear,
    is_open,
    note_server,
)
from exfilwatch.sensor import columns as c
from exfilwatch.sensor.compiled import inline, kernel
from exfilwatch.sensor.hashing import Bytes, mix, suffix_keys
from exfilwatch.sensor.history import fade
from exfilwatch.sensor.recent import NEVER, TOP_LEVEL, claim, find, to_ticks, touch
from exfilwatch.sensor.sightings import ECHO, RELAYED

# Why `weigh` stopped.
DONE, CHANNEL_TIPPED, DOMAIN_TIPPED, CLIENT_TIPPED, JOINED, GREW = range(6)

FEWEST_NAMES = 3  # flagged, in a channel; also the fewest clients or domains in a pool
CHANNEL_SUSPICION = 2.2
_DOMAIN_SUSPICION = 5.0
_SAME_MEMBER = 0.1
_POOLED_RELIEF = 0.05
_PURE = 0.6
_POOLED_MARGIN = 0.4  # what a name in the margin adds to its client's pool
_CLIENT_SUSPICION = 2.2
_USUAL_BITS, _SIZE_RANGE = 300, (0.35, 3.0)
_FAMILIAR_SCORE, _FAMILIAR_WEIGHT = 0.85, 0.2
_MOST_RELIEF = 0.1  # that one ordinary name gives, so that padding a tunnel with them doesn't pay
_CHANNEL_MEMORY, POOL_MEMORY = 2 * 86_400.0, 12 * 3600.0
_OWN_DOMAIN = 0.2  # share of new names above which a domain has little other use, and may be pooled
_ALONE = 0.9  # a client's share of a domain's new information
_FEWEST_FRESH_BITS = 10  # of a name worth keeping though it scores low
LISTED_CHANNELS = 1000  # of a case; more are counted and not named
_FIRST_SAMPLES = 4  # are never replaced
_SAMPLE_AT_LEAST = 8  # one in so many later queries replaces a sample, which keeps them recent


class Rows(NamedTuple):
    """A scored batch."""

    ts: NDArray[np.float64]
    client: NDArray[np.int64]
    server: NDArray[np.int64]
    qtype: NDArray[np.uint16]
    names: Bytes
    offsets: NDArray[np.int64]
    facts: NDArray[Any]
    features: NDArray[np.float32]
    scores: NDArray[np.float32]
    evidence: NDArray[np.int64]  # output: the serial of the evidence that each query went into


class Site(NamedTuple):
    """What settings and labels say about this network."""

    seed: int
    rules: NDArray[Any]
    forwarders: NDArray[np.int64]
    familiar: Familiar


@kernel
def weigh(
    start: int, rows: Rows, site: Site, tables: Tables, room: NDArray[np.int64]
) -> tuple[int, int, int, int]:
    """Return the row stopped at, why, its channel's slot and the slot of the pool concerned."""
    for at in range(start, len(rows.ts)):
        fact, score = rows.facts[at], rows.scores[at]
        if fact["copy"] == ECHO:
            continue
        if fact["copy"] == RELAYED or (fact["opens_channel"] and score < MARGIN[0]):
            observe(tables, fact, rows.ts[at], fact["copy"] == RELAYED)
        if fact["copy"] == RELAYED or not fact["data_end"] or not _is_evidence(rows, at, tables):
            continue
        relays, is_forwarder = classify(tables, site.forwarders, fact["client"])
        labels = suffix_keys(site.seed, rows.names[rows.offsets[at] : rows.offsets[at + 1]], room[0], room[1])
        covered = verdict(site.rules, room[1, : labels + 1], rows.client[at], rows.features[at], relays)
        if covered != UNCOVERED:
            tables.counters[ALLOWED_COUNT if covered == ALLOWED else QUIET_COUNT] += score >= FLAGGED
            continue
        domain = rows.names[rows.offsets[at] + fact["domain_start"] : rows.offsets[at + 1]]
        familiar = is_familiar(site.familiar, domain, rows.features[at], room)
        slot = _keep(rows, at, tables, familiar)
        signal, pool = _judge(rows, at, tables, slot, familiar, is_forwarder)
        if signal != DONE:
            return at, signal, slot, pool
    return len(rows.ts), DONE, -1, -1


@inline
def suspicion_of(score: float, row: NDArray[np.float32], familiar: bool) -> float:
    """What one distinct name adds: the more, the surer the forest is and the more the name can carry."""
    if familiar:
        return max((score - _FAMILIAR_SCORE) / (1 - _FAMILIAR_SCORE), -_MOST_RELIEF) * _FAMILIAR_WEIGHT
    lead = (score - FLAGGED) / (1 - FLAGGED)
    size = min(max(float(row[c.FRESH_BITS] + row[c.BITS]) / _USUAL_BITS, _SIZE_RANGE[0]), _SIZE_RANGE[1])
    return lead**3 * size if lead > 0 else max(lead, -_MOST_RELIEF)


@inline
def _is_evidence(rows: Rows, at: int, tables: Tables) -> bool:
    """A suspect query, one with new information, or any in a channel that has its domain to itself
    and is either in a case or mostly new names."""
    fact, row = rows.facts[at], rows.features[at]
    if rows.scores[at] >= MARGIN[0] or (fact["novelty"] == c.NEW and row[c.FRESH_BITS] >= _FEWEST_FRESH_BITS):
        return True
    if row[c.OWN_SHARE] < _ALONE:
        return False
    slot = find(tables.evidence_index, fact["channel"], 0)[0]
    if slot < 0:
        return False
    return bool(
        row[c.DISTINCT_SHARE] >= _OWN_DOMAIN
        or is_open(tables.totals, tables.evidence[slot]["case"], rows.ts[at])
    )


@inline
def _keep(rows: Rows, at: int, tables: Tables, familiar: bool) -> int:
    """Add the query to its channel's evidence, and to the case that the channel is in."""
    fact, ts, score = rows.facts[at], rows.ts[at], rows.scores[at]
    slot, age = claim(tables.evidence_index, fact["channel"], to_ticks(ts))
    evidence = tables.evidence[slot]
    is_stale = ts - evidence["last"] > IDLE or (
        evidence["case"] and not is_open(tables.totals, evidence["case"], ts)
    )
    if age == NEVER or evidence["channel"] != fact["channel"] or is_stale:
        _start(evidence, rows, at, tables)
    if fact["novelty"] != c.REPEATED:
        faded = evidence["suspicion"] * fade(ts - evidence["last"], _CHANNEL_MEMORY)
        evidence["suspicion"] = max(faded + suspicion_of(score, rows.features[at], familiar), 0.0)
        evidence["flagged_names"] += score >= FLAGGED
        evidence["suspect_names"] += score >= MARGIN[0]
        evidence["margin_names"] += MARGIN[0] <= score <= MARGIN[1]
        evidence["shapes"] |= (score >= MARGIN[0] and not familiar) << shape(rows.features[at])
    _sample(rows, at, tables.samples[slot * SAMPLES :], evidence["queries"], familiar)
    _count(evidence, rows, at)
    rows.evidence[at] = evidence["serial"]
    names = rows.features[at, c.DISTINCT_NAMES]
    level = int(names > 1.5) + int(names > 4) + int(names > 16) + min(evidence["suspect_names"], 3)
    if evidence["case"]:
        case, level = tables.totals[evidence["case"] % CASES_KEPT], TOP_LEVEL
        _count(case, rows, at)
        if score >= FLAGGED:
            case["alive"] = ts
    touch(tables.evidence_index, slot, to_ticks(ts), level)
    return slot


@inline
def _start(evidence: Any, rows: Rows, at: int, tables: Tables) -> None:
    fact = rows.facts[at]
    tables.counters[EVIDENCE_SERIAL] += 1
    evidence["serial"] = tables.counters[EVIDENCE_SERIAL]
    evidence["channel"], evidence["domain"], evidence["client"] = (
        fact["channel"],
        fact["domain"],
        fact["client"],
    )
    evidence["address"][0], evidence["address"][1] = rows.client[at, 0], rows.client[at, 1]
    evidence["has_domain"] = fact["domain_start"] < rows.offsets[at + 1] - rows.offsets[at]
    evidence["case"] = evidence["shapes"] = evidence["suspicion"] = 0
    evidence["flagged_names"] = evidence["suspect_names"] = evidence["margin_names"] = 0
    clear(evidence, rows.ts[at])


@inline
def _count(record: Any, rows: Rows, at: int) -> None:
    record["first"], record["last"] = min(record["first"], rows.ts[at]), max(record["last"], rows.ts[at])
    record["queries"] += 1
    record["names"] += rows.facts[at]["novelty"] != c.REPEATED
    record["bytes"] += bytes_carried(rows.features[at])
    if rows.scores[at] >= FLAGGED:
        record["flagged"] += 1
        record["score_sum"] += rows.scores[at]
    note_server(record, rows.server[at, 0], rows.server[at, 1])


@inline
def _sample(rows: Rows, at: int, samples: NDArray[Any], seen: int, familiar: bool) -> None:
    place = seen
    if seen >= SAMPLES:
        draw = mix(seen, SAMPLES) & 0xFFFFFFFF
        place = _FIRST_SAMPLES + draw % min(seen - _FIRST_SAMPLES + 1, SAMPLES * _SAMPLE_AT_LEAST)
    if place < SAMPLES:
        sample, name = samples[place], rows.names[rows.offsets[at] : rows.offsets[at + 1]]
        sample["ts"], sample["score"], sample["qtype"] = rows.ts[at], rows.scores[at], rows.qtype[at]
        sample["size"], sample["domain_start"] = len(name), rows.facts[at]["domain_start"]
        sample["familiar"] = familiar
        for column in range(c.WIDTH):
            sample["features"][column] = rows.features[at, column]
        for index in range(len(name)):
            sample["name"][index] = name[index]


@inline
def _judge(
    rows: Rows, at: int, tables: Tables, slot: int, familiar: bool, is_forwarder: bool
) -> tuple[int, int]:
    fact, ts, score, evidence = rows.facts[at], rows.ts[at], rows.scores[at], tables.evidence[slot]
    if fact["novelty"] != c.REPEATED:
        added = suspicion_of(score, rows.features[at], familiar)
        is_own = not familiar and rows.features[at, c.DOMAIN_NEW_SHARE] >= _OWN_DOMAIN
        is_suspect = is_own and (evidence["flagged_names"] >= 1 or evidence["suspect_names"] >= 2)
        tips = evidence["flagged_names"] >= FEWEST_NAMES and evidence["suspicion"] >= CHANNEL_SUSPICION
        by_domain = by_client = -1
        if evidence["has_domain"]:
            by_domain = _pool(tables, fact["domain"], fact["client"], ts, score, added)
        if is_own and not is_forwarder:
            key = mix(fact["client"], shape(rows.features[at]))
            by_client = _pool(tables, key, fact["domain"], ts, score, _pooled(added, score, evidence))
        if (
            by_client >= 0
            and is_suspect
            and score >= MARGIN[0]
            and _is_full(tables.pools[by_client], _CLIENT_SUSPICION)
        ):
            ref = tables.pools[by_client]["case"]
            if not is_open(tables.totals, ref, ts) or (evidence["case"] and evidence["case"] != ref):
                return CLIENT_TIPPED, by_client
            if not evidence["case"]:
                return _join(tables, evidence, ref), by_domain
        if not evidence["case"] and by_domain >= 0 and score >= MARGIN[0]:
            pool = tables.pools[by_domain]
            if is_open(tables.totals, pool["case"], ts) and (tips or is_suspect):
                return _join(tables, evidence, pool["case"]), by_domain
            if is_suspect and _is_full(pool, _DOMAIN_SUSPICION):
                return DOMAIN_TIPPED, by_domain
        if not evidence["case"] and tips:
            return CHANNEL_TIPPED, by_domain
    case = tables.totals[evidence["case"] % CASES_KEPT]
    return (GREW if evidence["case"] and case["queries"] >= case["notify_at"] else DONE), -1


@inline
def _pooled(added: float, score: float, evidence: Any) -> float:
    """Rotation keeps each channel short and its scores middling, so a name that is merely suspect
    counts too, when the client comes back with it to a domain that has had little else."""
    if score < MARGIN[0]:
        return -_POOLED_RELIEF
    returns = evidence["suspect_names"] >= 2 and evidence["suspect_names"] >= _PURE * evidence["names"]
    return max(added, 0.0) + bool(returns) * score * _POOLED_MARGIN


@inline
def _pool(tables: Tables, key: int, member: int, ts: float, score: float, suspicion: float) -> int:
    """Add to a pool, which only a suspect name can start. Return its slot, or -1."""
    if score < MARGIN[0] and find(tables.pool_index, key, 0)[0] < 0:
        return -1
    slot = open_pool(tables, key, ts)
    pool, members = tables.pools[slot], tables.pools[slot]["members"]
    if member | 1 == members[0]:  # a run in one channel is that channel's own matter
        suspicion = min(suspicion, suspicion * _SAME_MEMBER)
    pool["suspicion"] = max(pool["suspicion"] * fade(ts - pool["last"], POOL_MEMORY) + suspicion, 0.0)
    if ts - pool["last"] > 2 * POOL_MEMORY:
        members[0] = members[1] = members[2] = pool["suspicion"] = 0
    pool["last"] = ts
    if score >= MARGIN[0] and member | 1 != members[0] and member | 1 != members[1]:
        members[0], members[1], members[2] = member | 1, members[0], members[1]
    return slot


@inline
def open_pool(tables: Tables, key: int, ts: float) -> int:
    slot, age = claim(tables.pool_index, key, to_ticks(ts))
    pool = tables.pools[slot]
    if age == NEVER:
        pool["last"], pool["suspicion"], pool["case"] = ts, 0, 0
        pool["members"][0] = pool["members"][1] = pool["members"][2] = 0
    touch(tables.pool_index, slot, to_ticks(ts), TOP_LEVEL if pool["case"] else int(pool["suspicion"] * 2))
    return slot


@inline
def _is_full(pool: Any, suspicion: float) -> bool:
    return bool(pool["members"][FEWEST_NAMES - 1] != 0 and pool["suspicion"] >= suspicion)


@inline
def _join(tables: Tables, evidence: Any, ref: int) -> int:
    case = tables.totals[ref % CASES_KEPT]
    evidence["case"], case["alive"] = ref, evidence["last"]
    case["channels"] += 1
    add_totals(case, evidence)
    return JOINED if case["channels"] <= LISTED_CHANNELS else DONE
