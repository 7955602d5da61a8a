"""Features of a query's channel and domain, from counters that fade with time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.lexical import SKETCH_WORDS, compare
from exfilwatch.sensor.features.novelty import AHEAD, ECHO, ORIGINAL
from exfilwatch.sensor.features.trigrams import Trigrams
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import Bytes
from exfilwatch.sensor.kernels.lru_index import prefetch

_COUNTERS = ("queries", "names", "burst", "new_bits", "gap", "mean_gap", "gap_spread")
_OF_DATA = ("data_names", "data_bits", "shared_names", "domain_age")
_OF_NAMES = (
    "fresh_bits",
    "fixed_chars",
    "mean_fresh_bits",
    "mean_bits_per_char",
    "mean_length",
    "length_spread",
)
CHANNEL = np.dtype(
    [
        ("last", "f8"),
        *((name, "f4") for name in (*_COUNTERS, *_OF_NAMES, *_OF_DATA)),
        ("novelty", "i4"),
        ("sketch", "i8", (SKETCH_WORDS,)),
    ],
    align=True,
)
DOMAIN = np.dtype(
    [
        ("first", "f8"),
        ("last", "f8"),
        *((name, "f4") for name in ("queries", "names", "new_bits", "clients")),
    ],
    align=True,
)

# Counters fade, so that a channel looks the same after a year as after a week.
MEMORY = 2 * 86_400.0
BURST_MEMORY = 600.0
LONGEST_GAP = 86_400.0  # also the gap of a channel's first query
MOST_CLIENTS = 32  # beyond this, a count would only tell the size of the network
_AVERAGE_OVER = 8.0
OLDEST = 3.0  # days; beyond this, an age would only tell how long the site has been watched
_FEWEST_DATA_BITS = 16  # fresh ones outside plain words, from which a name may carry data


class Counters(NamedTuple):
    channels: NDArray[Any]  # of CHANNEL
    domains: NDArray[Any]  # of DOMAIN


@kernel
def follow(
    facts: NDArray[Any],
    ts: NDArray[np.float64],
    names: Bytes,
    offsets: NDArray[np.int64],
    trigrams: Trigrams,
    counters: Counters,
    room: NDArray[np.int64],
    features: NDArray[np.float32],
) -> None:
    """Update the counters with each query in turn, and fill in its history features."""
    channels, domains = counters
    for at in range(len(facts)):
        coming = facts[min(at + AHEAD, len(facts) - 1)]
        prefetch(channels, coming["channel_slot"])
        prefetch(domains, coming["domain_slot"])
        fact, row = facts[at], features[at]
        channel, domain = channels[fact["channel_slot"]], domains[fact["domain_slot"]]
        if fact["opens_domain"]:
            domain["first"] = domain["last"] = ts[at]
            domain["queries"] = domain["names"] = domain["new_bits"] = domain["clients"] = 0
        if fact["opens_channel"]:
            _open_channel(channel, ts[at])
            channel["domain_age"] = min(max(ts[at] - domain["first"], 0.0) / 86_400, OLDEST)
        if fact["copy"] != ECHO or fact["opens_channel"]:
            _count_query(channel, ts[at])
            channel["novelty"] = fact["novelty"]
            channel["fresh_bits"] = channel["fixed_chars"] = 0
            if fact["novelty"] != c.REPEATED and fact["data_end"]:
                subdomain = names[offsets[at] : offsets[at] + fact["data_end"]]
                channel["fresh_bits"], channel["fixed_chars"] = compare(
                    subdomain, trigrams, channel["sketch"], room
                )
                _count_name(channel, row)
        if fact["copy"] == ORIGINAL:
            _count_in_domain(domain, channel, fact, ts[at])
        _report(channel, domain, row)


@inline
def fade(seconds: float, memory: float) -> float:
    """Close to exp(-seconds / memory), at the cost of one division."""
    x = abs(seconds) / memory
    return 1 / (1 + x * (1 + x * (0.5 + x / 6)))


@inline
def _open_channel(channel: Any, ts: float) -> None:
    channel["last"] = ts - LONGEST_GAP
    channel["queries"] = channel["names"] = channel["burst"] = channel["new_bits"] = 0
    channel["mean_gap"] = channel["gap_spread"] = channel["mean_length"] = channel["length_spread"] = 0
    channel["mean_fresh_bits"] = channel["mean_bits_per_char"] = 0
    channel["data_names"] = channel["data_bits"] = channel["shared_names"] = 0
    for word in range(SKETCH_WORDS):
        channel["sketch"][word] = 0


@inline
def _count_query(channel: Any, ts: float) -> None:
    gap = abs(ts - channel["last"])
    kept = fade(gap, MEMORY)
    gaps = channel["queries"] * kept
    channel["last"] = ts
    channel["gap"] = min(gap, LONGEST_GAP)
    channel["queries"] = gaps + 1
    channel["data_names"] *= kept
    channel["data_bits"] *= kept
    channel["shared_names"] *= kept
    channel["names"] *= kept
    channel["new_bits"] *= kept
    channel["burst"] *= fade(gap, BURST_MEMORY)
    weight = 1 / min(max(gaps, 1), _AVERAGE_OVER)
    log_gap = math.log2(np.float32(channel["gap"] + 0.001))
    channel["mean_gap"] += weight * (log_gap - channel["mean_gap"])
    channel["gap_spread"] += weight * (abs(log_gap - channel["mean_gap"]) - channel["gap_spread"])


@inline
def _count_name(channel: Any, row: NDArray[np.float32]) -> None:
    channel["names"] += 1
    channel["burst"] += 1
    if channel["novelty"] == c.NEW:
        channel["new_bits"] += channel["fresh_bits"]
        data_bits = channel["fresh_bits"] * (1 - row[c.WORD_SHARE])
        if data_bits >= _FEWEST_DATA_BITS:
            channel["data_names"] += 1
            channel["data_bits"] += data_bits
    else:
        channel["shared_names"] += 1
    weight = 1 / min(channel["names"], _AVERAGE_OVER)
    channel["mean_fresh_bits"] += weight * (channel["fresh_bits"] - channel["mean_fresh_bits"])
    channel["mean_bits_per_char"] += weight * (row[c.BITS_PER_CHAR] - channel["mean_bits_per_char"])
    channel["mean_length"] += weight * (row[c.LENGTH] - channel["mean_length"])
    channel["length_spread"] += weight * (
        abs(row[c.LENGTH] - channel["mean_length"]) - channel["length_spread"]
    )


@inline
def _count_in_domain(domain: Any, channel: Any, fact: Any, ts: float) -> None:
    kept = fade(ts - domain["last"], MEMORY)
    is_new = fact["novelty"] == c.NEW and fact["data_end"] > 0
    domain["last"] = ts
    domain["queries"] = domain["queries"] * kept + 1
    domain["names"] = domain["names"] * kept + is_new
    domain["new_bits"] = domain["new_bits"] * kept + (channel["fresh_bits"] if is_new else 0)
    domain["clients"] = min(domain["clients"] + fact["opens_channel"], MOST_CLIENTS)


@inline
def _report(channel: Any, domain: Any, row: NDArray[np.float32]) -> None:
    row[c.NOVELTY] = channel["novelty"]
    row[c.FRESH_BITS] = channel["fresh_bits"]
    row[c.FIXED_CHARS] = channel["fixed_chars"]
    row[c.GAP] = channel["gap"]
    row[c.MEAN_GAP] = channel["mean_gap"]
    row[c.GAP_SPREAD] = channel["gap_spread"]
    row[c.DISTINCT_NAMES] = channel["names"]
    row[c.DISTINCT_SHARE] = channel["names"] / channel["queries"]
    row[c.BURST] = channel["burst"]
    row[c.NEW_BITS] = channel["new_bits"]
    row[c.MEAN_FRESH_BITS] = channel["mean_fresh_bits"]
    row[c.MEAN_BITS_PER_CHAR] = channel["mean_bits_per_char"]
    row[c.MEAN_LENGTH] = channel["mean_length"]
    row[c.LENGTH_SPREAD] = channel["length_spread"]
    row[c.DOMAIN_CLIENTS] = max(domain["clients"], 1)
    row[c.DOMAIN_NAMES] = domain["names"]
    row[c.DOMAIN_NEW_SHARE] = domain["names"] / max(domain["queries"], 1)
    row[c.OWN_SHARE] = min(channel["new_bits"] / max(domain["new_bits"], 1), 1)
    row[c.DATA_NAMES] = channel["data_names"]
    row[c.DATA_BITS] = channel["data_bits"]
    row[c.SHARED_NAMES] = channel["shared_names"]
    row[c.DOMAIN_AGE] = channel["domain_age"]
