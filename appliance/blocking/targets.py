"""What a block of a case would cover, by what the service has seen."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from exfilwatch.appliance.blocking import narrowest_zone, never_block, zone_users
from exfilwatch.appliance.blocking.ordinary_names import is_everyday, is_ordinary
from exfilwatch.appliance.store.blocks import Target
from exfilwatch.detector.cases.case import Case
from exfilwatch.detector.evidence.record import channel_of
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.sensor import names

_PREFIX = "blocking_"


class Survey:
    """Follows one pipeline: give it everything that the pipeline scores, and save the two together."""

    def __init__(self, zones: int = zone_users.ZONES_KEPT) -> None:
        self._usage, self._covers = zone_users.empty_usage(zones), narrowest_zone.empty_covers()
        self.presumed: list[str] = []  # in a fleet, the clients that make most of their site's queries

    def note(self, scored: Scored, pipeline: Pipeline) -> None:
        everyday = is_everyday(scored.features)
        zone_users.note_usage(self._usage, scored, is_ordinary(scored, everyday), pipeline, self.presumed)
        narrowest_zone.note_covers(self._covers, scored, everyday, pipeline)

    def note_gap(self, scored: Scored, row: int) -> None:
        """Others of this query's domain are left out, so nothing under it can be blocked for a week."""
        domain = scored.batch.name(row)[scored.facts["domain_start"][row] :]
        zone_users.note_gap(self._usage, domain, float(scored.batch.ts[row]))

    def save(self) -> dict[str, NDArray[Any]]:
        """Live views, under names that the pipeline's own don't have."""
        arrays = self._usage._asdict() | {"covers": self._covers}
        return {_PREFIX + name: array for name, array in arrays.items()}

    def restore(self, saved: Mapping[str, NDArray[Any]]) -> None:
        for name, array in self.save().items():
            array[:] = saved[name]

    def targets(self, case: Case, pipeline: Pipeline) -> list[Target]:
        """One for each of the case's domains."""
        slots = pipeline.cases.slots_of(case.id)
        found: dict[str | None, list[bytes | None]] = defaultdict(list)
        if len(slots) >= case.channels:  # or else some of its names are known only by their domains
            for slot in slots:
                domain = channel_of(pipeline.tables, slot, pipeline.aliases)[1]
                found[domain].append(narrowest_zone.cover_of(self._covers, slot, pipeline))
        targets = []
        for domain in case.domains:
            top = names.from_text(domain)
            zones = _zones_down_to(
                narrowest_zone.common_zone([cover or top for cover in found[domain]] or [top]), top
            )
            refusal = never_block.objection(zones[-1]) or self._objection(zones, set(case.clients), pipeline)
            targets.append(Target(domain, names.to_text(zones[-1]), refusal))
        return targets

    def _objection(self, zones: list[bytes], flagged: set[str], pipeline: Pipeline) -> str:
        """Doubt about a zone is settled by the one above, whose users include its own."""
        doubt = ""
        for zone in zones:
            users = zone_users.users_of(self._usage, zone, pipeline, self.presumed)
            others = sorted(set(users.clients) - flagged)
            if not (others or users.forwarders or users.crowded or users.evicted or doubt):
                return ""
            if zone == zones[-1] and (others or users.crowded):
                listed = ", ".join(others) + " and others" * users.crowded if others else "several"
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
    labels, zones = names.to_labels(cover), [domain]
    for label in reversed(labels[: len(labels) - len(names.to_labels(domain))][-zone_users.DEPTH :]):
        narrower = names.from_labels([label]) + zones[-1]
        if not never_block.is_writable(narrower):
            break
        zones.append(narrower)
    return zones
