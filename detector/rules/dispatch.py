"""The second stage: scored queries become evidence, and enough evidence tips into a case.

Suspicion is kept for each channel, for each domain across its clients, and for each client across
domains whose names have the same shape.

`weigh` stops at every query that changes a case, for `cases` to act on, and is then called again
from the next. So a case is made from the tables as they were at that query, wherever batches end.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.collect import OWN_DOMAIN, Rows, is_evidence, keep
from exfilwatch.detector.evidence.forwarders import classify, observe
from exfilwatch.detector.evidence.suppression import ALLOWED, UNCOVERED, verdict
from exfilwatch.detector.evidence.tables import (
    ALLOWED_COUNT,
    CASES_KEPT,
    QUIET_COUNT,
    Tables,
    add_totals,
    is_open,
)
from exfilwatch.detector.model.file import FLAGGED, MARGIN
from exfilwatch.detector.model.known_shapes import Familiar, is_familiar
from exfilwatch.detector.model.shapes import shape
from exfilwatch.detector.rules import random_domains
from exfilwatch.detector.rules.signals import CHANNEL_TIPPED, CLIENT_TIPPED, DOMAIN_TIPPED, DONE, GREW, JOINED
from exfilwatch.detector.rules.suspicion import add_to_pool, open_pool, pooled, suspicion_of
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.novelty import ECHO, ORIGINAL, RELAYED
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import mix, suffix_keys
from exfilwatch.sensor.kernels.lru_index import find

FEWEST_NAMES = 3  # flagged, in a channel; also the fewest clients or domains in a pool
CHANNEL_SUSPICION, _CLIENT_SUSPICION, _DOMAIN_SUSPICION = 2.2, 2.2, 5.0  # at which each tips
# In place of a shape, for the pool that only names a client's rotation. Some of its domains may get
# names of another shape, and too few of them to tip alone.
_ANY_SHAPE = 64
LISTED_CHANNELS = 1000  # of a case; more are counted and not named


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
    """Return the row stopped at, why, its channel's slot (-1 for a run) and its pool's."""
    for at in range(start, len(rows.ts)):
        fact, score = rows.facts[at], rows.scores[at]
        if fact["copy"] == ECHO:
            continue
        if fact["copy"] == RELAYED or (fact["opens_channel"] and score < MARGIN[0]):
            observe(tables, fact, rows.ts[at], fact["copy"] == RELAYED)
        if fact["opens_domain"] and fact["copy"] == ORIGINAL and score < MARGIN[0]:
            signal, pool = _weigh_new_domain(rows, at, site, tables, room)
            if signal != DONE:
                return at, signal, -1, pool
        if fact["copy"] == RELAYED or not fact["data_end"] or not is_evidence(rows, at, tables):
            continue
        relays, is_forwarder = classify(tables, site.forwarders, fact["client"])
        covered = _verdict(rows, at, site, relays, room)
        if covered != UNCOVERED:
            tables.counters[ALLOWED_COUNT if covered == ALLOWED else QUIET_COUNT] += score >= FLAGGED
            continue
        domain = rows.names[rows.offsets[at] + fact["domain_start"] : rows.offsets[at + 1]]
        familiar = is_familiar(site.familiar, domain, rows.features[at], room)
        slot = keep(rows, at, tables, familiar)
        signal, pool = _judge(rows, at, tables, slot, familiar, is_forwarder)
        if signal != DONE:
            return at, signal, slot, pool
    return len(rows.ts), DONE, -1, -1


@inline
def _verdict(rows: Rows, at: int, site: Site, relays: bool, room: NDArray[np.int64]) -> int:
    labels = suffix_keys(site.seed, rows.names[rows.offsets[at] : rows.offsets[at + 1]], room[0], room[1])
    has_domain = rows.facts[at]["domain_start"] < rows.offsets[at + 1] - rows.offsets[at]
    return verdict(site.rules, room[1, : labels + 1], rows.client[at], rows.features[at], relays, has_domain)


@inline
def _weigh_new_domain(
    rows: Rows, at: int, site: Site, tables: Tables, room: NDArray[np.int64]
) -> tuple[int, int]:
    """A forwarder sends throwaway domains only to the registry, where no attacker reads them."""
    if not random_domains.goes_outside(rows.server[at, 0], rows.server[at, 1]):
        return DONE, -1
    size = random_domains.data_in(rows, at)
    if not size:
        random_domains.relieve(tables, rows.facts[at])
        return DONE, -1
    relays = classify(tables, site.forwarders, rows.facts[at]["client"])[0]
    if relays or _verdict(rows, at, site, False, room) != UNCOVERED:
        return DONE, -1
    return random_domains.count(rows, at, tables, size)


@inline
def _judge(
    rows: Rows, at: int, tables: Tables, slot: int, familiar: bool, is_forwarder: bool
) -> tuple[int, int]:
    fact, ts, score, evidence = rows.facts[at], rows.ts[at], rows.scores[at], tables.evidence[slot]
    if fact["novelty"] != c.REPEATED:
        added = suspicion_of(score, rows.features[at], rows.qtype[at], familiar)
        is_own = not familiar and rows.features[at, c.DOMAIN_NEW_SHARE] >= OWN_DOMAIN
        is_suspect = is_own and (evidence["flagged_names"] >= 1 or evidence["suspect_names"] >= 2)
        tips = evidence["flagged_names"] >= FEWEST_NAMES and evidence["suspicion"] >= CHANNEL_SUSPICION
        by_domain = by_client = -1
        if evidence["has_domain"]:
            by_domain = add_to_pool(tables, fact["domain"], fact["client"], ts, score, added)
        if is_own and not is_forwarder:
            key = mix(fact["client"], shape(rows.features[at]))
            by_client = add_to_pool(tables, key, fact["domain"], ts, score, pooled(added, score, evidence))
        if (
            by_client >= 0
            and is_suspect
            and score >= MARGIN[0]
            and _is_full(tables.pools[by_client], _CLIENT_SUSPICION)
        ):
            ref = tables.pools[by_client]["case"]
            if not is_open(tables.totals, ref, ts) or (evidence["case"] and evidence["case"] != ref):
                return CLIENT_TIPPED, by_client
            tables.pools[open_pool(tables, mix(fact["client"], _ANY_SHAPE), ts)]["case"] = ref
            if not evidence["case"]:
                return _join(tables, evidence, ref), by_domain
        if by_client >= 0 and not evidence["case"] and evidence["flagged_names"] >= FEWEST_NAMES:
            rotation = find(tables.pool_index, mix(fact["client"], _ANY_SHAPE), 0)[0]
            if rotation >= 0 and is_open(tables.totals, tables.pools[rotation]["case"], ts):
                return _join(tables, evidence, tables.pools[rotation]["case"]), by_domain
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
def _is_full(pool: Any, suspicion: float) -> bool:
    return bool(pool["members"][FEWEST_NAMES - 1] != 0 and pool["suspicion"] >= suspicion)


@inline
def _join(tables: Tables, evidence: Any, ref: int) -> int:
    case = tables.totals[ref % CASES_KEPT]
    evidence["case"], case["alive"] = ref, evidence["last"]
    case["channels"] += 1
    add_totals(case, evidence)
    return JOINED if case["channels"] <= LISTED_CHANNELS else DONE
