"""Several files as one stream in time order.

Each file has a horizon: a time before which it has no more queries to give. The file whose horizon
is earliest is read next, into a pool, and whatever lies before every horizon leaves the pool in
order. A file is opened only when its turn comes, so rotated captures are open one at a time.
A log or table takes much memory to sort, so each is read whole into a temporary file in its turn.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor import clock
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.skips import NoDnsLog
from exfilwatch.sensor.sources import files, folders
from exfilwatch.sensor.sources.spill import Spill
from exfilwatch.sensor.tally import Tally

if TYPE_CHECKING:
    from exfilwatch.sensor.formats.logs.options import TextOptions

MAX_BATCH = 32_768  # queries
MAX_OPEN = 8  # further files that overlap these in time go through one temporary file
MAX_POOL = 400_000  # of `Batch.bulk`; past that, queries leave whether or not it is their turn

_STEP = 8192  # queries that enter the pool at once from an open file
_SPILLED_STEP = 256  # the same from a file past MAX_OPEN, of which there may be very many
_MAX_LISTED = 10  # files that a warning names
_OVERFLOW = "the files are too many or too far out of order to be merged exactly by time"


class _Start(NamedTuple):
    ts: float
    is_text: bool


def read_all(paths: Sequence[Path], tally: Tally, options: "TextOptions | None" = None) -> Iterator[Batch]:
    """Raises InputError for a missing or foreign file before it gives any batch.

    Of a folder, the files that have DNS queries are read, and the others are counted.
    """
    rereadable = [files.can_reread(path) for path in paths]
    if list(paths).count(files.STANDARD_INPUT) > 1:
        raise InputError("standard input can be read only once")
    if len(paths) == 1 and not (rereadable[0] and paths[0].is_dir()):
        return _in_steps(files.read(paths[0], tally, options), MAX_BATCH)
    starts: list[tuple[Path, _Start]] = []
    for path, can_reread in zip(paths, rereadable, strict=True):
        if not can_reread:  # a pipe can't be looked at beforehand, so it is opened at once
            starts.append((path, _Start(-math.inf, False)))
        elif path.is_dir():
            starts += _starts_in(path, tally, options)
        else:
            starts.append((path, _start(path, options)))
    merged = _merge([path for path, _ in starts], [start for _, start in starts], tally, options)
    return _in_steps(merged, MAX_BATCH)


def _starts_in(folder: Path, tally: Tally, options: "TextOptions | None") -> list[tuple[Path, _Start]]:
    starts = []
    left_out = {}  # by file, why
    for path in folders.files_in(folder):
        try:
            start = _start(path, options)
        except NoDnsLog as error:
            left_out[path] = str(error)
            continue
        if start.ts < math.inf:
            starts.append((path, start))
        else:
            left_out[path] = f"{files.source_name(path)}: it has no client queries"
    name = files.source_name(folder)
    if not starts:
        example = next(iter(left_out.values()), "the folder is empty")
        raise InputError(f"{name}: no file in it has DNS queries ({example})")
    if left_out:
        tally.skipped[folders.LEFT_OUT] += len(left_out)
        listed = [files.source_name(path.relative_to(folder)) for path in list(left_out)[:_MAX_LISTED]]
        more = f" and {len(left_out) - len(listed):,} more" if len(left_out) > len(listed) else ""
        tally.warnings.append(f"{name}: left out {', '.join(listed)}{more}; replay one alone to see why")
    return starts


def _start(path: Path, options: "TextOptions | None") -> _Start:
    """When a file's queries begin. A few are looked at, since the first time may be wild."""
    earliest = math.inf
    seen = 0
    tally = Tally()
    for batch in files.read(path, tally, options):
        times = _times(batch)
        earliest = min(earliest, times.min(initial=math.inf))
        seen = seen + len(times)
        if seen >= clock.WITNESSES:
            break
    return _Start(earliest, tally.records > 0)


