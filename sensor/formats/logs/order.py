"""Batches into time order, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.logs.skips import Ledger

WINDOW = 500_000  # queries held back, so that later ones can overtake them
NAME_BYTES = 32  # longer names shrink the window, which bounds its memory
PIECES = 32  # batches that a sorted window is cut into


def in_time_order(batches: Iterable[Batch], ledger: Ledger, window: int = WINDOW) -> Iterator[Batch]:
    """A query that is out of place by more than the window comes out late, with a warning."""
    latest = -np.inf
    for batch in _reordered(batches, window):
        if len(batch):
            if batch.ts[0] < latest:
                ledger.warn(
                    "order",
                    f"out of time order over more than about {window:,} queries, "
                    "so some come late: sort the file by time, oldest first",
                )
            latest = max(latest, batch.ts[-1])
        yield batch


def _reordered(batches: Iterable[Batch], window: int) -> Iterator[Batch]:
    held: deque[Batch] = deque()
    weight, ordered = 0, True
    for batch in batches:
        if not len(batch) and not len(batch.strays):
            continue
        ordered = ordered and _follows(batch, held)
        held.append(batch)
        weight += _weight(batch)
        # Sorting waits for a quarter of a window more, so that each query is sorted only a few times.
        if not ordered and weight > window + window // 4:
            held, ordered = _sorted(held, window), True
            weight = sum(map(_weight, held))
        while ordered and weight - _weight(held[0]) >= window:
            weight -= _weight(held[0])
            yield held.popleft()
    if not ordered:
        held = _sorted(held, window)
    while held:
        yield held.popleft()


def _weight(batch: Batch) -> int:
    return max(len(batch), len(batch.names) // NAME_BYTES) + len(batch.strays) + len(batch.aliases)


def _follows(batch: Batch, held: deque[Batch]) -> bool:
    if len(batch.strays) or (held and len(held[-1].strays)):
        return False
    return bool(np.all(batch.ts[1:] >= batch.ts[:-1]) and (not held or batch.ts[0] >= held[-1].ts[-1]))


def _sorted(held: deque[Batch], window: int) -> deque[Batch]:
    """Empties `held` on the way, so that at most two copies of the window exist."""
    whole = Batch.join(list(held))
    held.clear()
    order = np.argsort(np.concatenate([whole.ts, whole.strays["ts"]]), kind="stable")
    for start in range(0, len(order), window // PIECES):
        rows = order[start : start + window // PIECES]
        piece = whole.take(rows[rows < len(whole)])
        held.append(_own_aliases(piece.with_strays(whole.strays[rows[rows >= len(whole)] - len(whole)])))
    return held


def _own_aliases(batch: Batch) -> Batch:
    if not batch.aliases:
        return batch
    used = np.concatenate([batch.client, batch.server, batch.strays["client"]])
    numbers = np.unique(used[used[:, 0] == hosts.ALIAS_PREFIX, 1]).tolist()
    return replace(
        batch, aliases={number: batch.aliases[number] for number in numbers if number in batch.aliases}
    )
