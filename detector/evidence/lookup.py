"""The evidence store's interface for kernels outside the second stage, which pass its tables on unread."""

from typing import NamedTuple

from exfilwatch.detector.evidence.forwarders import Keys, is_likely_forwarder
from exfilwatch.detector.evidence.tables import Tables, is_open, slot_of_channel
from exfilwatch.sensor.kernels.compile import inline


class Lookup(NamedTuple):
    """From `EvidenceStore.lookup`."""

    tables: Tables
    forwarders: Keys


@inline
def is_in_case(lookup: Lookup, channel: int, ts: float) -> bool:
    slot = slot_of_channel(lookup.tables, channel)
    return slot >= 0 and is_open(lookup.tables.totals, lookup.tables.evidence[slot]["case"], ts)


@inline
def slot_holding(lookup: Lookup, channel: int, serial: int) -> int:
    """The slot of that evidence of the channel, or -1 if it has been evicted or has started over."""
    slot = slot_of_channel(lookup.tables, channel)
    return slot if slot >= 0 and lookup.tables.evidence[slot]["serial"] == serial else -1


@inline
def is_forwarder(lookup: Lookup, client: int) -> bool:
    return is_likely_forwarder(lookup.tables, lookup.forwarders, client)
