"""The pipeline, and all else that is learned from traffic and saved with it. No store is used here."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from exfilwatch.appliance.archive.mark import Mark
from exfilwatch.appliance.blocking.targets import Survey
from exfilwatch.appliance.service import checkpoint
from exfilwatch.appliance.service.jobs.usual_features import UsualFeatures
from exfilwatch.appliance.service.sources import Bookmark
from exfilwatch.detector.drift.diagnosis import slow_reference
from exfilwatch.detector.drift.diagnosis.window import Thinned, Window
from exfilwatch.detector.drift.margin_monitor import STEP, WINDOW
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor.batch import Batch

if TYPE_CHECKING:
    from exfilwatch.appliance.archive.writer import Writer

_ALREADY_READ = "read before, as past logs"
_DAYS_KEPT = 3
_MOST_CUTS = 1000  # of one batch


class TrafficState:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.survey = Survey()
        self.usual_features = UsualFeatures()
        self.days = [Window(0)]  # the last few, today's last
        self.earlier_days: list[Window] = []  # see `slow_reference`
        self.day: int | None = None  # today, in days since the epoch
        self.bookmarks: dict[str, Bookmark] = {}  # by source; those of the last checkpoint
        self.archive: Writer | None = None  # takes all that `score` and `flush` settle
        self.archive_mark = Mark()  # that of the last checkpoint
        self.past_end = 0.0  # the time of the last query in past logs, if any were read
        self._is_live = False  # of the last batch, to which the queries that `flush` settles belong

    @classmethod
    def restore(cls, folder: Path, model: Model, policy: Policy) -> "TrafficState":
        """From a state folder's checkpoint."""
        return cls.read(folder / checkpoint.FILE_NAME, model, policy)

    @classmethod
    def read(cls, file: Path | BinaryIO, model: Model, policy: Policy) -> "TrafficState":
        """Raises one of `checkpoint.DAMAGE`."""
        with zipfile.ZipFile(file) as archive:
            saved = checkpoint.Saved(archive)
            about = saved.about
            traffic = cls(Pipeline.restore(saved, model, policy))
            traffic.survey.restore(saved)
            traffic.usual_features.restore(saved)
            traffic.days = [Window.restore(saved.under(f"day{at}_")) for at in range(about["days"])]
            earlier = range(about.get("earlier_days", 0))
            traffic.earlier_days = [Window.restore(saved.under(f"earlier{at}_")) for at in earlier]
        traffic.day = about["day"]
        traffic.past_end = about.get("past_end", 0.0)
        traffic.bookmarks = {name: Bookmark(*fields) for name, fields in about["bookmarks"].items()}
        traffic.archive_mark = Mark.from_json(about.get("archive"))
        if about["model"] != model.checksum:
            traffic.pipeline.swap(model)
        return traffic

    def snapshot(self) -> checkpoint.Snapshot:
        arrays = self.pipeline.save() | self.survey.save() | self.usual_features.save()
        for prefix, windows in (("day", self.days), ("earlier", self.earlier_days)):
            for at, window in enumerate(windows):
                arrays |= {f"{prefix}{at}_{name}": array for name, array in window.save().items()}
        if self.archive:
            self.archive_mark = self.archive.mark
        about = {
            "model": self.pipeline.model.checksum,
            "bookmarks": dict(self.bookmarks),
            "archive": self.archive_mark,
            "past_end": self.past_end,
            "earlier_days": len(self.earlier_days),
        }
        return checkpoint.take(about | {"day": self.day, "days": len(self.days)}, arrays)

    def score(self, batch: Batch, is_live: bool = False) -> Scored:
        """`is_live` says that the batch's source can't be read again after a crash."""
        self._is_live = is_live
        if self.past_end and not is_live:
            batch = self._after_past(batch)
        return self.note(self._archived(self.pipeline.process(batch)))

    def flush(self) -> Scored:
        return self.note(self._archived(self.pipeline.flush()))

    def note(self, scored: Scored, thinned: Thinned | None = None) -> Scored:
        if len(scored.batch):
            self._turn_day(int(self.pipeline.trusted_time // WINDOW), len(scored.batch))
        self.days[-1].add(scored, thinned)
        self.survey.note(scored, self.pipeline, is_whole=thinned is None)
        self.usual_features.note(scored)
        return scored

    def _after_past(self, batch: Batch) -> Batch:
        """A followed log is read from its start, which was among the past logs."""
        later = np.flatnonzero(batch.ts > self.past_end)
        if len(later) == len(batch):
            return batch
        self.pipeline.count({_ALREADY_READ: len(batch) - len(later)})
        return batch.take(later).with_strays(batch.strays)

    def _archived(self, scored: Scored) -> Scored:
        if self.archive:
            self.archive.add(scored.batch, self._is_live, scored.scores, scored.facts["copy"].copy())
        return scored

    def _turn_day(self, day: int, queries: int) -> None:
        if self.day is not None and day > self.day:
            self.earlier_days = slow_reference.kept(self.earlier_days, self.days[-1])
            self.days = [*self.days, Window(self.pipeline.counts()["scored"] - queries)][-_DAYS_KEPT:]
        self.day = day if self.day is None else max(day, self.day)

    def go_back(self) -> None:
        """Believe a clock that was set back."""
        self.day = None if math.isnan(self.pipeline.now) else int(self.pipeline.trusted_time // WINDOW)


def by_hour(batch: Batch) -> Iterator[Batch]:
    """So that the loop sees every hour of a backlog. Strays come with the last part."""
    cuts = np.flatnonzero(np.diff(batch.ts // STEP)) + 1
    start = 0
    for cut in cuts[:: len(cuts) // _MOST_CUTS + 1].tolist():
        yield batch.slice(start, cut)
        start = cut
    if start:
        yield batch.slice(start, len(batch)).with_strays(batch.strays)
    else:
        yield batch
