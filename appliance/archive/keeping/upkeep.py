"""Compaction, retention and the search for damage, in a thread that writing never waits for."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from exfilwatch.appliance.archive import files, parquet
from exfilwatch.appliance.archive.keeping import compaction, retention
from exfilwatch.appliance.archive.keeping.case_queries import CaseQueries, Cases, Finder
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.sensor.errors import ExfilwatchError

_PERIOD = 10.0  # seconds between rounds
_CHECKED_BYTES = 8 << 20  # in a round; 10 GB take about four hours
_DELETED_AT_ONCE = 16  # files, well within the time that one search may take
_CHECK_AGAIN = 86_400.0  # seconds

log = logging.getLogger(__name__)


class Upkeep:
    """`cases` gives those that keep their queries. While it raises ExfilwatchError, nothing is deleted."""

    def __init__(
        self,
        root: Path,
        settings: ArchiveSettings,
        cases: Callable[[], Cases],
        traffic_time: Callable[[], float | None],
    ) -> None:
        self.failure = ""
        self.damaged = 0  # files that are set aside
        self.case_queries = CaseQueries(root, settings)
        self._root = root
        self._settings = settings
        self._cases = cases
        self._traffic_time = traffic_time
        self._checked: dict[files.File, float] = {}  # when
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="archive upkeep", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def tidy(self, now: float) -> None:
        """One round. A step that fails doesn't hold up the others."""
        failure = ""
        with self._lock:
            for step in (self._check, self._delete, self._compact):
                try:
                    step(now)
                except Exception as error:  # the thread must outlive it, or the disk would fill
                    if not self.failure and not isinstance(error, OSError | ExfilwatchError):
                        log.exception("the archive's upkeep failed")
                    failure = failure or parquet.cause(error)
        self.failure = failure

    def _run(self) -> None:
        while not self._stopping.wait(_PERIOD):
            self.tidy(time.time())

    def _check(self, now: float) -> None:
        hourly = files.under(self._root)
        every = hourly + files.kept_by_cases(self._root, hourly)
        self.damaged = sum(file.is_damaged for file in every)
        self._checked = {file: self._checked.get(file, 0) for file in every if not file.is_damaged}
        size = 0
        for file in sorted(self._checked, key=self._checked.__getitem__):
            if size >= _CHECKED_BYTES or now - self._checked[file] < _CHECK_AGAIN:
                break
            with suppress(FileNotFoundError):  # a search has set it aside
                if not files.check(file):
                    self.damaged += 1
            self._checked[file] = now
            size += file.size

    def _delete(self, now: float) -> None:
        expired = retention.expired(self._root, self._settings, now, self._traffic_time())
        if not expired and self.case_queries.is_empty:
            return
        cases = self._cases()
        for start in range(0, len(expired), _DELETED_AT_ONCE):
            with Finder(self._root, cases) as finder:
                for file in expired[start : start + _DELETED_AT_ONCE]:
                    if self._stopping.is_set():
                        return
                    self.case_queries.keep(file, finder)
                    files.delete(file)
        self.case_queries.release(cases)  # last, since it needs room on the disk

    def _compact(self, now: float) -> None:
        for folder in files.hour_folders(self._root):
            if not self._stopping.is_set():
                compaction.compact(self._root, folder, now)
