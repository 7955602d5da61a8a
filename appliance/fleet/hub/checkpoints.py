"""The hub's checkpoints, kept in JetStream so that a standby on another machine can take over."""

from pathlib import Path

from exfilwatch.appliance.atomic_file import replacing
from exfilwatch.appliance.fleet.transport import object_store
from exfilwatch.appliance.fleet.transport.link import Link
from exfilwatch.appliance.service import checkpoint


class JetStreamCheckpoints:
    """A `CheckpointStore`."""

    periods = 1.0

    def __init__(self, link: Link, folder: Path, term: int) -> None:
        self.is_resumed = False  # from the fleet's checkpoint, and not from one that the folder had
        self._link = link
        self._folder = folder
        self._term = term

    def fetch(self) -> None:
        if data := object_store.get(self._link, object_store.HUB):
            with replacing(self._folder / checkpoint.FILE_NAME) as file:
                file.write(data)
            self.is_resumed = True

    def write(self, snapshot: checkpoint.Snapshot) -> None:
        object_store.put_checkpoint(self._link, object_store.HUB, snapshot, (self._term,))
