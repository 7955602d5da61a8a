"""Becoming the hub: waiting until no other leads, and then claiming the store."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Connection

from exfilwatch.appliance.fleet.hub.overview import Overview
from exfilwatch.appliance.fleet.transport import heartbeats, object_store, streams
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, OutageLog
from exfilwatch.appliance.service.state_folder import locked, opened_store
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import audit, keyvalue
from exfilwatch.appliance.store.database import Database, StoreError
from exfilwatch.sensor.errors import InputError

DEPOSED = "another hub has taken over; start this one again, and it stands by"
_TERM = "hub's term"
_TURN = 0.5  # seconds between a standby's looks at the other hubs

log = logging.getLogger(__name__)


class Lease:
    """A hub's place in the fleet. Each takeover begins a term, and the store refuses the hub of an
    earlier one: so two never write, whatever each believes."""

    def __init__(self, settings: Settings) -> None:
        if not settings.database:
            raise InputError("setting database: a fleet's hub needs PostgreSQL; see docs/fleet.md")
        if settings.follow or settings.interfaces or settings.dnstap or settings.syslog:
            raise InputError("a fleet's hub reads no source itself; give those to `exfilwatch sensor`")
        self.link = Link(settings.fleet)
        self.heartbeat = heartbeats.HubHeartbeat(
            name=heartbeats.own_name(), partitions=settings.fleet.partitions
        )
        self.overview = Overview(self.link)
        self.sender = heartbeats.HeartbeatSender(self.link, heartbeats.HUBS, lambda: self.heartbeat)
        self.is_lost = False
        self.on_loss: Callable[[], None] = lambda: None
        self._settings = settings

    def take(self, folder: Path) -> None:
        """Returns when this hub leads."""
        with locked(folder), opened_store(folder, self._settings) as database:
            saved_term = self._await_vacancy()
            self._claim(database, saved_term)

    def refuse_if_lost(self, connection: Connection) -> None:
        """The store's guard, which is called in every transaction that writes."""
        if keyvalue.get(connection, _TERM) != self.heartbeat.term:
            self.is_lost = True
            self.on_loss()
            raise StoreError(DEPOSED)

    def _await_vacancy(self) -> int:
        """Returns the latest term in which a hub saved anything in JetStream.

        Standbys try in the order of their names. Making the streams shows that JetStream works.
        """
        outage = OutageLog("this hub waits")
        leader = ""
        vacant_since = time.monotonic()
        while True:
            time.sleep(_TURN)
            others = [
                heartbeat
                for heartbeat in self.overview.hubs.present()
                if heartbeat.name != self.heartbeat.name
            ]
            leading = [heartbeat for heartbeat in others if heartbeat.term]
            if leading and leading[0].name != leader:
                heartbeats.check_partitions(leading[0], self.heartbeat.partitions)
                leader = leading[0].name
                log.info("standing by, while %s is the hub", leader)
            if leading or not self.sender.has_listened:
                vacant_since = time.monotonic()
                outage.note(self.sender.failure)
                continue
            hubs_ahead = sum(one.name < self.heartbeat.name for one in others)
            if time.monotonic() - vacant_since > hubs_ahead * self.link.settings.lease_seconds:
                try:
                    streams.create(self.link)
                    return self._saved_term()
                except LinkError as error:
                    outage.note(error)

    def _saved_term(self) -> int:
        of_checkpoint = object_store.rank_of(self.link, object_store.HUB)
        of_model = object_store.rank_of(self.link, object_store.MODEL)
        return max(of_checkpoint + of_model, default=0)

    def _claim(self, database: Database, saved_term: int) -> None:
        """The store's own term is the lower one after the store was restored from a backup."""
        with database.writing() as connection:
            term = max(keyvalue.get(connection, _TERM) or 0, saved_term) + 1
            keyvalue.put(connection, _TERM, term)
            audit.add(connection, audit.SERVICE, "hub started", self.heartbeat.name)
        self.heartbeat = self.heartbeat.model_copy(update={"term": term})
