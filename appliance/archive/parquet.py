"""Writing and reading one of the archive's files."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from errno import ENOSPC
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from exfilwatch.appliance.archive import files, parts
from exfilwatch.appliance.archive.schema import SCHEMA

FAILURES = (OSError, pa.ArrowException)
GROUP_ROWS = 1 << 18  # queries that are held in memory at once, and the most in a row group

# The store must not be the one to find the disk full. The smaller of these two is left free.
_SPARE_BYTES = 256 << 20
_SPARE_SHARE = 0.02

_RISING = ("ts", "serial")
_DICTIONARY_BYTES = 8 << 20  # of a column in a row group; values beyond it are written out in full
_UNFINISHED = ".part"


class Extent(NamedTuple):
    first: float  # times of queries
    last: float
    queries: int


def write(root: Path, folder: Path, first: int, last: int, tables: Iterable[pa.Table]) -> Path:
    """A private file in a folder under `root`, whole or not at all. Raises one of FAILURES."""
    root.mkdir(0o700, exist_ok=True)
    disk = shutil.disk_usage(root)
    if disk.free < min(_SPARE_BYTES, _SPARE_SHARE * disk.total):
        raise OSError(ENOSPC, "the disk is full")
    handle, unfinished = tempfile.mkstemp(_UNFINISHED, ".", root)
    try:
        with _writer(unfinished) as writer:
            for table in tables:
                for part in parts.parted(table):
                    writer.write_table(part, GROUP_ROWS)
        os.fsync(handle)
        name = files.file_name(first, last, files.checksum_of(Path(unfinished)))
        for step in reversed((folder / name).relative_to(root).parents):
            (root / step).mkdir(0o700, exist_ok=True)
        return Path(unfinished).replace(folder / name)
    finally:
        os.close(handle)
        Path(unfinished).unlink(missing_ok=True)


def remove_unfinished(root: Path) -> None:
    for path in root.glob(f".*{_UNFINISHED}"):
        path.unlink()


def row_groups(path: Path, times: tuple[int, int] | None = None) -> Iterator[pa.Table]:
    """With `times`, in microseconds, only those that may hold queries between the two."""
    with pq.ParquetFile(path) as file:
        for at in range(file.num_row_groups):
            known = file.metadata.row_group(at).column(SCHEMA.get_field_index("ts")).statistics
            if times is None or (known.min_raw <= times[1] and known.max_raw >= times[0]):
                yield file.read_row_group(at, use_threads=False)


def extent(path: Path) -> Extent:
    """Only the file's footer is read."""
    about = pq.read_metadata(path)
    column = SCHEMA.get_field_index("ts")
    times = [about.row_group(at).column(column).statistics for at in range(about.num_row_groups)]
    first = min(one.min_raw for one in times) / files.MICROSECONDS
    last = max(one.max_raw for one in times) / files.MICROSECONDS
    return Extent(first, last, about.num_rows)


def cause(error: Exception) -> str:
    """Of one of FAILURES, in a few words."""
    number = getattr(error, "errno", None)
    if number == ENOSPC:
        return "the disk is full"
    return os.strerror(number).lower() if number else str(error)


def _writer(path: str) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path,
        SCHEMA,
        compression="zstd",
        use_dictionary=[name for name in SCHEMA.names if name not in _RISING],
        column_encoding=dict.fromkeys(_RISING, "DELTA_BINARY_PACKED"),
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
        write_statistics=[*_RISING, "part"],
        store_schema=False,
    )
