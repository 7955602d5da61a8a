"""What a block of a zone would cover, when an admin names the zone and no case."""

from exfilwatch.appliance.archive.hunt import Archive
from exfilwatch.appliance.archive.search import Search, displayed, spelled
from exfilwatch.appliance.blocking import never_block
from exfilwatch.appliance.store.blocks import Target
from exfilwatch.sensor import names

_NAMED = 10  # hosts, in a refusal


def judge(archive: Archive, typed: str, who: str) -> Target:
    """Any host that asked under the zone refuses it, until the admin has seen that and overrides it."""
    zone = displayed(spelled(typed))
    refusal = never_block.objection(names.from_text(zone))
    if refusal:
        return Target(zone, zone, refusal)
    answer = archive.hunt(who, Search.of(domain=zone)).hosts(_NAMED)
    if answer.found:
        listed = ", ".join(host.name for host in answer.found)
        refusal = f"the archive has names under it from {listed}{' and others' if answer.is_cut else ''}"
    elif answer.coverage.oldest is None or answer.coverage.silent_sites:
        refusal = "the archive can't say who uses it"
    return Target(zone, zone, refusal)
