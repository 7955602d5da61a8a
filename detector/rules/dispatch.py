"""The kernel that takes each scored query through suppression, evidence and the rules."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence import collect, forwarders
from exfilwatch.detector.evidence.queries import Queries, domain_at
from exfilwatch.detector.evidence.suppression import ALLOWED, UNCOVERED, Suppression, verdict
from exfilwatch.detector.evidence.tables import ALLOWED_COUNT, CASES_KEPT, QUIET_COUNT, Tables, is_due
from exfilwatch.detector.model.known_shapes import KnownShapes, has_known_shape
from exfilwatch.detector.model.shapes import shape
from exfilwatch.detector.model.suspicion import Sum, Weights, describe, suspicion_of
from exfilwatch.detector.rules import channel, quiet, random_domains, rotation, same_token, shared_domain
from exfilwatch.detector.rules.flood import Flood, absorb
from exfilwatch.detector.rules.pools import NO_POOL
from exfilwatch.detector.rules.sensitivity import Gains, gain_of
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import FLAGGED, SUSPECT, THRESHOLDS
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.context import is_outside
from exfilwatch.sensor.features.novelty import AHEAD, ECHO, RELAYED
from exfilwatch.sensor.features.world import UNKNOWN
from exfilwatch.sensor.kernels.compile import inline, kernel

NO_CHANNEL = -1


class Site(NamedTuple):
    """What settings, labels and the model say about this network."""

    suppression: Suppression
    forwarders: forwarders.Keys  # those named in the settings
    gains: Gains
    known_shapes: KnownShapes
    suspicion: Weights
    inputs: NDArray[np.float64]  # room for those of one name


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
    start: int, queries: Queries, site: Site, tables: Tables, flood: Flood, room: NDArray[np.int64]
) -> tuple[int, Signal, int, int]:
    """Go from this query to the next signal.

    Returns the query stopped at, the signal, its channel's slot (or NO_CHANNEL) and its pool's.
    """
    for at in range(start, len(queries.ts)):
        collect.expect(tables, queries.facts[min(at + AHEAD, len(queries.ts) - 1)])
        fact = queries.facts[at]
        score = queries.scores[at]
        if not is_relevant(fact, queries.features[at], score):
            continue
        if fact["copy"] == RELAYED:
            forwarders.note_relay(tables, fact, queries.ts[at])
            continue
        goes_outside = is_outside(queries.server[at, 0], queries.server[at, 1])
        if fact["opens_channel"] and score < SUSPECT:
            forwarders.note_ordinary_domain(tables, fact, queries.ts[at], goes_outside)
        if fact["opens_domain"] and score < SUSPECT and goes_outside:
            signal, pool = _judge_new_domain(queries, at, site, tables, room)
            if signal != Signal.NONE:
                return at, signal, NO_CHANNEL, pool
        if not collect.is_evidence(queries, at, tables):
            continue
        cover = _cover(queries, at, site, tables, room)
        if cover == UNCOVERED:
            signal, slot, pool = _judge_evidence(queries, at, site, tables, room)
            signal = absorb(flood, tables, signal, slot, pool, queries.ts[at])
            if signal != Signal.NONE:
                return at, signal, slot, pool
        elif cover != ALLOWED:
            signal, pool = quiet.count(queries, at, tables, site.suppression.quiet.conditions[cover])
            if signal != Signal.NONE:
                return at, signal, NO_CHANNEL, pool
    return len(queries.ts), Signal.NONE, NO_CHANNEL, NO_POOL


@inline
def _cover(queries: Queries, at: int, site: Site, tables: Tables, room: NDArray[np.int64]) -> int:
    """The query's `suppression.verdict`. Also counts the query, if it is covered and flagged."""
    fact = queries.facts[at]
    client = fact["client"]
    is_forwarder = forwarders.is_named(site.forwarders, client) or forwarders.relays(tables, client)
    is_direct = (
        is_outside(queries.server[at, 0], queries.server[at, 1])
        and not forwarders.is_resolver(tables, fact["server"])
        and not forwarders.stands_in(tables, site.forwarders, client)
    )
    covered = verdict(site.suppression, queries, at, is_forwarder, is_direct, room)
    if covered != UNCOVERED and queries.scores[at] >= FLAGGED:
        tables.counters[ALLOWED_COUNT if covered == ALLOWED else QUIET_COUNT] += 1
    return covered


