"""Keeping the resolver's zone in step with the blocks in the store."""

import logging
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from exfilwatch.appliance.blocking import actions, never_block, rpz
from exfilwatch.appliance.blocking.settings import BlockSettings
from exfilwatch.appliance.store import audit, blocks
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.cases.case import CaseEvent
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.errors import InputError

RELOAD_SECONDS = 15.0  # that the command may take
RETRY_SECONDS = 10.0
_QUOTED = 200  # characters of a failed command's output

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
        self._database, self._command, self._clock = database, settings.reload, clock
        self._path = (settings.zone_file or state_folder / never_block.ORIGIN).absolute()
        self._zone = blocks.Zone(str(self._path), bool(self._command), [], "")
        self._worker = ThreadPoolExecutor(1, "zone")
        self._attempt: Future[blocks.Zone] | None = None
        self._tried: list[str] | None = None
        self._tried_at, self._serial = 0.0, 0

    def tick(self, pipeline: Pipeline) -> None:
        if self._attempt and self._attempt.done():
            self._conclude(self._attempt.result())
            self._attempt = None
        in_force = self._in_force()
        wanted = sorted(one.name for one in in_force)
        if self._attempt:
            return
        may_retry = abs(self._clock() - self._tried_at) >= RETRY_SECONDS
        is_amiss = bool(self._zone.error) or not os.path.exists(self._path)  # noqa: PTH110 (never raises)
        if wanted != self._tried or (is_amiss and may_retry):
            self._tried, self._tried_at = wanted, self._clock()
            self._attempt = self._worker.submit(self._publish, wanted)
        elif not self._zone.error and not all(one.published for one in in_force):
            self._mark_published()
        pipeline.cases.mark_blocked({one.case_id: 0.0 for one in in_force if one.published})

    def _in_force(self) -> list[blocks.Block]:
        found, now = actions.listed(self._database), self._clock()
        if all(one.expires > now for one in found):
            return found
        with self._database.writing() as connection:
            for one in blocks.listed(connection):  # again, as one may just have been renewed
                if one.expires <= now:
                    actions.lift(connection, one, audit.SERVICE, CaseEvent.BLOCK_EXPIRED)
            return blocks.listed(connection)

    def _publish(self, names: list[str]) -> blocks.Zone:
        try:
            self._serial = rpz.write(self._path, names, self._serial)
            if self._command:
                _reload(self._command)
        except (InputError, OSError, ValueError) as error:
            return self._zone._replace(error=str(error), tried=names)
        return self._zone._replace(names=names, error="", tried=names)

    def _conclude(self, outcome: blocks.Zone) -> None:
        if outcome.error and outcome.error != self._zone.error:
            _log.warning("the resolver's blocks are out of date: %s", outcome.error)
        elif self._zone.error and not outcome.error:
            _log.info("the resolver's blocks are up to date again")
        self._zone = outcome
        with self._database.writing() as connection:
            blocks.save_zone(connection, outcome)

    def _mark_published(self) -> None:
        with self._database.writing() as connection:
            for one in blocks.listed(connection):
                if not one.published and one.name in self._zone.names:
                    blocks.put(connection, one._replace(published=True))


def _reload(command: list[str]) -> None:
    """Its output goes to a file, since a child that it leaves behind would hold a pipe open."""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        except OSError as error:
            raise InputError(f"blocking.reload: {command[0]}: {error.strerror}") from None
        try:
            process.wait(RELOAD_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise InputError(f"blocking.reload: {command[0]} took over {RELOAD_SECONDS:g} s") from None
        if process.returncode:
            output.seek(0)
            said = " ".join(output.read(_QUOTED).decode(errors="replace").split())
            raise InputError(f"blocking.reload: {command[0]} exited with {process.returncode}: {said}")
