import logging
import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance import options


def run(
    state: options.State,
    config: options.Config = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Of the console. [default: 127.0.0.1:8053]")
    ] = None,
    interface: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Capture from this interface.")
    ] = None,
    dnstap: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="Take dnstap at HOST:PORT or a socket's path.")
    ] = None,
    follow: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Read this log as it grows.")
    ] = None,
    allow_file: options.AllowFile = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
) -> None:
    """Watch live traffic, and serve the console. Give as many sources as you like."""
    from exfilwatch.appliance import settings, terminal

    sources = {"interfaces": interface or None, "dnstap": dnstap or None, "follow": follow or None}
    reading = {"allow_file": allow_file, "timezone": timezone, "date_order": date_order and date_order.value}
    found = settings.load(config, listen=listen, **sources, **reading)

    from exfilwatch.appliance.service.service import Service

    os.umask(0o077)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("exfilwatch").setLevel(logging.INFO)
    terminal.announce_compiling()
    with Service(state, found) as service:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: service.stop())
        names = ", ".join(feed.name for feed in service.feeds)
        terminal.say(f"Reading {names}" if names else "No source: give --interface, --dnstap or --follow")
        terminal.say(f"The console is at {service.url}")
        if service.link:
            terminal.say(f"Make the first admin at {service.link}")
        service.run()
