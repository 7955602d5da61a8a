"""Who has sent a name before: what makes a query new, repeated, an echo or a relayed copy."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features.registry import NEW, REPEATED, SHARED
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import Bytes, mix, suffix_keys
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
        ("token", "i8"),  # of its longest opaque token, or 0
        ("channel_slot", "i4"),
        ("domain_slot", "i4"),
        ("data_end", "u1"),  # the subdomain is name[:data_end]
        ("domain_start", "u1"),  # the domain is name[domain_start:], which is empty if there is none
        ("is_public", "?"),  # its top-level domain is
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
_MINIMISED_LABELS = 32  # of one name, which bounds the work
AHEAD = 12  # rows between asking for a cache line and using it


class Indexes(NamedTuple):
    sent: Index  # client and name
    seen: Index  # name
    asked: Index  # server and name, or server and a suffix of a new name
    channels: Index
    domains: Index


class Names(NamedTuple):
    """A batch's, and what is needed to work out the keys of their suffixes."""

    buffer: Bytes
    offsets: NDArray[np.int64]
    seed: int
    room: NDArray[np.int64]


@kernel
def place(facts: NDArray[Any], ts: NDArray[np.float64], names: Names, indexes: Indexes) -> None:
    """Fill in the facts that depend on earlier queries."""
    sent, seen, asked, channels, domains = indexes
    for row in range(len(facts)):
        coming = facts[min(row + AHEAD, len(facts) - 1)]
        prefetch(sent, bucket(sent, coming["name"] ^ coming["channel"]))
        prefetch(seen, bucket(seen, coming["name"]))
        prefetch(channels, bucket(channels, coming["channel"]))
        prefetch(domains, bucket(domains, coming["domain"]))
        prefetch(asked, bucket(asked, mix(coming["client"], coming["name"])))
        prefetch(asked, bucket(asked, mix(coming["server"], coming["name"])))
        fact, now = facts[row], to_ticks(ts[row])
        slot, age = claim(sent, fact["name"] ^ fact["channel"], now)
        if age <= _ECHO_TICKS:
            fact["copy"], fact["novelty"] = ECHO, REPEATED
        else:
            touch(sent, slot, now, age != NEVER)
            _sight(fact, now, age == NEVER, seen)
            if fact["server"] and _was_asked(fact, now, names, row, asked):
                fact["copy"] = RELAYED
        informs = fact["novelty"] != REPEATED and fact["data_end"] > 0
        slot, age = claim(channels, fact["channel"], now)
        touch(channels, slot, now, level_of(channels, slot) + (informs and age != NEVER))
        fact["channel_slot"], fact["opens_channel"] = slot, age == NEVER
        slot, age = claim(domains, fact["domain"], now)
        touch(domains, slot, now, level_of(domains, slot) + (informs and age != NEVER))
        fact["domain_slot"], fact["opens_domain"] = slot, age == NEVER


@inline
def _sight(fact: Any, now: int, is_new_to_channel: bool, seen: Index) -> None:
    slot, age = claim(seen, fact["name"], now)
    if age == NEVER:
        fact["novelty"] = NEW
    else:
        fact["novelty"] = SHARED if is_new_to_channel else REPEATED
    # With no server to go by, only a name that was never seen until just now gives a relay away.
    is_prompt = is_new_to_channel and age <= _PROMPT_TICKS and level_of(seen, slot) == 0
    fact["copy"] = RELAYED if is_prompt and not fact["server"] else ORIGINAL
    touch(seen, slot, now, int(age != NEVER))


@inline
def _was_asked(fact: Any, now: int, names: Names, row: int, asked: Index) -> bool:
    """Whether this client was just asked for the name, or for a new one that ends in it, which it may be
    sending a label at a time (RFC 9156). Also notes what its own server is asked."""
    name = names.buffer[names.offsets[row] : names.offsets[row + 1]]
    starts = names.room[0]
    keys = names.room[1]
    key = fact["name"]
    is_probe = (
        len(name) > 2 and name[0] == 1 and name[1] == ord("_")
    )  # BIND's stand-in for the labels left out
    is_new = fact["novelty"] == NEW and fact["data_end"] > 0 and fact["data_end"] > name[0] + 1
    if is_probe or is_new:  # all the keys but its own, which is known
        suffix_keys(names.seed, name[1 + name[0] :], starts, keys)
    if is_probe:
        key = keys[0]
    was_asked = find(asked, mix(fact["client"], key), now)[1] <= _RELAY_TICKS
    if fact["server"] != fact["client"]:  # on loopback a host asks itself, and that is no relay
        touch(asked, claim(asked, mix(fact["server"], fact["name"]), now)[0], now, 0)
        data_left = int(fact["data_end"]) - 1 - int(name[0]) if is_new else 0
        label = 0
        while data_left > 0 and label < _MINIMISED_LABELS and starts[label] < data_left:
            touch(asked, claim(asked, mix(fact["server"], keys[label]), now)[0], now, 0)
            label += 1
    return was_asked
