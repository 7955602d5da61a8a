"""Keeping the resolver's zone, and the pipeline's blocked cases, in step with the blocks in the store."""

import logging
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from exfilwatch.appliance.blocking import actions, reloading, rpz
from exfilwatch.appliance.blocking.settings import BlockSettings
from exfilwatch.appliance.store import audit, blocks, events
from exfilwatch.appliance.store.blocks import Block, Zone
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.cases.case import CaseEvent
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.errors import InputError

RETRY_SECONDS = 10.0

_log = logging.getLogger(__name__)


class Publisher:
    """The zone is written and reloaded on another thread, so a stuck resolver never holds up scoring."""

    def __init__(
        self,
        database: Database,
        settings: BlockSettings,
        state_folder: Path,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._database = database
        self._command = settings.reload
        self._clock = clock
        self._path = (settings.zone_file or state_folder / rpz.ORIGIN).absolute()
        self._zone = Zone(str(self._path), bool(self._command), [], "")
        self._worker = ThreadPoolExecutor(1, "zone")
        self._attempt: Future[Zone] | None = None
        self._tried: list[str] | None = None
        self._tried_at = 0.0
        self._serial = 0
        with database.reading() as connection:
            before = blocks.zone(connection)
            if before and before.path == self._zone.path and before.reloads == self._zone.reloads:
                self._zone = before  # the resolver keeps its blocks while the service is down
            # Blocks, as a case's id and a time, after which the case is known to have gone on.
            self._noticed = {
                (block.case_id, block.traffic_time)
                for block in blocks.listed(connection)
                if events.has_since(connection, block.case_id, CaseEvent.WENT_ON_AFTER_BLOCK, block.ts)
            }

    @property
    def problem(self) -> str:
        """Why the resolver may not have the blocks in the store, or nothing."""
        return f"the resolver's blocks are out of date: {self._zone.error}" if self._zone.error else ""

    def tick(self, pipeline: Pipeline) -> None:
        """Call it before the first query is scored, and then several times a second."""
        if self._attempt and self._attempt.done():
            self._conclude(self._attempt.result())
            self._attempt = None
        stored = self._unexpired()
        wanted = sorted(block.name for block in stored)
        if not self._attempt and self._needs_attempt(wanted):
            self._tried = wanted
            self._attempt = self._worker.submit(self._publish, wanted)
        is_in_step = not self._attempt and not self._zone.error
        if is_in_step and not all(block.published for block in stored):
            stored = self._mark_published(pipeline.now)
        pipeline.cases.mark_blocked(self._blocked_since(stored))

    def _needs_attempt(self, wanted: list[str]) -> bool:
        is_amiss = bool(self._zone.error) or not os.path.exists(self._path)  # noqa: PTH110 (never raises)
        may_retry = abs(self._clock() - self._tried_at) >= RETRY_SECONDS
        return wanted != self._tried or (is_amiss and may_retry)

    def _unexpired(self) -> list[Block]:
        """Lifts the others."""
        stored = actions.listed(self._database)
        now = self._clock()
        if all(block.expires > now for block in stored):
            return stored
        with self._database.writing() as connection:
            for block in blocks.listed(connection):  # again, as one may just have been renewed
                if block.expires <= now:
                    actions.lift(connection, block, audit.SERVICE, CaseEvent.BLOCK_EXPIRED)
            return blocks.listed(connection)

    def _publish(self, names: list[str]) -> Zone:
        try:
            self._serial = rpz.write(self._path, names, self._serial)
            if self._command:
                reloading.load(self._command, self._serial, len(names))
        except (InputError, OSError, ValueError) as error:
            return self._zone._replace(error=str(error), tried=names)
        return self._zone._replace(names=names, error="", tried=names)

    def _conclude(self, outcome: Zone) -> None:
        if self._zone.error and outcome.error not in ("", self._zone.error):
            _log.warning("the zone now fails for another reason: %s", outcome.error)
        self._zone = outcome
        self._tried_at = self._clock()
        with self._database.writing() as connection:
            blocks.save_zone(connection, outcome)

    def _mark_published(self, now: float) -> list[Block]:
        """`now` is the traffic's time. Returns all blocks."""
        traffic_time = now if math.isfinite(now) else 0.0
        with self._database.writing() as connection:
            for block in blocks.listed(connection):
                if not block.published and block.name in self._zone.names:
                    blocks.put(connection, block._replace(published=True, traffic_time=traffic_time))
                    actions.announce(connection, block, self._zone)
            return blocks.listed(connection)

    def _blocked_since(self, stored: list[Block]) -> dict[str, float]:
        """For each case that has yet to go on after its latest block, the traffic's time at that block."""
        latest: dict[str, float] = {}
        for block in stored:
            if block.published:
                latest[block.case_id] = max(block.traffic_time, latest.get(block.case_id, -math.inf))
        return {case_id: ts for case_id, ts in latest.items() if (case_id, ts) not in self._noticed}
