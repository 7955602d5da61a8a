"""The service, given the workers' reports as its input and JetStream as its checkpoint store."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from exfilwatch.appliance.fleet.hub.checkpoints import JetStreamCheckpoints
from exfilwatch.appliance.fleet.hub.lease import DEPOSED, Lease
from exfilwatch.appliance.fleet.hub.report_input import ReportInput
from exfilwatch.appliance.fleet.hub.site_searches import answering
from exfilwatch.appliance.fleet.transport import object_store
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, OutageLog
from exfilwatch.appliance.service.service import Service
from exfilwatch.appliance.settings import Settings
from exfilwatch.sensor.errors import OutageError

_MODEL_SECONDS = 0.25  # between looks for a new model


@contextmanager
def leading(folder: Path, settings: Settings) -> Iterator[Service]:
    """Stands by for as long as another hub leads."""
    lease = Lease(settings)
    with closing(lease.link), lease.sender.sending():
        lease.take(folder)
        checkpoints = JetStreamCheckpoints(lease.link, folder)
        reports = ReportInput(lease, checkpoints)
        with (
            Service(folder, settings, reports, checkpoints, guard=lease.refuse_if_lost) as service,
            _handing_out_models(service, lease),
            answering(folder, Link(settings.fleet), service.database, lease.overview.sensors, reports.sites),
        ):
            lease.on_loss = service.stop
            yield service
    if lease.is_lost:
        raise OutageError(DEPOSED)


@contextmanager
def _handing_out_models(service: Service, lease: Lease) -> Iterator[None]:
    stopping = threading.Event()
    arguments = service, lease, stopping
    threading.Thread(target=_hand_out_models, args=arguments, name="models", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _hand_out_models(service: Service, lease: Lease, stopping: threading.Event) -> None:
    """The heartbeat names a model only once workers can fetch it."""
    outage = OutageLog("workers keep the model that they have")
    while not stopping.is_set():
        model, version = service.current_model()
        try:
            if lease.heartbeat.model != model.checksum:
                object_store.put(lease.link, "model", model.to_bytes())
            lease.heartbeat = lease.heartbeat.model_copy(update={"model": model.checksum, "version": version})
            outage.note(None)
        except LinkError as error:
            outage.note(error)
        stopping.wait(_MODEL_SECONDS)
