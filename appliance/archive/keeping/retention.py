"""Which files are too old or too much. `case_queries` first copies out what cases keep."""

from contextlib import suppress
from pathlib import Path

from exfilwatch.appliance.archive import files, parquet
from exfilwatch.appliance.archive.files import HOUR, File
from exfilwatch.appliance.archive.settings import ArchiveSettings

_DAY = 86_400  # seconds


def expired(root: Path, settings: ArchiveSettings, now: float, traffic_time: float | None) -> list[File]:
    """A file goes once both the machine's clock and the traffic's have left its last hour behind, or once
    it was written too long ago. Beyond the size, those written first go. So no wild time deletes anything."""
    span = settings.days * _DAY
    oldest_hour = (min(now, traffic_time or 0) - span) // HOUR
    hourly = sorted(files.under(root), key=lambda file: file.last, reverse=True)
    size = sum(file.size for file in files.kept_by_cases(root, hourly))
    found = []
    for file in hourly:
        if file.written < now - span or _ends_before(file, oldest_hour):
            found.append(file)
            continue
        size += file.size
        if size > settings.most_bytes:
            found.append(file)
    return found[::-1]


def _ends_before(file: File, hour: float) -> bool:
    """The name of a file of other times doesn't tell."""
    if file.hour is not None:
        return file.hour < hour
    with suppress(*parquet.FAILURES):  # the search for damage deals with it
        return parquet.extent(file.path).last < hour * HOUR
    return False
