"""`exfilwatch hunt`: queries from the archive."""

import json
import re
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError

if TYPE_CHECKING:
    from exfilwatch.appliance.archive.searching.answers import ArchivedQuery, Coverage
    from exfilwatch.appliance.archive.searching.hunt import Hunt

_SHOWN = 50  # queries, without --json
_AGO = re.compile(r"(\d{1,9})([smhd])")
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_EPOCH_SECONDS = re.compile(r"\d{9,10}(\.\d+)?")
_TIME_HELP = (
    "2026-03-01, 2026-03-01T14:30 (UTC unless it has a zone), epoch seconds, or an age such as 2h or 7d"
)


def hunt(
    state: options.State,
    domain: Annotated[str, typer.Option(metavar="NAME", help="Only this name and all under it.")] = "",
    client: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Only this client, network or named host.")
    ] = "",
    since: Annotated[str, typer.Option(metavar="TIME", help=f"Such as {_TIME_HELP}.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="As for --since.")] = "",
    as_json: options.Json = False,
) -> None:
    """Search the archive of all recent queries."""
    from exfilwatch.appliance.archive import files
    from exfilwatch.appliance.archive.searching import relay
    from exfilwatch.appliance.archive.searching.hunt import Archive
    from exfilwatch.appliance.archive.searching.search import Search
    from exfilwatch.appliance.incident import host_names
    from exfilwatch.appliance.store import audit
    from exfilwatch.appliance.store.database import Database

    search = Search.of(domain, client, _time("--since", since), _time("--until", until))
    database = Database.open(state)
    if not (state / files.FOLDER).exists() and not (state / relay.SOCKET).exists():
        raise InputError(f"{state}: has no archive; the service keeps one unless archive.enabled is false")
    with database.reading() as connection:
        search = host_names.in_search(connection, search)
    found = Archive(state, database).hunt(audit.shell_user(), search)
    count = _print_all(found) if as_json else _print_latest(found)
    if not count and (hint := _hint(domain, client)):
        typer.echo(hint, err=True)


def _hint(domain: str, client: str) -> str:
    """Odd names are asked for too, so what looks like a mistake is searched for, and not refused."""
    from exfilwatch.appliance.store import typed
    from exfilwatch.sensor import hosts

    def is_address(text: str) -> bool:
        return bool(hosts.address_of(text) or typed.network(text))

    if is_address(domain):
        return "--domain takes a name. For what an address or a network asked, use --client."
    if "/" in domain or "@" in domain:
        return "--domain takes only a name, such as example.com, and no URL or mail address."
    if "." in client and not is_address(client.partition("@")[0]):
        return "--client takes the host that asked. For who looked up a name, use --domain."
    return ""


def _time(flag: str, text: str) -> float | None:
    if not text:
        return None
    if age := _AGO.fullmatch(text):
        return max(time.time() - int(age[1]) * _UNITS[age[2]], 0)
    if _EPOCH_SECONDS.fullmatch(text):
        return float(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{flag}: give a time such as {_TIME_HELP}, not {text!r}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _print_all(found: "Hunt") -> int:
    count = 0
    warnings: list[str] = []
    for page in found.pages():
        for query in page.found:
            print(json.dumps(_fields(query)))
        count += len(page.found)
        warnings += page.coverage.warnings
        if page.is_cut:
            warnings.append("Too many queries have the very same time, and some are left out.")
    _close(_counted(count), page.coverage, warnings)
    return count


def _print_latest(found: "Hunt") -> int:
    answer = found.queries(_SHOWN)
    rows = [("Time (UTC)", "Client", "Type", "Response", "Score", "Name")]
    for query in reversed(answer.found):
        fields = _fields(query)
        moment = fields["ts"][:19].replace("T", " ")
        score = "" if query.score is None else f"{query.score:.2f}"
        rows.append((moment, query.client, fields["qtype"], fields["rcode"] or "", score, query.qname))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if answer.found:
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
    summary = _counted(len(answer.found))
    if answer.is_cut:
        summary = f"These are the latest {_SHOWN} queries, and --json prints them all."
    _close(summary, answer.coverage, answer.coverage.warnings)
    return len(answer.found)


def _fields(query: "ArchivedQuery") -> dict[str, Any]:
    return query._asdict() | {
        "ts": datetime.fromtimestamp(query.ts, UTC).isoformat(timespec="microseconds"),
        "qtype": query.type_text,
        "rcode": query.rcode_text,
    }


def _counted(queries: int) -> str:
    return {0: "No query matches.", 1: "1 query."}.get(queries, f"{queries:,} queries.")


def _close(summary: str, coverage: "Coverage", warnings: list[str]) -> None:
    typer.echo(f"{summary} {coverage.sentence}", err=True)
    for warning in dict.fromkeys(warnings):
        typer.echo(f"Warning: {warning}", err=True)
