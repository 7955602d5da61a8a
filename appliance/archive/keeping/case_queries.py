"""The queries that cases keep, copied out of each file before retention deletes it.

All cases share one copy of a file, since a file for each case would be mostly headers. A ledger says
whose queries the copies hold, so that a case that is deleted or labelled benign takes its own with it.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from errno import ENOSPC
from functools import cached_property
from pathlib import Path

import duckdb
import msgspec
import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.archive import files, parquet
from exfilwatch.appliance.archive.files import File
from exfilwatch.appliance.archive.searching import engine
from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.archive.searching.statements import Statement
from exfilwatch.appliance.archive.settings import ArchiveSettings

MOST_QUERIES = 100_000  # that one case keeps, its earliest; a tunnel's take about 10 MB
SHARE = 0.1  # of the archive's size, that all cases keep together
_CASES_AT_ONCE = 64  # in one statement
_LEDGER = "ledger.json"
_UNKNOWN = ""  # stands for all the cases of a ledger that was lost

# Why a case's queries were not kept.
CASE_IS_FULL = f"a case keeps its first {MOST_QUERIES:,}"
SHARE_IS_FULL = "cases have filled their tenth of archive.gigabytes"
DISK_IS_FULL = "the disk was full"

Cases = Mapping[str, Search]  # by id, the most urgent first
Serials = NDArray[np.int64]


class _Entry(msgspec.Struct, frozen=True, array_like=True):
    since: float | None = None
    until: float | None = None
    queries: int = 0


class Finder(ExitStack):
    """Finds the queries of cases in one file after another. Close it soon, since it takes a search's turn."""

    def __init__(self, root: Path, cases: Cases) -> None:
        super().__init__()
        self.cases = cases
        self._root = root

    def serials_in(self, file: File) -> dict[str, Serials]:
        """Of each case that has queries in the file, in order. A damaged file has none."""
        near = [one for one, search in self.cases.items() if file.may_hold(search.since, search.until)]
        if not near or file.is_damaged or not files.check(file):
            return {}
        found = {}
        for start in range(0, len(near), _CASES_AT_ONCE):
            some = near[start : start + _CASES_AT_ONCE]
            table = engine.run(
                self._connection, Statement.of_serials([self.cases[one] for one in some]), [file]
            )
            for one, column in zip(some, table.columns, strict=True):
                if not column.null_count:
                    found[one] = np.sort(column[0].values.to_numpy())
        return found

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        """Connecting takes longer than reading a small file."""
        return self.enter_context(engine.connected(self._root))


def copy_out(file: File, serials: Mapping[str, Serials], root: Path, folder: Path) -> Path:
    """A file of just these queries, each once, in its hour's place in a `folder` of the archive `root`."""
    wanted = np.concatenate(list(serials.values()))
    groups = parquet.row_groups(file.path)
    own = (group.filter(np.isin(group["serial"].to_numpy(), wanted)) for group in groups)
    return parquet.write(root, folder / file.path.parent.name, file.first, file.last, filter(len, own))


class CaseQueries:
    """For one thread, except that any may read `not_kept`."""

    def __init__(self, root: Path, settings: ArchiveSettings) -> None:
        self.not_kept: Counter[str] = Counter()  # queries since the start, by reason
        self._root = root
        self._folder = root / files.CASES
        self._room = SHARE * settings.most_bytes

    @cached_property
    def _size(self) -> int:
        return sum(file.size for file in files.under(self._folder))

    @cached_property
    def _ledger(self) -> dict[str, _Entry]:
        """Read at its first use, so that a folder that can't be read stops no start."""
        try:
            return msgspec.json.decode((self._folder / _LEDGER).read_bytes(), type=dict[str, _Entry])
        except (OSError, msgspec.DecodeError):
            return {_UNKNOWN: _Entry()} if self._size else {}

    @property
    def is_empty(self) -> bool:
        return not self._ledger

    def release(self, cases: Cases) -> None:
        """Delete what was kept only for other cases."""
        gone = [entry for one, entry in self._ledger.items() if one not in cases]
        if not gone:
            return
        ledger = {one: entry for one, entry in self._ledger.items() if one in cases}
        for folder in files.hour_folders(self._folder):
            for file in files.in_folder(folder):
                if any(file.may_hold(entry.since, entry.until) for entry in gone):
                    for one in self._narrow(file, cases):
                        ledger.setdefault(one, _Entry(cases[one].since, cases[one].until))
        self._size = sum(file.size for file in files.under(self._folder))
        self._save(ledger)

    def keep(self, file: File, finder: Finder) -> None:
        """Call before the file is deleted."""
        cases = finder.cases
        chosen = self._within_limits(finder.serials_in(file))
        if not chosen:
            return
        ledger = dict(self._ledger)
        for one, serials in chosen.items():
            queries = ledger.get(one, _Entry()).queries + len(serials)
            ledger[one] = _Entry(cases[one].since, cases[one].until, queries)
        try:
            self._save(ledger)  # first, so that no crash leaves a copy that is never released
            self._size += copy_out(file, chosen, self._root, self._folder).stat().st_size
        except OSError as error:
            if error.errno != ENOSPC:  # on a full disk, only deleting makes room
                raise
            self._count(DISK_IS_FULL, sum(map(len, chosen.values())))

    def _within_limits(self, found: Mapping[str, Serials]) -> dict[str, Serials]:
        if self._size >= self._room:
            self._count(SHARE_IS_FULL, sum(map(len, found.values())))
            return {}
        chosen = {}
        for one, serials in found.items():
            room = max(MOST_QUERIES - self._ledger.get(one, _Entry()).queries, 0)
            self._count(CASE_IS_FULL, len(serials[room:]))
            if room:
                chosen[one] = serials[:room]
        return chosen

    def _count(self, reason: str, queries: int) -> None:
        """In a new counter, since another thread may be reading the old one."""
        self.not_kept = self.not_kept + Counter({reason: queries})

    def _narrow(self, file: File, cases: Cases) -> list[str]:
        """Leave in a copy only the queries of these cases. Returns those that have any."""
        if not file.is_damaged and not files.check(file):  # it may be readable later
            return []
        with Finder(self._root, cases) as finder:
            serials = finder.serials_in(file)
        if not serials or copy_out(file, serials, self._root, self._folder) != file.path:
            files.delete(file)
        return list(serials)

    def _save(self, ledger: dict[str, _Entry]) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        draft = self._folder / f".{_LEDGER}"
        draft.touch(0o600)
        draft.write_bytes(msgspec.json.encode(ledger))
        draft.replace(self._folder / _LEDGER)
        self._ledger = ledger
