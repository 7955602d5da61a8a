"""The service, given the workers' reports as its input and JetStream as its checkpoint store."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from exfilwatch.appliance.fleet.hub.checkpoints import JetStreamCheckpoints
from exfilwatch.appliance.fleet.hub.lease import DEPOSED, Lease
from exfilwatch.appliance.fleet.hub.report_input import ReportInput
from exfilwatch.appliance.fleet.hub.site_searches import answering
from exfilwatch.appliance.fleet.transport import object_store, streams
from exfilwatch.appliance.fleet.transport.link import Link, OutageLog
from exfilwatch.appliance.service.service import Service
from exfilwatch.appliance.settings import Settings
from exfilwatch.sensor.errors import ExfilwatchError, OutageError

_MODEL_SECONDS = 0.25  # between looks for a new model


@contextmanager
def leading(folder: Path, settings: Settings) -> Iterator[Service]:
    """Stands by for as long as another hub leads."""
    lease = Lease(settings)
    with closing(lease.link), lease.sender.sending():
        lease.take(folder)
        checkpoints = JetStreamCheckpoints(lease.link, folder, lease.heartbeat.term)
        reports = ReportInput(lease, checkpoints)
        with (
            Service(folder, settings, reports, checkpoints, guard=lease.refuse_if_lost) as service,
            answering(folder, Link(settings.fleet), service.database, lease.overview.sensors, reports.sites),
            _keeping_up(service, lease),
        ):
            lease.on_loss = service.stop
            yield service
    if lease.is_lost:
        raise OutageError(DEPOSED)


@contextmanager
def _keeping_up(service: Service, lease: Lease) -> Iterator[None]:
    stopping = threading.Event()
    arguments = service, lease, stopping
    threading.Thread(target=_keep_up, args=arguments, name="upkeep", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _keep_up(service: Service, lease: Lease, stopping: threading.Event) -> None:
    """Hand out each new model. Once a lease, put back any stream or model that NATS has lost."""
    outage = OutageLog("workers keep the model that they have")
    handed_out = ""  # a checksum
    looked = time.monotonic()
    while not stopping.is_set():
        model, version = service.current_model()
        try:
            if time.monotonic() - looked >= lease.link.settings.lease_seconds:
                streams.create(lease.link)
                if not object_store.rank_of(lease.link, object_store.MODEL):
                    handed_out = ""
                looked = time.monotonic()
            if handed_out != model.checksum:
                object_store.put(lease.link, object_store.MODEL, model.to_bytes(), (lease.heartbeat.term,))
                handed_out = model.checksum
            # The heartbeat names a model only once workers can fetch it.
            lease.heartbeat = lease.heartbeat.model_copy(update={"model": model.checksum, "version": version})
            outage.note(None)
        except ExfilwatchError as error:
            outage.note(error)
        stopping.wait(_MODEL_SECONDS)
