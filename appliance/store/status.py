"""What the service last said of itself."""

import time
from dataclasses import asdict, dataclass

from sqlalchemy import Connection

from exfilwatch.appliance.store import keyvalue
from exfilwatch.trainer.loop.events import Phase

STALE_SECONDS = 30.0  # the service writes every few seconds
_STATUS = "status"


@dataclass(frozen=True)
class Source:
    """Counts are since the service started."""

    name: str
    queries: int
    rate: float  # queries a second, of late
    dropped: int  # packets or queries that came faster than they were scored; among `skipped` too
    skipped: dict[str, int]  # by reason
    silent_seconds: float  # since its last query, or the start
    clock_offset: float  # seconds added to its times, to bring them in line with other sources
    warnings: list[str]
    problem: str = ""  # why it can't be read, or has lost queries; among the status's problems too


@dataclass(frozen=True)
class Sensor:
    site: str
    name: str
    state: str  # sending, behind, unheard or stopped
    spooled: int  # queries
    unheard_seconds: float


@dataclass(frozen=True)
class Worker:
    name: str
    partitions: list[int]
    rate: float
    lag_seconds: float  # since the oldest query of its partitions that the hub still lacks was sent
    version: int  # of the model; 0 before it has one


@dataclass(frozen=True)
class Fleet:
    hub: str
    standbys: list[str]
    sensors: list[Sensor]
    workers: list[Worker]
    gap: str  # why some of the latest queries are missing, if they are


@dataclass(frozen=True)
class Status:
    written: float
    started: float
    stopped: bool  # cleanly
    url: str  # of the console
    standing: Phase  # of the loop; `status --json` and the API give it this name
    waiting_for: str
    version: int  # of the model
    traffic_time: float | None  # of the last query scored
    counts: dict[str, int]  # see `Pipeline.counts`; they carry over a restart
    sources: list[Source]
    problems: list[str]  # any of which fails /healthz
    warnings: list[str]  # what went wrong and was dealt with
    fleet: Fleet | None = None

    @property
    def is_running(self) -> bool:
        return not self.stopped and abs(time.time() - self.written) < STALE_SECONDS


def write(connection: Connection, status: Status) -> None:
    keyvalue.put(connection, _STATUS, asdict(status))


def read(connection: Connection) -> Status | None:
    """None before a service has run."""
    fields = keyvalue.get(connection, _STATUS)
    if not fields:
        return None
    fleet = fields.get("fleet")
    if fleet:
        fleet["sensors"] = [Sensor(**one) for one in fleet["sensors"]]
        fleet["workers"] = [Worker(**one) for one in fleet["workers"]]
        fields["fleet"] = Fleet(**fleet)
    fields["sources"] = [Source(**one) for one in fields["sources"]]
    fields["standing"] = Phase(fields["standing"])
    return Status(**fields)
