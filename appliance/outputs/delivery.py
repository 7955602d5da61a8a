"""Carrying events from the store to each output, at least once and in order."""

import logging
import math
import ssl
import threading
import time
from contextlib import suppress
from functools import reduce
from pathlib import Path

from exfilwatch.appliance.outputs import pacing
from exfilwatch.appliance.outputs.file import File
from exfilwatch.appliance.outputs.message import Message, Output
from exfilwatch.appliance.outputs.settings import OutputSettings
from exfilwatch.appliance.outputs.syslog import Syslog
from exfilwatch.appliance.outputs.webhook import Webhook
from exfilwatch.appliance.store import deliveries, events
from exfilwatch.appliance.store.database import Database, StoreError
from exfilwatch.sensor.errors import InputError

FILE_NAME = "events.jsonl"
POLL_SECONDS = 0.5
LONGEST_PAUSE = 60.0  # between attempts
GATHER_SECONDS = 30.0  # that a digest waits for more notices
_STOP_SECONDS = 2.0  # after which a send is abandoned, and made again at the next start
_READ = 2 * pacing.LARGEST_DIGEST

_log = logging.getLogger(__name__)


class Delivery:
    def __init__(self, database: Database, settings: OutputSettings, state_folder: Path) -> None:
        self._database, self._outputs = database, _outputs(settings, state_folder)
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        with self._database.writing() as connection:
            positions = deliveries.enrol(connection, list(self._outputs))
        for name, (output, rate) in self._outputs.items():
            courier = Courier(self._database, name, output, rate, positions[name])
            thread = threading.Thread(target=courier.run, args=[self._stopping], name=name, daemon=True)
            thread.start()
            self._threads.append(thread)

    def stop(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))


class Courier:
    """Serves one output. It keeps its place in memory too, so that a full disk doubles nothing."""

    def __init__(self, database: Database, name: str, output: Output, rate: float, position: int) -> None:
        self._database, self._name, self._output, self._rate = database, name, output, rate
        self._position, self._spent, self._error = position, pacing.Spent(), ""
        self._gathering_since: float | None = None

    def run(self, stopping: threading.Event) -> None:
        pause = POLL_SECONDS
        while True:
            is_last = stopping.wait(pause)
            pause = POLL_SECONDS if self.deliver(math.inf if is_last else time.monotonic()) else pause * 2
            pause = min(pause, LONGEST_PAUSE)
            if is_last:
                return

    def deliver(self, now: float) -> bool:
        """Send all that is due, and return whether that worked."""
        try:
            while messages := self._due(now):
                for at in range(0, len(messages), self._output.at_once):
                    self._send(messages[at : at + self._output.at_once])
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            self._fail(place + (error.strerror or str(error)))
        except StoreError as error:
            self._fail(str(error))
        except Exception as error:  # a thread that died would leave the output silent for good
            self._fail(f"unexpected {type(error).__name__}")
        else:
            return True
        return False

    def _due(self, now: float) -> list[Message]:
        with self._database.reading() as connection:
            waiting = events.after(connection, self._position, _READ)
        messages, has_room = pacing.arrange(waiting, self._spent, self._rate)
        if has_room and len(messages) > 1:
            return messages[:-1]
        if has_room and now < math.inf:
            self._gathering_since = self._gathering_since or now
            return messages if now - self._gathering_since >= GATHER_SECONDS else []
        return messages

    def _send(self, messages: list[Message]) -> None:
        self._output.send(messages)
        sent = [event for message in messages for event in message.events]
        self._position, self._spent = sent[-1].id, reduce(pacing.Spent.after, sent, self._spent)
        self._gathering_since = None
        if self._error:
            _log.info("output %s works again", self._name)
            self._error = ""
        with suppress(StoreError), self._database.writing() as connection:  # the service reports those
            deliveries.advance(connection, self._name, self._position)

    def _fail(self, error: str) -> None:
        if error != self._error:
            _log.warning("output %s: %s; its events are kept, and it is tried again", self._name, error)
            self._error = error
        with suppress(StoreError), self._database.writing() as connection:
            deliveries.fail(connection, self._name, error)


def _outputs(settings: OutputSettings, state_folder: Path) -> dict[str, tuple[Output, float]]:
    """Each with the rate past which it gets digests. The file is the whole record, and gets none."""
    file = File(settings.file, 0o640) if settings.file else File(state_folder / FILE_NAME, 0o600)
    found: dict[str, tuple[Output, float]] = {"file": (file, math.inf)}
    try:
        tls = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise InputError(f"outputs.ca_file: {settings.ca_file}: {error.strerror}") from None
    if settings.syslog:
        found["syslog"] = Syslog(settings.syslog, tls), settings.notices_per_minute
    if settings.webhook:
        webhook = Webhook(settings.webhook, settings.webhook_authorization, tls)
        found["webhook"] = webhook, settings.notices_per_minute
    return found
