"""The hub's checkpoints, kept in JetStream so that a standby on another machine can take over."""

from contextlib import suppress
from pathlib import Path

from exfilwatch.appliance.atomic_file import replacing
from exfilwatch.appliance.fleet.transport import object_store
from exfilwatch.appliance.fleet.transport.link import Link
from exfilwatch.appliance.service import checkpoint
from exfilwatch.sensor.errors import InputError


class JetStreamCheckpoints:
    """A `CheckpointStore`."""

    periods = 1.0

    def __init__(self, link: Link, folder: Path, term: int) -> None:
        self.is_resumed = False  # from the fleet's checkpoint, and not from one that the folder had
        self._link = link
        self._folder = folder
        self._term = term

    def fetch(self) -> bytes | None:
        """The folder's copy only serves should NATS lose its storage, so a full disk stops no takeover."""
        data = object_store.get(self._link, object_store.HUB)
        if data:
            self.is_resumed = True
            with suppress(InputError), replacing(self._folder / checkpoint.FILE_NAME) as file:
                file.write(data)
        return data

    def write(self, snapshot: checkpoint.Snapshot) -> None:
        object_store.put_checkpoint(self._link, object_store.HUB, snapshot, (self._term,))
