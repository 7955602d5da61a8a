"""A partition that a worker holds, with its streams and its checkpoint."""

import logging
import time
from functools import partial

from exfilwatch.appliance.fleet.transport import object_store, streams
from exfilwatch.appliance.fleet.transport.link import Link, store
from exfilwatch.appliance.fleet.worker.partition import Partition
from exfilwatch.appliance.service import checkpoint
from exfilwatch.detector.model.file import Model

log = logging.getLogger(__name__)


class HeldPartition:
    """A partition, and how far it has been read, reported and saved."""

    def __init__(self, link: Link, number: int, model: Model) -> None:
        self._link = link
        self._number = number
        self._name = f"partition{number}"
        self.partition = Partition(model, link.settings)
        try:
            if data := object_store.get(link, self._name):
                self.partition = Partition.restore(data, model, link.settings)
        except checkpoint.DAMAGE as error:
            log.warning("partition %d: its checkpoint can't be used (%s); it starts afresh", number, error)
        self.reader = streams.Reader(streams.queries(number), self.partition.position, self.partition.epoch)
        self.unsent: list[bytes] = []  # pieces of the last report
        self.saved_progress = self.partition.progress
        self.saved_at = time.monotonic()
        self.unsaved_bytes = 0

    @property
    def can_be_saved(self) -> bool:
        """Never with a report unsent, since what a checkpoint covers isn't scored again."""
        return self.partition.progress > self.saved_progress and not self.unsent

    def send(self) -> None:
        subject = streams.reports_subject(self._number, self._link.settings.partitions)
        while self.unsent:
            self._link.call(partial(store, subject=subject, data=self.unsent[0]))
            del self.unsent[0]

    def save(self, snapshot: checkpoint.Snapshot, progress: tuple[int, int]) -> None:
        """The stream keeps what the checkpoint before needs, since a takeover may have begun from that."""
        object_store.put_checkpoint(self._link, self._name, snapshot, progress)
        epoch, position = self.saved_progress
        self.saved_progress = progress
        streams.trim(self._link, self.reader.stream, epoch, position)
