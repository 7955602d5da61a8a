"""Lists the nearest misses for the console."""

import numpy as np

from exfilwatch.appliance.store import near_misses
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.store.near_misses import NearMiss
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor import names

LISTED = 20  # channels
_LEAST_PROGRESS = 0.1  # of the way to a case; ordinary names bring less


class NearMissJob:
    def __init__(self, database: Database, pipeline: Pipeline) -> None:
        self._database = database
        self._pipeline = pipeline
        self._written: list[NearMiss] | None = None

    def write_near_misses(self) -> None:
        found = nearest(self._pipeline)
        if found != self._written:
            with self._database.writing() as connection:
                near_misses.write(connection, found)
            self._written = found


def nearest(pipeline: Pipeline) -> list[NearMiss]:
    """Of the channels whose evidence is still kept and in no case."""
    channels = pipeline.evidence.channels()
    is_recent = channels.last >= pipeline.now - THRESHOLDS.idle
    channels = channels.where(is_recent & (channels.case == 0) & (channels.progress >= _LEAST_PROGRESS))
    channels = channels.where(np.argsort(-channels.progress, kind="stable")[:LISTED])
    found = []
    for slot, progress in zip(channels.slot.tolist(), channels.progress.tolist(), strict=True):
        one = pipeline.evidence.get(slot)
        sample = names.to_text(name_of(one.samples[one.samples["score"].argmax()]))
        found.append(
            NearMiss(one.client, one.domain, min(progress, 1), one.queries, one.bytes, one.last, sample)
        )
    return found
