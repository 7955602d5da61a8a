"""What one output has done, in memory first and then in the store, so that a full disk doubles nothing."""

import time
from collections.abc import Iterable
from contextlib import nullcontext

from exfilwatch.appliance.outputs.base import Outcome
from exfilwatch.appliance.store import deliveries
from exfilwatch.appliance.store.database import Database, StoreError
from exfilwatch.appliance.store.events import StoredEvent

_REMEMBERED = 40_000  # events: twice the notices that may wait for the store


class Progress:
    def __init__(self, database: Database, name: str, position: int) -> None:
        self.position = position  # the last stored event that the output has had
        self._database = database
        self._name = name
        self._had: dict[str, None] = {}  # uids of the latest events taken, oldest first
        self._refused_unstored: set[str] = set()  # uids; each is tried once more when it is stored
        # What the store has yet to hear.
        self._refused: dict[int, str] = {}  # reasons, by the event's id
        self._resent: set[int] = set()
        self._last_taken: tuple[Outcome, float] | None = None
        self._saved: tuple[int, str] | None = None  # the position and the error
        self._store_fails = False

    @property
    def is_saved(self) -> bool:
        """Whether the store knows which events are set aside."""
        return not self._refused and not self._resent

    def has_had(self, event: StoredEvent) -> bool:
        return event.uid in self._had or (not event.id and event.uid in self._refused_unstored)

    def take(self, events: Iterable[StoredEvent], outcome: Outcome) -> None:
        self._last_taken = (outcome, time.time())
        for event in events:
            self._had[event.uid] = None
            if 0 < event.id <= self.position:
                self._resent.add(event.id)
            self.position = max(self.position, event.id)
        while len(self._had) > _REMEMBERED:
            del self._had[next(iter(self._had))]

    def refuse(self, events: Iterable[StoredEvent], reason: str) -> None:
        for event in events:
            if event.id:
                self._refused[event.id] = reason
                self._refused_unstored.discard(event.uid)
                self.position = max(self.position, event.id)
            else:
                self._refused_unstored.add(event.uid)

    def save(self, error: str) -> None:
        """A store that can't be written is the service's to report. The next call tries again."""
        if self.is_saved and not self._last_taken and self._saved == (self.position, error):
            return
        patience = self._database.impatient() if self._store_fails else nullcontext()
        try:
            with patience, self._database.writing() as connection:
                deliveries.advance(connection, self._name, self.position)
                deliveries.fail(connection, self._name, error)
                deliveries.put_aside(connection, self._name, self._refused)
                if self._resent:
                    deliveries.take_back(connection, self._name, self._resent)
                if self._last_taken:
                    deliveries.succeed(connection, self._name, *self._last_taken)
        except StoreError:
            self._store_fails = True
            return
        self._store_fails = False
        self._saved = (self.position, error)
        self._refused.clear()
        self._resent.clear()
        self._last_taken = None