def _merge(
    paths: Sequence[Path], starts: Sequence[_Start], tally: Tally, options: "TextOptions | None"
) -> Iterator[Batch]:
    turns = sorted((start.ts, number) for number, start in enumerate(starts))
    sources: dict[int, Iterator[tuple[Batch, float]]] = {}
    open_files: set[int] = set()
    pool = _Pool(tally)
    with closing(Spill()) as spill:
        while turns:
            number = turns[0][1]
            if number not in sources:
                batches = files.read(paths[number], tally, options)
                if len(open_files) < MAX_OPEN:
                    open_files.add(number)
                    batches = _in_steps(batches, _STEP)
                    if starts[number].is_text:
                        batches = _from_disk(batches)
                else:
                    batches = spill.through(map(Batch.with_own_aliases, _in_steps(batches, _SPILLED_STEP)))
                sources[number] = _with_horizons(batches)
            step = next(sources[number], None)
            if step:
                batch, horizon = step
                pool.add(batch)
                heapq.heapreplace(turns, (horizon, number))
            else:
                heapq.heappop(turns)
                del sources[number]
                open_files.discard(number)
            if not turns or pool.is_due():
                yield pool.release(turns[0][0] if turns else math.inf)


def _from_disk(batches: Iterator[Batch]) -> Iterator[Batch]:
    with closing(Spill()) as spill:
        yield from spill.through(map(Batch.with_own_aliases, batches))


def _with_horizons(batches: Iterator[Batch]) -> Iterator[tuple[Batch, float]]:
    """The horizon is the typical one of the latest times, which a wild time can't move."""
    earlier = np.full(clock.WITNESSES, -math.inf)  # so that even a batch of one query is outvoted
    for batch in batches:
        times = np.concatenate([earlier, _times(batch)])
        earlier = times[-clock.WITNESSES :]
        yield batch, clock.typical(times)


def _times(batch: Batch) -> NDArray[np.float64]:
    if not len(batch.strays):
        return batch.ts
    return np.sort(np.concatenate([batch.ts, batch.strays["ts"]]))


class _Pool:
    """Queries and strays that were read, and wait until no file can give an earlier one."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._batches: list[Batch] = []
        self._size = 0
        self._kept = 0

    def add(self, batch: Batch) -> None:
        self._batches.append(batch)
        self._size += batch.bulk

    def is_due(self) -> bool:
        """Waits for enough new queries that sorting the old ones again costs little."""
        return self._size - self._kept >= max(MAX_BATCH, min(self._kept, MAX_POOL // 4))

    def release(self, horizon: float) -> Batch:
        pooled = Batch.join(self._batches)
        self._batches.clear()
        order = np.argsort(pooled.ts, kind="stable")
        strays = pooled.strays[np.argsort(pooled.strays["ts"], kind="stable")]
        count = int(np.sum(pooled.ts <= horizon))
        stray_count = int(np.sum(strays["ts"] <= horizon))
        kept = pooled.take(order[count:]).with_strays(strays[stray_count:]).with_own_aliases()
        if kept.bulk > MAX_POOL:
            kept = Batch.empty()
            count = len(pooled)
            stray_count = len(strays)
            if _OVERFLOW not in self._tally.warnings:
                self._tally.warnings.append(_OVERFLOW)
        self._batches.append(kept)
        self._size = self._kept = kept.bulk
        return pooled.take(order[:count]).with_strays(strays[:stray_count])


def _in_steps(batches: Iterator[Batch], size: int) -> Iterator[Batch]:
    """Views of at most `size` queries, each with the strays of its stretch of time."""
    for batch in batches:
        if len(batch) <= size:
            if len(batch) or len(batch.strays):
                yield batch
            continue
        steps = np.searchsorted(np.sort(batch.ts[size::size]), batch.strays["ts"], side="right")
        for step, start in enumerate(range(0, len(batch), size)):
            yield batch.slice(start, start + size).with_strays(batch.strays[steps == step])
