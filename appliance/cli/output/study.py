"""The drift study in a terminal: its progress, and its figures."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from exfilwatch.appliance.cli.output.terminal import console, counted
from exfilwatch.trainer.study.result import Study

_FIGURES = {
    "attack_share": ("Share of queries that are exfiltration", "{:.2%}"),
    "false_alarms": ("False alarms before the drift", "{}"),
    "false_density_alarms": ("  of those, from margin density", "{}"),
    "first_density_alarm_day": ("Margin density alarmed on day", "{}"),
    "confirmed_day": ("Labels confirmed the drift on day", "{}"),
    "recovered_day": ("Recall back to 0.95 on day", "{}"),
    "labels": ("Labels between drift and recovery", "{:,}"),
    "recall_before": ("Recall before the drift", "{:.3f}"),
    "recall_static": ("Recall after it, never retrained", "{:.3f}"),
    "recall_retrained": ("Recall after recovery", "{:.3f}"),
    "false_positive_rate": ("Benign queries flagged", "{:.4%}"),
    "false_cases": ("False cases", "{:,}"),
    "swaps": ("Swaps", "{}"),
}


@contextmanager
def days_bar(days: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each day."""
    columns = TextColumn("Day"), MofNCompleteColumn(), BarColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("", total=days)
        yield lambda: bar.advance(task)


def print_study(study: Study) -> None:
    runs = [run for run in (study.published, study.ours) if run]
    table = Table("", box=None, pad_edge=False, header_style="dim")
    for run in runs:
        table.add_column(run.design.capitalize(), justify="right")
    summaries = [run.summary() for run in runs]
    for key, (title, form) in _FIGURES.items():
        table.add_row(title, *(_figure(form, summary[key]) for summary in summaries))
    console().print(table)
    traffic = "All traffic is simulated" if study.is_simulated else "Traffic not given as files is simulated"
    console().print(f"\n{traffic}, with seed {study.seed}. The drift begins on day {study.ours.drift_day}.")
    reviews = counted(study.daily_reviews, "review")
    console().print("Both designs start from a model that knows only loud exfiltration.")
    console().print(f"Ours asks for {reviews} a day, and {study.wrong_labels:.0%} of its labels are wrong.")


def _figure(form: str, value: Any) -> str:
    return "never" if value is None else form.format(value)
