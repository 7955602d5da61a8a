"""`exfilwatch status`: what the service last said of itself."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.appliance.cli.commands.outputs import summary
from exfilwatch.sensor.errors import InputError

if TYPE_CHECKING:
    from exfilwatch.appliance.store.status import Fleet, Source, Status

Rows = Iterator[tuple[str, str]]


def status(state: options.State, as_json: options.Json = False) -> None:
    """Say how the service is. Exits with 1 if it has a problem, or is not running."""
    from exfilwatch.appliance.cli.output.terminal import counted
    from exfilwatch.appliance.store import blocks, cases, deliveries, drift, reviews
    from exfilwatch.appliance.store import status as stored
    from exfilwatch.appliance.store.database import Database
    from exfilwatch.detector.cases.case import iso_time

    with Database.open(state).reading() as connection:
        found = stored.read(connection)
        outputs = deliveries.outputs(connection)
        waiting = cases.count(connection, cases.Filter(waiting=True))
        asked = len(reviews.waiting(connection))
        diagnoses = drift.diagnoses(connection, 1)
        zone = blocks.zone(connection)
    if not found:
        raise InputError(f"{state}: no service has finished starting on this state folder")
    diagnosis = diagnoses[0].sentence if diagnoses else None
    if as_json:
        fields: dict[str, Any] = asdict(found) | {"running": found.is_running, "diagnosis": diagnosis}
        for name in ("written", "started", "traffic_time"):
            if fields[name]:
                fields[name] = iso_time(fields[name])
        fields["cases_waiting"] = waiting
        fields["reviews_waiting"] = asked
        fields["zone"] = zone._asdict() if zone else None
        fields["outputs"] = [output._asdict() for output in outputs]
        print(json.dumps(fields))
    else:
        rows = list(_rows(found))
        rows.append(("waiting", f"{counted(waiting, 'case')} and {counted(asked, 'review')}"))
        if diagnosis:
            rows.append(("diagnosis", diagnosis))
        for one in outputs:
            rows += [("output", summary(one)), ("", one.error)]
            if one.set_aside:
                rows.append(
                    ("", f"`exfilwatch outputs` lists them, and --resend {one.name} sends them again")
                )
        if zone:
            how = "blocked" if zone.reloads else "in the file; no resolver is told"
            rows += [("zone", f"{zone.path}: {counted(len(zone.names), 'name')} {how}"), ("", zone.error)]
        rows += [("warning", text) for text in found.warnings]
        rows += [("PROBLEM", text) for text in found.problems]
        print("\n".join(f"{title:<10} {text}" for title, text in rows if text))
    raise typer.Exit(0 if found.is_running and not found.problems else 1)


def _rows(found: "Status") -> Rows:
    from exfilwatch.appliance.cli.output.terminal import counted, when

    if found.is_running:
        yield "service", f"running since {when(found.started)} UTC, console at {found.url}"
    elif found.stopped:
        yield "service", f"stopped at {when(found.written)} UTC"
    else:
        yield "service", f"no word since {when(found.written)} UTC: it has died, or can't write; see its log"
    yield "loop", f"{found.standing}: {found.waiting_for}"
    yield "model", f"version {found.version}"
    scored = found.counts.get("scored", 0)
    flagged = found.counts.get("flagged", 0)
    latest = f", the last at {when(found.traffic_time)} UTC" if found.traffic_time else ""
    yield "scored", f"{counted(scored, 'query', 'queries')}{latest}; {flagged:,} flagged"
    if found.fleet:
        yield from _fleet_rows(found.fleet)
    elif not found.sources:
        yield "source", "none: give `exfilwatch run` --interface, --dnstap or --follow"
    for source in found.sources:
        yield from _source_rows(source)


def _fleet_rows(fleet: "Fleet") -> Rows:
    yield "hub", f"{fleet.hub}; standing by: {', '.join(fleet.standbys) or 'none'}"
    for one in fleet.workers:
        held = f"partitions {' '.join(map(str, one.partitions)) or 'none'}"
        pace = f"{one.rate:,.0f} a second, {one.lag_seconds:,.0f} s behind"
        yield "worker", f"{one.name}: {held}, {pace}, model version {one.version or 'none yet'}"
    for sensor in fleet.sensors:
        yield "site", f"{sensor.site} ({sensor.name}): {sensor.state}, {sensor.spooled:,} in its spool"


def _source_rows(source: "Source") -> Rows:
    yield "source", source.name
    yield (
        "",
        f"{source.queries:,} read since the start, {source.rate:,.0f} a second, {source.dropped:,} dropped",
    )
    if source.skipped:
        yield "", "skipped: " + "; ".join(f"{reason} {count:,}" for reason, count in source.skipped.items())
    yield from (("", warning.removeprefix(f"{source.name}: ")) for warning in source.warnings)
