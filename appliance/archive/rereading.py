"""After a crash a log is read again from the checkpoint, and brings queries that are archived already."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from exfilwatch.appliance.archive import files, parquet
from exfilwatch.appliance.archive.mark import Span
from exfilwatch.appliance.archive.schema import SCHEMA

_FOLDERS_REMEMBERED = 16  # logs are read in the order of time, so earlier hours don't come back


class Rereading:
    """Each archived query in the `spans` cancels one that is the same, so true repeats are all kept."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = spans
        self._matched: dict[Path, NDArray[np.int64]] = {}  # serials that have cancelled one, by folder

    def only_new(self, folder: Path, table: pa.Table) -> pa.Table:
        if not self._spans:
            return table
        times = table["ts"].cast(pa.int64()).to_numpy()
        old = self._archived(folder, (int(times.min()), int(times.max())))
        if not len(old):
            return table
        matched = self._matched.pop(folder, np.zeros(0, np.int64))
        serials = old["serial"].to_numpy()
        is_open = self._in_spans(serials) & ~np.isin(serials, matched)
        keys = pa.chunked_array([*_keys(old.filter(is_open)).chunks, *_keys(table).chunks])
        kinds = keys.combine_chunks().dictionary_encode().indices.to_numpy()
        old_kinds, new_kinds = np.split(kinds, [np.count_nonzero(is_open)])
        self._matched[folder] = np.append(matched, serials[is_open][_has_partner(old_kinds, new_kinds)])
        if len(self._matched) > _FOLDERS_REMEMBERED:
            del self._matched[next(iter(self._matched))]
        return table.filter(~_has_partner(new_kinds, old_kinds))

    def _archived(self, folder: Path, times: tuple[int, int]) -> pa.Table:
        while True:
            with suppress(FileNotFoundError):  # compacted meanwhile
                groups = [group for file in files.current(folder) for group in self._groups(file, times)]
                return pa.concat_tables(groups) if groups else SCHEMA.empty_table()

    def _groups(self, file: files.File, times: tuple[int, int]) -> list[pa.Table]:
        """What a damaged file held is new again."""
        if file.is_damaged or not any(file.first < end and file.last >= start for start, end in self._spans):
            return []
        try:
            return list(parquet.row_groups(file.path, times))
        except FileNotFoundError:
            raise
        except parquet.FAILURES:
            return []

    def _in_spans(self, serials: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.asarray(
            np.any([(serials >= start) & (serials < end) for start, end in self._spans], axis=0)
        )


def _keys(table: pa.Table) -> pa.ChunkedArray:
    numbers = [table[name].cast(pa.int64()).cast(pa.string()) for name in ("ts", "qtype")]
    parts = [part.cast(pa.binary()) for part in (*numbers, table["address"], table["name"])]
    return pc.binary_join_element_wise(*parts, b" ")


def _has_partner(kinds: NDArray[np.int32], others: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Of each kind, the first so many as there are among the others."""
    order = np.argsort(kinds, kind="stable")
    ordered = kinds[order]
    earlier = np.empty(len(kinds), np.int64)
    earlier[order] = np.arange(len(kinds)) - np.searchsorted(ordered, ordered)
    return np.asarray(earlier < np.bincount(others, minlength=int(kinds.max(initial=0)) + 1)[kinds])
