"""The `exfilwatch` command."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from exfilwatch.appliance.cli.commands.allow import allow
from exfilwatch.appliance.cli.commands.backup import backup
from exfilwatch.appliance.cli.commands.block import block, blocks, unblock
from exfilwatch.appliance.cli.commands.cases import cases
from exfilwatch.appliance.cli.commands.demo import demo
from exfilwatch.appliance.cli.commands.drift import drift
from exfilwatch.appliance.cli.commands.evaluate import evaluate
from exfilwatch.appliance.cli.commands.export import export
from exfilwatch.appliance.cli.commands.hosts import hosts
from exfilwatch.appliance.cli.commands.hunt import hunt
from exfilwatch.appliance.cli.commands.indicators import indicators
from exfilwatch.appliance.cli.commands.label import label
from exfilwatch.appliance.cli.commands.labels import labels
from exfilwatch.appliance.cli.commands.models import models
from exfilwatch.appliance.cli.commands.move import move
from exfilwatch.appliance.cli.commands.outputs import outputs
from exfilwatch.appliance.cli.commands.replay import replay
from exfilwatch.appliance.cli.commands.reviews import reviews
from exfilwatch.appliance.cli.commands.run import run
from exfilwatch.appliance.cli.commands.sensor import sensor
from exfilwatch.appliance.cli.commands.simulate import simulate
from exfilwatch.appliance.cli.commands.status import status
from exfilwatch.appliance.cli.commands.study import study
from exfilwatch.appliance.cli.commands.train import train
from exfilwatch.appliance.cli.commands.users import tokens, users
from exfilwatch.appliance.cli.commands.worker import worker
from exfilwatch.sensor.errors import ExfilwatchError, InputError

# Every command, under its heading in `--help`.
TASKS: dict[str, list[Callable[..., None]]] = {
    "Try it": [demo, simulate],
    "Investigate files": [replay, drift],
    "Run the appliance": [run, status, outputs],
    "Respond": [cases, reviews, label, labels, hunt, allow, block, blocks, unblock, indicators, export],
    "Train and measure models": [models, train, evaluate, study],
    "Administer": [users, tokens, hosts, backup],
    "Run a fleet": [sensor, worker, move],
}
_GUTTERS = 6  # columns of `--help` that hold neither a command's name nor its summary
# New objects between two searches for cycles. At Python's 700, searching takes a fifth of the start.
_YOUNG_OBJECTS = 250_000


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Typer groups commands only through rich, whose import would slow `--help`."""
        name_width = max(map(len, self.commands))
        summary_width = formatter.width - name_width - _GUTTERS
        for task, functions in TASKS.items():
            rows = []
            for function in functions:
                summary = self.commands[function.__name__].get_short_help_str(summary_width)
                rows.append((function.__name__.ljust(name_width), summary))
            with formatter.section(task):
                formatter.write_dl(rows)

    def invoke(self, ctx: Any) -> Any:
        """An error of ours is one line and an exit status, whichever command raises it."""
        try:
            return super().invoke(ctx)
        except ExfilwatchError as error:
            print(f"exfilwatch: {error}", file=sys.stderr)
            raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # some versions show local variables, and so passwords
)
for functions in TASKS.values():
    for function in functions:
        app.command()(function)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"exfilwatch {version('exfilwatch')}")
        raise typer.Exit


@app.callback()
def exfilwatch(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Detect data leaving a network through DNS."""


def main() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # or Python searches every object for cycles, just before the process ends
    app()
