"""The times of a block's rows."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.logs.cells.columns import UNSET
from exfilwatch.sensor.formats.logs.cells.rows import Rows
from exfilwatch.sensor.formats.logs.skips import NO_TIME, Damaged, SourceReport
from exfilwatch.sensor.formats.logs.times import kernels
from exfilwatch.sensor.formats.logs.times.spellings import SERIAL_DAYS, AmbiguousDate, TimeReader


def read(rows: Rows, times: TimeReader, report: SourceReport, hint: str) -> NDArray[np.float64]:
    """Rejects the rows whose time can't be read. `hint` says how to make the log show times."""
    cells = rows["ts"]
    ts = np.empty(len(rows))
    kernels.read_times(cells.text, cells.spans, times.is_utc, ts)
    if np.isnan(ts).any():
        is_untimed = cells.among(UNSET)
        if times.is_live:
            ts[is_untimed] = times.now()
        else:
            rows.reject(is_untimed, f"{NO_TIME}: {hint}")
        unread = np.flatnonzero(np.isnan(ts) & rows.good)
        seconds = np.empty(len(unread))
        is_first = np.empty(len(unread), np.bool_)
        kernels.split_seconds(cells.text, cells.take(unread).spans, seconds, is_first)
        ts[unread] = _by_minute(rows, unread, seconds, is_first, times, report)
    _read_serial_days(ts, rows, times, report)
    return ts


def _by_minute(
    rows: Rows,
    unread: NDArray[np.intp],
    seconds: NDArray[np.float64],
    is_first: NDArray[np.bool_],
    times: TimeReader,
    report: SourceReport,
) -> NDArray[np.float64]:
    """Python reads only the first of each run of times that differ in nothing but their seconds."""
    cells = rows["ts"]
    starts = np.flatnonzero(is_first).tolist()
    minutes = np.zeros(len(starts))
    for run, (start, stop) in enumerate(zip(starts, [*starts[1:], len(unread)], strict=False)):
        row = unread[start]
        try:
            moment = times.read(cells[row])
        except AmbiguousDate as error:
            raise report.error(f"{report.unit} {rows.numbers[row]}: {error}") from None
        except Damaged as damage:
            report.reject(int(rows.numbers[row]), damage.reason, damage.value, stop - start)
            rows.good[unread[start:stop]] = False
        else:
            minutes[run] = moment if np.isnan(seconds[start]) else round(moment - seconds[start])
    return np.asarray(minutes[np.cumsum(is_first) - 1] + np.nan_to_num(seconds))


def _read_serial_days(ts: NDArray[np.float64], rows: Rows, times: TimeReader, report: SourceReport) -> None:
    """A source's first time decides, since seconds that count up from 0 pass through the same range."""
    is_serial = (ts > SERIAL_DAYS[0]) & (ts < SERIAL_DAYS[1]) & rows.good
    if times.counts_days is None and rows.good.any():
        times.counts_days = bool(is_serial[rows.good.argmax()])
    if times.counts_days and is_serial.any():
        ts[is_serial] = [times.from_serial(days) for days in ts[is_serial].tolist()]
        report.warn("serial", "times such as 45244.92 are read as a spreadsheet's day numbers")
