"""Which scored queries are evidence, and how a channel's evidence is counted and sampled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.queries import Queries, domain_at, name_at
from exfilwatch.detector.evidence.sample import SAMPLES
from exfilwatch.detector.evidence.tables import (
    CASES_KEPT,
    EVIDENCE_SERIAL,
    RESPONSES,
    Tables,
    clear,
    is_open,
    note_server,
)
from exfilwatch.detector.model.shapes import bytes_carried, shape
from exfilwatch.detector.thresholds import FLAGGED, MARGIN, SUSPECT, THRESHOLDS
from exfilwatch.sensor.batch import NOT_SHOWN
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.history import fade
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import mix
from exfilwatch.sensor.kernels.lru_index import (
    NEVER,
    TOP_LEVEL,
    bucket,
    claim,
    find,
    prefetch,
    to_ticks,
    touch,
)

_FIRST_SAMPLES = 4  # are never replaced
_SAMPLE_AT_LEAST = 8  # one in so many later queries replaces a sample, which keeps them recent


@inline
def expect(tables: Tables, fact: Any) -> None:
    """Start to load what a later query may need."""
    prefetch(tables.evidence_index, bucket(tables.evidence_index, fact["channel"]))


@inline
def is_evidence(queries: Queries, at: int, tables: Tables) -> bool:
    """A suspect query, one with new information, or any in a channel that has its domain to itself
    and is either in a case or mostly new names."""
    fact = queries.facts[at]
    row = queries.features[at]
    if not may_be_evidence(fact, row, queries.scores[at]):
        return False
    if _is_evidence_by_itself(fact, row, queries.scores[at]):
        return True
    slot = find(tables.evidence_index, fact["channel"], 0)[0]
    if slot < 0:
        return False
    if row[c.DISTINCT_SHARE] >= THRESHOLDS.little_used_share:
        return True
    return is_open(tables.totals, tables.evidence[slot]["case"], queries.ts[at])


@inline
def may_be_evidence(fact: Any, row: NDArray[np.float32], score: float) -> bool:
    """As far as can be told without the tables."""
    if not fact["data_end"]:
        return False
    return bool(_is_evidence_by_itself(fact, row, score) or row[c.OWN_SHARE] >= THRESHOLDS.alone_share)


@inline
def _is_evidence_by_itself(fact: Any, row: NDArray[np.float32], score: float) -> bool:
    is_informative = fact["novelty"] == c.NEW and row[c.FRESH_BITS] >= THRESHOLDS.fewest_fresh_bits
    return bool(score >= SUSPECT or is_informative)


@inline
def add(queries: Queries, at: int, tables: Tables, is_known: bool) -> int:
    """Add the query to its channel's evidence, and to the case that the channel is in. Returns the slot."""
    ts = queries.ts[at]
    score = queries.scores[at]
    slot = _open(queries, at, tables)
    evidence = tables.evidence[slot]
    pause = max(ts - evidence["last"], 0.0)
    evidence["progress"] *= fade(min(pause, THRESHOLDS.longest_pause), THRESHOLDS.channel_memory)
    evidence["rotation_part"] *= fade(pause, THRESHOLDS.pool_memory)
    evidence["domain_part"] *= fade(pause, THRESHOLDS.pool_memory)
    if queries.facts[at]["novelty"] != c.REPEATED:
        evidence["flagged_names"] += score >= FLAGGED
        evidence["suspect_names"] += score >= SUSPECT
        evidence["margin_names"] += MARGIN[0] <= score <= MARGIN[1]
        if score >= SUSPECT:
            evidence["shapes"] |= 1 << shape(queries.features[at])
    _sample(queries, at, tables.samples[slot * SAMPLES :], evidence["queries"], is_known)
    count(evidence, queries, at)
    queries.evidence[at] = evidence["serial"]
    if evidence["case"]:
        case = tables.totals[evidence["case"] % CASES_KEPT]
        count(case, queries, at)
        if score >= FLAGGED:
            case["alive"] = ts
    touch(tables.evidence_index, slot, to_ticks(ts), _level(evidence, queries.features[at], tables))
    return slot


