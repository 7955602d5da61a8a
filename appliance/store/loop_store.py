"""The store as the loop wants it: see `trainer.store.Store`."""

from exfilwatch.appliance.store import audit, drift, events, labels, models
from exfilwatch.appliance.store import reviews as stored_reviews
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.model import Model
from exfilwatch.detector.monitor import STEP, Reading
from exfilwatch.detector.reviews import Review
from exfilwatch.trainer.labels import Label
from exfilwatch.trainer.store import Event, Version


class LoopStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._reviews: dict[str, Review] = {}  # they never change, and unpacking them holds up scoring

    def labels_after(self, label_id: int) -> list[Label]:
        with self._database.reading() as connection:
            return labels.after(connection, label_id)

    def reviews_since(self, ts: float) -> list[Review]:
        with self._database.reading() as connection:
            ids = stored_reviews.ids_since(connection, ts)
            for missing in set(ids) - self._reviews.keys():
                if stored := stored_reviews.get(connection, missing):
                    self._reviews[missing] = stored.review
        return [self._reviews[review_id] for review_id in ids]

    def forget_reviews(self) -> None:
        self._reviews.clear()

    def add_reviews(self, reviews: list[Review]) -> None:
        with self._database.writing() as connection:
            stored_reviews.add(connection, reviews)

    def add_reading(self, reading: Reading) -> None:
        with self._database.writing() as connection:
            drift.add_reading(connection, reading)

    def add_event(self, event: Event) -> None:
        # Only an alarm comes of traffic alone, and so can come again when traffic is scored again.
        key = f"alarm {event.ts // STEP:.0f}" if event.kind == "alarm" else None
        with self._database.writing() as connection:
            events.add(connection, event.kind, event.ts, event.message, key)
            if event.kind == "model swapped":
                audit.add(connection, audit.SERVICE, event.kind, event.message)

    def versions(self) -> list[Version]:
        with self._database.reading() as connection:
            return models.versions(connection)

    def add_version(self, version: Version, model: Model | None) -> None:
        with self._database.writing() as connection:
            models.add(connection, version, model)

    def current_version(self) -> Version:
        with self._database.reading() as connection:
            return models.current(connection)

    def set_current_version(self, number: int) -> None:
        with self._database.writing() as connection:
            models.set_current(connection, number)

    def model(self, number: int) -> Model:
        with self._database.reading() as connection:
            return models.load(connection, number)
