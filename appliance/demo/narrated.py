"""`exfilwatch demo`: a short drift study, told day by day in the terminal."""

from textwrap import TextWrapper

from exfilwatch.appliance.cli.output.terminal import console, counted, print_cases
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor import names
from exfilwatch.trainer.study.analyst import Analyst
from exfilwatch.trainer.study.experiment import Ours
from exfilwatch.trainer.study.first_models import loud_model
from exfilwatch.trainer.study.result import Run
from exfilwatch.trainer.study.traffic import Day, Traffic

_TRAFFIC = Traffic(days=8, drift_day=5, training_days=6, hosts=100)
_ATTACK_SHARE = 0.004  # of a day's queries
_NAME_WIDTH = 90  # characters
_GAP = "[...]"
_INDENT = " " * len("Day 1  ")


def narrate() -> None:
    out = console()
    say = out.print
    indented = TextWrapper(out.width, initial_indent=_INDENT, subsequent_indent=_INDENT)
    say(f"A simulated network of {_TRAFFIC.hosts} hosts, on which one host a day leaks data through DNS.")
    say("Each morning, a simulated analyst labels the cases and reviews that are waiting.")
    say("Training a model that knows only loud exfiltration...\n")
    model, base = loud_model(_TRAFFIC, Model.load())
    run = Run("ours", _ATTACK_SHARE, _TRAFFIC.drift_day)
    design = Ours(model, base, run, Analyst())
    for number in range(1, _TRAFFIC.days + 1):
        day = _TRAFFIC.day(number, _TRAFFIC.benign_day(number), _ATTACK_SHARE)
        if number == 1:
            say(f"The attacker is loud:\n  {_first_name(day)}\n", style="bold")
        elif number == _TRAFFIC.drift_day:
            say(f"\nThe attacker turns shorter, plainer and slower:\n  {_first_name(day)}\n", style="bold")
        events_told = len(run.events)
        design.live(day)
        for event in run.events[events_told:]:
            say(indented.fill(f"{event.kind.capitalize()}: {event.message}"), style="yellow")
        today = run.days[-1]
        say(
            f"Day {number}  {today.recall:4.0%} caught, {today.recall_static:4.0%} without retraining; "
            f"{counted(today.false_cases, 'false case')}, {counted(today.labels, 'label')}"
        )
    say("\nThe latest case:\n", style="bold")
    print_cases(design.pipeline.cases.all()[-1:])
    say("Next: exfilwatch replay YOUR.pcap, or exfilwatch demo --serve to be the analyst yourself.")


def _first_name(day: Day) -> str:
    name = names.to_text(day.attacks.name(0))
    if len(name) <= _NAME_WIDTH:
        return name
    head = _NAME_WIDTH // 2
    tail = _NAME_WIDTH - head - len(_GAP)
    return name[:head] + _GAP + name[-tail:]