@inline
def _level(evidence: Any, row: NDArray[np.float32], tables: Tables) -> int:
    """How hard the channel is to evict."""
    if evidence["case"] and not tables.totals[evidence["case"] % CASES_KEPT]["is_flood"]:
        return TOP_LEVEL
    names = row[c.DISTINCT_NAMES]
    return int(names > 1.5) + int(names > 4) + int(names > 16) + int(min(evidence["suspect_names"], 3))


@inline
def _open(queries: Queries, at: int, tables: Tables) -> int:
    """The slot of the channel's evidence, which starts over if it is new or stale."""
    fact = queries.facts[at]
    ts = queries.ts[at]
    slot, age = claim(tables.evidence_index, fact["channel"], to_ticks(ts))
    evidence = tables.evidence[slot]
    is_new = age == NEVER or evidence["channel"] != fact["channel"]
    has_closed = evidence["case"] != 0 and not is_open(tables.totals, evidence["case"], ts)
    if is_new or has_closed or ts - evidence["last"] > THRESHOLDS.idle:
        tables.counters[EVIDENCE_SERIAL] += 1
        evidence["serial"] = tables.counters[EVIDENCE_SERIAL]
        evidence["channel"] = fact["channel"]
        evidence["domain"] = fact["domain"]
        evidence["client"] = fact["client"]
        for half in range(2):
            evidence["address"][half] = queries.client[at, half]
        evidence["has_domain"] = len(domain_at(queries, at)) > 0
        evidence["case"] = evidence["shapes"] = evidence["tokens"][0] = evidence["tokens"][1] = 0
        evidence["progress"] = evidence["rotation_part"] = evidence["domain_part"] = 0
        evidence["flagged_names"] = evidence["suspect_names"] = evidence["margin_names"] = 0
        clear(evidence, ts)
    return slot


@inline
def count(record: Any, queries: Queries, at: int) -> None:
    """In a channel's or a case's totals."""
    record["first"] = min(record["first"], queries.ts[at])
    record["last"] = max(record["last"], queries.ts[at])
    record["queries"] += 1
    record["names"] += queries.facts[at]["novelty"] != c.REPEATED
    record["bytes"] += bytes_carried(queries.features[at])
    if queries.scores[at] >= FLAGGED:
        record["flagged"] += 1
        record["score_sum"] += queries.scores[at]
    if queries.rcode[at] != NOT_SHOWN:
        record["responses"][min(max(queries.rcode[at] + 1, 0), len(RESPONSES) - 1)] += 1
        record["received"] += queries.answer_bytes[at]
    if queries.process[at]:
        record["process"] = queries.process[at]
    note_server(record, queries.server[at, 0], queries.server[at, 1])


@inline
def _sample(queries: Queries, at: int, samples: NDArray[Any], seen: int, is_known: bool) -> None:
    """Reservoir sampling, with draws that depend only on how many queries were seen."""
    place = seen
    if seen >= SAMPLES:
        draw = mix(seen, SAMPLES) & 0xFFFFFFFF
        place = _FIRST_SAMPLES + draw % min(seen - _FIRST_SAMPLES + 1, SAMPLES * _SAMPLE_AT_LEAST)
    if place >= SAMPLES:
        return
    sample = samples[place]
    name = name_at(queries, at)
    sample["ts"] = queries.ts[at]
    sample["score"] = queries.scores[at]
    sample["qtype"] = queries.qtype[at]
    sample["size"] = len(name)
    sample["domain_start"] = queries.facts[at]["domain_start"]
    sample["familiar"] = is_known
    for column in range(c.WIDTH):
        sample["features"][column] = queries.features[at, column]
    for index in range(len(name)):
        sample["name"][index] = name[index]
