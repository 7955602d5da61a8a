"""Zones that are a whole famous domain, such as fbcdn.net, whose other hosts are its ordinary users.

Such a service's own names look like ids, so spelling can't tell its users from fellow victims. Taken for
victims, they would prevent no block of it. A host that does send data there joins the case by its scores.
"""

from collections.abc import Callable, Collection, Iterable

from exfilwatch.appliance.incident.findings import Sighting
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.sensor.features.registry import RENOWN
from exfilwatch.sensor.features.world import FAMOUS


def among(channels: Iterable[Evidence]) -> set[str]:
    """The famous domains of these channels."""
    return {one.domain for one in channels if one.domain and (one.features[:, RENOWN] == FAMOUS).any()}


def with_users_as_visitors(
    hosts_under: Callable[[list[str]], list[Sighting]], famous: Collection[str], zones: list[str]
) -> list[Sighting]:
    """The hosts under the zones, of which none is a fellow that asked under a whole famous domain."""
    found = hosts_under(zones)
    whole = [zone for zone in zones if zone in famous]
    if not whole:
        return found
    users = {one.host for one in (found if whole == zones else hosts_under(whole))}
    return [one._replace(is_fellow=one.is_fellow and one.host not in users) for one in found]
