"""What commands show a person: cases, counts and progress. Nothing in a name is taken as markup."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from textwrap import TextWrapper
from typing import Any

from numba.core import event
from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.segment import Segment, Segments
from rich.style import Style

from exfilwatch.appliance.incident import wording
from exfilwatch.detector.cases.case import SEVERITIES, Case
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.tally import Tally

_STYLES = {"low": "dim", "medium": "yellow", "high": "red", "critical": "bold red"}
_DIM = Style(dim=True)
_BOLD = Style(bold=True)
_STRESSED = ("domains", "left")
_COLUMN = 10  # characters of a severity, and of a row's title
_LEAST_WIDTH = 20  # characters of what follows them
_LISTED = 6  # domains or clients
_SAMPLES = 3  # names of a case
_SAMPLE_WIDTH = 72  # characters
_PIPE_WIDTH = 110  # characters, when the output is no terminal


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def say(message: str) -> None:
    print(message, file=sys.stderr)


def announce_compiling() -> None:
    """Say so if numba finds kernels missing from its cache, and show that it is getting on."""
    event.register("numba:compile", _CompileProgress())


class _CompileProgress(event.Listener):  # type: ignore[misc]
    _STEP = 40  # functions, which take a few seconds

    def __init__(self) -> None:
        self._begun = 0

    def on_start(self, _: Any) -> None:
        if self._begun == 0:
            say("Compiling for this machine; later runs start at once.")
        elif self._begun % self._STEP == 0:
            say(f"Compiling: {self._begun} functions so far.")
        self._begun += 1

    def on_end(self, _: Any) -> None: ...


@contextmanager
def progress(batches: Iterable[Batch], paths: Sequence[Path], tally: Tally) -> Iterator[Iterator[Batch]]:
    """The same batches, with a bar on standard error if that is a terminal."""
    total = sum(path.stat().st_size for path in paths) if all(path.is_file() for path in paths) else None
    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    shown = sys.stderr.isatty()
    with Progress(
        *columns, console=console(stderr=True), transient=True, disable=not shown, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total)

        def follow() -> Iterator[Batch]:
            for batch in batches:
                bar.update(task, completed=tally.bytes_read, description=f"{tally.queries:,} queries")
                yield batch

        yield follow()


def when(ts: float) -> str:
    return datetime.fromtimestamp(ts, UTC).strftime("%Y-%m-%d %H:%M:%S")


def counted(number: int, one: str, many: str = "") -> str:
    """Such as `1 case` and `2 cases`. Give `many` if the plural is more than an added s."""
    if number == 1:
        return f"{number:,} {one}"
    return f"{number:,} {many or one + 's'}"


def some(items: Sequence[str], shown: Callable[[str], str] = str) -> str:
    """The first few items, and how many more there are."""
    listed = ", ".join(map(shown, items[:_LISTED]))
    if len(items) > _LISTED:
        return f"{listed} and {len(items) - _LISTED:,} more"
    return listed


def urgency(case: Case) -> tuple[int, int]:
    return SEVERITIES.index(case.severity), case.bytes


def print_cases(cases: Iterable[Case], named: Callable[[str], str] = str) -> None:
    """`named` gives the text to show for a host. rich would take a second to lay out a table of 200."""
    out = console()
    wrapper = TextWrapper(max(out.width - 2 * _COLUMN, _LEAST_WIDTH), break_on_hyphens=False)
    margin = Segment(" " * _COLUMN)
    parts = []
    for case in sorted(cases, key=urgency, reverse=True):
        severity = Segment(case.severity.ljust(_COLUMN), Style.parse(_STYLES[case.severity]))
        for title, value in _details(case, named).items():
            heading = Segment(title.ljust(_COLUMN), _DIM)
            style = _BOLD if title in _STRESSED else None
            for line in chain.from_iterable(map(wrapper.wrap, value.splitlines())):
                parts += [severity, heading, Segment(line, style), Segment.line()]
                severity = heading = margin
        parts.append(Segment.line())
    if parts:
        out.print(Segments([Segment("Severity".ljust(_COLUMN) + "Case\n\n", _DIM), *parts]), crop=False)


def _details(case: Case, named: Callable[[str], str]) -> dict[str, str]:
    if case.names:
        amount = f"{counted(case.queries, 'query', 'queries')}, {counted(case.names, 'distinct name')}"
    else:
        amount = counted(case.queries, "packet")
    return {
        "id": case.id,
        "domains": some(case.domains) or "none",
        "clients": some(case.clients, named),
        "visitors": some(case.visitors, named),
        "process": case.process or "",
        "servers": some(case.servers),
        "time": f"{when(case.first)} to {when(case.last)} UTC, opened {when(case.opened)}",
        "sent": f"about {decimal(case.bytes)} in {amount}" if case.bytes else amount,
        "left": wording.left(case),
        "answers": wording.answers(case),
        "score": f"{case.score:.2f}",
        "why": "\n".join(case.reasons),
        "names": "\n".join(map(_shorten, case.samples[:_SAMPLES])),
    }


def _shorten(name: str) -> str:
    half = _SAMPLE_WIDTH // 2
    return name if len(name) <= _SAMPLE_WIDTH else f"{name[: half - 1]}[...]{name[4 - half :]}"


def print_tally(tally: Tally, counts: Counter[str], cases: int) -> None:
    """The closing count, on standard error."""
    parts = []
    if tally.packets:
        parts.append(counted(tally.packets, "packet"))
    if tally.records:
        parts.append(counted(tally.records, "record"))
    parts.append(counted(tally.queries, "query", "queries"))
    parts.append(f"{counts['flagged']:,} flagged")
    parts.append(counted(cases, "case"))
    say(", ".join(parts))
    notes = {reason: number for reason, number in counts.items() if reason not in ("scored", "flagged")}
    _say_counts("Among the queries", Counter(notes))
    print_losses(tally)
    if not tally.queries:
        say("Warning: no DNS queries were found, so none was scored")


def print_losses(tally: Tally) -> None:
    """What the readers skipped, and their warnings."""
    _say_counts("Skipped", tally.skipped)
    for warning in tally.warnings:
        say(f"Warning: {warning}")


def _say_counts(title: str, numbers: Counter[str]) -> None:
    parts = [f"{reason} {number:,}" for reason, number in numbers.most_common() if number > 0]
    if parts:
        say(f"{title}: {'; '.join(parts)}")
