"""`exfilwatch run`: the service, alone or as a fleet's hub."""

from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance import fleet
from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError


def run(
    state: options.State,
    config: options.Config = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Of the console. [default: 127.0.0.1:8053]")
    ] = None,
    interface: options.Interfaces = None,
    dnstap: options.Dnstap = None,
    follow: options.Follow = None,
    syslog: options.Syslog = None,
    learn_from: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="On a new state folder, first learn from these past logs, and alert on none of them. "
            "A file, a folder or a quoted pattern; may be repeated.",
        ),
    ] = None,
    allow_file: options.AllowFile = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
    fields: options.Fields = None,
) -> None:
    """Watch live traffic, and serve the console. Give as many sources as you like."""
    from exfilwatch.appliance import settings
    from exfilwatch.appliance.cli import daemon
    from exfilwatch.appliance.cli.output import terminal

    sources = {
        "interfaces": interface or None,
        "dnstap": dnstap or None,
        "follow": follow or None,
        "syslog": syslog or None,
    }
    reading = {"allow_file": allow_file, "timezone": timezone, "date_order": date_order and date_order.value}
    found = settings.load(config, listen=listen, fields=options.named_fields(fields), **sources, **reading)

    if found.fleet.servers and learn_from:
        raise InputError("a hub reads no logs, so it can't --learn-from any")
    if found.fleet.servers:
        fleet.require_extra()
        from exfilwatch.appliance.fleet.hub.hub import leading
    from exfilwatch.appliance.service import past_logs
    from exfilwatch.appliance.service.service import Service

    past = past_logs.expand(learn_from or ())
    daemon.begin()
    with leading(state, found) if found.fleet.servers else Service(state, found, past=past) as service:
        daemon.stop_on_signals(service.stop)
        names = ", ".join(service.input.names)
        terminal.say(
            f"Reading {names}" if names else "No source: give --interface, --dnstap, --follow or --syslog"
        )
        terminal.say(f"The console is at {service.url}")
        if service.link:
            terminal.say(f"Make the first admin at {service.link}")
        service.run()
