"""Who has sent a name before: what makes a query new, repeated, an echo or a relayed copy."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features.registry import NEW, REPEATED, SHARED
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import mix
from exfilwatch.sensor.kernels.lru_index import (
    NEVER,
    TICKS,
    Index,
    bucket,
    claim,
    find,
    level_of,
    prefetch,
    to_ticks,
    touch,
)

# What the sensor works out about each query, besides its features.
FACTS = np.dtype(
    [
        ("name", "i8"),  # keys, from `hashing`
        ("domain", "i8"),
        ("client", "i8"),
        ("server", "i8"),  # 0 if unknown
        ("channel", "i8"),
        ("channel_slot", "i4"),
        ("domain_slot", "i4"),
        ("data_end", "u1"),  # the subdomain is name[:data_end]
        ("domain_start", "u1"),  # the domain is name[domain_start:], which is empty if there is none
        ("novelty", "u1"),
        ("copy", "u1"),
        ("opens_channel", "?"),
        ("opens_domain", "?"),
    ],
    align=True,
)

# Values of "copy". An echo is the same name from the same client at once: AAAA after A, a quick
# retry, or a mirror port's second copy. A relayed query is a forwarder passing one on.
ORIGINAL, ECHO, RELAYED = 0, 1, 2

_ECHO_TICKS = 2 * TICKS
_RELAY_TICKS = 5 * TICKS
_PROMPT_TICKS = 1 * TICKS
AHEAD = 12  # rows between asking for a cache line and using it


class Indexes(NamedTuple):
    sent: Index  # client and name
    seen: Index  # name
    asked: Index  # server and name, or server and domain
    channels: Index
    domains: Index


@kernel
def place(facts: NDArray[Any], ts: NDArray[np.float64], indexes: Indexes) -> None:
    """Fill in the facts from "channel_slot" to the end, but for the two offsets."""
    sent, seen, asked, channels, domains = indexes
    for row in range(len(facts)):
        coming = facts[min(row + AHEAD, len(facts) - 1)]
        prefetch(sent, bucket(sent, coming["name"] ^ coming["channel"]))
        prefetch(seen, bucket(seen, coming["name"]))
        prefetch(channels, bucket(channels, coming["channel"]))
        prefetch(domains, bucket(domains, coming["domain"]))
        fact, now = facts[row], to_ticks(ts[row])
        slot, age = claim(sent, fact["name"] ^ fact["channel"], now)
        if age <= _ECHO_TICKS:
            fact["copy"], fact["novelty"] = ECHO, REPEATED
        else:
            touch(sent, slot, now, age != NEVER)
            _sight(fact, now, age == NEVER, seen, asked)
        informs = fact["novelty"] != REPEATED and fact["data_end"] > 0
        slot, age = claim(channels, fact["channel"], now)
        touch(channels, slot, now, level_of(channels, slot) + (informs and age != NEVER))
        fact["channel_slot"], fact["opens_channel"] = slot, age == NEVER
        slot, age = claim(domains, fact["domain"], now)
        touch(domains, slot, now, level_of(domains, slot) + (informs and age != NEVER))
        fact["domain_slot"], fact["opens_domain"] = slot, age == NEVER


@inline
def _sight(fact: Any, now: int, new_to_channel: bool, seen: Index, asked: Index) -> None:
    slot, age = claim(seen, fact["name"], now)
    fact["novelty"] = NEW if age == NEVER else SHARED if new_to_channel else REPEATED
    if fact["server"]:
        relayed = _was_asked(fact, now, asked)
    else:
        # With no server to go by, only a name that was never seen until just now gives a relay away.
        relayed = new_to_channel and age <= _PROMPT_TICKS and level_of(seen, slot) == 0
    touch(seen, slot, now, age != NEVER)
    fact["copy"] = RELAYED if relayed else ORIGINAL


@inline
def _was_asked(fact: Any, now: int, asked: Index) -> bool:
    """Whether this client was just asked for the name, or for a new one in the same domain, which
    it may be sending a label at a time (RFC 9156). Also notes what its own server is asked."""
    relayed = (
        find(asked, mix(fact["client"], fact["name"]), now)[1] <= _RELAY_TICKS
        or find(asked, mix(~fact["client"], fact["domain"]), now)[1] <= _PROMPT_TICKS
    )
    # On loopback a host asks itself, and that is no relay.
    if fact["server"] != fact["client"]:
        touch(asked, claim(asked, mix(fact["server"], fact["name"]), now)[0], now, 0)
        if fact["novelty"] == NEW and fact["data_end"]:
            touch(asked, claim(asked, mix(~fact["server"], fact["domain"]), now)[0], now, 0)
    return relayed
