"""A worker: it holds its share of the partitions, scores them, and follows the hub's model."""

import logging
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor

from exfilwatch.appliance.fleet.transport import heartbeats, object_store
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, OutageLog
from exfilwatch.appliance.fleet.worker.held_partition import HeldPartition
from exfilwatch.appliance.service import checkpoint
from exfilwatch.appliance.settings import Settings
from exfilwatch.detector.model.file import Model

_TURN = 0.2  # seconds between pulls, when there is little to read
_RETRY = 1.0  # seconds after a failure
_BUSY = 1 << 20  # bytes of one pull, from which there is no pause

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.name = heartbeats.own_name()
        self._settings = settings
        self._link = Link(settings.fleet)
        self._workers = heartbeats.Roster(self._link, heartbeats.WORKERS, heartbeats.WorkerHeartbeat)
        self._hubs = heartbeats.Roster(self._link, heartbeats.HUBS, heartbeats.HubHeartbeat)
        self._sender = heartbeats.HeartbeatSender(self._link, heartbeats.WORKERS, self._heartbeat)
        self._held: dict[int, HeldPartition] = {}
        self._model: Model | None = None
        self._version = 0
        self._scored = 0  # queries
        self._known_workers: list[str] = []
        self._own_share: set[int] = set()  # of the partitions, among those workers
        self._saver = ThreadPoolExecutor(1, "checkpoint")
        self._saving: Future[None] | None = None
        self._saving_outage = OutageLog("the last checkpoint stays")
        self._is_stopping = False

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopping = True

    def run(self) -> None:
        outage = OutageLog("queries wait in their streams")
        with self._sender.sending():
            while not self._is_stopping:
                try:
                    pause = self._turn()
                    outage.note(self._sender.failure)
                except LinkError as error:
                    pause = _RETRY
                    outage.note(error)
                time.sleep(pause)
            for number in list(self._held):
                self._give_up(number)
        self._link.close()
        log.info("stopped")

    def _turn(self) -> float:
        """Returns how long to pause."""
        self._follow_model()
        if not self._model:
            return _TURN
        if self._sender.has_listened:
            self._share(self._model)
        self._save_one()
        read = 0
        failures = []
        for held in self._held.values():
            try:
                read = max(read, self._score(held, self._model))
            except LinkError as error:  # the other partitions may have a leader still
                failures.append(error)
                if self._sender.failure or self._is_stopping:
                    break
        if failures and not read:
            raise failures[0]
        return 0 if read >= _BUSY else _TURN

    def _follow_model(self) -> None:
        hub = max(self._hubs.present(), key=lambda heartbeat: heartbeat.term, default=None)
        if not hub or not hub.model:
            return
        heartbeats.check_partitions(hub, self._settings.fleet.partitions)
        if not self._model or self._model.checksum != hub.model:
            data = object_store.get(self._link, object_store.MODEL)
            if data:
                self._model = Model.from_bytes(data, "the hub's model")
        if self._model and self._model.checksum == hub.model and self._version != hub.version:
            self._version = hub.version
            log.info("scoring with model version %d", hub.version)

    def _share(self, model: Model) -> None:
        """Another's partition is taken only when that worker has given it up, or has gone unheard."""
        others = [heartbeat for heartbeat in self._workers.present() if heartbeat.name != self.name]
        names = sorted([self.name, *(heartbeat.name for heartbeat in others)])
        if names != self._known_workers:
            owners = heartbeats.share_out(names, self._settings.fleet.partitions)
            self._known_workers = names
            self._own_share = {number for number, owner in owners.items() if owner == self.name}
        for number in self._held.keys() - self._own_share:
            self._give_up(number)
        taken = {number for heartbeat in others for number in heartbeat.partitions}
        for number in sorted(self._own_share - self._held.keys() - taken):
            self._held[number] = HeldPartition(self._link, number, model)
            log.info("took partition %d", number)

    def _give_up(self, number: int) -> None:
        """The checkpoint only saves the next holder some work."""
        held = self._held[number]
        self._end_saving()
        if held.can_be_saved and not self._sender.failure:
            self._start_saving(held)
            self._end_saving()
        del self._held[number]
        log.info("gave up partition %d", number)

    def _score(self, held: HeldPartition, model: Model) -> int:
        """Returns the bytes read."""
        held.send()
        messages = self._link.call(held.reader.pull)
        if not messages:
            return 0
        report = held.partition.score(messages, model)
        size = sum(len(message.data) for message in messages)
        held.unsent = report.to_pieces()
        held.unsaved_bytes = held.unsaved_bytes + size
        self._scored += int(report.messages["counts"][:, 0].sum())
        held.send()
        return size

    def _save_one(self) -> None:
        """Start the checkpoint that has been due for longest, unless one is being written."""
        if self._saving and not self._saving.done():
            return
        self._end_saving()
        most = self._settings.fleet.most_unsaved_bytes
        now = time.monotonic()
        for held in sorted(self._held.values(), key=lambda held: held.saved_at):
            is_due = now - held.saved_at >= self._settings.checkpoint_seconds or held.unsaved_bytes >= most
            if is_due and held.can_be_saved:
                return self._start_saving(held)

    def _start_saving(self, held: HeldPartition) -> None:
        def save(snapshot: checkpoint.Snapshot, progress: tuple[int, int]) -> None:
            try:
                held.save(snapshot, progress)
            except LinkError as error:
                held.saved_at = -math.inf
                self._saving_outage.note(error)
                time.sleep(_RETRY)
            else:
                self._saving_outage.note(None)

        held.saved_at = time.monotonic()
        held.unsaved_bytes = 0
        self._saving = self._saver.submit(save, held.partition.snapshot(), held.partition.progress)

    def _end_saving(self) -> None:
        if self._saving:
            self._saving.result()

    def _heartbeat(self) -> heartbeats.WorkerHeartbeat:
        held = sorted(self._held.copy())
        return heartbeats.WorkerHeartbeat(
            name=self.name, partitions=held, version=self._version, scored=self._scored
        )
