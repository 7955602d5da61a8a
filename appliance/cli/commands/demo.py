"""`exfilwatch demo`: the whole loop on a simulated network."""

from typing import Annotated

import typer


def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Be the analyst yourself, in the console.")] = False,
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Of the console.")] = None,
) -> None:
    """Watch a simulated attacker change tactics, and the detector catch up."""
    from exfilwatch.appliance.cli.output import terminal

    terminal.announce_compiling()
    if serve or listen:
        from exfilwatch.appliance.demo import served

        served.serve(listen)
    else:
        from exfilwatch.appliance.demo import narrated

        narrated.narrate()
