"""`exfilwatch allow`: list or change the allow-list."""

import json
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError


def allow(
    state: options.State,
    entry: Annotated[
        list[str] | None, typer.Argument(metavar="[DOMAIN] [NETWORK]", help="With neither, list the entries.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the entry.")] = "",
    remove: Annotated[bool, typer.Option("--remove", help="Take the entry off the list.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Add it even if it covers many owners, or what is labelled exfil.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Allow-list a domain, a client network, or a domain for one network: it then opens no case."""
    from exfilwatch.appliance.store import allowed
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.database import Database
    from exfilwatch.appliance.web.console import coverage
    from exfilwatch.detector.cases.case import iso_time

    database = Database.open(state)
    text = " ".join(entry or ())
    if text:
        who = shell_user()
        with database.writing() as connection:
            if remove:
                removed = allowed.remove(connection, text, who)
                done = f"{removed.to_text()} is off the allow-list"
            else:
                added = coverage.add(connection, text, reason, who, force)
                done = f"{added.entry} is on the allow-list"
                for warning in added.warnings:
                    typer.echo(f"take care: {warning}", err=True)
        print(json.dumps({"answer": done}) if as_json else done)
        return
    if remove or reason or force:
        raise InputError("give the entry: a domain, a client network, or one of each")
    with database.reading() as connection:
        entries = allowed.listed(connection)
    for one in entries:
        if as_json:
            added_at = iso_time(one.ts) if one.ts else None
            print(json.dumps(one._asdict() | {"ts": added_at}))
        else:
            print(f"{one.entry:<40} {one.who:<10} {one.reason}".rstrip())
