"""Lists the nearest misses for the console."""

from exfilwatch.appliance.store import near_misses
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.evidence.near_misses import NearMiss, nearest
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.thresholds import THRESHOLDS

LISTED = 20  # channels


class NearMissJob:
    def __init__(self, database: Database, pipeline: Pipeline) -> None:
        self._database = database
        self._pipeline = pipeline
        self._written: list[NearMiss] | None = None

    def write_near_misses(self) -> None:
        found = recent(self._pipeline)
        if found != self._written:
            with self._database.writing() as connection:
                near_misses.write(connection, found)
            self._written = found


def recent(pipeline: Pipeline) -> list[NearMiss]:
    """Those that have sent anything lately."""
    return nearest(pipeline.evidence, LISTED, pipeline.now - THRESHOLDS.idle)
