"""Which scored queries the hub needs. The rest reach it only as counts.

evidence     whatever a rule could act on; see `dispatch.is_relevant`
zone users   a client's first use of a name in a day, so that the hub knows whom a block would affect
samples      of channels and of queries, for diagnoses

A lean worker reports less about a popular domain. It leaves out the zone's users, and passes on a
channel only from its first suspect query, or while the channel sends nearly all that is new there.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.drift.margin_monitor import WINDOW
from exfilwatch.detector.evidence.collect import may_be_evidence
from exfilwatch.detector.rules.dispatch import is_relevant
from exfilwatch.detector.thresholds import FLAGGED, MARGIN, THRESHOLDS
from exfilwatch.sensor.features.history import MEMORY, MOST_CLIENTS
from exfilwatch.sensor.features.novelty import ORIGINAL, RELAYED
from exfilwatch.sensor.features.registry import DOMAIN_CLIENTS, OWN_SHARE
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import mix
from exfilwatch.sensor.kernels.lru_index import (
    NEVER,
    TICKS,
    TOP_LEVEL,
    Index,
    claim,
    find,
    level_of,
    table,
    to_ticks,
    touch,
)

# Why a query is reported, as bits. Reports carry these values.
EVIDENCE = 1
ZONE_USER = 2
FURTHER_USERS = 4  # the query stands for all further clients of its name that day
USERS_OMITTED = 8  # a lean worker doesn't report who else uses the query's domain
CHANNEL_SAMPLE = 16
QUERY_SAMPLE = 32

_REPORTED_KEPT = 1 << 20  # keys in the table of what has been reported
_DAY_TICKS = 86_400 * TICKS
_SUSPECT_TICKS = int(MEMORY) * TICKS  # for which a lean worker follows a channel after a suspect query
_MOST_RELAYED = 64  # queries of a client in a report: twice what shows the client to be a forwarder
_RELAY_SLOTS = 1 << 12  # counters of relayed queries, by a client's key
_SAMPLED_QUERIES = 32  # in a report
_SAMPLED_OF_CHANNELS = 64  # further queries of the sampled channels, in a report
_NO_RANK = np.iinfo(np.int64).max


class Chosen(NamedTuple):
    rows: NDArray[np.intp]
    roles: NDArray[np.uint8]
    weights: NDArray[np.int64]  # how many queries each stands for; they add up to all of them


class ReportFilter:
    def __init__(self, channels: int, is_lean: bool) -> None:
        """Each day's sample is of the `channels` channels with the lowest keys."""
        self._is_lean = is_lean
        self._reported = table(_REPORTED_KEPT)
        self._day = table(1)  # of the sample; an array, so that it is saved with the tables
        self._ranks = np.full(channels, _NO_RANK)  # the sampled channels' keys, in order

    def tables(self) -> dict[str, NDArray[Any]]:
        """Live views, under their names in a checkpoint."""
        return {"told": self._reported, "day": self._day, "ranks": self._ranks}

    def choose(
        self,
        ts: NDArray[np.float64],
        facts: NDArray[Any],
        features: NDArray[np.float32],
        scores: NDArray[np.float32],
    ) -> Chosen:
        roles = np.zeros(len(ts), np.uint8)
        memory = _Memory(self._reported, np.zeros(_RELAY_SLOTS, np.int64), self._is_lean)
        _choose(ts, facts, features, scores, memory, roles)
        if len(ts):
            roles[self._sample_channels(facts, int(ts[-1] // WINDOW))] |= CHANNEL_SAMPLE
        roles[_spread(np.arange(len(ts)), _SAMPLED_QUERIES)] |= QUERY_SAMPLE

        # A few of the queries with no role stand for all of them.
        weights = (roles != 0).astype(np.int64)
        rest = np.flatnonzero(roles == 0)
        picks = _spread(np.arange(len(rest)), _SAMPLED_QUERIES)
        weights[rest[picks]] = np.diff(picks, append=len(rest))
        rows = np.flatnonzero(weights)
        return Chosen(rows, roles[rows], weights[rows])

    def _sample_channels(self, facts: NDArray[Any], day: int) -> NDArray[np.intp]:
        """The first query of each channel that joins the sample, and a few more of the sampled channels."""
        if day > self._day[0]:
            self._day[0] = day
            self._ranks[:] = _NO_RANK
        rows = np.flatnonzero((facts["channel"] <= self._ranks[-1]) & (facts["copy"] == ORIGINAL))
        keys, first = np.unique(facts["channel"][rows], return_index=True)
        is_new = ~np.isin(keys, self._ranks)
        lowest = np.union1d(self._ranks, keys)[: len(self._ranks)]
        self._ranks[: len(lowest)] = lowest
        joining = rows[first[is_new & (keys <= self._ranks[-1])]]
        more = _spread(rows[facts["channel"][rows] <= self._ranks[-1]], _SAMPLED_OF_CHANNELS)
        return np.concatenate([joining, more])


def _spread(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    return rows[:: len(rows) // most + 1]


class _Memory(NamedTuple):
    reported: Index
    relayed: NDArray[np.int64]  # a count for each client, in this report
    is_lean: bool


@kernel
def _choose(
    ts: NDArray[np.float64],
    facts: NDArray[Any],
    features: NDArray[np.float32],
    scores: NDArray[np.float32],
    memory: _Memory,
    roles: NDArray[np.uint8],
) -> None:
    for at in range(len(ts)):
        fact = facts[at]
        row = features[at]
        score = scores[at]
        now = to_ticks(ts[at])
        if fact["copy"] == RELAYED:
            slot = fact["client"] & (_RELAY_SLOTS - 1)
            memory.relayed[slot] += 1
            is_needed = fact["opens_channel"] and not memory.is_lean
            if is_needed or memory.relayed[slot] <= _MOST_RELAYED:
                roles[at] = EVIDENCE
        elif fact["copy"] == ORIGINAL:
            if memory.is_lean and row[DOMAIN_CLIENTS] >= MOST_CLIENTS:
                is_evidence = may_be_evidence(fact, row, score)
                roles[at] = _role_under_popular_domain(fact, row, score, is_evidence, now, memory.reported)
            elif is_relevant(fact, row, score) or score >= FLAGGED:
                roles[at] = EVIDENCE
            else:
                roles[at] = _role_as_zone_user(fact, now, memory.reported)


@inline
def _role_under_popular_domain(
    fact: Any, row: NDArray[np.float32], score: float, is_evidence: bool, now: int, reported: Index
) -> int:
    if score >= MARGIN[0]:
        channel_slot = claim(reported, fact["channel"], now)[0]
        touch(reported, channel_slot, now, TOP_LEVEL)
        return EVIDENCE
    if is_evidence:
        if row[OWN_SHARE] >= THRESHOLDS.alone_share:
            return EVIDENCE
        ticks_since_suspect = find(reported, fact["channel"], now)[1]
        if ticks_since_suspect <= _SUSPECT_TICKS:
            return EVIDENCE
    domain_today = mix(~fact["domain"], now // _DAY_TICKS)
    is_first = claim(reported, domain_today, now)[1] == NEVER
    return FURTHER_USERS | USERS_OMITTED if is_first else 0


@inline
def _role_as_zone_user(fact: Any, now: int, reported: Index) -> int:
    """A name's level in the table counts its users of the day. A user that is forgotten is reported again."""
    name_today = mix(fact["name"], now // _DAY_TICKS)
    slot = find(reported, name_today, now)[0]
    users = level_of(reported, slot) if slot >= 0 else 0
    if users == TOP_LEVEL:
        return 0
    ticks_since_reported = claim(reported, mix(name_today, fact["client"]), now)[1]
    if ticks_since_reported <= _DAY_TICKS:
        return 0
    slot = claim(reported, name_today, now)[0]
    touch(reported, slot, now, users + 1)
    return FURTHER_USERS if users + 1 == TOP_LEVEL else ZONE_USER
