"""Takes a checkpoint when that is safe, and writes it while scoring goes on."""

from functools import partial

from exfilwatch.appliance.service.checkpoint import Snapshot
from exfilwatch.appliance.service.jobs.background_task import BackgroundTask
from exfilwatch.appliance.service.jobs.case_writer import CaseWriter
from exfilwatch.appliance.service.ports import CheckpointStore, Input
from exfilwatch.appliance.service.sources import Bookmark
from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.appliance.service.status.health import Health
from exfilwatch.sensor.errors import ExfilwatchError


class Checkpointer:
    def __init__(
        self,
        checkpoints: CheckpointStore,
        queries: Input,
        traffic: TrafficState,
        case_writer: CaseWriter,
        health: Health,
    ) -> None:
        self._checkpoints = checkpoints
        self._input = queries
        self._traffic = traffic
        self._case_writer = case_writer
        self._health = health
        self._writing = BackgroundTask("checkpoint")

    def start(self) -> bool:
        """Returns whether a checkpoint was begun.

        A checkpoint never runs ahead of the store, since the queries that it covers aren't scored again.
        """
        if self._writing.is_running or self._case_writer.waiting or self._health.store_fails:
            return False
        bookmarks = self._input.bookmarks()
        self._traffic.bookmarks = bookmarks
        self._writing.start(partial(self._write, self._traffic.snapshot(), bookmarks))
        return True

    def wait(self) -> None:
        self._writing.wait()

    def _write(self, snapshot: Snapshot, bookmarks: dict[str, Bookmark]) -> None:
        problem = ""
        if self._traffic.archive:  # what the checkpoint covers is not read again
            self._traffic.archive.flush()
        try:
            self._checkpoints.write(snapshot)
            self._input.release(bookmarks)
        except ExfilwatchError as error:
            problem = f"{error}; detection goes on, and the last checkpoint stays"
        self._health.set_problem("checkpoint", problem)
