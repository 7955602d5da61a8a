"""`exfilwatch outputs`: how each output is, and the events that it refused."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError

if TYPE_CHECKING:
    from exfilwatch.appliance.store.deliveries import OutputStatus

_LISTED = 100  # of each output's events that are set aside, the latest


def outputs(
    state: options.State,
    resend: Annotated[
        str | None, typer.Option(metavar="NAME", help="Send again all that this output has set aside.")
    ] = None,
    discard: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give up on all that this output has set aside.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the outputs and the events that they refused, or send those again."""
    from exfilwatch.appliance.store import deliveries
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.database import Database
    from exfilwatch.detector.cases.case import iso_time

    if resend is not None and discard is not None:
        raise InputError("give --resend or --discard, not both")
    database = Database.open(state)
    for name, act in ((resend, deliveries.resend), (discard, deliveries.discard)):
        if name is not None:
            with database.writing() as connection:
                done = act(connection, name, shell_user())
            print(json.dumps({"answer": done}) if as_json else done)
            return
    with database.reading() as connection:
        found = deliveries.outputs(connection)
        refused = {one.name: deliveries.list_set_aside(connection, one.name, _LISTED) for one in found}
    for output in found:
        if as_json:
            listed = [one._asdict() | {"refused": iso_time(one.refused)} for one in refused[output.name]]
            delivered = iso_time(output.delivered) if output.delivered else None
            print(json.dumps(output._asdict() | {"delivered": delivered, "latest_set_aside": listed}))
            continue
        print(summary(output))
        if output.error:
            print(f"  failing: {output.error}")
        for one in refused[output.name]:
            reason = "waits to be sent again" if one.is_due else one.reason
            print(f"  {one.event_id:>6}  {one.message} ({reason})")


def summary(output: "OutputStatus") -> str:
    from exfilwatch.appliance.cli.output.terminal import counted, when

    parts = [f"{output.name}: {counted(output.waiting, 'event')} to deliver"]
    if output.set_aside:
        parts.append(f"{output.set_aside:,} set aside")
    if output.delivered:
        parts.append(f"last {output.outcome or 'sent'} at {when(output.delivered)} UTC")
    return ", ".join(parts)
