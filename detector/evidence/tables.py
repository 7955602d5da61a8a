"""The records of the second stage, and the tables of fixed size that hold them.

Only this package and the kernels of `rules` know these layouts. All else asks `store.EvidenceStore`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.sample import SAMPLE, SAMPLES
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.lru_index import (
    TOP_LEVEL,
    Index,
    claim,
    find,
    sparse_table,
    table,
    to_ticks,
    touch,
)

EVIDENCE_KEPT = 1 << 14  # channels
POOLS_KEPT = 1 << 16
CLIENTS_KEPT = 1 << 16
CASES_KEPT = 1 << 12
SERVERS = 4
SHOWN = 8  # sample queries of a case

# How a query can be answered. Those in the middle are the response codes from 0 up.
RESPONSES = ("unanswered", "NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED", "other")

_TOTALS = [
    ("first", "f8"),
    ("last", "f8"),
    ("queries", "i8"),
    ("names", "i8"),  # distinct ones
    ("flagged", "i8"),
    ("score_sum", "f8"),  # of the flagged queries
    ("bytes", "f8"),
    ("servers", "i8", (SERVERS * 2,)),
    ("responses", "i8", (len(RESPONSES),)),  # queries, where the source shows responses
    ("received", "i8"),  # bytes in their answers
    ("process", "u8"),  # the alias of the latest program that asked, or 0
]

# What is known of one channel's queries that were flagged or brought new information.
EVIDENCE = np.dtype(
    [
        ("channel", "i8"),
        ("domain", "i8"),
        ("client", "i8"),
        ("address", "i8", (2,)),
        ("serial", "i8"),  # never reused, and never 0
        ("case", "i8"),
        ("progress", "f8"),  # its fading sum of suspicion; 1 opens a case
        ("rotation_part", "f8"),  # what it has brought to its client's pools
        ("domain_part", "f8"),  # and to its domain's
        ("flagged_names", "i4"),
        ("suspect_names", "i4"),  # scoring at least the margin's lower edge
        ("margin_names", "i4"),
        ("has_domain", "i4"),
        ("shapes", "i8"),  # a bit for each shape of its suspect names
        ("tokens", "i8", (2,)),  # the keys of its latest two odd tokens
        *_TOTALS,
    ],
    align=True,
)

# A case's running totals. Elsewhere a case is named by `ref`, whose remainder by CASES_KEPT is its
# slot here, so a reference to a case that has gone matches nothing.
TOTALS = np.dtype(
    [
        ("ref", "i8"),
        ("channels", "i8"),
        ("notify_at", "i8"),  # the number of queries at which the kernels next stop for the case
        ("notify_bytes", "f8"),  # and the bytes, and the mean score; 0 for none
        ("notify_score", "f8"),
        ("alive", "f8"),  # it takes queries until it has been idle since then for a week
        ("is_flood", "i8"),
        ("shown", "i8"),  # sample names that a streak's case has
        *_TOTALS,
    ],
    align=True,
)

# Suspicion gathered across channels: by domain, by client and shape or token, or in a streak.
POOL = np.dtype(
    [
        ("last", "f8"),
        ("case", "i8"),
        ("progress", "f8"),  # its fading sum of suspicion; 1 opens a case
        ("members", "i8", (3,)),  # the latest distinct clients or domains; 0 for none
        ("length", "f8"),  # the rest are of a streak: its fading count, and its totals
        ("first", "f8"),
        ("queries", "i8"),
        ("bytes", "i8"),
        ("label", "i8"),  # of a pool that counts what a benign label keeps quiet
    ]
)

CLIENT = np.dtype([("last", "f8"), ("relayed", "f4"), ("domains", "f4")])

COUNTERS = ("evidence", "cases", "allow-listed", "labelled benign")
EVIDENCE_SERIAL, CASE_SERIAL, ALLOWED_COUNT, QUIET_COUNT = range(len(COUNTERS))


class Tables(NamedTuple):
    evidence_index: Index
    evidence: NDArray[Any]
    samples: NDArray[Any]  # SAMPLES for each slot of `evidence`
    pool_index: Index
    pools: NDArray[Any]
    client_index: Index
    clients: NDArray[Any]
    totals: NDArray[Any]
    counters: NDArray[np.int64]


def empty_tables() -> Tables:
    return Tables(
        table(EVIDENCE_KEPT),
        table(EVIDENCE_KEPT, EVIDENCE),
        sparse_table(EVIDENCE_KEPT * SAMPLES, SAMPLE),
        table(POOLS_KEPT),
        table(POOLS_KEPT, POOL),
        table(CLIENTS_KEPT),
        table(CLIENTS_KEPT, CLIENT),
        table(CASES_KEPT, TOTALS),
        table(len(COUNTERS)),
    )


def samples_of(tables: Tables, slot: int) -> NDArray[Any]:
    """A view of the queries kept for one channel."""
    return tables.samples[slot * SAMPLES :][: min(tables.evidence["queries"][slot], SAMPLES)]


@inline
def is_open(totals: NDArray[Any], ref: int, ts: float) -> bool:
    case = totals[ref % CASES_KEPT]
    return bool(ref != 0 and case["ref"] == ref and ts - case["alive"] <= THRESHOLDS.idle)


@inline
def is_due(case: Any) -> bool:
    """Whether the case has reached a size, or a severity, at which it wants to be told."""
    return bool(case["queries"] >= case["notify_at"] or may_have_risen(case))


@inline
def may_have_risen(case: Any) -> bool:
    """In severity."""
    if 0 < case["notify_bytes"] <= case["bytes"]:
        return True
    return bool(0 < case["notify_score"] * case["flagged"] <= case["score_sum"])


@kernel
def claim_for_case(tables: Tables, channel: int, ts: float) -> int:
    """A slot for the channel, as hard to evict as that of any channel in a case."""
    slot = claim(tables.evidence_index, channel, to_ticks(ts))[0]
    touch(tables.evidence_index, slot, to_ticks(ts), TOP_LEVEL)
    return slot


@inline
def slot_of_channel(tables: Tables, channel: int) -> int:
    """Where a channel's evidence is, or -1."""
    slot = find(tables.evidence_index, channel, 0)[0]
    return slot if slot >= 0 and tables.evidence[slot]["channel"] == channel else -1


