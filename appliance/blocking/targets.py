"""What a block of a case would cover, by what the service has seen."""

from collections import defaultdict
from typing import Any

from numpy.typing import NDArray

from exfilwatch.appliance.blocking import cut_names, narrowest_zone, never_block, rotations, rpz, zone_users
from exfilwatch.appliance.blocking.ordinary_names import is_everyday, is_ordinary
from exfilwatch.appliance.store.blocks import Target
from exfilwatch.detector.cases.case import Case, Origin
from exfilwatch.detector.evidence.forwarders import Majorities
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.sensor import names
from exfilwatch.sensor.features.novelty import ORIGINAL
from exfilwatch.sensor.features.saved_tables import Arrays, restore_together

_PREFIX = "blocking_"
_COVERS = "blocking_covers"
_VOTES = "blocking_votes"


class Survey:
    """Follows one pipeline: give it everything that the pipeline scores, and save the two together."""

    def __init__(self, zones: int = zone_users.ZONES_KEPT) -> None:
        self._usage = zone_users.empty_usage(zones)
        self._covers = narrowest_zone.empty_covers()
        self.majorities = Majorities()

    def note(self, scored: Scored, pipeline: Pipeline, is_whole: bool = True) -> None:
        """Unless the queries are all of the traffic, the caller counts `majorities` from a fair sample."""
        everyday = is_everyday(scored.features)
        ordinary = is_ordinary(scored, everyday)
        if is_whole:
            self.majorities.count(scored.facts["client"][ordinary & (scored.facts["copy"] == ORIGINAL)])
        evidence = pipeline.evidence.lookup(self.majorities.leaders())
        zone_users.note_usage(self._usage, scored, ordinary, evidence)
        narrowest_zone.note_covers(self._covers, scored, everyday, evidence)

    def note_gap(self, scored: Scored, row: int) -> None:
        """Others of this query's domain are left out, so nothing under it can be blocked for a week."""
        domain = scored.batch.name(row)[scored.facts["domain_start"][row] :]
        zone_users.note_gap(self._usage, domain, float(scored.batch.ts[row]))

    def save(self) -> dict[str, NDArray[Any]]:
        """Live views, under names that the pipeline's own don't have."""
        return self._usage_tables() | {_COVERS: self._covers} | self.majorities.save(_VOTES)

    def restore(self, saved: Arrays) -> None:
        restore_together(self._usage_tables(), saved)
        restore_together({_COVERS: self._covers}, saved)
        self.majorities.restore(saved, _VOTES)

    def _usage_tables(self) -> dict[str, NDArray[Any]]:
        return {_PREFIX + name: array for name, array in self._usage._asdict().items()}

    def targets(self, case: Case, pipeline: Pipeline) -> list[Target]:
        """One for each of the case's domains; none for a flood."""
        if case.origin == Origin.FLOOD:
            return []
        slots = pipeline.cases.slots_of(case.id)
        covers: dict[str | None, list[bytes | None]] = defaultdict(list)
        if len(slots) >= case.channels:  # or else some of its names are known only by their domains
            for slot in slots:
                domain = pipeline.evidence.channel(slot)[1]
                covers[domain].append(narrowest_zone.cover_of(self._covers, slot, pipeline.evidence))
        common = {}
        for domain in case.domains:
            top = names.from_text(domain)
            common[top] = narrowest_zone.common_zone([cover or top for cover in covers[domain]] or [top])
        for top in rotations.taken_whole(common):
            if not self._objection([top], case, pipeline):
                common[top] = top
        targets = []
        for domain in case.domains:
            top = names.from_text(domain)
            zones = _zones_down_to(common[top], top)
            refusal = never_block.objection(zones[-1]) or self._objection(zones, case, pipeline)
            targets.append(Target(domain, names.to_text(zones[-1]), refusal))
        return targets

    def _objection(self, zones: list[bytes], case: Case, pipeline: Pipeline) -> str:
        """Doubt about a zone is settled by the one above, whose users include its own."""
        doubt = ""
        # Fellow victims crowd the record of users too. The archive has then named every other host.
        is_crowd_known = len(case.fellows) >= zone_users.WITNESSES and not case.visitors
        evidence = pipeline.evidence.lookup(self.majorities.leaders())
        for zone in zones:
            users = zone_users.users_of(self._usage, zone, pipeline, evidence)
            if is_crowd_known and names.to_text(zone) in case.zones:
                users = users._replace(crowded=False)
            others = sorted(set(users.clients) - set(case.clients))
            if not (others or users.forwarders or users.crowded or users.evicted or doubt):
                return ""
            if zone == zones[-1] and (others or users.crowded):
                listed = ", ".join(others) or "several"
                if others and users.crowded:
                    listed += " and others"
                return f"clients outside the case asked for names under it in the last week: {listed}"
            if zone == zones[-1] and users.forwarders:
                return (
                    f"{users.forwarders[0]}, which asks for other hosts, "
                    "also sent ordinary names under it in the last week"
                )
            if users.evicted or users.spread:
                doubt = f"the record of who uses {names.to_text(zone)} overflowed, so others may use it"
        return doubt


def _zones_down_to(cover: bytes, domain: bytes) -> list[bytes]:
    """From the domain toward the cover, as far as usage is recorded and a zone file can say."""
    labels = names.to_labels(cover)
    below_domain = labels[: len(labels) - len(names.to_labels(domain))]
    zones = [domain]
    for label in reversed(below_domain[-zone_users.DEPTH :]):
        narrower = names.from_labels([label]) + zones[-1]
        if not rpz.is_writable(_as_if_whole(narrower)):
            break
        zones.append(narrower)
    return zones


def _as_if_whole(wire: bytes) -> bytes:
    """A name that was cut is as narrow as it will be once the analyst has given its last label."""
    length = cut_names.unknown_length(wire)
    return cut_names.with_last_label(wire, b"x" * length) if length else wire
