"""Takes batches from the scoring thread, and writes them in a thread of its own."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from exfilwatch.appliance.archive import columns, files, parquet
from exfilwatch.appliance.archive.columns import Entry
from exfilwatch.appliance.archive.files import HOUR, MICROSECONDS
from exfilwatch.appliance.archive.losses import Losses
from exfilwatch.appliance.archive.mark import Mark, Span
from exfilwatch.appliance.archive.rereading import Rereading
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.clock import typical

BEHIND = "writing fell behind"
MOST_WAITING_BYTES = 128 << 20  # about a million queries
_QUERY_BYTES = 70  # in memory, without its name
_PERIOD = 2.0  # seconds between writes; a crash loses what came since the last
_EARLY_QUERIES = parquet.GROUP_ROWS // 2  # so many are written without waiting for the period
_LAST_WRITE_SECONDS = 20.0  # that a stop waits
_SPANS_KEPT = 8  # crashes in a row, each before the log was read to where the one before had come
_OTHER_TIMES = -1  # in place of an hour

log = logging.getLogger(__name__)


class Writer:
    """`mark` is that of the checkpoint from which reading goes on. One thread calls `add` and `mark`."""

    def __init__(self, root: Path, settings: ArchiveSettings, mark: Mark) -> None:
        self.losses = Losses(root)
        self.failure = ""  # why the last write failed, if it did
        self.traffic_time: float | None = None  # of the last write, unless that claimed to be in the future
        self._root = root
        self._hours_kept = settings.days * 24
        self._serial = mark.serial
        with suppress(OSError):  # the first write fails too, and says why
            root.mkdir(0o700, exist_ok=True)
            parquet.remove_unfinished(root)
            self._serial = max(mark.serial, files.next_serial(root))
        self.losses.save()
        self.unsaved: Span = mark.serial, self._serial  # archived after the checkpoint
        spans = [(start, end) for start, end in (*mark.spans, self.unsaved) if start < end]
        self._spans = tuple(spans[-_SPANS_KEPT:])
        self._rereading = Rereading(self._spans)
        self._waiting: list[Entry] = []
        self._waiting_bytes = 0
        self._accepted = self._serial  # the serial after the last query that was not dropped at once
        self._settled = self._serial  # and after the last that was written or counted as lost
        self._is_urgent = False
        self._is_closing = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="archive", daemon=True)
        self._thread.start()

    @property
    def mark(self) -> Mark:
        """Call `flush` before a checkpoint with this mark is written."""
        return Mark(self._serial, self._spans)

    def add(
        self,
        batch: Batch,
        is_live: bool,
        scores: NDArray[np.float32] | None = None,
        copies: NDArray[np.uint8] | None = None,
    ) -> None:
        """Never waits. The times are settled ones, and the arrays must not change afterwards."""
        if not len(batch):
            return
        entry = Entry(batch, scores, copies, is_live, self._serial)
        self._serial += len(batch)
        with self._changed:
            if self._waiting_bytes >= MOST_WAITING_BYTES:
                self._lose(BEHIND, batch.ts)
                return
            self._waiting.append(entry)
            self._waiting_bytes += len(batch.names) + _QUERY_BYTES * len(batch)
            self._accepted = self._serial
            if self._accepted - self._waiting[0].serial >= _EARLY_QUERIES:
                self._hurry()

    def flush(self, seconds: float = _LAST_WRITE_SECONDS) -> None:
        """Wait, for at most so long, until all that was added is written or counted as lost."""
        with self._changed:
            wanted = self._accepted
            self._hurry()
            self._changed.wait_for(lambda: self._settled >= wanted, seconds)

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            self._hurry()
        self._thread.join(_LAST_WRITE_SECONDS)

    def _hurry(self) -> None:
        self._is_urgent = True
        self._changed.notify_all()

    def _run(self) -> None:
        is_last = False
        while not is_last:
            with self._changed:
                self._changed.wait_for(lambda: self._is_urgent, _PERIOD)
                self._is_urgent = False
                is_last = self._is_closing
                entries = self._waiting
                accepted = self._accepted
                self._waiting = []
                self._waiting_bytes = 0
            if entries:
                self._write_all(entries)
            self.losses.save()
            with self._changed:
                self._settled = accepted
                self._changed.notify_all()

    def _write_all(self, entries: list[Entry]) -> None:
        try:
            failures = [self._write(*part) for part in self._by_hour(columns.to_table(entries))]
            self.failure = max(failures)
        except Exception as error:  # scoring goes on, and so does this thread
            if not self.failure and not isinstance(error, OSError):
                log.exception("archiving failed")
            self.failure = parquet.cause(error)
            self._lose(self.failure, np.concatenate([entry.batch.ts for entry in entries]))

    def _write(self, folder: Path, table: pa.Table) -> str:
        """Returns why it failed, if it did."""
        new = self._rereading.only_new(folder, table)
        if not len(new):
            return ""
        serials = new["serial"]
        try:
            parquet.write(self._root, folder, serials[0].as_py(), serials[-1].as_py(), [new])
        except parquet.FAILURES as error:
            self._lose(parquet.cause(error), _times(new))
            return parquet.cause(error)
        return ""

    def _by_hour(self, table: pa.Table) -> Iterator[tuple[Path, pa.Table]]:
        times = _times(table)
        middle = typical(times)
        if middle <= time.time() + HOUR:
            self.traffic_time = middle
        hours = self._limited((times // HOUR).astype(np.int64))
        order = np.argsort(hours, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(hours[order])) + 1):
            hour = int(hours[rows[0]])
            folder = self._root / files.folder_name(None if hour == _OTHER_TIMES else hour)
            yield folder, table if len(rows) == len(table) else table.take(rows)

    def _limited(self, hours: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each recent hour may have a folder, and so may as many others again, as an old log needs.
        Past hours get twice that room, since retention frees a folder only once a later one is written."""
        now = int(time.time() // HOUR)
        recent = range(now - self._hours_kept, now + 2)
        if int(hours.min()) in recent and int(hours.max()) in recent:
            return hours
        known = set(map(files.hour_of, files.hour_folders(self._root)))
        room = len(recent) - sum(hour is not None and hour not in recent for hour in known)
        if hours.max() <= now:
            room += len(recent)
        new = [hour for hour in np.unique(hours).tolist() if hour not in recent and hour not in known]
        return np.where(np.isin(hours, new[max(room, 0) :]), _OTHER_TIMES, hours)

    def _lose(self, cause: str, times: NDArray[np.float64]) -> None:
        self.losses.add(cause, float(times.min()), float(times.max()), len(times))


def _times(table: pa.Table) -> NDArray[np.float64]:
    return np.asarray(table["ts"].cast(pa.int64()).to_numpy() / MICROSECONDS)
