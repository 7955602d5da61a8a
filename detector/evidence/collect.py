"""Which scored queries are evidence, and how a channel's evidence is counted and sampled."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.tables import (
    CASES_KEPT,
    EVIDENCE_SERIAL,
    IDLE,
    SAMPLES,
    Tables,
    clear,
    is_open,
    note_server,
)
from exfilwatch.detector.model.file import FLAGGED, MARGIN
from exfilwatch.detector.model.shapes import bytes_carried, shape
from exfilwatch.detector.rules.suspicion import CHANNEL_MEMORY, suspicion_of
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.history import fade
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import Bytes, mix
from exfilwatch.sensor.kernels.lru_index import NEVER, TOP_LEVEL, claim, find, to_ticks, touch

OWN_DOMAIN = 0.2  # share of new names above which a domain has little other use, and may be pooled

ALONE = 0.9  # a client's share of a domain's new information
_FEWEST_FRESH_BITS = 10  # of a name worth keeping though it scores low
_FIRST_SAMPLES = 4  # are never replaced
_SAMPLE_AT_LEAST = 8  # one in so many later queries replaces a sample, which keeps them recent


class Rows(NamedTuple):
    """A scored batch."""

    ts: NDArray[np.float64]
    client: NDArray[np.int64]  # in a fleet with two more columns: see `rules.verdict`
    server: NDArray[np.int64]
    qtype: NDArray[np.uint16]
    names: Bytes
    offsets: NDArray[np.int64]
    facts: NDArray[Any]
    features: NDArray[np.float32]
    scores: NDArray[np.float32]
    evidence: NDArray[np.int64]  # output: the serial of the evidence that each query went into


@inline
def is_evidence(rows: Rows, at: int, tables: Tables) -> bool:
    """A suspect query, one with new information, or any in a channel that has its domain to itself
    and is either in a case or mostly new names."""
    fact, row = rows.facts[at], rows.features[at]
    if _is_telling(fact, row, rows.scores[at]):
        return True
    if row[c.OWN_SHARE] < ALONE:
        return False
    slot = find(tables.evidence_index, fact["channel"], 0)[0]
    if slot < 0:
        return False
    return bool(
        row[c.DISTINCT_SHARE] >= OWN_DOMAIN
        or is_open(tables.totals, tables.evidence[slot]["case"], rows.ts[at])
    )


@inline
def may_be_evidence(fact: Any, row: NDArray[np.float32], score: float) -> bool:
    """As far as the first stage can tell."""
    return bool(_is_telling(fact, row, score) or row[c.OWN_SHARE] >= ALONE)


@inline
def _is_telling(fact: Any, row: NDArray[np.float32], score: float) -> bool:
    return bool(score >= MARGIN[0] or (fact["novelty"] == c.NEW and row[c.FRESH_BITS] >= _FEWEST_FRESH_BITS))


@inline
def keep(rows: Rows, at: int, tables: Tables, familiar: bool) -> int:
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
        faded = evidence["suspicion"] * fade(ts - evidence["last"], CHANNEL_MEMORY)
        added = suspicion_of(score, rows.features[at], rows.qtype[at], familiar)
        evidence["suspicion"] = max(faded + added, 0.0)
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
