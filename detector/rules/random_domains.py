"""Data in place of a registered name, such as `mzxw6ytb3tkq.com`, sent to the attacker's own server.

Each such query has a domain to itself and no subdomain worth scoring, so no channel ever builds up.
What shows is a streak of new domains that nobody could pronounce, with few ordinary ones between.
"""

from typing import Any

import numpy as np

from exfilwatch.detector.evidence.queries import Queries, domain_at
from exfilwatch.detector.evidence.tables import CASES_KEPT, SHOWN, Tables
from exfilwatch.detector.rules import streaks
from exfilwatch.detector.rules.pools import NO_POOL, find_pool, open_pool
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.features.registry import RENOWN
from exfilwatch.sensor.features.world import UNKNOWN
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import mix

_IS_VOWEL = np.array([bytes([byte]).lower() in b"aeiou-" for byte in range(256)], np.int64)


@inline
def data_in(queries: Queries, at: int) -> int:
    """The bytes that the domain's first label could carry, or 0 if it looks like a name."""
    domain = domain_at(queries, at)
    if len(domain) == 0 or domain[0] < THRESHOLDS.shortest_random_label:
        return 0
    if queries.features[at, RENOWN] != UNKNOWN:
        return 0
    size = int(domain[0])
    vowels = 0
    for index in range(size):
        vowels += _IS_VOWEL[domain[1 + index]]
    is_punycode = domain[3] == ord("-") and domain[4] == ord("-")
    if is_punycode or vowels > size * THRESHOLDS.random_vowel_share:
        return 0
    return size * 5 // 8


@inline
def count(queries: Queries, at: int, tables: Tables, size: int, weight: float) -> tuple[Signal, int]:
    """Returns a signal, and the streak's pool."""
    pool = open_pool(tables, _key(queries.facts[at]), queries.ts[at])
    signal = streaks.extend(tables, pool, queries.ts[at], size, queries.server[at], 0, weight)
    ref = tables.pools[pool]["case"]
    if signal == Signal.NONE and ref and tables.totals[ref % CASES_KEPT]["shown"] < SHOWN:
        return Signal.SAMPLED, pool
    return signal, pool


@inline
def relieve(tables: Tables, fact: Any) -> None:
    slot = find_pool(tables, _key(fact))
    if slot != NO_POOL:
        streak = tables.pools[slot]
        streak["length"] = max(streak["length"] - THRESHOLDS.random_domain_relief, 0.0)


@inline
def _key(fact: Any) -> int:
    return mix(~fact["client"], fact["server"])
