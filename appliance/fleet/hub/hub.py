"""The service, with the workers' reports in place of sources and JetStream as its checkpoint's home."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection

from exfilwatch.appliance.fleet.hub.collector import Collector
from exfilwatch.appliance.fleet.hub.lease import CHECKPOINT, Lease
from exfilwatch.appliance.fleet.hub.merge import Place
from exfilwatch.appliance.fleet.hub.stage_two import Pooling
from exfilwatch.appliance.fleet.transport import heartbeats, object_store, streams
from exfilwatch.appliance.fleet.transport.link import LinkError, OutageLog
from exfilwatch.appliance.service import checkpoint
from exfilwatch.appliance.service.health import Watched
from exfilwatch.appliance.service.service import Service
from exfilwatch.appliance.service.sources import Bookmark, Source
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import status
from exfilwatch.appliance.store.database import StoreError
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.errors import InputError

_BOOKMARK = "fleet"
_DEPOSED = "another hub has taken over; start this one again, and it stands by"


@contextmanager
def leading(folder: Path, settings: Settings) -> Iterator[Service]:
    """Stands by for as long as another hub leads."""
    lease = Lease(settings)
    with closing(lease.link), lease.pulse.beating():
        lease.take(folder)
        with Hub(folder, settings, lease) as hub:
            yield hub
    if lease.is_lost:
        raise InputError(_DEPOSED)


class Hub(Service):
    def __init__(self, folder: Path, settings: Settings, lease: Lease) -> None:
        self._lease, self._link = lease, lease.link
        super().__init__(folder, settings)

    def _open_outlets(self, stack: ExitStack) -> None:
        self.database.guard = self._refuse_if_deposed
        super()._open_outlets(stack)

    def _open_sources(self, stack: ExitStack, given: Sequence[Source]) -> None:
        bookmark, self.feeds = self._traffic.bookmarks.get(_BOOKMARK), []
        self._saved_places = [Place()] * self._settings.fleet.partitions
        if bookmark and self._lease.is_resumed:
            self._saved_places = [Place(*fields) for fields in bookmark.position["places"]]
        if not self._lease.is_resumed:  # what the folder had is lost in a takeover until JetStream has it
            self._due["checkpoint"] = time.monotonic()
        self._pooling = Pooling(self._traffic, bookmark.position["votes"] if bookmark else {})
        self._collector = Collector(self._link, self._saved_places, self._arrived)
        stack.callback(self._collector.stop)
        self._note_model()
        stopping = threading.Event()
        threading.Thread(target=self._hand_out_models, args=(stopping,), name="models", daemon=True).start()
        stack.callback(stopping.set)

    def _score_turn(self) -> bool:
        """A stop needn't wait for reports, which stay in their streams."""
        self._note_model()
        if not self._collector.is_alive:
            raise InputError("reading the workers' reports has failed; they stay in their streams")
        if self._is_stopping or not (merged := self._collector.take()):
            return False
        for scored in self._pooling.process(merged):
            self._follow(scored)
        if self._collector.unsaved_bytes >= self._settings.fleet.most_unsaved_bytes:
            self._due["checkpoint"] = time.monotonic()
        return True

    def _watched(self) -> Sequence[Watched]:
        return self._lease.overview.feeds()

    def _fleet(self) -> status.Fleet:
        found = self._lease.overview.fleet(
            self._lease.beat.name, self._collector.lags(), self._collector.failure
        )
        self._health.set_problem("fleet", found.gap)
        return found

    def _snapshot(self) -> checkpoint.Snapshot:
        votes = dict.fromkeys(self._pooling.sites)  # only its keys are read
        self._traffic.bookmarks = {
            _BOOKMARK: Bookmark({"places": self._collector.places(), "votes": votes}, 0)
        }
        return self._traffic.snapshot()

    def _write(self, snapshot: checkpoint.Snapshot) -> None:
        """The streams keep what the checkpoint before needs, since a takeover may have begun from that."""
        object_store.put_checkpoint(self._link, CHECKPOINT, snapshot)
        before = self._saved_places
        self._saved_places = snapshot.about["about"]["bookmarks"][_BOOKMARK].position["places"]
        for number, place in enumerate(before):
            streams.trim(self._link, streams.reports(number), place.report)

    def _refuse_if_deposed(self, connection: Connection) -> None:
        if not self._lease.is_held(connection):
            self._lease.is_lost = True
            self.stop()
            raise StoreError(_DEPOSED)

    def _note_model(self) -> None:
        self._current: tuple[Model, int] = (
            self._pipeline.model,
            self._loop_runner.store.current_version().number,
        )

    def _hand_out_models(self, stopping: threading.Event) -> None:
        """The beat names a model only once workers can fetch it."""
        trouble, lease = OutageLog("workers keep the model that they have"), self._lease
        while True:
            model, version = self._current
            try:
                if lease.beat.model != model.checksum:
                    object_store.put(self._link, "model", model.to_bytes())
                lease.beat = lease.beat.model_copy(update={"model": model.checksum, "version": version})
                trouble.note(None)
            except LinkError as error:
                trouble.note(error)
            if stopping.wait(heartbeats.EVERY / 4):
                return
