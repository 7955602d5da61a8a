"""What each process says of itself every second. One that goes unheard is taken for dead."""

import hashlib
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, Field, ValidationError

from exfilwatch.appliance.fleet.transport.link import Link, LinkError
from exfilwatch.sensor.errors import InputError

EVERY, LEASE = 1.0, 10.0  # seconds
INTRODUCTION = 3 * EVERY  # that a newcomer listens before it acts
WORKERS, HUBS, SENSORS = "exfilwatch.workers", "exfilwatch.hubs", "exfilwatch.site.{}.beat"
FILES = "files"  # the source of a sensor that sends some and ends

_MOST_OF_SUBJECT = 1024  # processes, so that one site can't fill the hub's memory

# A sensor's words reach terminals and logs.
Text = Annotated[str, Field(pattern=r"^[ -~]{0,500}$")]
Count = Annotated[int, Field(ge=0, lt=1 << 62)]
Seconds = Annotated[float, Field(gt=-1e10, lt=1e10)]


class Beat(BaseModel):
    name: Text
    is_leaving: bool = False


class SourceBeat(BaseModel):
    name: Text
    queries: Count
    skipped: dict[Text, Count] = Field(max_length=64)
    warnings: list[Text] = Field(max_length=20)
    failure: Text
    silent_seconds: Seconds
    clock_offset: Seconds


class SensorBeat(Beat):
    spooled: Count  # queries
    is_behind: bool
    sources: list[SourceBeat] = Field(max_length=64)


class WorkerBeat(Beat):
    partitions: list[int]
    version: int  # of the model; 0 before it has one
    scored: int


class HubBeat(Beat):
    partitions: int
    term: int = 0  # rises with each takeover; 0 on standby
    model: str = ""  # its checksum
    version: int = 0


Kind = TypeVar("Kind", bound=Beat)


class Roll(Generic[Kind]):
    """Who has been heard, and when. Make it before the link's first use."""

    def __init__(self, link: Link, subject: str, kind: type[Kind], memory: float = LEASE) -> None:
        self._kind, self._memory = kind, memory
        self._heard: dict[str, dict[str, tuple[Kind, float]]] = {}  # by subject and name
        self._lock = threading.Lock()
        link.listen(subject, self._hear)

    def heard(self) -> list[tuple[str, Kind, float]]:
        """The subject, the last beat and its age, of each one heard within the roll's memory."""
        now = time.monotonic()
        with self._lock:
            self._heard = {
                subject: {name: last for name, last in names.items() if now - last[1] < self._memory}
                for subject, names in self._heard.items()
            }
            found = [(subject, *last) for subject, names in self._heard.items() for last in names.values()]
        return [(subject, beat, now - at) for subject, beat, at in found]

    def present(self) -> list[Kind]:
        return [beat for _, beat, age in self.heard() if age < LEASE and not beat.is_leaving]

    def _hear(self, subject: str, data: bytes) -> None:
        with suppress(ValidationError), self._lock:
            beat, names = self._kind.model_validate_json(data), self._heard.setdefault(subject, {})
            if len(names) < _MOST_OF_SUBJECT or beat.name in names:
                names[beat.name] = beat, time.monotonic()


class Pulse:
    """Sends a process's beats, and knows for how long they have been getting through."""

    def __init__(self, link: Link, subject: str, make: Callable[[], Beat]) -> None:
        self.failure: LinkError | None = None
        self._link, self._subject, self._make = link, subject, make
        self._since = self._last = 0.0
        self._wait = INTRODUCTION

    @property
    def has_listened(self) -> bool:
        """Long enough that whoever is unheard is gone. After a break, they too need time to come back."""
        return time.monotonic() - self._last < INTRODUCTION and self._last - self._since >= self._wait

    @contextmanager
    def beating(self) -> Iterator[None]:
        stopping = threading.Event()
        thread = threading.Thread(target=self._run, args=(stopping,), name="beats", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            self._send(self._make().model_copy(update={"is_leaving": True}))

    def _run(self, stopping: threading.Event) -> None:
        self._send(self._make())
        while not stopping.wait(EVERY):
            self._send(self._make())

    def _send(self, beat: Beat) -> None:
        try:
            self._link.say(self._subject, beat.model_dump_json().encode())
        except LinkError as error:
            self.failure = error
            return
        now, self.failure = time.monotonic(), None
        if not self._last or now - self._last >= INTRODUCTION:
            self._since, self._wait = now, LEASE if self._last else INTRODUCTION
        self._last = now


def check_partitions(hub: HubBeat, count: int) -> None:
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
    (each, spare), held = divmod(partitions, len(workers)), dict.fromkeys(workers, 0)
    owners: dict[int, str] = {}
    for _, worker, at in sorted(lots):
        if at not in owners and held[worker] < each + (spare > 0):
            owners[at], held[worker] = worker, held[worker] + 1
            spare -= held[worker] > each
    return owners
