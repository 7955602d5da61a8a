"""Zones that are known to be bad: those that users listed, and those of the exfil labels in force."""

import time
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import audit, cases, labels, misses, schema
from exfilwatch.appliance.store.schema import indicators
from exfilwatch.sensor.errors import InputError

MOST_LISTED = 20_000  # zones
_AUDITED = 5  # zones that an entry of the audit log names


class Indicator(NamedTuple):
    zone: str
    who: str
    comment: str
    ts: float
    case_id: str = ""  # whose label made it one; empty for one that a user listed


def every(connection: Connection) -> list[Indicator]:
    """Newest first."""
    return sorted([*listed(connection), *labelled(connection)], key=lambda one: (-one.ts, one.zone))


def listed(connection: Connection) -> list[Indicator]:
    return [
        Indicator(*row) for row in connection.execute(select(*indicators.c["zone", "who", "comment", "ts"]))
    ]


def labelled(connection: Connection) -> list[Indicator]:
    """Nothing of them is stored, so they go when their labels do."""
    columns = schema.labels.c
    query = select(*columns[labels.LabelSummary._fields]).order_by(columns.id)
    found = {}
    for label in labels.in_force([labels.LabelSummary(*row) for row in connection.execute(query)]):
        if label.verdict != "exfil":
            continue
        stored = cases.get(connection, label.subject)
        if stored and stored.case.merged_into:
            stored = cases.get(connection, cases.survivor(connection, label.subject))
        for case in [stored.case] if stored else misses.cases_of(connection, label.subject)[:1]:
            whole = case.zones or case.domains if case.origin.has_tunnel else []
            for zone in [label.zone] if label.zone else whole:
                found[zone] = Indicator(zone, label.who, label.comment, label.ts, case.id)
    return list(found.values())


def add(connection: Connection, zones: Collection[str], who: str, comment: str = "") -> list[str]:
    """Returns those that were not listed already."""
    known = {one.zone for one in listed(connection)}
    new = sorted(set(zones) - known)
    if len(known) + len(new) > MOST_LISTED:
        raise InputError(
            f"the list holds at most {MOST_LISTED:,} indicators, and would have {len(known) + len(new):,}"
        )
    if new:
        shared = {"who": who, "comment": comment, "ts": time.time(), "is_checked": False}
        connection.execute(indicators.insert(), [shared | {"zone": zone} for zone in new])
        more = f" and {len(new) - _AUDITED:,} more" if len(new) > _AUDITED else ""
        audit.add(connection, who, "indicators added", " ".join(new[:_AUDITED]) + more)
    return new


def remove(connection: Connection, zone: str, who: str) -> None:
    if connection.execute(indicators.delete().where(indicators.c.zone == zone)).rowcount:
        audit.add(connection, who, "indicator removed", zone)
        return
    for one in labelled(connection):
        if one.zone == zone:
            raise InputError(
                f"{zone} is an indicator because case {one.case_id} is labelled exfil; change that label"
            )
    raise InputError(f"{zone} is not on the list of indicators")


def unchecked(connection: Connection) -> list[str]:
    """The listed zones that have not been looked for in the whole archive yet."""
    return list(connection.scalars(select(indicators.c.zone).where(~indicators.c.is_checked)))


def mark_checked(connection: Connection, zones: Collection[str]) -> None:
    connection.execute(indicators.update().where(indicators.c.zone.in_(zones)).values(is_checked=True))
