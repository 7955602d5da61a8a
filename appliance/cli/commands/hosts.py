"""`exfilwatch hosts`: the names and owners of hosts."""

import json
from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options


def hosts(
    state: options.State,
    load: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Replace the table with this CSV of address,name,owner."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List or load the names and owners of hosts."""
    from exfilwatch.appliance.incident import host_table
    from exfilwatch.appliance.store import audit
    from exfilwatch.appliance.store import hosts as stored
    from exfilwatch.appliance.store.database import Database

    database = Database.open(state)
    if load:
        table = host_table.read(load)
        with database.writing() as connection:
            stored.replace_all(connection, table, audit.shell_user())
        print(f"rows in the table of hosts: {len(table):,}")
        return
    with database.reading() as connection:
        found = stored.listed(connection)
    for host in found:
        print(json.dumps(host._asdict()) if as_json else f"{host.address}  {host.description}")
    if not found:
        typer.echo("the table of hosts is empty; --load FILE fills it", err=True)
