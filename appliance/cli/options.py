"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from exfilwatch.detector.policy import Policy
    from exfilwatch.sensor.formats.logs.options import TextOptions


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Captures, logs or tables; - is standard input.")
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
Follow = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Read this log as it grows.")]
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


def policy_and_text_options(
    config: Path | None, allow_file: Path | None, timezone: str | None, date_order: Order | None
) -> tuple["Policy", "TextOptions"]:
    """What settings, the environment and these flags say about reading and judging traffic."""
    from exfilwatch.appliance import settings

    found = settings.load(
        config, allow_file=allow_file, timezone=timezone, date_order=date_order and date_order.value
    )
    return found.policy(), found.text_options()


def text_options(timezone: str | None, date_order: Order | None) -> "TextOptions":
    """How to read logs, for a command that takes no settings file."""
    return policy_and_text_options(None, None, timezone, date_order)[1]
