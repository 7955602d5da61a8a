"""The fleet as the hub sees it, from the heartbeats and the collector's lags."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from exfilwatch.appliance.fleet.transport import heartbeats, streams
from exfilwatch.appliance.fleet.transport.link import Link
from exfilwatch.appliance.store import status
from exfilwatch.detector.formatting import duration
from exfilwatch.sensor.tally import Tally

MOST_LAG = 60.0  # seconds
_SENSOR_MEMORY = 86_400.0  # seconds for which a sensor that has gone is still missed
_RATE_READINGS = 10  # a worker's rate is over so many reports


@dataclass(frozen=True)
class RemoteFeed:
    """A sensor's source, for `Health` to watch as it does a local one."""

    name: str
    tally: Tally
    heard: float
    offset: float
    failure: str

    @property
    def skew(self) -> float:
        """A sensor corrects every clock that is off."""
        return self.offset


class Overview:
    def __init__(self, link: Link) -> None:
        self.hubs = heartbeats.Roster(link, heartbeats.HUBS, heartbeats.HubHeartbeat)
        self._workers = heartbeats.Roster(link, heartbeats.WORKERS, heartbeats.WorkerHeartbeat)
        self._sensors = heartbeats.Roster(
            link, heartbeats.SENSORS.format("*"), heartbeats.SensorHeartbeat, _SENSOR_MEMORY
        )
        self._lease_seconds = link.settings.lease_seconds
        self._scored: dict[str, deque[tuple[float, int]]] = {}

    def feeds(self) -> list[RemoteFeed]:
        """A sensor that only sent files is not taken for silent once it has ended."""
        now = time.monotonic()
        return [
            RemoteFeed(
                f"{streams.site_of(subject)} ({heartbeat.name}): {source.name}",
                Tally(queries=source.queries, skipped=Counter(source.skipped), warnings=source.warnings),
                now if _has_sent_files(heartbeat) else now - age - source.silent_seconds,
                source.clock_offset,
                source.failure and f"site {streams.site_of(subject)}: {source.failure}",
            )
            for subject, heartbeat, age in self._sensors.heard()
            for source in heartbeat.sources
        ]

    def sensors(self) -> list[status.Sensor]:
        """Any thread may ask."""
        found = (_sensor(*one, self._lease_seconds) for one in self._sensors.heard())
        return sorted(found, key=lambda one: (one.site, one.name))

    def fleet(self, name: str, lags: Sequence[float], failure: str) -> status.Fleet:
        """`name` is this hub's, and `failure` its collector's."""
        present = sorted(self._workers.present(), key=lambda heartbeat: heartbeat.name)
        self._scored = {one.name: self._scored.get(one.name, deque(maxlen=_RATE_READINGS)) for one in present}
        sensors = self.sensors()
        standbys = sorted(
            heartbeat.name
            for heartbeat in self.hubs.present()
            if not heartbeat.term and heartbeat.name != name
        )
        workers = [self._worker(heartbeat, lags) for heartbeat in present]
        return status.Fleet(name, standbys, sensors, workers, failure or _gap(sensors, workers, lags))

    def _worker(self, heartbeat: heartbeats.WorkerHeartbeat, lags: Sequence[float]) -> status.Worker:
        readings = self._scored[heartbeat.name]
        now = time.monotonic()
        readings.append((now, heartbeat.scored))
        rate = (heartbeat.scored - readings[0][1]) / max(now - readings[0][0], 1)
        lag = max((lag for number, lag in enumerate(lags) if number in heartbeat.partitions), default=0.0)
        return status.Worker(heartbeat.name, heartbeat.partitions, rate, lag, heartbeat.version)


def _has_sent_files(heartbeat: heartbeats.SensorHeartbeat) -> bool:
    return heartbeat.is_leaving and any(source.name == heartbeats.FILES for source in heartbeat.sources)


def _sensor(subject: str, heartbeat: heartbeats.SensorHeartbeat, age: float, lease: float) -> status.Sensor:
    if heartbeat.is_leaving:
        state = "stopped"
    elif age >= lease:
        state = "unheard"
    elif heartbeat.is_behind:
        state = "behind"
    else:
        state = "sending"
    return status.Sensor(streams.site_of(subject), heartbeat.name, state, heartbeat.spooled, age)


def _gap(sensors: list[status.Sensor], workers: list[status.Worker], lags: Sequence[float]) -> str:
    held = {number for worker in workers for number in worker.partitions}
    if unheld := [number for number, lag in enumerate(lags) if lag and number not in held]:
        return f"queries wait in {len(unheld)} of {len(lags)} partitions for a worker"
    if max(lags) > MOST_LAG:
        return f"scoring is {duration(max(lags))} behind the sensors"
    for one in sensors:
        if one.state == "unheard":
            return f"site {one.site}: no word from its sensor for {duration(one.unheard_seconds)}"
        if one.state == "behind":
            return f"site {one.site}: {one.spooled:,} queries wait in its sensor's spool"
    return ""
