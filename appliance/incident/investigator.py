"""Keeping each case's findings up to date from the archive, beside the scoring."""

import math
import time
from collections.abc import Callable
from pathlib import Path

from exfilwatch.appliance.archive.searching import hunt
from exfilwatch.appliance.archive.searching.answers import Totals
from exfilwatch.appliance.incident import listed_zones
from exfilwatch.appliance.incident.examination import Examination
from exfilwatch.appliance.incident.findings import Findings
from exfilwatch.appliance.incident.histories import Histories
from exfilwatch.appliance.incident.sightings import MOST_SIGHTINGS
from exfilwatch.appliance.store import cases, context, findings, indicators
from exfilwatch.appliance.store.database import Database

_TURN_SECONDS = 2.0  # after which a turn begins no further case
_LAG_SECONDS = 10.0  # that the archive may take to have a query
_OVERLAP_SECONDS = 60.0  # of traffic that each look at the archive shares with the last, for late queries
_GROWTH = 1.25  # of its bytes, before a case that is still growing is examined again

Size = tuple[float, int]  # a case's last time and its bytes


class Investigator:
    """It uses only the store and the archive, so any one thread may take its turns."""

    def __init__(self, database: Database, state: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._database = database
        self._state = state.resolve()
        self._clock = clock
        self._histories = Histories(database, self._state, clock)
        self._findings: dict[str, Findings] = {}  # of the watched cases
        self._seen: dict[str, Size] = {}  # at the last turn
        self._examined: dict[str, Size] = {}
        self._due: dict[str, float] = {}  # the cases to examine, each with the time since when
        self._noted: dict[tuple[str, str], float] = {}  # by zone and host, the last query that was acted on
        self._since: float | None = None  # the traffic's time from which the archive is looked at next
        self._scored = -1  # queries, at the last turn
        self._arrived = 0.0  # when that number last changed
        self._looked = 0.0  # when the last whole turn began

    def take_turn(self, now: float, scored: int) -> None:
        """`now` is the traffic's time, and `scored` counts its queries. Raises OutageError."""
        if scored != self._scored:
            self._scored = scored
            self._arrived = self._clock()
        self._note_growth()
        with self._database.reading() as connection:
            listed = {one.zone: one for one in indicators.listed(connection)}
            unchecked = indicators.unchecked(connection)
        began = self._clock()
        recent = self._look(now, list(listed)) if self._looked <= self._arrived + _LAG_SECONDS else {}
        news = {
            zone: [host for host in hosts if host.last > self._noted.get((zone, host.name), -math.inf)]
            for zone, hosts in recent.items()
        }
        self._note_sightings(news)
        self._examine_due()
        self._histories.update()
        hits = {zone for zone, hosts in news.items() if hosts and zone in listed}
        if unchecked:
            hits |= set(hunt.sightings(self._state, unchecked).found)
        for zone in sorted(hits):
            listed_zones.update_case(self._database, self._state, listed[zone])
        if unchecked:
            with self._database.writing() as connection:
                indicators.mark_checked(connection, unchecked)
        self._looked = began
        if recent:
            self._noted = {(zone, host.name): host.last for zone, hosts in recent.items() for host in hosts}

    def _note_growth(self) -> None:
        with self._database.reading() as connection:
            sizes = findings.watched(connection)
            for case_id in sizes.keys() - self._findings.keys():
                found = self._findings[case_id] = findings.get(connection, case_id) or Findings()
                if found.last == sizes[case_id][0]:
                    self._examined[case_id] = sizes[case_id]
        for case_id in self._findings.keys() - sizes.keys():
            for known in (self._findings, self._examined, self._due):
                known.pop(case_id, None)
        for case_id, size in sizes.items():
            examined = self._examined.get(case_id)
            has_paused = size == self._seen.get(case_id)
            if not examined or (size != examined and (has_paused or size[1] >= examined[1] * _GROWTH)):
                self._due.setdefault(case_id, self._clock())
        self._seen = sizes

    def _look(self, now: float, listed: list[str]) -> dict[str, list[Totals]]:
        """The hosts that asked under each watched zone lately."""
        zones = [zone for found in self._findings.values() for zone in found.zones] + listed
        if not zones:
            return {}
        answer = hunt.sightings(self._state, zones, self._since)
        if answer.coverage.newest is not None and not answer.coverage.silent_sites and math.isfinite(now):
            self._since = max(min(answer.coverage.newest, now) - _OVERLAP_SECONDS, 0)
        return answer.found

    def _note_sightings(self, news: dict[str, list[Totals]]) -> None:
        for case_id, found in self._findings.items():
            hosts = [host for zone in found.zones for host in news.get(zone, [])]
            if not hosts or len(found.sightings) >= MOST_SIGHTINGS:
                continue
            with self._database.reading() as connection:
                stored = cases.get(connection, case_id)
            own = set(stored.case.clients) - set(found.fellows) if stored else set()
            known = {one.host: one.last for one in found.sightings}
            if any(host.name not in own and host.last > known.get(host.name, -math.inf) for host in hosts):
                self._due.setdefault(case_id, self._clock())

    def _examine_due(self) -> None:
        """New cases first, and then those that have waited longest."""
        deadline = self._clock() + _TURN_SECONDS
        for case_id in sorted(self._due, key=lambda case_id: (case_id in self._examined, self._due[case_id])):
            has_waited = self._clock() - self._due[case_id] > _LAG_SECONDS
            examination = Examination(self._database, self._state, case_id)
            if examination.run(has_waited):
                del self._due[case_id]
                self._examined[case_id] = self._seen[case_id]
                self._histories.note(examination.domains[: context.DOMAINS_OF_CASE])
            self._findings[case_id] = examination.findings
            if self._clock() > deadline:
                return
