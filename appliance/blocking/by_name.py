"""What a block of a zone would cover, when a person names the zone, or its last label."""

from exfilwatch.appliance.archive.searching.hunt import Archive
from exfilwatch.appliance.archive.searching.search import Search, displayed, spelled
from exfilwatch.appliance.blocking import cut_names, never_block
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


def completed(archive: Archive, targets: list[Target], last_label: str, who: str) -> list[Target]:
    """A case's targets, with this label for each that lacks one of its length; see `cut_names`."""
    label = last_label.strip(" .").lower().encode()
    found = []
    for target in targets:
        wire = names.from_text(target.name)
        length = cut_names.unknown_length(wire)
        if not length or not label:
            found.append(target)
        elif len(label) != length:
            found.append(target._replace(refusal=f"its last label has {length} characters"))
        else:
            whole = names.to_text(cut_names.with_last_label(wire, label))
            found.append(judge(archive, whole, who)._replace(domain=target.domain))
    return found
