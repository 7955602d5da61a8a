"""Carrying events from the store to each output, at least once and in order."""

import logging
import math
import threading
import time
from contextlib import suppress
from functools import reduce
from pathlib import Path

from exfilwatch.appliance.outputs import pacing
from exfilwatch.appliance.outputs.base import Output
from exfilwatch.appliance.outputs.message import Message
from exfilwatch.appliance.outputs.settings import OutputSettings
from exfilwatch.appliance.store import deliveries, events
from exfilwatch.appliance.store.database import Database, StoreError

POLL_SECONDS = 0.5
LONGEST_PAUSE = 60.0  # seconds between attempts
GATHER_SECONDS = 30.0  # that a digest waits for more notices
_STOP_SECONDS = 2.0  # after which a send is abandoned, and made again at the next start
_READ = 2 * pacing.LARGEST_DIGEST  # events at a time

_log = logging.getLogger(__name__)


class Delivery:
    def __init__(self, database: Database, settings: OutputSettings, state_folder: Path) -> None:
        self._database = database
        self._outputs = settings.outputs(state_folder, settings.tls_context())
        self._notices_per_minute = settings.notices_per_minute
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        with self._database.writing() as connection:
            positions = deliveries.enrol(connection, list(self._outputs))
        for name, output in self._outputs.items():
            rate = self._notices_per_minute if output.takes_digests else math.inf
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
        self._database = database
        self._name = name
        self._output = output
        self._rate = rate
        self._position = position
        self._spent = pacing.Spent()
        self._error = ""
        self._gathering_since: float | None = None

    def run(self, stopping: threading.Event) -> None:
        pause = POLL_SECONDS
        while True:
            is_last = stopping.wait(pause)
            now = math.inf if is_last else time.monotonic()  # at the stop, no digest waits for more
            has_worked = self.deliver(now)
            pause = POLL_SECONDS if has_worked else min(pause * 2, LONGEST_PAUSE)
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
        self._position = sent[-1].id
        self._spent = reduce(pacing.Spent.after, sent, self._spent)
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
