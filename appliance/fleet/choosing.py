"""Which scored queries the hub needs. The rest reach it only as counts.

evidence   whatever `weighing.weigh` could act on
witnesses  a client's first use of a name in a day, for the record of who uses a zone
samples    of channels and of queries, for diagnoses
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.keeping import may_be_evidence
from exfilwatch.detector.model import FLAGGED
from exfilwatch.detector.monitor import WINDOW
from exfilwatch.sensor.compiled import inline, kernel
from exfilwatch.sensor.hashing import mix
from exfilwatch.sensor.recent import TICKS, TOP_LEVEL, Index, claim, find, level_of, table, to_ticks, touch
from exfilwatch.sensor.sightings import ORIGINAL, RELAYED

# A query's roles, as bits. A CROWD query stands for all further clients of its name that day.
WEIGHED, WITNESS, CROWD, OF_CHANNELS, OF_QUERIES = 1, 2, 4, 8, 16

_TOLD_KEPT = 1 << 20
_TOLD_TICKS = 86_400 * TICKS
_MOST_RELAYED = 64  # of a client in a round: twice what shows it to be a forwarder
_RELAY_PLACES = 1 << 12
_SAMPLED_QUERIES, _SAMPLED_OF_CHANNELS = 32, 256  # of a round
_NO_RANK = np.iinfo(np.int64).max


class Chosen(NamedTuple):
    rows: NDArray[np.intp]
    roles: NDArray[np.uint8]
    weights: NDArray[np.int64]  # how many queries each stands for; they add up to all of them


class Chooser:
    def __init__(self, channels: int) -> None:
        """It samples the day's `channels` with the lowest keys."""
        self._told, self._day = table(_TOLD_KEPT), table(1)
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
        _choose(ts, facts, features, scores, self._told, np.zeros(_RELAY_PLACES, np.int64), roles)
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
        lowest = np.union1d(self._ranks, keys)[: len(self._ranks)]
        self._ranks[: len(lowest)] = lowest
        more = _spread(rows[facts["channel"][rows] <= self._ranks[-1]], _SAMPLED_OF_CHANNELS)
        return np.concatenate([rows[first[keys <= self._ranks[-1]]], more])


def _spread(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    return rows[:: len(rows) // most + 1]


@kernel
def _choose(
    ts: NDArray[np.float64],
    facts: NDArray[Any],
    features: NDArray[np.float32],
    scores: NDArray[np.float32],
    told: Index,
    relayed: NDArray[np.int64],
    roles: NDArray[np.uint8],
) -> None:
    for row in range(len(ts)):
        fact = facts[row]
        if fact["copy"] == RELAYED:
            place = fact["client"] & (_RELAY_PLACES - 1)
            relayed[place] += 1
            roles[row] = WEIGHED if relayed[place] <= _MOST_RELAYED or fact["opens_channel"] else 0
        elif fact["copy"] == ORIGINAL:
            is_evidence = fact["data_end"] and may_be_evidence(fact, features[row], scores[row])
            if is_evidence or fact["opens_channel"] or fact["opens_domain"] or scores[row] >= FLAGGED:
                roles[row] = WEIGHED
            else:
                roles[row] = _as_witness(fact, to_ticks(ts[row]), told)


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
