"""The part of the archive that a backup holds: the queries of cases."""

import os
import shutil
from pathlib import Path

import duckdb

from exfilwatch.appliance.archive import files, parquet
from exfilwatch.appliance.archive.files import File
from exfilwatch.appliance.archive.keeping import case_queries
from exfilwatch.appliance.archive.keeping.case_queries import Cases, Finder
from exfilwatch.appliance.archive.losses import Losses
from exfilwatch.sensor.errors import OutageError

LEFT_OUT = "the restored backup held only the queries of cases"
_ATTEMPTS = 8  # for one hour, whose files are compacted and deleted meanwhile


def copy(root: Path, target: Path, cases: Cases) -> list[str]:
    """Make `target` an archive whose searches say what it lacks. Returns what is wrong with the copy.

    Queries keep their serials and their place. So after a restore, a log that is read again from the
    checkpoint doubles none of them. Both paths are absolute.
    """
    if not root.is_dir():
        return []
    target.mkdir(0o700)
    set_aside = _set_aside(root)
    left_out = []
    # Hours first: a file that retention takes meanwhile is then found among those that cases keep.
    for folder in files.hour_folders(root):
        left_out += _copy_folder(root, folder, target, cases)
    for folder in files.hour_folders(root / files.CASES):
        _copy_folder(root, folder, target, cases)
    if left_out:
        firsts, lasts, queries = zip(*left_out, strict=True)
        losses = Losses(target)
        losses.add(LEFT_OUT, min(firsts), max(lasts), sum(queries))
        losses.save()
    faults = [f"{path} is damaged, and was left out" for path in sorted(_set_aside(root) - set_aside)]
    written = files.under(target) + files.under(target / files.CASES)
    return faults + [f"{file.path.name} was written wrongly" for file in written if not files.check(file)]


def _set_aside(root: Path) -> set[Path]:
    return {file.path for file in files.under(root) + files.under(root / files.CASES) if file.is_damaged}


def _copy_folder(root: Path, folder: Path, target: Path, cases: Cases) -> list[parquet.Extent]:
    """Returns what was left out of each file."""
    place = target / folder.relative_to(root)
    for _ in range(_ATTEMPTS):
        listed = files.current(folder)
        try:
            whole = [file for file in listed if not file.is_damaged and files.check(file)]
            with Finder(root, cases) as finder:
                left_out = [_copy_file(file, finder, target, place.parent) for file in whole]
        except (FileNotFoundError, duckdb.IOException):
            shutil.rmtree(place, ignore_errors=True)
        else:
            return [extent for extent in left_out if extent.queries]
    raise OutageError(f"{folder}: can't be read, so no backup was made")


def _copy_file(file: File, finder: Finder, target: Path, folder: Path) -> parquet.Extent:
    extent = parquet.extent(file.path)
    serials = finder.serials_in(file)
    if not serials:
        return extent
    path = case_queries.copy_out(file, serials, target, folder)
    os.utime(path, (file.written, file.written))  # or a restore would keep queries past their time
    return extent._replace(queries=extent.queries - parquet.extent(path).queries)
