"""The partitions' reports as one stream in time order, with each query once. It does no I/O."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.fleet.transport.reports import COUNTS, MISSING, Report
from exfilwatch.appliance.service.sources import MOST_TAKEN
from exfilwatch.sensor.batch import Batch

PATIENCE = 60.0  # seconds that a report waits for other partitions' queries, which may be earlier


class Merged(NamedTuple):
    batch: Batch
    rows: NDArray[Any]  # of `reports.ROW`
    sites: NDArray[np.bytes_]  # of each query
    stray_sites: NDArray[np.bytes_]
    counts: Counter[str]


class Place(NamedTuple):
    """How far a partition has been taken."""

    report: int = 0  # in the stream of reports; reading goes on after it
    message: int = 0  # in the stream of queries
    rows: int = 0  # of the next report
    report_epoch: int = 0  # of the stream of reports; see `streams`
    message_epoch: int = 0  # of the stream of queries


class _Waiting(NamedTuple):
    report: Report
    settled: int  # `Place.report` once it is taken
    settled_epoch: int
    arrived: float


class ReportQueue:
    """One partition's reports, from when they are read until they are merged."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.received = place.message  # the last message that a report has covered
        self.received_epoch = place.message_epoch
        self.sent = 0  # the last message that sensors are known to have sent
        self.is_read_out = False  # whether its stream of reports had no more
        self.waiting: deque[_Waiting] = deque()
        self.size = 0  # rows and messages waiting

    def add(self, report: Report, settled: int, arrived: float, settled_epoch: int = 0) -> None:
        if report.epoch > self.received_epoch:
            self.received_epoch = report.epoch
            self.received = 0
        if report.epoch == self.received_epoch and report.last > self.received:
            self.waiting.append(_Waiting(report.after(self.received), settled, settled_epoch, arrived))
            self.received = report.last
            self.size = self.size + _size(self.waiting[-1].report)
        elif not self.waiting:
            self.place = self.place._replace(report=settled, report_epoch=settled_epoch)

    def finish(self, counts: Counter[str]) -> None:
        report, settled, settled_epoch, _ = self.waiting.popleft()
        had = self.place.message if report.epoch == self.place.message_epoch else 0
        counts.update(dict(zip(COUNTS, report.messages["counts"].sum(0).tolist(), strict=True)))
        new = int(np.count_nonzero(report.messages["number"] > had))
        counts[MISSING] += report.last - had - new
        self.place = Place(settled, report.last, 0, settled_epoch, report.epoch)
        self.size = self.size - _size(report)


def take(queues: Sequence[ReportQueue], now: float) -> Merged | None:
    """The queries that no partition can still precede."""
    spans: dict[int, tuple[Report, int, int]] = {}  # each report, and the rows taken from it
    counts = Counter[str]()
    size = 0
    while size < MOST_TAKEN and (ready := _ready(queues, now)):
        bound = min(_end(queue.waiting[0].report) for queue in ready)
        for queue in ready:
            report = queue.waiting[0].report
            start = queue.place.rows
            stop = max(int(report.batch.ts.searchsorted(bound, "right")), start)
            if stop > start or stop == len(report.batch):
                first = spans[id(report)][1] if id(report) in spans else start
                spans[id(report)] = report, first, stop
                queue.place = queue.place._replace(rows=stop)
                size += stop - start
            if stop == len(report.batch):
                queue.finish(counts)
    return _joined(list(spans.values()), counts) if spans else None


def _ready(queues: Sequence[ReportQueue], now: float) -> list[ReportQueue]:
    ready = [queue for queue in queues if queue.waiting]
    empty = [queue for queue in queues if not queue.waiting]
    is_patient = all(now - queue.waiting[0].arrived < PATIENCE for queue in ready)
    must_wait = any(not queue.is_read_out or (is_patient and queue.sent > queue.received) for queue in empty)
    return [] if must_wait else ready


def _joined(spans: list[tuple[Report, int, int]], counts: Counter[str]) -> Merged:
    """A report's strays come with its last query."""
    parts = []
    rows = []
    sites = []
    stray_sites = []
    for report, start, stop in spans:
        strays = slice(None) if stop == len(report.batch) else slice(0)
        parts.append(report.batch.slice(start, stop).with_strays(report.batch.strays[strays]))
        rows.append(report.rows[start:stop])
        sites.append(report.messages["site"][rows[-1]["message"]])
        stray_sites.append(report.messages["site"][report.stray_messages[strays]])
    batch = Batch.join(parts)
    order = np.argsort(batch.ts, kind="stable")
    # As bytes, since numpy copies records field by field.
    joined = np.concatenate([part.view(np.uint8) for part in rows]).view(rows[0].dtype).take(order)
    ordered = batch.take(order).with_strays(batch.strays)
    return Merged(ordered, joined, np.concatenate(sites)[order], np.concatenate(stray_sites), counts)


def _end(report: Report) -> float:
    return float(report.batch.ts[-1]) if len(report.batch) else -math.inf


def _size(report: Report) -> int:
    return len(report.batch) + len(report.batch.strays) + 8 * len(report.messages)
