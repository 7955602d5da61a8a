"""What the loop needs kept, and a store that keeps it in memory."""

from dataclasses import dataclass, field
from typing import Protocol

from exfilwatch.detector.drift.margin_monitor import Reading
from exfilwatch.detector.drift.review import Review
from exfilwatch.detector.model.file import Model
from exfilwatch.trainer.loop.events import Event
from exfilwatch.trainer.loop.labels import Label


@dataclass(frozen=True)
class Version:
    """A model's lineage. The first has no parent, and one with objections was never used."""

    number: int
    parent: int | None
    ts: float
    why: str
    labels: list[int] = field(default_factory=list)  # that it was fitted on
    figures: dict[str, tuple[float, float]] = field(
        default_factory=dict
    )  # the gate's, for its parent and itself
    objections: list[str] = field(default_factory=list)


class Store(Protocol):
    def labels_after(self, label_id: int) -> list[Label]:
        """In order of id, corrected and withdrawn ones too."""

    def reviews_since(self, ts: float) -> list[Review]:
        """Those asked at or after this time, answered or not."""

    def add_reviews(self, reviews: list[Review]) -> None: ...

    def add_reading(self, reading: Reading) -> None: ...

    def add_event(self, event: Event) -> None: ...

    def versions(self) -> list[Version]:
        """In order of number, from 1."""

    def add_version(self, version: Version, model: Model | None) -> None:
        """With a model, it also becomes the current version, all at once or not at all."""

    def current_version(self) -> Version: ...

    def set_current_version(self, number: int) -> None: ...

    def model(self, number: int) -> Model: ...


class MemoryStore:
    def __init__(self, first: Model) -> None:
        self.labels: list[Label] = []
        self.reviews: list[Review] = []
        self.readings: list[Reading] = []
        self.events: list[Event] = []
        self._versions, self._models, self._current = [Version(1, None, 0, "the first model")], {1: first}, 1

    def labels_after(self, label_id: int) -> list[Label]:
        return [label for label in self.labels if label.id > label_id]

    def reviews_since(self, ts: float) -> list[Review]:
        return [review for review in self.reviews if review.asked >= ts]

    def add_reviews(self, reviews: list[Review]) -> None:
        self.reviews += reviews

    def add_reading(self, reading: Reading) -> None:
        self.readings.append(reading)

    def add_event(self, event: Event) -> None:
        self.events.append(event)

    def versions(self) -> list[Version]:
        return list(self._versions)

    def add_version(self, version: Version, model: Model | None) -> None:
        self._versions.append(version)
        if model:
            self._models[version.number], self._current = model, version.number

    def current_version(self) -> Version:
        return self._versions[self._current - 1]

    def set_current_version(self, number: int) -> None:
        self._current = number

    def model(self, number: int) -> Model:
        return self._models[number]
