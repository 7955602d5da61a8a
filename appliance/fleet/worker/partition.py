"""Stage one for one partition: sensors' messages in, a report out. It does no I/O."""

import hashlib
import io
import secrets
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.fleet.settings import FleetSettings
from exfilwatch.appliance.fleet.transport import reports, streams, wire
from exfilwatch.appliance.fleet.transport.reports import Report
from exfilwatch.appliance.fleet.transport.streams import Message
from exfilwatch.appliance.fleet.worker.report_filter import ReportFilter
from exfilwatch.appliance.service import checkpoint
from exfilwatch.detector.drift.diagnosis.quality import WILD
from exfilwatch.detector.drift.diagnosis.window import CHANNELS
from exfilwatch.detector.first_stage import FirstStage
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.clock import hold_to_arrival
from exfilwatch.sensor.features.registry import NAME_FEATURES
from exfilwatch.sensor.features.saved_tables import restore_together

_SENDERS_KEPT = 256  # of a site
_LONGEST_SENDER = 64  # characters
_WILD = reports.COUNTS.index(WILD)
_DAMAGED = reports.COUNTS.index(reports.DAMAGED)


class Partition:
    def __init__(self, model: Model, settings: FleetSettings, seed: int | None = None) -> None:
        self.position = 0  # the last message scored
        self.epoch = 0  # of that message's stream
        self._stage = FirstStage(model, secrets.randbits(31) if seed is None else seed)
        self._filter = ReportFilter(2 * CHANNELS // settings.partitions + 1, settings.lean)
        self._serials: dict[str, dict[str, int]] = {}  # the last of each site's senders

    @property
    def progress(self) -> tuple[int, int]:
        """It only ever rises."""
        return self.epoch, self.position

    def score(self, messages: Sequence[Message], model: Model) -> Report:
        about = np.zeros(len(messages), reports.MESSAGE)
        batches = [self._read(message, entry) for message, entry in zip(messages, about, strict=True)]
        batch = Batch.join(batches)
        places = np.arange(len(messages), dtype=np.uint16)
        origin = places.repeat([len(one) for one in batches])
        if np.any(batch.ts[1:] < batch.ts[:-1]):
            order = np.argsort(batch.ts, kind="stable")
            batch = batch.take(order).with_strays(batch.strays)
            origin = origin[order]

        self._stage.model = model
        found = self._stage.score(batch, self._by_site(batch, about["site"], origin))
        features, facts, scores = found
        for name, counted in found.counted().items():
            about["counts"][:, reports.COUNTS.index(name)] = np.bincount(
                origin[counted], minlength=len(messages)
            )

        chosen, roles, weights = self._filter.choose(batch.ts, facts, features, scores)
        rows = np.empty(len(chosen), reports.ROW)
        facts = facts.take(chosen)
        rows["message"] = origin[chosen]
        rows["roles"] = roles
        rows["weight"] = weights
        rows["rank"] = facts["channel"]
        rows["score"] = scores[chosen]
        rows["history"] = features.take(chosen, axis=0)[:, len(NAME_FEATURES) :]
        for name in reports.FACTS:
            rows[name] = facts[name]
        self.position = messages[-1].number
        self.epoch = messages[-1].epoch
        strays = places.repeat([len(one.strays) for one in batches])
        return Report(about, batch.take(chosen).with_strays(batch.strays), rows, strays, self.epoch)

    def snapshot(self) -> checkpoint.Snapshot:
        serials = {site: dict(senders) for site, senders in self._serials.items()}
        about = {"position": self.position, "epoch": self.epoch, "seed": self._stage.seed, "serials": serials}
        return checkpoint.take(about, self._stage.save() | self._filter.tables())

    @classmethod
    def restore(cls, data: bytes, model: Model, settings: FleetSettings) -> "Partition":
        """Raises one of `checkpoint.DAMAGE`."""
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            saved = checkpoint.Saved(archive)
            partition = cls(model, settings, saved.about["seed"])
            partition._stage.restore(saved)
            restore_together(partition._filter.tables(), saved)
        partition.position = saved.about["position"]
        partition.epoch = saved.about.get("epoch", 0)  # release 0.1.0 saved none
        partition._serials = saved.about["serials"]
        return partition

    def _read(self, message: Message, entry: Any) -> Batch:
        """Fills in the message's entry in the report. One that is damaged or came before is empty."""
        site = streams.site_of(message.subject)
        entry["number"] = message.number
        entry["site"] = "unknown"
        try:
            about, batch, _ = wire.unpack(message.data)
            if not hosts.SITE.fullmatch(site):
                raise ValueError("no site has such a name")
            if not self._is_new(site, about["sender"][:_LONGEST_SENDER].lower(), int(about["serial"])):
                return Batch.empty()
        except wire.DAMAGE:
            entry["counts"][_DAMAGED] = 1
            return Batch.empty()
        # One site's clock must not move the whole fleet's time, which would close every case.
        entry["counts"][_WILD] = hold_to_arrival(batch, message.arrived)
        entry["site"] = site
        return batch

    def _is_new(self, site: str, sender: str, serial: int) -> bool:
        """JetStream knows a message's id for two minutes, and a link can be down for longer."""
        senders = self._serials.setdefault(site, {})
        last = senders.pop(sender, -1)
        senders[sender] = max(last, serial)
        if len(senders) > _SENDERS_KEPT:
            del senders[next(iter(senders))]
        return serial > last

    def _by_site(self, batch: Batch, sites: NDArray[np.bytes_], origin: NDArray[np.uint16]) -> Batch:
        """With hosts that differ from site to site. They only make keys, so they need no text."""
        salts = np.array([_salt(self._stage.seed, site) for site in sites.tolist()], np.uint64)[origin]
        client = batch.client.copy()
        server = batch.server.copy()
        client[:, 0] ^= salts
        is_known = (server[:, 0] | server[:, 1]) != 0
        server[:, 0] ^= np.where(is_known, salts, np.uint64(0))
        return replace(batch, client=client, server=server)


@cache
def _salt(seed: int, site: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(b"%d %s" % (seed, site), digest_size=8).digest())
