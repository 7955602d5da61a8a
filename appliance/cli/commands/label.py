"""`exfilwatch label`: a verdict on cases or reviews."""

from enum import StrEnum
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options


class Verdict(StrEnum):
    exfil = "exfil"
    benign = "benign"
    unsure = "unsure"
    withdrawn = "withdrawn"


def label(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="Of cases or reviews.")],
    verdict: Annotated[Verdict, typer.Argument(metavar="VERDICT", help="withdrawn takes a label back.")],
    state: options.State,
    client: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="Cover only this client; may be repeated.")
    ] = None,
    zone: Annotated[str, typer.Option(metavar="NAME", help="Cover only names under this.")] = "",
    comment: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the label.")] = "",
    replaces: Annotated[
        int | None, typer.Option(metavar="LABEL", help="The label that this corrects.")
    ] = None,
) -> None:
    """Label the queries seen so far in cases or reviews. It neither blocks nor allow-lists."""
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.appliance.store import labels
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.database import Database
    from exfilwatch.sensor.errors import InputError

    subjects = list(dict.fromkeys(ids))
    who = shell_user()
    clients = client or ()
    try:
        with Database.open(state).writing() as connection:
            numbers = [
                labels.add(
                    connection,
                    one,
                    verdict.value,
                    who,
                    replaces=replaces,
                    clients=clients,
                    zone=zone,
                    comment=comment,
                )
                for one in subjects
            ]
            opposite = [other for number in numbers for other in labels.contradicting(connection, number)]
    except labels.Conflict as error:
        raise InputError(f"{error}; to correct a label, give its number with --replaces") from None
    for number, subject in zip(numbers, subjects, strict=True):
        print(f"label {number}: {verdict.value} for {subject}")
    for other in opposite:
        terminal.say(
            f"{other.who} labelled some of the same traffic {other.verdict}, in label {other.id} on "
            f"{other.subject}; where labels overlap, exfil wins"
        )
