"""A label that a tunnel adds under only some of its domains is a field of its names, and no zone.

RogueRobin, for one, takes its domains in turn and puts `ac` before whichever is due when it asks for
one kind of answer. A block of `ac.` and that domain would stop nothing but that turn.
"""

from collections.abc import Mapping

from exfilwatch.appliance.blocking import never_block
from exfilwatch.sensor import tenants

FEWEST_WHOLE = 2  # domains with the tunnel's names right under them, and at least half of the case's


def taken_whole(zones: Mapping[bytes, bytes]) -> list[bytes]:
    """Of a case's domains, each given with its zone, those that are likely the tunnel's beyond that zone.

    The caller checks that nobody else uses them, since a tunnel may also hide under a stranger's domain.
    """
    narrowed = [domain for domain, zone in zones.items() if zone != domain]
    if len(zones) - len(narrowed) < max(FEWEST_WHOLE, len(narrowed)):
        return []
    return [
        domain
        for domain in narrowed
        if not never_block.many_owners(domain) and not tenants.tenant_of(zones[domain])
    ]
