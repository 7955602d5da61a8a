"""Data in place of a registered name, such as `mzxw6ytb3tkq.com`, sent to the attacker's own server.

Each such query has a domain to itself and no subdomain worth scoring, so no channel ever builds up.
What shows is a run of new domains that nobody could pronounce, with few ordinary ones between.
"""

import ipaddress
from typing import Any

import numpy as np

from exfilwatch.detector.evidence.collect import Rows
from exfilwatch.detector.evidence.tables import CASES_KEPT, SHOWN, Tables
from exfilwatch.detector.rules.signals import DONE, SAMPLED
from exfilwatch.detector.rules.streaks import extend
from exfilwatch.detector.rules.suspicion import open_pool
from exfilwatch.sensor import hosts
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import mix
from exfilwatch.sensor.kernels.lru_index import find

_SHORTEST = 12  # characters; among shorter labels, abbreviations look like data
_RELIEF = 0.25  # that an ordinary new domain gives
# Counts towards a word. Encodings have a vowel in six characters or so, and words two.
_WORDY = np.array([bytes([byte]).lower() in b"aeiou-" for byte in range(256)], np.int64)
# A server that is unknown or in one of these is taken for the site's own resolver.
_INSIDE = ("::/127", "fc00::/7", "fe80::/10", "10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
_INSIDE_MASKS = np.array([hosts.masked(ipaddress.ip_network(text)) for text in _INSIDE]).view(np.int64)


@inline
def goes_outside(high: int, low: int) -> bool:
    for at in range(len(_INSIDE_MASKS)):
        first, mask = _INSIDE_MASKS[at, 0], _INSIDE_MASKS[at, 1]
        if high & mask[0] == first[0] and low & mask[1] == first[1]:
            return False
    return high != hosts.ALIAS_PREFIX


@inline
def data_in(rows: Rows, at: int) -> int:
    """The bytes that the domain's first label could carry, or 0 if it looks like a name."""
    domain = rows.names[rows.offsets[at] + rows.facts[at]["domain_start"] : rows.offsets[at + 1]]
    if len(domain) == 0 or domain[0] < _SHORTEST:
        return 0
    size, wordy = int(domain[0]), 0
    for index in range(size):
        wordy += _WORDY[domain[1 + index]]
    is_punycode = domain[3] == ord("-") and domain[4] == ord("-")
    return size * 5 // 8 if wordy * 4 <= size and not is_punycode else 0


@inline
def count(rows: Rows, at: int, tables: Tables, size: int) -> tuple[int, int]:
    """Return a signal and the pool's slot."""
    slot = open_pool(tables, _key(rows.facts[at]), rows.ts[at])
    signal = extend(tables, slot, rows.ts[at], size, (rows.server[at, 0], rows.server[at, 1]), 0)
    ref = tables.pools[slot]["case"]
    if signal == DONE and ref and tables.totals[ref % CASES_KEPT]["flagged"] < SHOWN:
        return SAMPLED, slot
    return signal, slot


@inline
def relieve(tables: Tables, fact: Any) -> None:
    slot = find(tables.pool_index, _key(fact), 0)[0]
    if slot >= 0:
        tables.pools[slot]["suspicion"] = max(tables.pools[slot]["suspicion"] - _RELIEF, 0.0)


@inline
def _key(fact: Any) -> int:
    return mix(~fact["client"], fact["server"])
