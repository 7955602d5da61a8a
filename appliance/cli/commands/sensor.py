"""`exfilwatch sensor`: one site's traffic, sent to a fleet."""

from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance import fleet
from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError


def sensor(
    state: Annotated[Path, typer.Option(metavar="DIR", envvar="EXFILWATCH_STATE", help="For the spool.")],
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Send these, and end.")
    ] = None,
    config: options.Config = None,
    interface: options.Interfaces = None,
    dnstap: options.Dnstap = None,
    follow: options.Follow = None,
    syslog: options.Syslog = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
    fields: options.Fields = None,
) -> None:
    """Send one site's queries to a fleet."""
    fleet.require_extra()
    from exfilwatch.appliance import settings
    from exfilwatch.appliance.cli import daemon
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.appliance.fleet.sensor.sensor import Sensor
    from exfilwatch.sensor.sources.merge import read_all
    from exfilwatch.sensor.tally import Tally

    sources = {
        "interfaces": interface or None,
        "dnstap": dnstap or None,
        "follow": follow or None,
        "syslog": syslog or None,
    }
    found = settings.load(
        config,
        **sources,
        timezone=timezone,
        date_order=date_order and date_order.value,
        fields=options.named_fields(fields),
    )
    has_live_flag = bool(interface or dnstap or follow or syslog)
    has_live_source = bool(found.interfaces or found.dnstap or found.follow or found.syslog)
    # Files set aside the live sources of the settings, but not those of the flags.
    if (files and has_live_flag) or not (files or has_live_source):
        raise InputError("give either files to send, or --interface, --dnstap, --follow or --syslog")
    daemon.begin()
    tally = Tally()
    batches = read_all(files, tally, found.text_options()) if files else ()
    with Sensor(state, found) as one:
        daemon.stop_on_signals(one.stop)
        if files:
            one.send(batches, tally)
            terminal.say(f"Read {terminal.counted(tally.queries, 'query', 'queries')} as site {one.site}")
            terminal.print_losses(tally)
        else:
            one.open_sources()
            terminal.say(f"Reading {', '.join(feed.name for feed in one.feeds)} as site {one.site}")
            one.watch()
    waiting = one.spool.queries
    if waiting:
        terminal.say(
            f"Left in the spool until the next start: {terminal.counted(waiting, 'query', 'queries')}"
        )
