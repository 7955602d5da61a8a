"""The narrowest zones of a tunnel, under which any other host is of interest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from exfilwatch.appliance.blocking.narrowest_zone import common_zone
from exfilwatch.appliance.blocking.ordinary_names import is_everyday
from exfilwatch.appliance.blocking.zone_users import DEPTH
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.thresholds import MARGIN
from exfilwatch.sensor import names

MOST_ZONES = 256  # of a case


def zones_of(domains: Sequence[str], channels: Iterable[Evidence]) -> list[str]:
    """One for each domain: what its suspect names end in, or the domain itself if none is kept."""
    parents: dict[str | None, list[bytes]] = defaultdict(list)
    for evidence in channels:
        samples = evidence.samples
        suspect = samples[(samples["score"] >= MARGIN[0]) & ~is_everyday(evidence.features)]
        for sample in suspect if len(suspect) else samples:
            # Without its first label, since a single name is no zone.
            parents[evidence.domain].append(names.from_labels(names.to_labels(name_of(sample))[1:]))
    return [_zone(domain, parents[domain]) for domain in domains[:MOST_ZONES]]


def _zone(domain: str, parents: list[bytes]) -> str:
    """No deeper than a block goes, so that every host that a block would affect is named."""
    depth = len(names.to_labels(names.from_text(domain)))
    labels = names.to_labels(common_zone(parents)) if parents else []
    if len(labels) <= depth:
        return domain
    return names.to_text(names.from_labels(labels[-depth - DEPTH :]))
