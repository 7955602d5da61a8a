"""All that is shown about one case or review, gathered from the store."""

import math
from collections.abc import Callable
from functools import cache
from statistics import median_low
from typing import Any, NamedTuple

import dns.rdatatype
import numpy as np
from fastapi import HTTPException
from sqlalchemy import Connection

from exfilwatch.appliance.incident.findings import quiet_fellows
from exfilwatch.appliance.store import cases, context, labels, queue
from exfilwatch.appliance.store.context import History, Usual
from exfilwatch.appliance.store.labels import LabelSummary
from exfilwatch.appliance.store.queue import Item
from exfilwatch.detector.drift.likeness import looks
from exfilwatch.detector.model.explain import duration
from exfilwatch.sensor.features.registry import row_from

_SIMILAR = 5

# The features that an analyst can check against the names: a title, and how to write a value.
_COMPARED: dict[str, tuple[str, Callable[[float], str]]] = {
    "length": ("Subdomain length", "{:.0f}".format),
    "bits_per_char": ("Bits a character", "{:.1f}".format),
    "digit_share": ("Digits", "{:.0%}".format),
    "distinct_names": ("Recent names", "{:,.0f}".format),
    "new_bits": ("Recent new bits", "{:,.0f}".format),
    "gap": ("Queries every", duration),
}


class Sent(NamedTuple):
    ts: float
    client: str
    qname: str
    qtype: str
    score: float


class Comparison(NamedTuple):
    title: str
    value: str
    usual: str
    is_unusual: bool
    places: tuple[float, ...]  # of the usual range's ends and of the value, from 0 to 100 on a log scale


class Subject(NamedTuple):
    item: Item
    channels: list[dict[str, Any]]
    sent: list[Sent]
    histories: dict[str, History]
    comparisons: list[Comparison]
    labels: list[LabelSummary]  # every one, oldest first
    quiet_fellows: list[str]  # clients that only asked under the zones

    @property
    def in_force(self) -> list[LabelSummary]:
        return labels.in_force(self.labels)

    @property
    def senders(self) -> list[str]:
        """The clients whose queries the totals count."""
        return [client for client in self.item.clients if client not in self.quiet_fellows]


def item_of(connection: Connection, subject_id: str) -> Item:
    found = queue.items(connection, [subject_id])
    if not found:
        raise HTTPException(404, f"there is no case or review {subject_id!r}")
    return found[0]


def gather(connection: Connection, subject_id: str) -> Subject:
    item = item_of(connection, subject_id)
    channels = queue.channels(connection, item)
    usual = context.usual(connection)
    features = [sample["features"] for channel in channels for sample in channel["samples"]]
    comparisons = [
        _compare(name, median_low(row[name] for row in features), usual[name])
        for name in _COMPARED
        if features and name in usual
    ]
    histories = context.histories(connection, item.domains[: context.DOMAINS_OF_CASE])
    stored = cases.get(connection, item.id)
    quiet = quiet_fellows(stored.case, [channel["client"] for channel in channels]) if stored else []
    return Subject(
        item, channels, sent(channels), histories, comparisons, labels.history(connection, item.id), quiet
    )


def sent(channels: list[dict[str, Any]]) -> list[Sent]:
    return sorted(
        Sent(one["ts"], channel["client"], one["qname"], _type_text(one["qtype"]), one["score"])
        for channel in channels
        for one in channel["samples"]
    )


def similar(connection: Connection, subject: Subject) -> list[tuple[Item, str]]:
    """Labelled cases and reviews, each with what it has in common with this one."""
    found: dict[str, str] = {}
    for domain in subject.item.domains[:1]:
        found = dict.fromkeys(context.labelled_of_domain(connection, domain, _SIMILAR), "same domain")
    for channel in subject.channels[:1]:
        rows = [row_from(sample["features"]) for sample in channel["samples"]]
        for other in context.labelled_alike(connection, looks(np.array(rows, np.float32)).tolist()):
            found.setdefault(other, "similar names")
    found.pop(subject.item.id, None)
    others = queue.items(connection, list(found)[: 2 * _SIMILAR])
    return [(other, found[other.id]) for other in others if other.verdict][:_SIMILAR]


@cache
def _type_text(qtype: int) -> str:
    return dns.rdatatype.to_text(dns.rdatatype.RdataType.make(qtype)) if qtype else ""


def _compare(feature: str, value: float, usual: Usual) -> Comparison:
    title, write = _COMPARED[feature]
    logs = [math.log1p(number) for number in (usual.low, usual.high, value)]
    span = max(logs) - min(logs) or 1
    places = tuple(round(100 * (one - min(logs)) / span, 1) for one in logs)
    is_unusual = not usual.low <= value <= usual.high
    return Comparison(title, write(value), f"{write(usual.low)} to {write(usual.high)}", is_unusual, places)
