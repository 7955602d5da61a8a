"""The store as the loop wants it (see `trainer.loop.ports`), for the one process that runs the loop.

What the loop writes waits here until `commit`, which stores it together with the loop's state. So
a swap holds no lock, a crash leaves no half of a step, and a full disk doesn't stop the loop.
"""

from collections.abc import Callable, Collection
from functools import partial

from sqlalchemy import Connection

from exfilwatch.appliance.store import audit, drift, events, keyvalue, label_history, models
from exfilwatch.appliance.store import reviews as stored_reviews
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.store.requests import LOOP_STATE
from exfilwatch.detector.drift.margin_monitor import Reading
from exfilwatch.detector.drift.review import Review
from exfilwatch.detector.model.file import Model
from exfilwatch.trainer.loop.claims import Claim
from exfilwatch.trainer.loop.events import Event, LoopEvent
from exfilwatch.trainer.loop.labels import Label
from exfilwatch.trainer.loop.ports import Version
from exfilwatch.trainer.loop.state import State

_REVIEWS_KEPT = 5000  # the latest; the loop looks a month back


class LoopStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unsaved: list[Callable[[Connection], object]] = []
        self._unsaved_models: dict[int, Model] = {}
        self._unread: list[Claim] = []
        self._last_label = 0
        with database.reading() as connection:
            self._versions = models.versions(connection)
            self._current = models.current(connection).number
            self._reviews = stored_reviews.latest(connection, _REVIEWS_KEPT)
            self._saved_state = keyvalue.get(connection, LOOP_STATE)

    def saved_state(self) -> State:
        return State.from_dict(self._saved_state) if self._saved_state else State()

    def fetch_labels(self, connection: Connection) -> None:
        """The loop sees labels only once they are fetched, so that none of its steps fails halfway."""
        found = [Claim.of(label) for label in label_history.each_after(connection, self._last_label)]
        if found:
            self._unread = self._unread + found
            self._last_label = found[-1].row

    def defer(self, write: Callable[[Connection], object]) -> None:
        self._unsaved.append(write)

    def commit(self, state: State) -> None:
        """After a StoreError, all of it still waits."""
        fields = state.to_dict()
        if fields == self._saved_state and not self._unsaved:
            return
        with self._database.writing() as connection:
            for write in self._unsaved:
                write(connection)
            keyvalue.put(connection, LOOP_STATE, fields)
        self._unsaved = []
        self._unsaved_models = {}
        self._saved_state = fields

    def claims_after(self, label_id: int) -> list[Claim]:
        self._unread = [claim for claim in self._unread if claim.row > label_id]
        return self._unread

    def labels_with(self, ids: Collection[int]) -> list[Label]:
        with self._database.reading() as connection:
            return list(label_history.with_evidence(connection, ids))

    def reviews_since(self, ts: float) -> list[Review]:
        return [review for review in self._reviews if review.asked >= ts]

    def add_reviews(self, reviews: list[Review]) -> None:
        self._reviews = (self._reviews + reviews)[-_REVIEWS_KEPT:]
        self.defer(partial(stored_reviews.add, asked=reviews))

    def update_reviews(self, reviews: list[Review]) -> None:
        by_id = {review.id: review for review in reviews}
        self._reviews = [by_id.get(review.id, review) for review in self._reviews]
        self.defer(partial(stored_reviews.update, grown=reviews))

    def remove_reviews(self, ids: Collection[str]) -> None:
        self._reviews = [review for review in self._reviews if review.id not in ids]
        self.defer(partial(stored_reviews.remove, ids=ids))

    def add_reading(self, reading: Reading) -> None:
        self.defer(partial(drift.add_reading, reading=reading))

    def add_event(self, event: Event) -> None:
        self.defer(partial(events.add, kind=event.kind, ts=event.ts, message=event.message))
        if event.kind == LoopEvent.MODEL_SWAPPED:
            self.defer(partial(audit.add, who=audit.SERVICE, action=event.kind, detail=event.message))

    def versions(self) -> list[Version]:
        return list(self._versions)

    def add_version(self, version: Version, model: Model | None) -> None:
        self._versions.append(version)
        if model:
            self._unsaved_models[version.number] = model
            self._current = version.number
        self.defer(partial(models.add, version=version, model=model))

    def current_version(self) -> Version:
        return self._versions[self._current - 1]

    def set_current_version(self, number: int) -> None:
        self._current = number
        self.defer(partial(models.set_current, number=number))

    def model(self, number: int) -> Model:
        if number in self._unsaved_models:
            return self._unsaved_models[number]
        with self._database.reading() as connection:
            return models.load(connection, number)
