"""What the service is given. One appliance and a fleet's hub differ only in these."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from exfilwatch.appliance.service.checkpoint import Snapshot
from exfilwatch.appliance.service.sources import Bookmark
from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.appliance.service.status.health import Watched
from exfilwatch.appliance.store import status
from exfilwatch.detector.pipeline import Scored


class InputStatus(NamedTuple):
    sources: Sequence[Watched]
    fleet: status.Fleet | None = None


class Input(Protocol):
    """Where queries come from: this machine's sources, or the reports of a fleet's workers."""

    @property
    def names(self) -> list[str]:
        """What is being read, for people."""

    @property
    def needs_checkpoint(self) -> bool:
        """Whether a checkpoint should be written before its period is over."""

    def open(self, traffic: TrafficState, arrived: threading.Event) -> None:
        """Start reading from `traffic.bookmarks`. Set `arrived` whenever there may be more to score."""

    def score(self) -> Iterator[Scored]:
        """Pass some of what has arrived through the pipeline, at most an hour of traffic at a time."""

    def status(self) -> InputStatus: ...

    def bookmarks(self) -> dict[str, Bookmark]:
        """How far the input has been scored, for the checkpoint that is being taken."""

    def release(self, bookmarks: Mapping[str, Bookmark]) -> None:
        """The checkpoint with these bookmarks is written. Called in the thread that wrote it."""

    def stop(self) -> None:
        """Read no more. What was read, and would otherwise be lost, can still be scored."""

    def close(self) -> None:
        """Stop, and count what was read but never scored. It may be called twice."""


class CheckpointStore(Protocol):
    """Where checkpoints are kept: a file, or a fleet's JetStream."""

    @property
    def periods(self) -> float:
        """How many times `checkpoint_seconds` to wait for the next checkpoint."""

    def fetch(self) -> bytes | None:
        """The latest checkpoint; None if that is the file in the state folder, or there is none."""

    def write(self, snapshot: Snapshot) -> None:
        """Raises ExfilwatchError, and then the last checkpoint stays."""
