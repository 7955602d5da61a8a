"""From one case's queries to its payloads."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from exfilwatch.detector.payload import decimals, structure
from exfilwatch.detector.payload.encodings import HEX
from exfilwatch.detector.payload.kinds import is_checked
from exfilwatch.detector.payload.payload import Doubt, Kind, Payload
from exfilwatch.detector.payload.tools import dns2tcp, dnscat2, iodine
from exfilwatch.detector.payload.transfers import Name, common_start
from exfilwatch.sensor.names import MAX_NAME

MOST_QUERIES = 50_000  # that are read; a name holds under 255 bytes, so this bounds the bytes too
MOST_PAYLOADS = 100  # that are returned: the most urgent kinds, and of those the largest
COVERED_SHARE = 0.8  # of the scraps' bytes; two resolvers may both have passed on a name
LEAST_MARKED = 4  # names that must end in one word for the word to be a marker, and not data
MARKED_SHARE = 0.9  # of the names that have one label more than usual

_MARKER = re.compile(rb"\.[a-z]{1,4}\Z")


class CaseQuery(NamedTuple):
    ts: float
    client: str
    name: bytes  # in wire form, with its letter case kept
    qtype: int = 1


def _split(name: bytes, domains: Collection[bytes]) -> tuple[list[bytes], bytes]:
    """The labels before the longest domain that the name ends in, and that domain, which may be none."""
    lowered = name[:MAX_NAME].lower()
    labels = []
    at = 0
    while at < len(lowered) and lowered[at:] not in domains:
        end = at + 1 + name[at]
        labels.append(name[at + 1 : min(end, MAX_NAME)])
        at = end
    return labels, lowered[at:]


def _texts(names: Iterable[bytes], domains: Collection[bytes]) -> dict[bytes, bytes]:
    """Each name without its domain. In a rotation, also without a label that only its domain adds."""
    parts = {name: _split(name, domains) for name in names}
    under = defaultdict(set)
    lasts = defaultdict(set)
    for name, (labels, domain) in parts.items():
        if labels:
            under[domain].add(name.lower())
            lasts[domain].add(labels[-1].lower())
    users = Counter(label for labels in lasts.values() for label in labels)
    deeper = {
        domain
        for domain, labels in lasts.items()
        if len(labels) == 1 and users[min(labels)] <= len(lasts) / 2 and len(under[domain]) > 1
    }
    return {
        name: b".".join(labels[:-1] if domain in deeper else labels)
        for name, (labels, domain) in parts.items()
    }


def _without_marker(texts: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """Without a short word that some of the names add to the usual labels, as to mark a kind of answer."""
    dots = Counter(text.count(b".") for text in texts.values())
    ((usual, _),) = dots.most_common(1)
    longer = [text for text in texts.values() if text.count(b".") == usual + 1]
    endings = Counter(match[0] for match in map(_MARKER.search, longer) if match)
    marker, count = max(endings.items(), key=lambda item: item[1], default=(b"", 0))
    if count < max(LEAST_MARKED, MARKED_SHARE * len(longer)):
        return texts
    if any(text.endswith(marker) and text.count(b".") == usual for text in texts.values()):  # it is a field
        return texts
    return {
        name: text.removesuffix(marker) if text.count(b".") > usual else text for name, text in texts.items()
    }


def names_by_client(queries: Sequence[CaseQuery], domains: Iterable[bytes]) -> dict[str, list[Name]]:
    """In order of time, without their domains, so that a rotation over domains is one stream."""
    suffixes = {domain.lower() for domain in domains}
    by_client = defaultdict(list)
    for query in sorted(queries, key=lambda query: query.ts):
        by_client[query.client].append(query)
    clients = {client: _names(own, suffixes) for client, own in by_client.items()}
    return {client: names for client, names in clients.items() if names}


def _names(queries: Sequence[CaseQuery], domains: Collection[bytes]) -> list[Name]:
    """Of one client, since another's rotation may give the same domain other labels."""
    texts = _without_marker(_texts({query.name for query in queries}, domains))
    types: dict[bytes, int] = {}
    names = []
    for query in queries:
        text = texts[query.name]
        # The same name with another type is the same lookup, as when A and AAAA are both asked.
        if text and types.setdefault(text, query.qtype) == query.qtype:
            names.append(Name(query.ts, text, query.qtype))
    return names


