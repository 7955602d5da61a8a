"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from exfilwatch.appliance import variables
from exfilwatch.sensor.errors import InputError

if TYPE_CHECKING:
    from exfilwatch.detector.policy import Policy
    from exfilwatch.sensor.formats.logs.options import TextOptions


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="Captures, logs, tables, or folders of them; - is standard input."
    ),
]
Labelled = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="Labelled tables, captures or logs, or folders with a MANIFEST.tsv."
    ),
]
Tunnels = Annotated[
    list[str] | None,
    typer.Option(
        metavar="DOMAIN",
        help="For files with no labels: queries under it are exfil, and all others benign. "
        "Repeat it for more domains. `none` makes all benign, and `all` all exfil.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Report = Annotated[
    Path | None, typer.Option(metavar="OUT.html", help="Also write a page that opens offline.")
]
ModelPath = Annotated[
    Path | None, typer.Option("--model", metavar="PATH", help="In place of the shipped model.")
]
State = Annotated[
    Path,
    typer.Option(
        metavar="DIR", envvar="EXFILWATCH_STATE", readable=False, help="The service's state folder."
    ),
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML.")]
Interfaces = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Capture from this interface.")]
Dnstap = Annotated[
    list[str] | None, typer.Option(metavar="ADDRESS", help="Take dnstap at HOST:PORT or a socket's path.")
]
Follow = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="Read this log, folder, pipe or Pi-hole database as it grows."),
]
Syslog = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[HOST:]PORT", help="Take logs by syslog, over UDP and TCP. [default host: 127.0.0.1]"
    ),
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field",
        metavar="ROLE=NAME",
        help="For a table or JSON log that isn't recognised, such as qname=dns.name. "
        "The roles are ts, client, qname, qtype, server, rcode, process and label.",
    ),
]
AllowFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Domains and client networks to allow-list.")
]
Timezone = Annotated[
    str | None,
    typer.Option(
        metavar="ZONE", help="Of times in logs that name none. [default: this host's if live, else UTC]"
    ),
]
DateOrder = Annotated[
    Order | None, typer.Option(help="Whether a date such as 04/11/2026 starts with the day.")
]


def named_fields(flags: list[str] | None) -> dict[str, str] | None:
    """The setting `fields`, from each --field."""
    if not flags:
        return None
    for flag in flags:
        if "=" not in flag:
            raise InputError(f"--field: give ROLE=NAME, such as qname=dns.name, not {flag!r}")
    return dict(flag.split("=", 1) for flag in flags)


def policy_and_text_options(
    config: Path | None,
    allow_file: Path | None,
    timezone: str | None,
    date_order: Order | None,
    fields: list[str] | None = None,
) -> tuple["Policy", "TextOptions"]:
    """What settings, the environment and these flags say about reading and judging traffic."""
    from exfilwatch.detector.policy import Policy
    from exfilwatch.sensor.formats.logs.options import TextOptions

    if not any((config, allow_file, timezone, date_order, fields, variables.of_settings())):
        return Policy(), TextOptions()  # importing the settings takes a tenth of a short replay

    from exfilwatch.appliance import settings

    found = settings.load(
        config,
        allow_file=allow_file,
        timezone=timezone,
        date_order=date_order and date_order.value,
        fields=named_fields(fields),
    )
    return found.policy(), found.text_options()


def text_options(timezone: str | None, date_order: Order | None) -> "TextOptions":
    """How to read logs, for a command that takes no settings file."""
    return policy_and_text_options(None, None, timezone, date_order)[1]
