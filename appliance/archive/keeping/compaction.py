"""Small files of one hour, joined. The new file is in place before the old ones go."""

import os
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa

from exfilwatch.appliance.archive import files, parquet
from exfilwatch.appliance.archive.files import File

FULL_BYTES = 4 << 20  # a file of this size is left alone
_FEWEST = 12  # files that are worth joining while their hour is still being written
_QUIET_SECONDS = 300.0  # after which an hour is taken to be complete
# A file that was written in a rush has at least so many queries and bytes, and the next follows this soon.
_RUSH_QUERIES = 90_000
_RUSH_BYTES = 256 << 10  # a few queries at stray times may span as many serials
_RUSH_SECONDS = 5.0


def compact(root: Path, folder: Path, now: float) -> None:
    """Raises one of `parquet.FAILURES`, and then has lost nothing."""
    current = files.current(folder)
    for file in files.in_folder(folder):  # left by a crash between the two steps
        if any(one.first <= file.first and file.last <= one.last and one != file for one in current):
            file.path.unlink()
    is_quiet = all(now - file.written > _QUIET_SECONDS for file in current)
    for run in _runs(current):
        is_closed = is_quiet or run[-1] != current[-1] or sum(file.size for file in run) >= FULL_BYTES
        chosen = run if is_closed else _latest_alike(run)
        if len(chosen) >= (2 if is_closed else _FEWEST) and all(map(files.check, chosen)):
            _join(root, chosen)


def _runs(current: list[File]) -> Iterator[list[File]]:
    """Of neighbours only, since a file's name claims every serial between its first and last."""
    run: list[File] = []
    size = 0
    for file, following in zip_longest(current, current[1:]):
        is_small = file.size < FULL_BYTES and not file.is_damaged and not _is_of_rush(file, following)
        if is_small:
            run.append(file)
            size += file.size
        if run and (not is_small or size >= 2 * FULL_BYTES):
            yield run
            run = []
            size = 0
    if run:
        yield run


def _is_of_rush(file: File, following: File | None) -> bool:
    """Such a file is as quick to search as a joined one, and joining would take CPU when it is scarcest."""
    if following is None or file.last - file.first < _RUSH_QUERIES:
        return False
    return file.size >= _RUSH_BYTES and following.written - file.written < _RUSH_SECONDS


def _latest_alike(run: list[File]) -> list[File]:
    """A file is joined only with at least its own size of later ones, so a query is rewritten few times."""
    start = max(len(run) - _FEWEST, 0)
    if start < len(run) - 1 and run[start].size > sum(file.size for file in run[start + 1 :]):
        return []
    while start and run[start - 1].size <= sum(file.size for file in run[start:]):
        start -= 1
    return run[start:]


def _join(root: Path, chosen: list[File]) -> None:
    path = parquet.write(root, chosen[0].path.parent, chosen[0].first, chosen[-1].last, _full_groups(chosen))
    written = min(file.written for file in chosen)
    os.utime(path, (written, written))  # or compaction would keep queries past their time
    for file in chosen:
        file.path.unlink()


def _full_groups(chosen: list[File]) -> Iterator[pa.Table]:
    held = []
    for file in chosen:
        for group in parquet.row_groups(file.path):
            held.append(group)
            if sum(map(len, held)) >= parquet.GROUP_ROWS:
                joined = pa.concat_tables(held)
                yield joined[: parquet.GROUP_ROWS]
                held = [joined[parquet.GROUP_ROWS :]]
    if sum(map(len, held)):
        yield pa.concat_tables(held)
