"""The fleet as the hub sees it, from the beats and the collector's lags."""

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
_SENSOR_MEMORY = 86_400.0
_RATE_READINGS = 10


@dataclass(frozen=True)
class RemoteFeed:
    """A sensor's source, for `Health` to watch as it does a local one."""

    name: str
    tally: Tally
    heard: float
    offset: float
    failure: str


class Overview:
    def __init__(self, link: Link) -> None:
        self.hubs = heartbeats.Roll(link, heartbeats.HUBS, heartbeats.HubBeat)
        self._workers = heartbeats.Roll(link, heartbeats.WORKERS, heartbeats.WorkerBeat)
        self._sensors = heartbeats.Roll(
            link, heartbeats.SENSORS.format("*"), heartbeats.SensorBeat, _SENSOR_MEMORY
        )
        self._scored: dict[str, deque[tuple[float, int]]] = {}

    def feeds(self) -> list[RemoteFeed]:
        """A sensor that only sent files is not taken for silent once it has ended."""
        now = time.monotonic()
        return [
            RemoteFeed(
                f"{streams.site_of(subject)} ({beat.name}): {source.name}",
                Tally(queries=source.queries, skipped=Counter(source.skipped), warnings=source.warnings),
                now if _has_sent_files(beat) else now - age - source.silent_seconds,
                source.clock_offset,
                source.failure and f"site {streams.site_of(subject)}: {source.failure}",
            )
            for subject, beat, age in self._sensors.heard()
            for source in beat.sources
        ]

    def fleet(self, name: str, lags: Sequence[float], failure: str) -> status.Fleet:
        """`name` is this hub's, and `failure` its collector's."""
        present = sorted(self._workers.present(), key=lambda beat: beat.name)
        self._scored = {one.name: self._scored.get(one.name, deque(maxlen=_RATE_READINGS)) for one in present}
        sensors = sorted(
            (_sensor(*one) for one in self._sensors.heard()), key=lambda one: (one.site, one.name)
        )
        standbys = sorted(beat.name for beat in self.hubs.present() if not beat.term and beat.name != name)
        workers = [self._worker(beat, lags) for beat in present]
        return status.Fleet(name, standbys, sensors, workers, failure or _gap(sensors, workers, lags))

    def _worker(self, beat: heartbeats.WorkerBeat, lags: Sequence[float]) -> status.Worker:
        readings, now = self._scored[beat.name], time.monotonic()
        readings.append((now, beat.scored))
        rate = (beat.scored - readings[0][1]) / max(now - readings[0][0], 1)
        lag = max((lag for number, lag in enumerate(lags) if number in beat.partitions), default=0.0)
        return status.Worker(beat.name, beat.partitions, rate, lag, beat.version)


def _has_sent_files(beat: heartbeats.SensorBeat) -> bool:
    return beat.is_leaving and any(source.name == heartbeats.FILES for source in beat.sources)


def _sensor(subject: str, beat: heartbeats.SensorBeat, age: float) -> status.Sensor:
    state = "stopped" if beat.is_leaving else "unheard" if age >= heartbeats.LEASE else "sending"
    state = "behind" if state == "sending" and beat.is_behind else state
    return status.Sensor(streams.site_of(subject), beat.name, state, beat.spooled, age)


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
