"""Which clients are themselves resolvers, and so speak for many hosts. There are three signs:

known     the settings name it, or it was seen to pass queries on; no allow-list entry covers it whole
likely    that, or it asks for more domains than a desktop does; its domains are never pooled
presumed  that, or it makes most of its site's queries; its ordinary names prevent a block

The more a mistake would hide, the stronger the sign that is needed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.tables import Tables
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.features.history import fade
from exfilwatch.sensor.features.saved_tables import Arrays
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.lru_index import NEVER, claim, find, to_ticks, touch

Keys = NDArray[np.int64]  # of clients, as in a query's facts

_CLIENT, _LEAD, _CAST = range(3)  # a site's votes


@inline
def observe(tables: Tables, fact: Any, ts: float, is_relayed: bool) -> None:
    """Count a query that the client relayed, or else its first to an ordinary domain."""
    slot, age = claim(tables.client_index, fact["client"], to_ticks(ts))
    touch(tables.client_index, slot, to_ticks(ts), int(age != NEVER))
    client = tables.clients[slot]
    kept = 0.0 if age == NEVER else fade(ts - client["last"], THRESHOLDS.forwarder_memory)
    relayed = client["relayed"] * kept
    domains = client["domains"] * kept
    if is_relayed:
        relayed += 1.0 if fact["server"] else THRESHOLDS.relayed_unaddressed_weight
    else:
        domains += 1
    client["last"] = ts
    client["relayed"] = relayed
    client["domains"] = domains


@inline
def is_known_forwarder(tables: Tables, named: Keys, client: int) -> bool:
    for at in range(len(named)):
        if named[at] == client:
            return True
    slot = find(tables.client_index, client, 0)[0]
    return bool(slot >= 0 and tables.clients[slot]["relayed"] > THRESHOLDS.relayed_queries)


@inline
def is_likely_forwarder(tables: Tables, named: Keys, client: int) -> bool:
    """With `Majorities.leaders` among those named, this is whether it is presumed to be one."""
    if is_known_forwarder(tables, named, client):
        return True
    slot = find(tables.client_index, client, 0)[0]
    return bool(slot >= 0 and tables.clients[slot]["domains"] >= THRESHOLDS.forwarder_domains)


class Majorities:
    """The client, if any, that makes most of each site's queries, by Boyer and Moore's majority vote."""

    def __init__(self) -> None:
        self._votes: dict[str, Keys] = {}  # by site, which is "" outside a fleet

    def count(self, clients: Keys, site: str = "") -> None:
        _vote(self._votes.setdefault(site, np.zeros(3, np.int64)), np.ascontiguousarray(clients))

    def leaders(self) -> Keys:
        least_lead = 2 * THRESHOLDS.majority_share - 1  # its share, less that of all others
        found = [votes[_CLIENT] for votes in self._votes.values() if votes[_LEAD] > least_lead * votes[_CAST]]
        return np.array(found, np.int64)

    def save(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {prefix + site: votes for site, votes in self._votes.items()}

    def restore(self, saved: Arrays, prefix: str) -> None:
        self._votes = {
            name.removeprefix(prefix): saved[name].copy() for name in saved if name.startswith(prefix)
        }


@kernel
def _vote(votes: Keys, clients: Keys) -> None:
    for client in clients:
        if votes[_LEAD] == 0:
            votes[_CLIENT] = client
        step = 1 if votes[_CLIENT] == client else -1
        votes[_LEAD] = min(votes[_LEAD] + step, THRESHOLDS.majority_votes)
        votes[_CAST] = min(votes[_CAST] + 1, THRESHOLDS.majority_votes)
