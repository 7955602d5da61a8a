"""`exfilwatch indicators`: the zones that are known to be bad."""

import json
from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options


def indicators(
    state: options.State,
    add: Annotated[list[str] | None, typer.Option(metavar="ZONE", help="Put this zone on the list.")] = None,
    add_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Put each line's zone on the list.")
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="ZONE", help="Take it off the list.")] = None,
    comment: Annotated[
        str, typer.Option(metavar="TEXT", help="Of the added zones, such as their source.")
    ] = "",
    as_json: options.Json = False,
) -> None:
    """List, add or remove zones that are known to be bad."""
    from exfilwatch.appliance.incident.host_table import read_text
    from exfilwatch.appliance.incident.indicators import zone_from_text, zones_from_lines
    from exfilwatch.appliance.store import audit
    from exfilwatch.appliance.store import indicators as stored
    from exfilwatch.appliance.store.database import Database
    from exfilwatch.detector.cases.case import iso_time

    database = Database.open(state)
    zones = [zone_from_text(typed) for typed in add or []]
    if add_file:
        zones += zones_from_lines(read_text(add_file).splitlines(), str(add_file))
    if add or add_file or remove:
        removed = [zone_from_text(typed) for typed in remove or []]
        with database.writing() as connection:
            for zone in removed:
                stored.remove(connection, zone, audit.shell_user())
            new = stored.add(connection, zones, audit.shell_user(), comment)
        for zone in removed:
            print(f"removed {zone}")
        if add or add_file:
            print(f"added {len(new):,} of {len(set(zones)):,}; any host that asks for one gets a case")
        return
    with database.reading() as connection:
        found = stored.every(connection)
    for one in found:
        if as_json:
            print(json.dumps(one._asdict() | {"ts": iso_time(one.ts)}))
        else:
            source = f"case {one.case_id}, labelled" if one.case_id else "listed"
            comment = f": {one.comment!r}" if one.comment else ""
            print(f"{one.zone}  {source} by {one.who}{comment}")
    if not found:
        typer.echo("there are no indicators", err=True)
