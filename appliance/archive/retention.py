"""Deletes what is too old or too much, after copying out the queries that cases keep."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from errno import ENOSPC
from pathlib import Path
from urllib.parse import quote

import numpy as np

from exfilwatch.appliance.archive import engine, files, parquet
from exfilwatch.appliance.archive.files import HOUR, File
from exfilwatch.appliance.archive.search import Search
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.appliance.archive.statements import Statement

CASE_BYTES = 10_000_000  # that one case keeps, of its earliest queries
CASES_SHARE = 0.1  # of the archive's size, that all cases keep together
_DAY = 86_400  # seconds

Cases = Mapping[str, Search]  # by id, the most urgent first


def expired(root: Path, settings: ArchiveSettings, now: float, traffic_time: float | None) -> list[File]:
    """A file goes once both the machine's clock and the traffic's have left its hour behind, or once it
    was written too long ago. Beyond the size, those written first go. So no wild time deletes anything."""
    span = settings.days * _DAY
    oldest_hour = (min(now, traffic_time or 0) - span) // HOUR
    hourly = sorted(files.under(root), key=lambda file: file.last, reverse=True)
    size = sum(file.size for file in files.kept_by_cases(root, hourly))
    found = []
    for file in hourly:
        if file.written < now - span or (file.hour is not None and file.hour < oldest_hour):
            found.append(file)
            continue
        size += file.size
        if size > settings.most_bytes:
            found.append(file)
    return found[::-1]


def release(root: Path, cases: Cases) -> None:
    """Delete what was kept for any other case."""
    wanted = {_folder(root, case_id) for case_id in cases}
    for folder in files.case_folders(root):
        if folder not in wanted:
            shutil.rmtree(folder)


class Deletion:
    """One round of deleting."""

    def __init__(self, root: Path, settings: ArchiveSettings, cases: Cases) -> None:
        self._root = root
        self._cases = cases
        self._room = CASES_SHARE * settings.most_bytes
        self._sizes = {
            folder: sum(file.size for file in files.under(folder)) for folder in files.case_folders(root)
        }

    def delete(self, file: File) -> None:
        if not file.is_damaged:
            try:
                self._copy_for_cases(file)
            except OSError as error:
                if error.errno != ENOSPC:  # on a full disk, only deleting makes room
                    raise
        file.path.unlink(missing_ok=True)
        with suppress(OSError):  # it has other files
            file.path.parent.rmdir()

    def _copy_for_cases(self, file: File) -> None:
        """A query of two cases is kept once, since a search reads what every case keeps."""
        near = {
            one: search for one, search in self._cases.items() if file.may_hold(search.since, search.until)
        }
        if not near or not files.check(file):
            return
        taken = np.zeros(0, np.int64)
        for case_id, search in near.items():
            folder = _folder(self._root, case_id)
            size = self._sizes.get(folder, 0)
            if size >= CASE_BYTES or sum(self._sizes.values()) >= self._room:
                continue
            with engine.connected(self._root) as connection:
                found = engine.run(connection, Statement.of_serials(search), [file])
            serials = np.setdiff1d(found["serial"].to_numpy(), taken)
            if len(serials):
                groups = parquet.row_groups(file.path)
                own = (group.filter(np.isin(group["serial"].to_numpy(), serials)) for group in groups)
                hour = folder / file.path.parent.name
                path = parquet.write(self._root, hour, file.first, file.last, filter(len, own))
                self._sizes[folder] = size + path.stat().st_size
                taken = np.append(taken, serials)


def _folder(root: Path, case_id: str) -> Path:
    return root / files.CASES / quote(case_id, safe="").replace(".", "%2E")
