"""The kernel that takes each scored query through suppression, evidence and the rules."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence import collect, forwarders
from exfilwatch.detector.evidence.queries import Queries, domain_at
from exfilwatch.detector.evidence.suppression import ALLOWED, UNCOVERED, Suppression, verdict
from exfilwatch.detector.evidence.tables import ALLOWED_COUNT, CASES_KEPT, QUIET_COUNT, Tables
from exfilwatch.detector.model.known_shapes import KnownShapes, has_known_shape
from exfilwatch.detector.rules import channel, random_domains, rotation, shared_domain
from exfilwatch.detector.rules.pools import NO_POOL
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.rules.suspicion import suspicion_of
from exfilwatch.detector.thresholds import FLAGGED, SUSPECT, THRESHOLDS
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.novelty import ECHO, RELAYED
from exfilwatch.sensor.kernels.compile import inline, kernel

NO_CHANNEL = -1


class Site(NamedTuple):
    """What settings, labels and the model say about this network."""

    suppression: Suppression
    forwarders: forwarders.Keys  # those named in the settings
    known_shapes: KnownShapes


@inline
def is_relevant(fact: Any, row: NDArray[np.float32], score: float) -> bool:
    """Whether any rule could act on this query. A fleet's workers pass these on, and only count the rest."""
    if fact["copy"] == ECHO:
        return False
    if fact["copy"] == RELAYED or fact["opens_channel"] or fact["opens_domain"]:
        return True
    return collect.may_be_evidence(fact, row, score)


@kernel
def dispatch(
    start: int, queries: Queries, site: Site, tables: Tables, room: NDArray[np.int64]
) -> tuple[int, Signal, int, int]:
    """Go from this query to the next signal.

    Returns the query stopped at, the signal, its channel's slot (NO_CHANNEL for a streak) and its pool's.
    """
    for at in range(start, len(queries.ts)):
        fact = queries.facts[at]
        score = queries.scores[at]
        if not is_relevant(fact, queries.features[at], score):
            continue
        is_relayed = fact["copy"] == RELAYED
        if is_relayed or (fact["opens_channel"] and score < SUSPECT):
            forwarders.observe(tables, fact, queries.ts[at], is_relayed)
        if is_relayed:
            continue
        if fact["opens_domain"] and score < SUSPECT:
            signal, pool = _judge_new_domain(queries, at, site, tables, room)
            if signal != Signal.NONE:
                return at, signal, NO_CHANNEL, pool
        if collect.is_evidence(queries, at, tables) and not _is_suppressed(queries, at, site, tables, room):
            signal, slot, pool = _judge_evidence(queries, at, site, tables, room)
            if signal != Signal.NONE:
                return at, signal, slot, pool
    return len(queries.ts), Signal.NONE, NO_CHANNEL, NO_POOL


@inline
def _is_suppressed(queries: Queries, at: int, site: Site, tables: Tables, room: NDArray[np.int64]) -> bool:
    """Also counts it, if it is flagged."""
    is_forwarder = forwarders.is_known_forwarder(tables, site.forwarders, queries.facts[at]["client"])
    covered = verdict(site.suppression, queries, at, is_forwarder, room)
    if covered != UNCOVERED and queries.scores[at] >= FLAGGED:
        tables.counters[ALLOWED_COUNT if covered == ALLOWED else QUIET_COUNT] += 1
    return covered != UNCOVERED


@inline
def _judge_new_domain(
    queries: Queries, at: int, site: Site, tables: Tables, room: NDArray[np.int64]
) -> tuple[Signal, int]:
    if not random_domains.goes_outside(queries.server[at, 0], queries.server[at, 1]):
        return Signal.NONE, NO_POOL
    size = random_domains.data_in(queries, at)
    if not size:
        random_domains.relieve(tables, queries.facts[at])
        return Signal.NONE, NO_POOL
    # A forwarder sends random domains only to the registry, where no attacker reads them.
    if forwarders.is_known_forwarder(tables, site.forwarders, queries.facts[at]["client"]):
        return Signal.NONE, NO_POOL
    if _is_suppressed(queries, at, site, tables, room):
        return Signal.NONE, NO_POOL
    return random_domains.count(queries, at, tables, size)


@inline
def _judge_evidence(
    queries: Queries, at: int, site: Site, tables: Tables, room: NDArray[np.int64]
) -> tuple[Signal, int, int]:
    row = queries.features[at]
    is_known = has_known_shape(site.known_shapes, domain_at(queries, at), row, room)
    suspicion = suspicion_of(queries.scores[at], row, queries.qtype[at], is_known) * queries.weights[at]
    slot = collect.add(queries, at, tables, suspicion, is_known)
    evidence = tables.evidence[slot]
    if queries.facts[at]["novelty"] != c.REPEATED:
        signal, pool = _apply_rules(queries, at, site, tables, evidence, suspicion, is_known)
        if signal != Signal.NONE:
            return signal, slot, pool
    case = tables.totals[evidence["case"] % CASES_KEPT]
    has_grown = evidence["case"] != 0 and case["queries"] >= case["notify_at"]
    return Signal.GREW if has_grown else Signal.NONE, slot, NO_POOL


@inline
def _apply_rules(
    queries: Queries, at: int, site: Site, tables: Tables, evidence: Any, suspicion: float, is_known: bool
) -> tuple[Signal, int]:
    """The first signal that a rule gives for a distinct name, and the pool that belongs to its case."""
    is_little_used = not is_known and queries.features[at, c.DOMAIN_NEW_SHARE] >= THRESHOLDS.little_used_share
    of_domain = shared_domain.add(queries, at, tables, evidence, suspicion)
    if is_little_used and not forwarders.is_likely_forwarder(tables, site.forwarders, evidence["client"]):
        of_client = rotation.add(queries, at, tables, evidence, suspicion)
        if of_client != NO_POOL:
            signal = rotation.judge(queries, at, tables, evidence, of_client)
            if signal != Signal.NONE:
                return signal, of_client if signal == Signal.ROTATION_TIPPED else of_domain
    if evidence["case"]:
        return Signal.NONE, NO_POOL
    signal = shared_domain.judge(queries, at, tables, evidence, of_domain, is_little_used)
    if signal == Signal.NONE and not evidence["case"] and channel.tips(evidence):
        return Signal.CHANNEL_TIPPED, of_domain
    return signal, of_domain
