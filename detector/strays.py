"""Sustained traffic to port 53 that isn't DNS, such as a VPN or a raw tunnel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.tables import CASES_KEPT, Tables, is_open, note_server
from exfilwatch.detector.weighing import CHANNEL_TIPPED, DONE, GREW, open_pool
from exfilwatch.sensor.compiled import kernel
from exfilwatch.sensor.hashing import mix
from exfilwatch.sensor.history import fade

# Within about an hour, from one client to one server. A port scan or a health check sends less.
_FEWEST_PACKETS = 19.5
_FEWEST_BYTES = 1000
_SMALLEST = 16  # bytes of a packet that counts
_MEMORY = 3600.0

# A pool of strays keeps these in place of members.
PACKETS, BYTES, SINCE = range(3)


@kernel
def weigh_strays(start: int, strays: NDArray[Any], seed: int, tables: Tables) -> tuple[int, int, int]:
    """As `weighing.weigh`: return the stray stopped at, why, and its pool's slot."""
    for at in range(start, len(strays)):
        stray, key = strays[at], ~seed
        if stray["size"] < _SMALLEST:
            continue
        for half in range(2):
            key = mix(mix(key, int(np.int64(stray["client"][half]))), int(np.int64(stray["server"][half])))
        slot, ts = open_pool(tables, key, stray["ts"]), stray["ts"]
        pool, run = tables.pools[slot], tables.pools[slot]["members"]
        pool["suspicion"] = pool["suspicion"] * fade(ts - pool["last"], _MEMORY) + 1
        pool["last"] = ts
        if is_open(tables.totals, pool["case"], ts):
            case = tables.totals[pool["case"] % CASES_KEPT]
            case["last"] = case["alive"] = max(case["last"], ts)
            case["queries"] += 1
            case["bytes"] += stray["size"]
            note_server(case, int(np.int64(stray["server"][0])), int(np.int64(stray["server"][1])))
            if case["queries"] >= case["notify_at"]:
                return at, GREW, slot
            continue
        if pool["suspicion"] < 1.1 or pool["case"]:
            run[PACKETS], run[BYTES], run[SINCE], pool["case"] = 0, 0, int(ts * 1e6), 0
        run[PACKETS] += 1
        run[BYTES] += stray["size"]
        if pool["suspicion"] >= _FEWEST_PACKETS and run[BYTES] >= _FEWEST_BYTES:
            return at, CHANNEL_TIPPED, slot
    return len(strays), DONE, -1
