"""The service's use of the archive: filling it, its health, and history after a crash."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from exfilwatch.appliance.archive import files, recovery
from exfilwatch.appliance.archive.keeping.case_queries import Cases
from exfilwatch.appliance.archive.keeping.keeper import Keeper
from exfilwatch.appliance.archive.mark import Mark
from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.appliance.service.state import TrafficState, by_hour
from exfilwatch.appliance.service.status.health import Health
from exfilwatch.appliance.store import cases
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.pipeline import Scored

log = logging.getLogger(__name__)


class Archiving:
    def __init__(
        self,
        folder: Path,
        settings: ArchiveSettings,
        database: Database,
        traffic: TrafficState,
        health: Health,
    ) -> None:
        self.keeper = Keeper(folder, settings, traffic.archive_mark, partial(keeping_queries, database))
        self._traffic = traffic
        self._health = health
        self._said: dict[str, str] = {}
        traffic.archive = self.keeper.writer
        if not traffic.archive:  # so that turning it on again doesn't bring back older history
            traffic.archive_mark = Mark(max(traffic.archive_mark.serial, files.next_serial(self.keeper.root)))

    def recover(self) -> Iterator[Scored]:
        """Score again what live sources gave after the checkpoint. It is not archived again."""
        if not self.keeper.writer:
            return
        count = 0
        for batch in recovery.live_queries(self.keeper.root, self.keeper.writer.unsaved):
            count += len(batch)
            for part in by_hour(batch):
                yield self._traffic.note(self._traffic.pipeline.process(part))
        if count:
            yield self._traffic.note(self._traffic.pipeline.flush())
            log.info("queries since the last checkpoint, scored again from the archive: %d", count)

    def report(self) -> None:
        """A warning is renewed only when it changes, so that it ends a day after the last loss."""
        self._health.set_problem("archive", self.keeper.problem)
        for topic, text in self.keeper.warnings.items():
            if self._said.get(topic) != text:
                self._said[topic] = text
                self._health.warn(topic, text)


def keeping_queries(database: Database) -> Cases:
    """Every stored case that has queries and is not labelled benign."""
    with database.reading() as connection:
        found = cases.find(connection, cases.Filter())
    return {case.id: Search.of_case(case) for case, verdict in found if case.names and verdict != "benign"}
