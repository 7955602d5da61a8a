"""`exfilwatch users` and `tokens`: who may use the console and the API."""

import json
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError


def users(
    state: options.State,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="With none, list the users.")] = None,
    role: Annotated[
        str | None, typer.Option(metavar="analyst|admin", help="Add the user, or change their role.")
    ] = None,
    link: Annotated[
        bool, typer.Option("--link", help="Print a one-time link that sets their password.")
    ] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the user; their labels stay.")] = False,
    as_json: options.Json = False,
) -> None:
    """List, add or remove users of the console, or get a link that resets a password."""
    from exfilwatch.appliance.store import status
    from exfilwatch.appliance.store import users as stored
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.database import Database

    if not _is_list_or_one_change(name, [bool(role), link, remove]):
        raise InputError("give a name and one of --role, --link and --remove, or none of them")
    database = Database.open(state)
    who = shell_user()
    if not name:
        with database.reading() as connection:
            for user in stored.listed(connection):
                _show({"name": user.name, "role": user.role}, as_json)
        return
    name = name.lower()
    with database.writing() as connection:
        is_known = stored.get(connection, name) is not None
        latest = status.read(connection)
        if remove:
            stored.remove(connection, name, who)
            answer = {"answer": f"removed {name}"}
        elif role and is_known:
            stored.set_role(connection, name, role, who)
            answer = {"answer": f"made {name} an {role}"}
        else:
            if role:
                stored.add(connection, name, role, who)
            path = stored.link_path(stored.new_link(connection, name, who))
            answer = {"link": (latest.url if latest else "") + path}
    _show(answer, as_json)


def tokens(
    state: options.State,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="With none, list the tokens.")] = None,
    scope: Annotated[
        str | None, typer.Option(metavar="metrics|analyst|admin", help="Make the token, and print it once.")
    ] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Refuse it from now on.")] = False,
    as_json: options.Json = False,
) -> None:
    """List, make or revoke tokens for /metrics and the API."""
    from exfilwatch.appliance.store import users as stored
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.database import Database

    if not _is_list_or_one_change(name, [bool(scope), revoke]):
        raise InputError("give a name and one of --scope and --revoke, or none of them")
    database = Database.open(state)
    who = shell_user()
    with database.writing() as connection:
        if not name:
            answers = [
                {"name": token.name, "scope": str(token.scope), "made_by": token.made_by}
                for token in stored.tokens(connection)
            ]
        elif scope:
            answers = [{"token": stored.new_token(connection, name.lower(), scope, who)}]
        else:
            stored.revoke_token(connection, name.lower(), who)
            answers = [{"answer": f"revoked {name}"}]
    for answer in answers:
        _show(answer, as_json)


def _is_list_or_one_change(name: str | None, changes: list[bool]) -> bool:
    return changes.count(True) == (1 if name else 0)


def _show(fields: dict[str, str], as_json: bool) -> None:
    if as_json:
        print(json.dumps(fields))
    else:
        print(" ".join(f"{value:<24}" for value in fields.values()).rstrip())