@inline
def _judge_new_domain(
    queries: Queries, at: int, site: Site, tables: Tables, room: NDArray[np.int64]
) -> tuple[Signal, int]:
    size = random_domains.data_in(queries, at)
    if not size:
        random_domains.relieve(tables, queries.facts[at])
        return Signal.NONE, NO_POOL
    if _cover(queries, at, site, tables, room) != UNCOVERED:
        return Signal.NONE, NO_POOL
    weight = gain_of(site.gains, queries.address[at])
    if forwarders.stands_in(tables, site.forwarders, queries.facts[at]["client"]):
        weight *= THRESHOLDS.forwarder_discount
    return random_domains.count(queries, at, tables, size, weight)


@inline
def _judge_evidence(
    queries: Queries, at: int, site: Site, tables: Tables, room: NDArray[np.int64]
) -> tuple[Signal, int, int]:
    row = queries.features[at]
    is_known = has_known_shape(site.known_shapes, domain_at(queries, at), row, room)
    slot = collect.add(queries, at, tables, is_known)
    evidence = tables.evidence[slot]
    if queries.facts[at]["novelty"] != c.REPEATED:
        describe(queries.scores[at], row, is_known, site.inputs)
        signal, pool = _apply_rules(queries, at, site, tables, evidence)
        if signal != Signal.NONE:
            return signal, slot, pool
    if not evidence["case"]:
        return Signal.NONE, slot, NO_POOL
    case = tables.totals[evidence["case"] % CASES_KEPT]
    if case["is_flood"] and evidence["bytes"] >= THRESHOLDS.flood_exit_bytes:
        return Signal.OUTGREW_FLOOD, slot, NO_POOL
    return Signal.GREW if is_due(case) else Signal.NONE, slot, NO_POOL


@inline
def _apply_rules(queries: Queries, at: int, site: Site, tables: Tables, evidence: Any) -> tuple[Signal, int]:
    """The first signal that a rule gives for a distinct name, and the pool that belongs to its case."""
    row = queries.features[at]
    gain = gain_of(site.gains, queries.address[at]) * queries.weights[at]
    sent = channel.within_capacity(suspicion_of(site.suspicion[Sum.CHANNEL.value], site.inputs), row)
    evidence["progress"] += gain * (sent + channel.download_suspicion(row, queries.answer_bytes[at]))
    signal = Signal.NONE
    of_domain = NO_POOL
    if queries.scores[at] >= SUSPECT:
        suspicion = gain * suspicion_of(site.suspicion[Sum.DOMAIN.value], site.inputs)
        is_telling = queries.scores[at] >= FLAGGED and row[c.RENOWN] == UNKNOWN
        signal, of_domain = shared_domain.judge(tables, evidence, queries.ts[at], suspicion, is_telling)
    if signal == Signal.NONE and evidence["has_domain"]:
        signal, of_client = _across_domains(queries, at, site, tables, evidence)
        if signal != Signal.NONE and signal != Signal.JOINED:
            return signal, of_client
    if signal == Signal.NONE and not evidence["case"] and channel.tips(evidence):
        return Signal.CHANNEL_TIPPED, of_domain
    return signal, of_domain


@inline
def _across_domains(
    queries: Queries, at: int, site: Site, tables: Tables, evidence: Any
) -> tuple[Signal, int]:
    """A forwarder's tunnels may be different hosts', so one that has a case is never pooled with another."""
    fact = queries.facts[at]
    row = queries.features[at]
    ts = queries.ts[at]
    gain = gain_of(site.gains, queries.address[at])
    is_forwarder = forwarders.stands_in(tables, site.forwarders, fact["client"])
    if is_forwarder:
        if evidence["case"] or channel.tips(evidence):
            return Signal.NONE, NO_POOL
        gain *= THRESHOLDS.forwarder_discount
    if same_token.applies(fact, row):
        signal, pool = same_token.judge(tables, evidence, ts, fact["token"], row, gain)
        if signal != Signal.NONE:
            return signal, pool
    if queries.scores[at] < SUSPECT:
        return Signal.NONE, NO_POOL
    suspicion = gain * queries.weights[at] * suspicion_of(site.suspicion[Sum.ROTATION.value], site.inputs)
    return rotation.judge(tables, evidence, ts, shape(row), suspicion, is_forwarder)
