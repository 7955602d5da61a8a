"""The drift study in a terminal: told day by day for `demo`, and summed up for `study`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from exfilwatch.appliance.cli.output.terminal import console, counted, print_cases
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor import names
from exfilwatch.trainer.study.analyst import Analyst
from exfilwatch.trainer.study.experiment import Ours, training_rows
from exfilwatch.trainer.study.result import Run, Study
from exfilwatch.trainer.study.traffic import Day, Traffic
from exfilwatch.trainer.training.fitting import Recipe

_DEMO = Traffic(days=8, drift_day=5, training_days=6, hosts=100)
_DEMO_SHARE = 0.004
_NAME_WIDTH = 90

_FIGURES = {
    "attack_share": ("Share of queries that are exfiltration", "{:.2%}"),
    "false_alarms": ("False alarms before the drift", "{}"),
    "first_alarm_day": ("Drift found on day", "{}"),
    "recovered_day": ("Recall back to 0.95 on day", "{}"),
    "labels": ("Labels between drift and recovery", "{:,}"),
    "recall_before": ("Recall before the drift", "{:.3f}"),
    "recall_static": ("Recall after it, never retrained", "{:.3f}"),
    "recall_retrained": ("Recall after recovery", "{:.3f}"),
    "false_positive_rate": ("Benign queries flagged", "{:.4%}"),
    "false_cases": ("False cases", "{:,}"),
    "swaps": ("Swaps", "{}"),
}


def tell_demo() -> None:
    say = console().print
    say(f"A simulated network of {_DEMO.hosts} hosts, on which one host a day leaks data through DNS.")
    say("Each morning, a simulated analyst labels the cases and reviews that are waiting.")
    say("Training a model that knows only loud exfiltration...\n")
    starter, run = Model.load(), Run("ours", _DEMO_SHARE, _DEMO.drift_day)
    design = Ours(starter, training_rows(_DEMO, starter), run, Analyst(), Recipe())
    for number in range(1, _DEMO.days + 1):
        day, told = _DEMO.day(number, _DEMO.benign_day(number), _DEMO_SHARE), len(run.events)
        if number in (1, _DEMO.drift_day):
            opening = (
                "The attacker is loud" if number == 1 else "\nThe attacker turns shorter, plainer and slower"
            )
            say(f"{opening}:\n  {_first_name(day)}\n", style="bold")
        design.live(day)
        today = run.days[-1]
        for event in run.events[told:]:
            say(f"       {event.kind.capitalize()}: {event.message}", style="yellow")
        say(
            f"Day {number}  {today.recall:4.0%} caught, {today.recall_static:4.0%} without retraining; "
            f"{counted(today.false_cases, 'false case')}, {counted(today.labels, 'label')}"
        )
    say("\nThe latest case:\n", style="bold")
    print_cases(design.pipeline.cases.all()[-1:])
    say("Next: exfilwatch replay YOUR.pcap, or exfilwatch demo --serve to be the analyst yourself.")


@contextmanager
def days_bar(days: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each day."""
    columns = TextColumn("Day"), MofNCompleteColumn(), BarColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console(True), transient=True, disable=not sys.stderr.isatty()) as bar:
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


def _figure(form: str, value: Any) -> str:
    return "never" if value is None else form.format(value)


def _first_name(day: Day) -> str:
    text = names.to_text(day.attacks.name(0))
    return (
        text if len(text) <= _NAME_WIDTH else f"{text[: _NAME_WIDTH // 2]}[...]{text[5 - _NAME_WIDTH // 2 :]}"
    )
