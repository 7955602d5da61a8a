"""What the loop needs kept, and a store that keeps it in memory."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, Protocol

from exfilwatch.detector.drift.margin_monitor import Reading
from exfilwatch.detector.drift.review import Review
from exfilwatch.detector.model.file import Model
from exfilwatch.trainer.loop.claims import Claim
from exfilwatch.trainer.loop.events import Event
from exfilwatch.trainer.loop.labels import Label

Base = Literal["", "shipped", "imported"]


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
    doubted: list[int] = field(default_factory=list)  # labels that were set aside, for analysts to check
    is_weak: bool = False  # the gate had a single channel to test it on
    last_label: int = 0  # when it was judged
    base: Base = ""  # where it comes from, if it was not fitted on its parent's base


class Store(Protocol):
    def claims_after(self, label_id: int) -> list[Claim]:
        """In order of id, corrected and withdrawn ones too."""

    def labels_with(self, ids: Collection[int]) -> list[Label]:
        """In order of id, with their evidence."""

    def reviews_since(self, ts: float) -> list[Review]:
        """Those asked at or after this time, answered or not."""

    def add_reviews(self, reviews: list[Review]) -> None: ...

    def update_reviews(self, reviews: list[Review]) -> None:
        """Each takes the place of the review with its id."""

    def remove_reviews(self, ids: Collection[str]) -> None: ...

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
        self._versions = [Version(1, None, 0, "the first model")]
        self._models = {1: first}
        self._current = 1

    def claims_after(self, label_id: int) -> list[Claim]:
        return [Claim.of(label) for label in self.labels if label.id > label_id]

    def labels_with(self, ids: Collection[int]) -> list[Label]:
        return [label for label in self.labels if label.id in ids]

    def reviews_since(self, ts: float) -> list[Review]:
        return [review for review in self.reviews if review.asked >= ts]

    def add_reviews(self, reviews: list[Review]) -> None:
        self.reviews += reviews

    def update_reviews(self, reviews: list[Review]) -> None:
        by_id = {review.id: review for review in reviews}
        self.reviews = [by_id.get(review.id, review) for review in self.reviews]

    def remove_reviews(self, ids: Collection[str]) -> None:
        self.reviews = [review for review in self.reviews if review.id not in ids]

    def add_reading(self, reading: Reading) -> None:
        self.readings.append(reading)

    def add_event(self, event: Event) -> None:
        self.events.append(event)

    def versions(self) -> list[Version]:
        return list(self._versions)

    def add_version(self, version: Version, model: Model | None) -> None:
        self._versions.append(version)
        if model:
            self._models[version.number] = model
            self._current = version.number

    def current_version(self) -> Version:
        return self._versions[self._current - 1]

    def set_current_version(self, number: int) -> None:
        self._current = number

    def model(self, number: int) -> Model:
        return self._models[number]
