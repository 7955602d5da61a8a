"""One folder's answer to a question, from a DuckDB that can reach nothing but that folder."""

import glob
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

import duckdb
import pyarrow as pa

from exfilwatch.appliance.archive import files, losses
from exfilwatch.appliance.archive.files import HOUR, MICROSECONDS, File
from exfilwatch.appliance.archive.searching import statements
from exfilwatch.appliance.archive.searching.answers import Coverage, Reply
from exfilwatch.appliance.archive.searching.search import Question, Search, when
from exfilwatch.appliance.archive.searching.statements import Statement
from exfilwatch.sensor.errors import OutageError

LONGEST_SECONDS = 60  # of one search
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "threads": 2,
    "memory_limit": "512MB",
    "temp_directory": "",  # no private data is spilled to disk
    "enable_external_file_cache": False,  # a search reads each file once, so filling it only takes time
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_AT_ONCE = threading.BoundedSemaphore(2)  # searches in one process
_ATTEMPTS = 8  # since files are compacted and deleted meanwhile
_CHECKED_BYTES = 64 << 20  # up to so much is checked before a search, and more only after a failure
_FIRST_ROUND_BYTES = 4 << 20  # of files, in a search that may end early; each further round takes
_ROUND_GROWTH = 4  # so many times more
_MOST_GAPS = 10  # sentences on damaged files


@contextmanager
def connected(root: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    with _AT_ONCE, closing(duckdb.connect(config=_SETTINGS)) as connection:
        connection.execute("SET allowed_directories = ?", [[f"{root}/", f"{glob.escape(str(root))}/"]])
        connection.execute("SET enable_external_access = false")
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET lock_configuration = true")
        connection.execute(statements.MACROS)
        timer = threading.Timer(LONGEST_SECONDS, connection.interrupt)
        timer.daemon = True
        timer.start()
        try:
            yield connection
        finally:
            timer.cancel()


def run(connection: duckdb.DuckDBPyConnection, statement: Statement, chosen: list[File]) -> pa.Table:
    return connection.sql(statement.text, params=statement.parameters | _paths(chosen)).to_arrow_table()


def ask(root: Path, question: Question) -> Reply:
    """`root` is absolute. Raises OutageError."""
    failure = ""
    checked_bytes: float = _CHECKED_BYTES
    for _ in range(_ATTEMPTS):
        try:
            return _attempt(root, question, checked_bytes)
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
            raise OutageError("the search is too large; give a domain, a client or a shorter time") from None
        except (duckdb.Error, OSError, UnicodeError) as error:
            failure = str(error).partition("\n")[0]
            if not any(sign in failure for sign in ("No such file", "No files found")):
                checked_bytes = float("inf")
    raise OutageError(f"{root}: can't be searched: {failure}")


def _attempt(root: Path, question: Question, checked_bytes: float) -> Reply:
    search = question.search
    hourly = files.under(root)
    every = hourly + files.kept_by_cases(root, hourly, search.since)
    chosen = [file for file in every if file.may_hold(search.since, search.until)]
    damaged = {file for file in chosen if file.is_damaged}
    if sum(file.size for file in chosen) <= checked_bytes:
        damaged |= {file for file in chosen if not file.is_damaged and not files.check(file)}
    whole = [file for file in chosen if file not in damaged]
    with connected(root) as connection:
        oldest, newest = _ends(connection, hourly)
        table = _table(connection, question, whole)
    return Reply(table, Coverage(oldest, newest, (*_damage(damaged), *_losses(root, search))))


def _table(connection: duckdb.DuckDBPyConnection, question: Question, chosen: list[File]) -> pa.Table | None:
    """Single queries may be more than the limit, and out of order."""
    if not chosen:
        return None
    statement = Statement.answering(question)
    if question.kind not in ("newest", "oldest"):
        return run(connection, statement, chosen)
    tables = []
    for some in _rounds(chosen, is_newest_first=question.kind == "newest"):
        tables.append(run(connection, statement, some))
        if sum(map(len, tables)) >= question.limit:
            break
    if other_times := [file for file in chosen if file.hour is None]:
        tables.append(run(connection, statement, other_times))
    return pa.concat_tables(tables)


def _rounds(chosen: list[File], is_newest_first: bool) -> Iterator[list[File]]:
    """Whole hours, more in each round."""
    hourly = [file for file in chosen if file.hour is not None]
    hourly.sort(key=lambda file: file.hour or 0, reverse=is_newest_first)
    enough = _FIRST_ROUND_BYTES
    taken: list[File] = []
    size = 0
    for _, of_hour in groupby(hourly, lambda file: file.hour):
        for file in of_hour:
            taken.append(file)
            size += file.size
        if size >= enough:
            yield taken
            taken = []
            size = 0
            enough *= _ROUND_GROWTH
    if taken:
        yield taken


def _ends(connection: duckdb.DuckDBPyConnection, hourly: list[File]) -> tuple[float | None, float | None]:
    """By the files that were written first and last, so that a wild time between them claims nothing."""
    usable = [file for file in hourly if not file.is_damaged]
    earliest = next(filter(files.check, sorted(usable, key=lambda file: file.first)), None)
    latest = next(filter(files.check, sorted(usable, key=lambda file: -file.last)), None)
    if not earliest or not latest:
        return None, None
    oldest, newest = connection.execute(statements.SPAN, _paths([earliest, latest])).fetchall()[0]
    return oldest / MICROSECONDS, newest / MICROSECONDS


def _paths(chosen: list[File]) -> dict[str, list[str]]:
    return {"files": [glob.escape(str(file.path)) for file in chosen]}


def _damage(damaged: set[File]) -> Iterator[str]:
    hours = sorted({file.hour for file in damaged}, key=lambda hour: hour or 0)
    for hour in hours[:_MOST_GAPS]:
        time = "at stray times" if hour is None else f"in the hour from {when(hour * HOUR)}"
        yield f"Some queries {time} are missing: a file of the archive is damaged or unreadable."
    if len(hours) > _MOST_GAPS:
        yield f"Files of {len(hours) - _MOST_GAPS:,} more hours are damaged or unreadable."


def _losses(root: Path, search: Search) -> Iterator[str]:
    for loss in losses.read(root):
        if loss.last >= (search.since or 0) and (search.until is None or loss.first <= search.until):
            count = "1 query" if loss.queries == 1 else f"{loss.queries:,} queries"
            yield f"The archive lacks {count} from {when(loss.first)} to {when(loss.last)}: {loss.cause}."
