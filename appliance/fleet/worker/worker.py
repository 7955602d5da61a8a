"""A worker: it holds its share of the partitions, scores them, and follows the hub's model."""

import logging
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from exfilwatch.appliance.fleet.transport import heartbeats, object_store, streams
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, OutageLog, store
from exfilwatch.appliance.fleet.worker.partition import Partition
from exfilwatch.appliance.service import checkpoint
from exfilwatch.appliance.settings import Settings
from exfilwatch.detector.model.file import Model

_TURN, _RETRY = 0.2, 1.0  # seconds
_BUSY = 1 << 20  # bytes of one pull, from which there is no pause

log = logging.getLogger(__name__)


class _Held:
    """A partition, and how far it has been read, reported and saved."""

    def __init__(self, link: Link, number: int, model: Model) -> None:
        self._link, self._number, self._name = link, number, f"partition{number}"
        self.partition = Partition(model, link.settings)
        try:
            if data := object_store.get(link, self._name):
                self.partition = Partition.restore(data, model, link.settings)
        except checkpoint.DAMAGE as error:
            log.warning("partition %d: its checkpoint can't be used (%s); it starts afresh", number, error)
        self.reader = streams.Reader(streams.queries(number), self.partition.position)
        self.unsent: list[bytes] = []
        self.saved_position, self.saved_at, self.unsaved_bytes = self.partition.position, time.monotonic(), 0

    def send(self) -> None:
        subject = streams.reports_subject(self._number, self._link.settings.partitions)
        while self.unsent:
            self._link.call(partial(store, subject=subject, data=self.unsent[0]))
            del self.unsent[0]

    def save(self, snapshot: checkpoint.Snapshot, position: int) -> None:
        """The stream keeps what the checkpoint before needs, since a takeover may have begun from that."""
        object_store.put_checkpoint(self._link, self._name, snapshot)
        before, self.saved_position = self.saved_position, position
        streams.trim(self._link, self.reader.stream, before)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.name, self._settings, self._link = heartbeats.own_name(), settings, Link(settings.fleet)
        self._workers = heartbeats.Roll(self._link, heartbeats.WORKERS, heartbeats.WorkerBeat)
        self._hubs = heartbeats.Roll(self._link, heartbeats.HUBS, heartbeats.HubBeat)
        self._pulse = heartbeats.Pulse(self._link, heartbeats.WORKERS, self._beat)
        self._held: dict[int, _Held] = {}
        self._model: Model | None = None
        self._version = self._scored = 0
        self._shares: tuple[list[str], set[int]] = [], set()  # the workers, and this one's among them
        self._saver = ThreadPoolExecutor(1, "checkpoint")
        self._saving: Future[None] | None = None
        self._saving_trouble = OutageLog("the last checkpoint stays")
        self._is_stopping = False

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopping = True

    def run(self) -> None:
        trouble = OutageLog("queries wait in their streams")
        with self._pulse.beating():
            while not self._is_stopping:
                try:
                    pause = self._turn()
                    trouble.note(self._pulse.failure)
                except LinkError as error:
                    pause = _RETRY
                    trouble.note(error)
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
        if self._pulse.has_listened:
            self._share(self._model)
        self._save_one()
        read, failures = 0, []
        for held in self._held.values():
            try:
                read = max(read, self._score(held, self._model))
            except LinkError as error:  # the other partitions may have a leader still
                failures.append(error)
                if self._pulse.failure or self._is_stopping:
                    break
        if failures and not read:
            raise failures[0]
        return 0 if read >= _BUSY else _TURN

    def _follow_model(self) -> None:
        hub = max(self._hubs.present(), key=lambda beat: beat.term, default=None)
        if not hub or not hub.model:
            return
        heartbeats.check_partitions(hub, self._settings.fleet.partitions)
        if (not self._model or self._model.checksum != hub.model) and (
            data := object_store.get(self._link, "model")
        ):
            self._model = Model.from_bytes(data, "the hub's model")
        if self._model and self._model.checksum == hub.model and self._version != hub.version:
            self._version = hub.version
            log.info("scoring with model version %d", hub.version)

    def _share(self, model: Model) -> None:
        """Another's partition is taken only when that worker has given it up, or has gone unheard."""
        others = [beat for beat in self._workers.present() if beat.name != self.name]
        names = sorted([self.name, *(beat.name for beat in others)])
        if names != self._shares[0]:
            owners = heartbeats.share_out(names, self._settings.fleet.partitions)
            self._shares = names, {number for number, owner in owners.items() if owner == self.name}
        for number in self._held.keys() - self._shares[1]:
            self._give_up(number)
        taken = {number for beat in others for number in beat.partitions}
        for number in sorted(self._shares[1] - self._held.keys() - taken):
            self._held[number] = _Held(self._link, number, model)
            log.info("took partition %d", number)

    def _give_up(self, number: int) -> None:
        """The checkpoint only saves the next holder some work."""
        held = self._held[number]
        self._end_saving()
        if held.partition.position > held.saved_position and not held.unsent and not self._pulse.failure:
            self._start_saving(held)
            self._end_saving()
        del self._held[number]
        log.info("gave up partition %d", number)

    def _score(self, held: _Held, model: Model) -> int:
        """Returns the bytes read."""
        held.send()
        if not (messages := self._link.call(held.reader.pull)):
            return 0
        report, size = held.partition.score(messages, model), sum(len(message.data) for message in messages)
        held.unsent, held.unsaved_bytes = report.to_pieces(), held.unsaved_bytes + size
        self._scored += int(report.messages["counts"][:, 0].sum())
        held.send()
        return size

    def _save_one(self) -> None:
        """Never of a partition with a report unsent: what a checkpoint covers isn't scored again."""
        if self._saving and not self._saving.done():
            return
        self._end_saving()
        most, now = self._settings.fleet.most_unsaved_bytes, time.monotonic()
        for held in sorted(self._held.values(), key=lambda held: held.saved_at):
            is_due = now - held.saved_at >= self._settings.checkpoint_seconds or held.unsaved_bytes >= most
            if is_due and held.partition.position > held.saved_position and not held.unsent:
                return self._start_saving(held)

    def _start_saving(self, held: _Held) -> None:
        def save(snapshot: checkpoint.Snapshot, position: int) -> None:
            try:
                held.save(snapshot, position)
            except LinkError as error:
                held.saved_at = -math.inf
                self._saving_trouble.note(error)
                time.sleep(_RETRY)
            else:
                self._saving_trouble.note(None)

        held.saved_at, held.unsaved_bytes = time.monotonic(), 0
        self._saving = self._saver.submit(save, held.partition.snapshot(), held.partition.position)

    def _end_saving(self) -> None:
        if self._saving:
            self._saving.result()

    def _beat(self) -> heartbeats.WorkerBeat:
        held = sorted(self._held.copy())
        return heartbeats.WorkerBeat(
            name=self.name, partitions=held, version=self._version, scored=self._scored
        )
