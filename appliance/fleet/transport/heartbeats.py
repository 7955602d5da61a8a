"""What each process says of itself at each heartbeat. One that is silent for a lease is taken for dead."""

import hashlib
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, Field, ValidationError

from exfilwatch.appliance.fleet.settings import INTRODUCTION_HEARTBEATS
from exfilwatch.appliance.fleet.transport.link import Link, LinkError
from exfilwatch.sensor.errors import InputError

# Subjects.
WORKERS = "exfilwatch.workers"
HUBS = "exfilwatch.hubs"
SENSORS = "exfilwatch.site.{}.beat"
FILES = "files"  # the source of a sensor that sends some and ends

_MOST_OF_SUBJECT = 1024  # processes, so that one site can't fill the hub's memory

# A sensor's words reach terminals and logs.
Text = Annotated[str, Field(pattern=r"^[ -~]{0,500}$")]
Count = Annotated[int, Field(ge=0, lt=1 << 62)]
Seconds = Annotated[float, Field(gt=-1e10, lt=1e10)]


class Heartbeat(BaseModel):
    name: Text
    is_leaving: bool = False


class SourceState(BaseModel):
    name: Text
    queries: Count
    skipped: dict[Text, Count] = Field(max_length=64)
    warnings: list[Text] = Field(max_length=20)
    failure: Text
    silent_seconds: Seconds
    clock_offset: Seconds


class SensorHeartbeat(Heartbeat):
    spooled: Count  # queries
    is_behind: bool
    sources: list[SourceState] = Field(max_length=64)


class WorkerHeartbeat(Heartbeat):
    partitions: list[int]
    version: int  # of the model; 0 before it has one
    scored: int


class HubHeartbeat(Heartbeat):
    partitions: int
    term: int = 0  # rises with each takeover; 0 on standby
    model: str = ""  # its checksum
    version: int = 0


Kind = TypeVar("Kind", bound=Heartbeat)


class Roster(Generic[Kind]):
    """Who has been heard, and when. Make it before the link's first use."""

    def __init__(self, link: Link, subject: str, kind: type[Kind], memory: float | None = None) -> None:
        self._kind = kind
        self._lease = link.settings.lease_seconds
        self._memory = memory or self._lease  # seconds for which a silent process is still listed
        self._heard: dict[str, dict[str, tuple[Kind, float]]] = {}  # by subject and name
        self._lock = threading.Lock()
        link.listen(subject, self._hear)

    def heard(self) -> list[tuple[str, Kind, float]]:
        """The subject, the last heartbeat and its age, of each one heard within the roster's memory."""
        now = time.monotonic()
        with self._lock:
            self._heard = {
                subject: {name: last for name, last in names.items() if now - last[1] < self._memory}
                for subject, names in self._heard.items()
            }
            found = [(subject, *last) for subject, names in self._heard.items() for last in names.values()]
        return [(subject, heartbeat, now - at) for subject, heartbeat, at in found]

    def present(self) -> list[Kind]:
        return [
            heartbeat for _, heartbeat, age in self.heard() if age < self._lease and not heartbeat.is_leaving
        ]

    def _hear(self, subject: str, data: bytes) -> None:
        with suppress(ValidationError), self._lock:
            heartbeat = self._kind.model_validate_json(data)
            names = self._heard.setdefault(subject, {})
            if len(names) < _MOST_OF_SUBJECT or heartbeat.name in names:
                names[heartbeat.name] = heartbeat, time.monotonic()


class HeartbeatSender:
    """Sends a process's heartbeats, and knows for how long they have been getting through."""

    def __init__(self, link: Link, subject: str, make: Callable[[], Heartbeat]) -> None:
        self.failure: LinkError | None = None
        self._link = link
        self._subject = subject
        self._make = make
        self._period = link.settings.heartbeat_seconds
        self._introduction = INTRODUCTION_HEARTBEATS * self._period
        self._since = 0.0  # the start of the unbroken run of heartbeats that got through
        self._last = 0.0
        self._wait = self._introduction

    @property
    def has_listened(self) -> bool:
        """Long enough that whoever is unheard is gone. After a break, they too need time to come back."""
        is_connected = time.monotonic() - self._last < self._introduction
        return is_connected and self._last - self._since >= self._wait

    @contextmanager
    def sending(self) -> Iterator[None]:
        stopping = threading.Event()
        thread = threading.Thread(target=self._run, args=(stopping,), name="heartbeats", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            self._send(self._make().model_copy(update={"is_leaving": True}))

    def _run(self, stopping: threading.Event) -> None:
        self._send(self._make())
        while not stopping.wait(self._period):
            self._send(self._make())

    def _send(self, heartbeat: Heartbeat) -> None:
        try:
            self._link.say(self._subject, heartbeat.model_dump_json().encode())
        except LinkError as error:
            self.failure = error
            return
        now = time.monotonic()
        self.failure = None
        if not self._last:
            self._since = now
        elif now - self._last >= self._introduction:
            self._since = now
            self._wait = self._link.settings.lease_seconds
        self._last = now


def check_partitions(hub: HubHeartbeat, count: int) -> None:
    if hub.partitions != count:
        raise InputError(f"setting fleet.partitions: this fleet has {hub.partitions}, not {count}")


def plain(text: str) -> str:
    """As `Text` wants it."""
    return text.encode("unicode_escape")[:500].decode()


def own_name(token: str = "") -> str:
    return plain(f"{socket.gethostname().partition('.')[0]}-{token or secrets.token_hex(2)}")


def share_out(workers: Sequence[str], partitions: int) -> dict[int, str]:
    """Evenly, and the same whoever works it out. Each pair of worker and partition draws a lot, so
    that most partitions stay where they are when a worker comes or goes."""
    lots = [
        (hashlib.sha256(f"{one} {at}".encode()).digest(), one, at)
        for one in workers
        for at in range(partitions)
    ]
    each, spare = divmod(partitions, len(workers))  # `spare` workers get one more than `each`
    held = dict.fromkeys(workers, 0)
    owners: dict[int, str] = {}
    for _, worker, partition in sorted(lots):
        most = each + 1 if spare else each
        if partition in owners or held[worker] >= most:
            continue
        owners[partition] = worker
        held[worker] += 1
        if held[worker] > each:
            spare -= 1
    return owners
