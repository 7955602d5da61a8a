"""Batches into time order, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.logs.skips import SourceReport

WINDOW = 500_000  # queries held back, so that later ones can overtake them; see `Batch.bulk`
PIECES = 32  # batches that a window is cut into


def in_time_order(batches: Iterable[Batch], report: SourceReport, window: int = WINDOW) -> Iterator[Batch]:
    """A query that is out of place by more than the window comes out late, with a warning."""
    latest = -np.inf
    for batch in _reordered(_gathered(batches, window // PIECES), window):
        if len(batch):
            if batch.ts[0] < latest:
                report.warn(
                    "order",
                    f"out of time order over more than about {window:,} queries, "
                    "so some come late: sort the file by time, oldest first",
                )
            latest = max(latest, batch.ts[-1])
        yield batch


def _gathered(batches: Iterable[Batch], least: int) -> Iterator[Batch]:
    """None is empty. A log with long lines gives small batches, which take longer to score."""
    parts = []
    size = 0
    for batch in batches:
        if len(batch) or len(batch.strays):
            parts.append(batch)
            size += batch.bulk
        if parts and size >= least:
            yield Batch.join(parts)
            parts = []
            size = 0
    if parts:
        yield Batch.join(parts)


def _reordered(batches: Iterable[Batch], window: int) -> Iterator[Batch]:
    held: deque[Batch] = deque()
    size = 0
    ordered = True
    for batch in batches:
        ordered = ordered and _follows(batch, held)
        held.append(batch)
        size += batch.bulk
        # Sorting waits for a quarter of a window more, so that each query is sorted only a few times.
        if not ordered and size > window + window // 4:
            held = _sorted(held, window)
            ordered = True
            size = sum(piece.bulk for piece in held)
        while ordered and size - held[0].bulk >= window:
            size -= held[0].bulk
            yield held.popleft()
    if not ordered:
        held = _sorted(held, window)
    while held:
        yield held.popleft()


def _follows(batch: Batch, held: deque[Batch]) -> bool:
    """Whether the batch is sorted and starts after those held. Strays always call for a sort."""
    if len(batch.strays):
        return False
    if held and (len(held[-1].strays) or batch.ts[0] < held[-1].ts[-1]):
        return False
    return bool(np.all(batch.ts[1:] >= batch.ts[:-1]))


def _sorted(held: deque[Batch], window: int) -> deque[Batch]:
    """Empties `held` on the way, so that at most two copies of the window exist."""
    whole = Batch.join(list(held))
    held.clear()
    order = np.argsort(np.concatenate([whole.ts, whole.strays["ts"]]), kind="stable")
    for start in range(0, len(order), window // PIECES):
        rows = order[start : start + window // PIECES]
        is_query = rows < len(whole)  # strays are numbered after the queries
        strays = whole.strays[rows[~is_query] - len(whole)]
        piece = whole.take(rows[is_query]).with_strays(strays)
        held.append(piece.with_own_aliases())
    return held
