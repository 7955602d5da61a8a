"""Which scored queries the hub needs. The rest reach it only as counts.

evidence   whatever a rule could act on; see `dispatch.is_relevant`
witnesses  a client's first use of a name in a day, for the record of who uses a zone
samples    of channels and of queries, for diagnoses

A lean worker spares the hub most of these for a popular domain, where it passes on a channel only from
its first suspect query, or while the channel sends nearly all that is new there.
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

# A query's roles, as bits. A CROWD query stands for all further clients of its name that day, and
# an UNTOLD one says that its domain's witnesses are left out.
WEIGHED, WITNESS, CROWD, UNTOLD, OF_CHANNELS, OF_QUERIES = 1, 2, 4, 8, 16, 32

_TOLD_KEPT = 1 << 20
_TOLD_TICKS = 86_400 * TICKS
_SUSPECT_TICKS = int(MEMORY) * TICKS
_MOST_RELAYED = 64  # of a client in a round: twice what shows it to be a forwarder
_RELAY_PLACES = 1 << 12
_SAMPLED_QUERIES, _SAMPLED_OF_CHANNELS = 32, 64  # of a round
_NO_RANK = np.iinfo(np.int64).max


class Chosen(NamedTuple):
    rows: NDArray[np.intp]
    roles: NDArray[np.uint8]
    weights: NDArray[np.int64]  # how many queries each stands for; they add up to all of them


class Chooser:
    def __init__(self, channels: int, is_lean: bool) -> None:
        """It samples the day's `channels` with the lowest keys."""
        self._told, self._day, self._is_lean = table(_TOLD_KEPT), table(1), is_lean
        self._ranks = np.full(channels, _NO_RANK)

    def tables(self) -> dict[str, NDArray[Any]]:
        return {"told": self._told, "day": self._day, "ranks": self._ranks}

    def choose(
        self,
        ts: NDArray[np.float64],
        facts: NDArray[Any],
        features: NDArray[np.float32],
        scores: NDArray[np.float32],
    ) -> Chosen:
        roles = np.zeros(len(ts), np.uint8)
        memory = _Memory(self._told, np.zeros(_RELAY_PLACES, np.int64), self._is_lean)
        _choose(ts, facts, features, scores, memory, roles)
        if len(ts):
            roles[self._of_channels(facts, int(ts[-1] // WINDOW))] |= OF_CHANNELS
        roles[_spread(np.arange(len(ts)), _SAMPLED_QUERIES)] |= OF_QUERIES
        weights, rest = (roles != 0).astype(np.int64), np.flatnonzero(roles == 0)
        picks = _spread(np.arange(len(rest)), _SAMPLED_QUERIES)
        weights[rest[picks]] = np.diff(picks, append=len(rest))
        rows = np.flatnonzero(weights)
        return Chosen(rows, roles[rows], weights[rows])

    def _of_channels(self, facts: NDArray[Any], day: int) -> NDArray[np.intp]:
        if day > self._day[0]:
            self._day[0], self._ranks[:] = day, _NO_RANK
        rows = np.flatnonzero((facts["channel"] <= self._ranks[-1]) & (facts["copy"] == ORIGINAL))
        keys, first = np.unique(facts["channel"][rows], return_index=True)
        is_new = ~np.isin(keys, self._ranks)
        lowest = np.union1d(self._ranks, keys)[: len(self._ranks)]
        self._ranks[: len(lowest)] = lowest
        more = _spread(rows[facts["channel"][rows] <= self._ranks[-1]], _SAMPLED_OF_CHANNELS)
        return np.concatenate([rows[first[is_new & (keys <= self._ranks[-1])]], more])


def _spread(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    return rows[:: len(rows) // most + 1]


class _Memory(NamedTuple):
    told: Index
    relayed: NDArray[np.int64]  # a count for each client, in this round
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
        fact, row, score, now = facts[at], features[at], scores[at], to_ticks(ts[at])
        if fact["copy"] == RELAYED:
            place = fact["client"] & (_RELAY_PLACES - 1)
            memory.relayed[place] += 1
            is_needed = fact["opens_channel"] and not memory.is_lean
            roles[at] = WEIGHED if is_needed or memory.relayed[place] <= _MOST_RELAYED else 0
        elif fact["copy"] == ORIGINAL:
            if memory.is_lean and row[DOMAIN_CLIENTS] >= MOST_CLIENTS:
                roles[at] = _of_popular(fact, row, score, may_be_evidence(fact, row, score), now, memory.told)
            elif is_relevant(fact, row, score) or score >= FLAGGED:
                roles[at] = WEIGHED
            else:
                roles[at] = _as_witness(fact, now, memory.told)


@inline
def _of_popular(
    fact: Any, row: NDArray[np.float32], score: float, is_evidence: bool, now: int, told: Index
) -> int:
    if score >= MARGIN[0]:
        touch(told, claim(told, fact["channel"], now)[0], now, TOP_LEVEL)
        return WEIGHED
    if is_evidence and (
        row[OWN_SHARE] >= THRESHOLDS.alone_share or find(told, fact["channel"], now)[1] <= _SUSPECT_TICKS
    ):
        return WEIGHED
    is_first = claim(told, mix(~fact["domain"], now // _TOLD_TICKS), now)[1] == NEVER
    return CROWD | UNTOLD if is_first else 0


@inline
def _as_witness(fact: Any, now: int, told: Index) -> int:
    """A name's level counts its witnesses of the day. Whatever the table forgets is told again."""
    day = now // _TOLD_TICKS
    name = mix(fact["name"], day)
    slot = find(told, name, now)[0]
    witnesses = level_of(told, slot) if slot >= 0 else 0
    if witnesses == TOP_LEVEL or claim(told, mix(name, fact["client"]), now)[1] <= _TOLD_TICKS:
        return 0
    touch(told, claim(told, name, now)[0], now, witnesses + 1)
    return CROWD if witnesses + 1 == TOP_LEVEL else WITNESS
