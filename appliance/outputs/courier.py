"""Carrying events to one output, at least once and in order."""

import logging
import math
import ssl
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from exfilwatch.appliance.outputs import pacing
from exfilwatch.appliance.outputs.base import AmbiguousError, BusyError, Output, RefusedError
from exfilwatch.appliance.outputs.message import Message
from exfilwatch.appliance.outputs.progress import Progress
from exfilwatch.appliance.store import deliveries, events
from exfilwatch.appliance.store.database import Database, StoreError
from exfilwatch.appliance.store.events import StoredEvent
from exfilwatch.detector.cases.case import SEVERITIES

FIRST_PAUSE = 1.0  # seconds after a failure; it doubles with each further one
LONGEST_PAUSE = 60.0  # seconds
GATHER_SECONDS = 30.0  # that a digest waits for more notices
PATIENCE = 5  # ambiguous failures of one message, after which later ones are tried
_READ = 2 * pacing.LARGEST_DIGEST  # events at a time

_log = logging.getLogger(__name__)


class Route(NamedTuple):
    """An output, and what goes to it."""

    name: str
    output: Output
    rate: float = math.inf  # notices a minute, past which it gets digests
    lowest_severity: str = SEVERITIES[0]
    console: str = ""  # the URL that links start with


class Courier:
    """Has no thread, and is told the time."""

    def __init__(self, database: Database, route: Route, position: int) -> None:
        self.route = route
        self.unstored: Sequence[StoredEvent] = ()  # notices that the store lacks; any thread may replace it
        self._database = database
        self._progress = Progress(database, route.name, position)
        self._spent = pacing.Spent()
        self._gathering_since: float | None = None
        self._unsent: list[Message] = []
        self._doubts = 0  # ambiguous failures since a message last went
        self._probes = 0  # later events that were tried in vain since then
        self._outage = ""
        self._refusal = ""  # of the last message, if it was refused
        self._pause = FIRST_PAUSE
        self._is_held = False  # by the receiver's own wish, which even a stop respects

    @property
    def error(self) -> str:
        """Of the last attempt, or "" if that worked."""
        return self._outage or self._refusal

    @property
    def problem(self) -> str:
        name = self.route.name
        if self._outage:
            return f"output {name}: {self._outage}; its events are kept, and it is tried again"
        if self._refusal:
            return f"output {name}: {self._refusal}; the event is set aside, to be sent again or discarded"
        return ""

    def deliver(self, now: float) -> float:
        """Send all that is due. Returns the seconds to wait before the next call, or 0 if all went well.

        `now` is monotonic, or infinite at the stop, when no digest waits for more.
        """
        if self._is_held and now == math.inf:
            return self._pause
        self._is_held = False
        try:
            self._send_all(now)
        except Exception as error:  # a thread that died would leave the output silent for good
            return self._back_off(error)
        self._go_on()
        self._progress.save(self.error)
        return 0

    def _send_all(self, now: float) -> None:
        if not any(message.is_digest for message in self._unsent):  # a digest goes again with the same id
            self._unsent = self._due(now)
        while self._unsent:
            batch = self._unsent[: self.route.output.at_once]
            try:
                self._send(batch)
            except AmbiguousError as error:
                if not self._get_past(batch[0], str(error)):
                    raise
                self._unsent = []
            self._unsent = self._unsent[self.route.output.at_once :] or self._due(now)

    def _get_past(self, stuck: Message, cause: str) -> bool:
        """Try one later event. If the receiver takes that, those before it are at fault and are set aside."""
        self._doubts += 1
        if self._doubts < PATIENCE:
            return False
        uids = {event.uid for event in stuck.events}
        waiting = self._waiting()
        later = [event for event in waiting if event.uid not in uids]
        if self._probes >= len(later):
            return False
        # A digest's notices may have been stored since the digest was made.
        own = [event for event in waiting if event.uid in uids] or stuck.events
        failed = [*own, *later[: self._probes]]
        probe = Message([later[self._probes]], self.route.console)
        self._probes += 1
        try:
            self.route.output.send([probe])
        except (AmbiguousError, RefusedError):
            return False
        _log.warning(
            "output %s: %s, but took a later message; set aside: %d", self.route.name, cause, len(failed)
        )
        self._progress.refuse(failed, cause)
        self._progress.take(probe.events, self.route.output.outcome)
        self._refusal = ""
        self._go_on()
        self._progress.save(self.error)
        return True

    def _go_on(self) -> None:
        self._outage = ""
        self._pause = FIRST_PAUSE
        self._doubts = 0
        self._probes = 0

    def _back_off(self, error: Exception) -> float:
        self._outage = _cause(error)
        self._progress.save(self.error)
        pause = self._pause
        self._pause = min(2 * pause, LONGEST_PAUSE)
        if isinstance(error, BusyError):
            self._is_held = True
            return max(pause, error.seconds)
        return pause

    def _due(self, now: float) -> list[Message]:
        """New events go before those that someone has asked for again."""
        messages = self._paced(self._waiting(), now)
        if not messages:
            with suppress(StoreError):  # the service reports it
                messages = [Message([event]) for event in self._asked_again()]
        return [message._replace(console=self.route.console) for message in messages]

    def _waiting(self) -> list[StoredEvent]:
        """Those in the store, or else the notices that the store lacks."""
        with suppress(StoreError):
            stored = self._stored()
            if stored:
                return stored
        return [event for event in self.unstored if self._is_wanted(event)][:_READ]

    def _stored(self) -> list[StoredEvent]:
        """The next events that the output wants. The position moves past a run of others."""
        while True:
            with self._database.reading() as connection:
                page = events.after(connection, self._progress.position, _READ)
            wanted = [event for event in page if self._is_wanted(event)]
            if wanted or not page:
                return wanted
            self._progress.position = page[-1].id

    def _asked_again(self) -> list[StoredEvent]:
        """Also ends a refusal, once nothing is left set aside."""
        if not self._progress.is_saved:
            return []
        name = self.route.name
        with self._database.reading() as connection:
            if self._refusal and not self.unstored and not deliveries.count_set_aside(connection, name):
                self._refusal = ""
            due = deliveries.due_again(connection, name, self.route.output.at_once)
            return events.by_ids(connection, due) if due else []

    def _is_wanted(self, event: StoredEvent) -> bool:
        if self._progress.has_had(event):
            return False
        return SEVERITIES.index(Message([event]).severity) >= SEVERITIES.index(self.route.lowest_severity)

    def _paced(self, waiting: list[StoredEvent], now: float) -> list[Message]:
        messages, has_room = pacing.arrange(waiting, self._spent, self.route.rate)
        if has_room and len(messages) > 1:
            return messages[:-1]
        if has_room and now < math.inf:
            self._gathering_since = self._gathering_since or now
            return messages if now - self._gathering_since >= GATHER_SECONDS else []
        return messages

    def _send(self, messages: list[Message]) -> None:
        carried = [event for message in messages for event in message.events]
        new = [event for event in carried if not 0 < event.id <= self._progress.position]
        try:
            self.route.output.send(messages)
        except RefusedError as error:
            _log.warning("output %s: %s; message %s is set aside", self.route.name, error, messages[0].id)
            self._refusal = str(error)
            self._progress.refuse(carried, self._refusal)
        else:
            self._refusal = ""
            self._progress.take(carried, self.route.output.outcome)
        self._go_on()
        self._spent = reduce(pacing.Spent.after, new, self._spent)
        self._gathering_since = None
        if any(event.id for event in carried):  # or the store fails, and a try would hold up the next alert
            self._progress.save(self.error)


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {(error.reason or 'no reason given').lower().replace('_', ' ')}"
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return place + (error.strerror or str(error))
    return f"unexpected {type(error).__name__}"  # its text may hold a secret
