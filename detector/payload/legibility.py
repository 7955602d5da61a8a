"""Sample names for those who may not read a payload, such as a SIEM or the readers of a report."""

import re
from collections.abc import Sequence
from typing import Any

from exfilwatch.detector.payload.encodings import fitting
from exfilwatch.detector.payload.kinds import starts_file
from exfilwatch.detector.payload.payload import Kind

WITHHELD = "withheld"  # the label that stands for a name's subdomain
_SHORTEST_LABEL = 14  # characters; fewer spell under ten bytes

_SEPARATORS = re.compile(rb"[-_]"), re.compile(rb"[^0-9A-Fa-f]")  # around a label's data
_OPAQUE = (Kind.ENCRYPTED, Kind.UNKNOWN)
# Random bytes show as much text in under one of a hundred cases' samples, however they are decoded.
_TEXT = re.compile(rb"[\t\n\r -~]{16}|(?:[\t\n\r -~]\0){8}|\A[\t\n\r -~]{10,}\Z")


def discreet(
    samples: Sequence[str], domains: Sequence[str], payloads: Sequence[dict[str, Any]] = ()
) -> list[str]:
    """The samples, unless anyone could decode them. `payloads` are a case's summaries, if it has any yet.

    >>> discreet(["70617373776f72643d68756e7465723232.1.evil.example"], ["evil.example"])
    ['withheld.evil.example']
    >>> discreet(["9c41e07bd2a6f3580ce1b79d44f2a8e6d1.1.evil.example"], ["evil.example"])
    ['9c41e07bd2a6f3580ce1b79d44f2a8e6d1.1.evil.example']
    """
    is_recovered = any(payload["kind"] not in _OPAQUE for payload in payloads)
    parts = [_split(sample, domains) for sample in samples]
    labels = {label for subdomain, _ in parts for label in subdomain.split(b".")}
    joined = {subdomain.replace(b".", b"") for subdomain, _ in parts}
    if not is_recovered and not any(map(_is_legible, labels | joined)):
        return list(samples)
    return list(dict.fromkeys(WITHHELD + ending for _, ending in parts))


def _is_legible(label: bytes) -> bool:
    """Whether it spells text or a file's start, from any place in its encoding's groups."""
    if len(label) < _SHORTEST_LABEL:
        return False
    for field in {label, *(max(separator.split(label), key=len) for separator in _SEPARATORS)}:
        for encoding in fitting([field]):
            bare = encoding.bare(field)
            readings = [encoding.decode_bare(bare[phase:]) for phase in range(encoding.group)]
            if starts_file(readings[0]) or any(map(_TEXT.search, readings)):
                return True
    return False


def _split(sample: str, domains: Sequence[str]) -> tuple[bytes, str]:
    """The subdomain, and the domain after its dot, if the name has one."""
    lowered = sample.lower()
    ending = next((f".{domain}" for domain in domains if lowered.endswith(f".{domain}")), "")
    return sample[: len(sample) - len(ending)].encode(), ending
