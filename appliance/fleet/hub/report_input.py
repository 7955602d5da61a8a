"""The hub's input: the workers' reports, merged in time order and passed through the second stage."""

import threading
from collections.abc import Iterator, Mapping

from exfilwatch.appliance.fleet.hub.checkpoints import JetStreamCheckpoints
from exfilwatch.appliance.fleet.hub.collector import Collector
from exfilwatch.appliance.fleet.hub.lease import Lease
from exfilwatch.appliance.fleet.hub.merge import Place
from exfilwatch.appliance.fleet.hub.stage_two import StageTwo
from exfilwatch.appliance.fleet.transport import streams
from exfilwatch.appliance.service.ports import InputStatus
from exfilwatch.appliance.service.sources import Bookmark
from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.detector.pipeline import Scored
from exfilwatch.sensor.errors import OutageError

_BOOKMARK = "fleet"


class ReportInput:
    """An `Input`. Its one bookmark holds each partition's place, and the sites seen so far."""

    def __init__(self, lease: Lease, checkpoints: JetStreamCheckpoints) -> None:
        self.names = ["the fleet's workers"]
        self._lease = lease
        self._checkpoints = checkpoints
        self._settings = lease.link.settings
        self._saved_places = [Place()] * self._settings.partitions
        self._lacks_checkpoint = False
        self._is_stopped = False

    @property
    def needs_checkpoint(self) -> bool:
        return self._lacks_checkpoint or self._collector.unsaved_bytes >= self._settings.most_unsaved_bytes

    def sites(self) -> list[str]:
        """Every one that has sent a query. Any thread may ask."""
        return self._stage.sites

    def open(self, traffic: TrafficState, arrived: threading.Event) -> None:
        bookmark = traffic.bookmarks.get(_BOOKMARK)
        if bookmark and self._checkpoints.is_resumed:
            self._saved_places = [Place(*fields) for fields in bookmark.position["places"]]
        # What only the folder had would be lost in a takeover.
        self._lacks_checkpoint = not self._checkpoints.is_resumed
        self._stage = StageTwo(traffic, sites_in(bookmark) if bookmark else [])
        self._collector = Collector(self._lease.link, self._saved_places, arrived)

    def score(self) -> Iterator[Scored]:
        if not self._collector.is_alive:
            raise OutageError("reading the workers' reports has failed; they stay in their streams")
        if self._is_stopped:
            return
        if merged := self._collector.take():
            yield from self._stage.process(merged)

    def status(self) -> InputStatus:
        overview = self._lease.overview
        fleet = overview.fleet(self._lease.heartbeat.name, self._collector.lags(), self._collector.failure)
        return InputStatus(overview.feeds(), fleet)

    def bookmarks(self) -> dict[str, Bookmark]:
        self._lacks_checkpoint = False
        position = {"places": self._collector.places(), "sites": list(self._stage.sites)}
        return {_BOOKMARK: Bookmark(position, 0)}

    def release(self, bookmarks: Mapping[str, Bookmark]) -> None:
        """The streams keep what the checkpoint before needs, since a takeover may have begun from that."""
        before = self._saved_places
        self._saved_places = bookmarks[_BOOKMARK].position["places"]
        for partition, place in enumerate(before):
            streams.trim(self._lease.link, streams.reports(partition), place.report_epoch, place.report)

    def stop(self) -> None:
        """A stop needn't wait for reports, which stay in their streams."""
        self._is_stopped = True

    def close(self) -> None:
        self._collector.stop()


def sites_in(bookmark: Bookmark) -> list[str]:
    """Release 0.1.0 saved the sites as the keys of "votes"."""
    position = bookmark.position
    return list(position["sites"] if "sites" in position else position["votes"])
