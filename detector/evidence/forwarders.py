"""Which clients are themselves resolvers, and so speak for many hosts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.tables import Tables
from exfilwatch.sensor.features.history import fade
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.lru_index import NEVER, claim, find, to_ticks, touch

_MEMORY = 86_400.0
_RELAYED = 3  # queries passed on, of which one whose server is unknown counts a tenth
_DOMAINS = 2000  # ordinary domains first asked for within about a day: more than one desktop's


@inline
def observe(tables: Tables, fact: Any, ts: float, relayed: bool) -> None:
    """Count a query that the client relayed, or else its first to an ordinary domain."""
    slot, age = claim(tables.client_index, fact["client"], to_ticks(ts))
    touch(tables.client_index, slot, to_ticks(ts), age != NEVER)
    client = tables.clients[slot]
    kept = 0.0 if age == NEVER else fade(ts - client["last"], _MEMORY)
    client["last"] = ts
    client["relayed"] = client["relayed"] * kept + relayed * (1.0 if fact["server"] else 0.1)
    client["domains"] = client["domains"] * kept + (not relayed)


@inline
def classify(tables: Tables, named: NDArray[np.int64], client: int) -> tuple[bool, bool]:
    """Whether the client is known to be a forwarder, and whether it at least asks like one."""
    for at in range(len(named)):
        if named[at] == client:
            return True, True
    slot = find(tables.client_index, client, 0)[0]
    if slot < 0:
        return False, False
    relays = tables.clients[slot]["relayed"] > _RELAYED - 0.5
    return relays, relays or tables.clients[slot]["domains"] >= _DOMAINS