@inline
def clear(record: Any, ts: float) -> None:
    record["first"] = record["last"] = ts
    record["queries"] = record["names"] = record["flagged"] = 0
    record["score_sum"] = record["bytes"] = record["received"] = record["process"] = 0
    for at in range(len(RESPONSES)):
        record["responses"][at] = 0
    for at in range(SERVERS * 2):
        record["servers"][at] = 0


@inline
def note_server(record: Any, high: int, low: int) -> None:
    servers = record["servers"]
    for at in range(0, SERVERS * 2, 2):
        if servers[at] | servers[at + 1] == 0 or (servers[at] == high and servers[at + 1] == low):
            servers[at], servers[at + 1] = high, low
            return


@kernel
def add_totals(case: Any, other: Any) -> None:
    """Add a channel's or another case's totals to a case's."""
    case["first"] = min(case["first"], other["first"])
    case["last"] = max(case["last"], other["last"])
    case["queries"] += other["queries"]
    case["names"] += other["names"]
    case["flagged"] += other["flagged"]
    case["score_sum"] += other["score_sum"]
    case["bytes"] += other["bytes"]
    case["received"] += other["received"]
    if other["process"]:
        case["process"] = other["process"]
    for at in range(len(RESPONSES)):
        case["responses"][at] += other["responses"][at]
    for at in range(0, SERVERS * 2, 2):
        if other["servers"][at] | other["servers"][at + 1]:
            note_server(case, other["servers"][at], other["servers"][at + 1])
