"""`exfilwatch export`: a case, to hand off."""

import time
from pathlib import Path
from typing import Annotated

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError


def export(
    case: Annotated[str, typer.Argument(metavar="CASE", help="The id of a case.")],
    state: options.State,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page that opens offline.")
    ] = None,
    stix: Annotated[
        Path | None, typer.Option(metavar="OUT.json", help="Write its indicators as STIX 2.1.")
    ] = None,
    extract: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write what it carried out, as files. This is audited.")
    ] = None,
) -> None:
    """Write a case's page, indicators or payloads."""
    from exfilwatch.appliance.atomic_file import replacing
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.appliance.incident import extraction, wording
    from exfilwatch.appliance.incident.findings import Findings
    from exfilwatch.appliance.incident.stix import bundle
    from exfilwatch.appliance.store import audit, findings
    from exfilwatch.appliance.store.database import Database
    from exfilwatch.appliance.web.reports.case import case_page, handed_off

    if not (report or stix or extract):
        raise InputError("give --report, --stix or --extract")
    if report and stix and report.resolve() == stix.resolve():
        raise InputError(f"{report}: give --report and --stix a file each")
    database = Database.open(state)
    documents = {}
    with database.reading() as connection:
        stored = handed_off(connection, case)
        if report:
            documents[report] = case_page(connection, stored)
    if stix:
        documents[stix] = bundle(stored.case, stored.verdict, time.time())
    for path, document in documents.items():
        with replacing(path) as file:
            file.write(document)
        terminal.say(f"Wrote {path}")
    if extract:
        extraction.prepare(extract)
        with database.writing() as connection:
            examined = findings.get(connection, case) or Findings()
            numbers = [one.number for one in findings.list_payloads(connection, case)]
            payloads = [
                findings.reveal(connection, case, one, audit.shell_user(), "extracted") for one in numbers
            ]
        written = extraction.write(extract, case, payloads)
        terminal.say(f"Wrote {terminal.counted(written, 'payload')} to {extract}")
        if not payloads:
            terminal.say(wording.nothing_left(stored.case, examined.is_examined))
