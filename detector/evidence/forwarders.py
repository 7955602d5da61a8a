"""Which clients are themselves resolvers, and which outside servers are. A client has three signs of it:

relays    it was seen to pass queries on; those copies are dropped, so what else it sends is its own
stands in the settings name it, or it asks for more domains than a desktop does; what it sends to
          different domains counts less together, since many hosts sent it
leads     it makes most of its site's queries; its ordinary names prevent a block

No allow-list entry covers the whole of a client that is named or relays.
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
def note_relay(tables: Tables, fact: Any, ts: float) -> None:
    _note(tables, fact["client"], ts, 1.0 if fact["server"] else THRESHOLDS.relayed_unaddressed_weight, 0.0)


@inline
def note_ordinary_domain(tables: Tables, fact: Any, ts: float, is_outside: bool) -> None:
    """At a client's first query to it. Outside servers are counted in the same table, under other keys."""
    _note(tables, fact["client"], ts, 0.0, 1.0)
    if is_outside:
        _note(tables, ~fact["server"], ts, 0.0, 1.0)


@inline
def _note(tables: Tables, key: int, ts: float, relayed: float, domains: float) -> None:
    slot, age = claim(tables.client_index, key, to_ticks(ts))
    touch(tables.client_index, slot, to_ticks(ts), int(age != NEVER))
    host = tables.clients[slot]
    kept = 0.0 if age == NEVER else fade(ts - host["last"], THRESHOLDS.forwarder_memory)
    host["last"] = ts
    host["relayed"] = host["relayed"] * kept + relayed
    host["domains"] = host["domains"] * kept + domains


@inline
def is_resolver(tables: Tables, server: int) -> bool:
    slot = find(tables.client_index, ~server, 0)[0]
    return bool(slot >= 0 and tables.clients[slot]["domains"] >= THRESHOLDS.resolver_domains)


@inline
def is_named(named: Keys, client: int) -> bool:
    for at in range(len(named)):  # noqa: SIM110 (numba compiles no generator)
        if named[at] == client:
            return True
    return False


@inline
def relays(tables: Tables, client: int) -> bool:
    slot = find(tables.client_index, client, 0)[0]
    return bool(slot >= 0 and tables.clients[slot]["relayed"] > THRESHOLDS.relayed_queries)


@inline
def stands_in(tables: Tables, named: Keys, client: int) -> bool:
    slot = find(tables.client_index, client, 0)[0]
    return is_named(named, client) or bool(
        slot >= 0 and tables.clients[slot]["domains"] >= THRESHOLDS.forwarder_domains
    )


@inline
def is_likely_forwarder(tables: Tables, named: Keys, client: int) -> bool:
    """By any sign, if `Majorities.leaders` are among those named."""
    return stands_in(tables, named, client) or relays(tables, client)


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
