"""The scoring thread's use of the store, which backs off while the store fails."""

import logging
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from itertools import islice

from exfilwatch.appliance.service.jobs.schedule import Monotonic
from exfilwatch.appliance.service.status.health import Health
from exfilwatch.appliance.store import events
from exfilwatch.appliance.store.database import Database, StoreError
from exfilwatch.detector.cases.case import Notice

_RETRY_SECONDS = 2.0
_REST = 10  # times as long as a repeated failure took
_MOST_LOGGED = 10  # notices at a time, while the log is the only place for them

log = logging.getLogger(__name__)


class StoreAccess:
    """Scoring waits for a store that fails only once. Later tries wait for no lock of SQLite's, and
    rest much longer than they took. `unstored` is a live view of the notices that wait for the store."""

    def __init__(
        self, database: Database, health: Health, unstored: Iterable[Notice], clock: Monotonic
    ) -> None:
        self._database = database
        self._health = health
        self._unstored = unstored
        self._clock = clock
        self._retry_at: dict[str, float] = {}  # by the name of the use that failed

    def attempt(self, use: Callable[[], None], is_last_try: bool = False) -> None:
        """Call `use`, unless it is resting after a failure. A StoreError becomes a problem in the status."""
        name = use.__name__
        began = self._clock()
        if began < self._retry_at.get(name, began):
            return
        had_failed = self._health.store_fails
        try:
            with self._database.impatient() if had_failed and not is_last_try else nullcontext():
                use()
        except StoreError as error:
            now = self._clock()
            self._retry_at[name] = now + _RETRY_SECONDS
            if had_failed:
                self._retry_at[name] += _REST * (now - began)
            else:
                log_unstored(self._unstored)
            self._health.fail_store(name, f"{error}; detection goes on, and results wait in memory")
        else:
            self._health.fail_store(name, "")

    def end_rests(self) -> None:
        """Let every use be tried again at once."""
        self._retry_at.clear()


def log_unstored(notices: Iterable[Notice]) -> None:
    for notice in islice(notices, _MOST_LOGGED):
        log.warning("case %s, but is not stored yet: %s", notice.kind, events.route(notice.case))
