"""After a swap, rescoring the archive in a process of its own, and opening the cases that it finds."""

import logging
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Connection

from exfilwatch.appliance.archive.rescoring import missed_tunnels
from exfilwatch.appliance.service.jobs.subprocess_call import SubprocessCall
from exfilwatch.appliance.service.status.health import Health
from exfilwatch.appliance.store import cases, keyvalue
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.pipeline import Pipeline

_KEY = "rescored with"  # the checksum of a model, so that a restart neither repeats the work nor skips it

log = logging.getLogger(__name__)


class RescoringJob:
    """`store_cases` writes all that the store lacks of the pipeline's cases, or raises StoreError."""

    def __init__(
        self,
        database: Database,
        root: Path,
        pipeline: Pipeline,
        health: Health,
        store_cases: Callable[[], None],
    ) -> None:
        self._database = database
        self._root = root
        self._pipeline = pipeline
        self._health = health
        self._store_cases = store_cases
        self._done = ""  # checksums of models
        self._begun = ""
        self._call: SubprocessCall[list[list[Evidence]]] | None = None

    def work(self) -> None:
        """After a StoreError, the next call does the same again."""
        current = self._pipeline.model.checksum
        if not self._done:
            with self._database.reading() as connection:
                self._done = keyvalue.get(connection, _KEY) or ""
        if not self._done:  # the first model has scored all of the archive
            self._note_done(current)
        if self._begun != current:
            self.stop()
        if self._call and self._call.is_done:
            self._finish(self._call)
        elif not self._call and self._done != current and self._pipeline.counts()["scored"]:
            self._start()

    def stop(self) -> None:
        if self._call:
            self._call.cancel()
            self._call = None

    def _start(self) -> None:
        pipeline = self._pipeline
        self._begun = pipeline.model.checksum
        self._call = SubprocessCall(
            missed_tunnels,
            self._root,
            pipeline.model,
            pipeline.policy,
            pipeline.quiet,
            pipeline.seed,
            pipeline.trusted_time,
        )

    def _finish(self, call: SubprocessCall[list[list[Evidence]]]) -> None:
        if call.result is None:
            self._health.warn("rescoring", f"the new model has not rescored the archive: {call.failure}")
        else:
            with self._database.reading() as connection:
                unknown = [[one for one in group if _is_unknown(connection, one)] for group in call.result]
            for channels in filter(None, unknown):
                self._pipeline.cases.add_rescored(channels, self._pipeline.trusted_time)
            self._store_cases()  # first, since work that is noted as done is not repeated after a crash
            log.info(
                "the new model has rescored the archive; tunnels that no case had: %d",
                sum(map(bool, unknown)),
            )
        self._note_done(self._begun)
        self._call = None

    def _note_done(self, checksum: str) -> None:
        with self._database.writing() as connection:
            keyvalue.put(connection, _KEY, checksum)
        self._done = checksum


def _is_unknown(connection: Connection, channel: Evidence) -> bool:
    """The store also has the cases that the pipeline has let go of."""
    of_its_time = cases.Filter(
        domain=channel.domain or "", client=channel.client, since=channel.first, until=channel.last
    )
    return not cases.count(connection, of_its_time)