def _without_zone(names: Sequence[Name]) -> Sequence[Name]:
    """Without the last labels that all names share: a tunnel's zone may lie below the domain."""
    texts = {name.text.lower()[::-1] for name in names}
    shared = common_start(texts).rfind(b".") + 1 if len(texts) > 1 else 0
    if not shared:
        return names
    return [Name(name.ts, name.text[:-shared], name.qtype) for name in names]


def _client_payloads(names: Sequence[Name], budget: structure.Budget) -> list[Payload]:
    found = []
    bare = _without_zone(names)
    for tool in (dnscat2, dns2tcp, iodine):
        reading = tool.read(bare)
        if reading.payloads:
            found += reading.payloads
            names = reading.others
            bare = _without_zone(names)
    return found + (_in_decimal(names, budget) or structure.payloads(names, budget))


def _in_decimal(names: Sequence[Name], budget: structure.Budget) -> list[Payload]:
    return [
        replace(payload, encoding=payload.encoding.replace(HEX.name, decimals.NAME, 1))
        for payload in structure.payloads(decimals.in_hex(names), budget)
    ]


def _is_sound(payload: Payload) -> bool:
    """Whether its numbers, its tool or its format say that nothing is missing or out of place."""
    if payload.doubts == (Doubt.UNNUMBERED,):
        return is_checked(payload.data)
    return bool(payload.data) and not payload.doubts


def _with_pooled(
    found: list[Payload], clients: dict[str, list[Name]], budget: structure.Budget
) -> list[Payload]:
    """A host may spread its names over several resolvers, which are then the clients that we see.

    So scraps give way to what all clients' names make together, if that is sound and covers the scraps.
    """
    scraps = [payload for payload in found if not _is_sound(payload)]
    whole = [payload for payload in found if _is_sound(payload)]
    if len(clients) < 2 or (whole and not scraps):
        return found
    names = sorted((name for own in clients.values() for name in own), key=lambda name: name.ts)
    known = {payload.data for payload in whole}
    pooled = [one for one in _client_payloads(names, budget) if _is_sound(one) and one.data not in known]
    if not pooled:
        return found
    busiest = max(clients, key=lambda client: len(clients[client]))
    pooled = [replace(payload, client=busiest) for payload in pooled]
    is_covered = sum(len(one.data) for one in pooled) >= COVERED_SHARE * sum(len(one.data) for one in scraps)
    return whole + pooled if is_covered else found + pooled


def recover(queries: Iterable[CaseQuery], domains: Iterable[bytes]) -> list[Payload]:
    """The payloads in one case's queries, the most urgent first. The domains are in wire form."""
    taken = list(islice(queries, MOST_QUERIES + 1))
    limit = (Doubt.LIMIT,) if len(taken) > MOST_QUERIES else ()
    clients = names_by_client(taken[:MOST_QUERIES], domains)
    budget = structure.Budget()
    found = []
    for client, names in sorted(clients.items(), key=lambda item: -len(item[1])):
        found += [replace(payload, client=client) for payload in _client_payloads(names, budget)]
    distinct: dict[tuple[str, bytes, str | None], Payload] = {}
    for payload in _with_pooled(found, clients, budget):
        key = payload.client, payload.data, payload.tool
        distinct.setdefault(key, replace(payload, doubts=payload.doubts + limit))
    urgency = list(Kind)
    ranked = sorted(
        distinct.values(), key=lambda each: (urgency.index(each.kind), -len(each.data), each.first)
    )
    return ranked[:MOST_PAYLOADS]
