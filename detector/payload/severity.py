"""What a case's payloads mean for its severity."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from exfilwatch.detector.cases.case import SEVERITIES
from exfilwatch.detector.payload.counters import counting
from exfilwatch.detector.payload.payload import Kind, Payload
from exfilwatch.detector.payload.recovery import MOST_QUERIES, CaseQuery, names_by_client
from exfilwatch.detector.thresholds import THRESHOLDS

IDLE_CHARACTERS = 200  # that a client's names may hold besides counters, and still carry nothing

_NUMBER = re.compile(rb"\d{1,10}")
_LEAST = {
    Kind.PRIVATE_KEY: "critical",
    Kind.CREDENTIALS: "critical",
    Kind.DOCUMENT: "high",
    Kind.ARCHIVE: "high",
    Kind.IMAGE: "high",
    Kind.PROGRAM: "high",
    Kind.TEXT: "medium",
}


def _least(payload: Payload) -> str:
    if payload.kind is Kind.TEXT and len(payload.data) >= THRESHOLDS.key_bytes:
        return "high"
    return _LEAST.get(payload.kind, "low")


def severity(payloads: Sequence[Payload], present: str, *, idle: bool = False) -> str:
    """The case's severity, given the one from its scores and size.

    Content only raises it, since names that can't be decoded may still carry data. A case that is
    `idle`, as `only_counters` finds, and has no payload is at most medium.
    """
    if idle and not payloads:
        return min(present, "medium", key=SEVERITIES.index)
    return max([present, *map(_least, payloads)], key=SEVERITIES.index)


def _is_idle(texts: Iterable[bytes]) -> bool:
    """Whether counters and repetition account for all but a few characters of the names."""
    shapes: dict[bytes, list[list[bytes]]] = {}
    characters = 0
    for text in texts:
        shape = _NUMBER.sub(b"0", text)
        if shape not in shapes:
            shapes[shape] = []
            characters += len(shape)
            if characters > IDLE_CHARACTERS:
                return False
        shapes[shape].append(_NUMBER.findall(text))
    for rows in shapes.values():
        for column in zip(*rows, strict=False):
            values = list(dict.fromkeys(column))
            numbers = [int(value) for value in values]
            repeats = len(rows) > 2 * len(values)
            if not counting(numbers, [0] * len(numbers), modulus=0):
                characters += sum(map(len, column if repeats and len(values) > 1 else values))
    return characters <= IDLE_CHARACTERS


def only_counters(queries: Iterable[CaseQuery], domains: Iterable[bytes]) -> bool:
    """Whether each client's names differ in nothing but counters, and so carry nothing out."""
    taken = list(islice(queries, MOST_QUERIES + 1))
    if not 0 < len(taken) <= MOST_QUERIES:
        return False
    clients = names_by_client(taken, domains).values()
    distinct = (dict.fromkeys(name.text.lower() for name in names) for names in clients)
    return all(map(_is_idle, distinct))
