"""The narrowest zones of a tunnel, under which any other host is of interest."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from exfilwatch.appliance.blocking import never_block, rotations
from exfilwatch.appliance.blocking.narrowest_zone import common_zone
from exfilwatch.appliance.blocking.ordinary_names import is_everyday
from exfilwatch.appliance.blocking.zone_users import DEPTH
from exfilwatch.appliance.incident.findings import Sighting
from exfilwatch.appliance.incident.sightings import is_word
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.thresholds import MARGIN
from exfilwatch.sensor import names

MOST_ZONES = 256  # of a case


def zones_of(
    domains: Sequence[str],
    channels: Iterable[Evidence],
    suspect_names: Callable[[], Collection[bytes]],
    hosts_under: Callable[[list[str]], list[Sighting]],
) -> list[str]:
    """One for each domain: what its suspect names end in, or the domain itself if none is kept.

    `suspect_names` gives all of the case's that are recorded, and `hosts_under` the other hosts under some
    zones. Each may search the archive, and is called only if a zone could be too narrow.
    """
    zones = _of_samples(domains[:MOST_ZONES], channels)
    if any(zone != domain for domain, zone in zones.items()):
        _widen_to_cover(zones, suspect_names())
    whole = rotations.taken_whole(zones)
    if whole and all(host.is_fellow for host in hosts_under([names.to_text(domain) for domain in whole])):
        zones |= {domain: domain for domain in whole}
    return [names.to_text(zone) for zone in zones.values()]


def _of_samples(domains: Sequence[str], channels: Iterable[Evidence]) -> dict[bytes, bytes]:
    parents: dict[str | None, list[bytes]] = defaultdict(list)
    for evidence in channels:
        samples = evidence.samples
        suspect = samples[(samples["score"] >= MARGIN[0]) & ~is_everyday(evidence.features)]
        for sample in suspect if len(suspect) else samples:
            parents[evidence.domain].append(_parent(name_of(sample)))
    return {names.from_text(domain): _zone(names.from_text(domain), parents[domain]) for domain in domains}


def _widen_to_cover(zones: dict[bytes, bytes], suspect: Collection[bytes]) -> None:
    """Samples miss a rare kind of name, such as a handshake. A tenant's zone never grows to all tenants'."""
    parents = {_parent(name).lower() for name in suspect if not is_word(_first_label(name).lower())}
    for parent in sorted(parents):
        domain = parent
        while domain and domain not in zones:
            domain = _parent(domain)
        if domain and not names.is_under(parent, zones[domain]):
            wider = common_zone([parent, zones[domain]])
            if not never_block.many_owners(wider):
                zones[domain] = wider


def _first_label(name: bytes) -> bytes:
    return name[1 : 1 + name[0]] if name else b""


def _parent(name: bytes) -> bytes:
    """Without its first label, since a single name is no zone."""
    return name[1 + len(_first_label(name)) :]


def _zone(domain: bytes, parents: list[bytes]) -> bytes:
    """No deeper than a block goes, so that every host that a block would affect is named."""
    depth = len(names.to_labels(domain))
    labels = names.to_labels(common_zone(parents)) if parents else []
    if len(labels) <= depth:
        return domain
    return names.from_labels(labels[-depth - DEPTH :])
