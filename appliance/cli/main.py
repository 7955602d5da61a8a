"""The `exfilwatch` command."""

import sys
from typing import Any

import typer
from typer.core import TyperGroup

from exfilwatch.appliance.cli.commands.allow import allow
from exfilwatch.appliance.cli.commands.backup import backup
from exfilwatch.appliance.cli.commands.block import block, blocks, unblock
from exfilwatch.appliance.cli.commands.cases import cases
from exfilwatch.appliance.cli.commands.demo import demo
from exfilwatch.appliance.cli.commands.drift import drift
from exfilwatch.appliance.cli.commands.evaluate import evaluate
from exfilwatch.appliance.cli.commands.label import label
from exfilwatch.appliance.cli.commands.models import models
from exfilwatch.appliance.cli.commands.move import move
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


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """An error of ours is one line and an exit status, whichever command raises it."""
        try:
            return super().invoke(ctx)
        except ExfilwatchError as error:
            print(f"exfilwatch: {error}", file=sys.stderr)
            raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


app = typer.Typer(cls=_Commands, add_completion=False, no_args_is_help=True, rich_markup_mode=None)
app.command()(demo)
app.command()(replay)
app.command()(run)
app.command()(status)
app.command()(cases)
app.command()(reviews)
app.command()(label)
app.command()(models)
app.command()(allow)
app.command()(users)
app.command()(tokens)
app.command()(backup)
app.command()(train)
app.command()(evaluate)
app.command()(drift)
app.command()(study)
app.command()(simulate)
app.command()(block)
app.command()(blocks)
app.command()(unblock)
app.command()(sensor)
app.command()(worker)
app.command()(move)


@app.callback()
def exfilwatch() -> None:
    """Detect data leaving a network through DNS."""


def main() -> None:
    app()
