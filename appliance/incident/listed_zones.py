"""The case of a zone on the users' list of indicators. Only the store knows it, and not the pipeline."""

import hashlib
from collections import Counter
from pathlib import Path

from sqlalchemy import Connection

from exfilwatch.appliance.archive.searching.hunt import Hunt
from exfilwatch.appliance.archive.searching.search import Search, spelled
from exfilwatch.appliance.incident import examination
from exfilwatch.appliance.store import cases, events
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.store.indicators import Indicator
from exfilwatch.detector.cases.case import Case, CaseEvent, Notice, Origin

_READ = 1000  # of the latest queries, for their names and responses
_SAMPLES = 8  # names
_CASES_OF_DOMAIN = 50  # the latest, whose clients need no other case
_SEVERITY = "medium"  # until its names are found to carry something


def update_case(database: Database, state: Path, indicator: Indicator) -> None:
    """Put the hosts that asked under the zone in its case, unless another case of the domain has them."""
    case_id = hashlib.sha256(f"indicator {indicator.zone} {indicator.ts:.6f}".encode()).hexdigest()[:12]
    with database.reading() as connection:
        handled = _in_other_cases(connection, indicator.zone, case_id)
        entries = examination.allow_list(connection)
    seen = examination.other_hosts(state, [indicator.zone], handled, entries)
    if not seen:
        return
    clients = [one.host for one in seen]
    latest = Hunt(state, Search((spelled(indicator.zone),), tuple(clients))).queries(_READ).found
    distinct = list(dict.fromkeys(query.qname for query in latest))
    first = min(one.first for one in seen)
    case = Case(
        id=case_id,
        state="open",
        severity=_SEVERITY,
        domains=[indicator.zone],
        clients=clients,
        servers=list(dict.fromkeys(query.server for query in latest if query.server)),
        opened=first,
        first=first,
        last=max(one.last for one in seen),
        score=max((query.score or 0.0 for query in latest), default=0.0),
        queries=sum(one.queries for one in seen),
        names=len(distinct),
        channels=len(clients),
        bytes=0,
        samples=distinct[:_SAMPLES],
        reasons=[*Origin.INDICATOR.reasons, _source(indicator)],
        origin=Origin.INDICATOR,
        responses=dict(Counter(query.rcode_text for query in latest if query.rcode_text)),
        received=sum(query.answer_bytes for query in latest),
        process=next((query.process for query in latest if query.process), None),
    )
    with database.writing() as connection:
        before = cases.get(connection, case_id)
        saved = cases.save(connection, case)
        if not before:
            events.add_notice(connection, Notice(CaseEvent.OPENED, saved.last, saved))
        elif before.verdict != "benign":
            examination.announce_clients(connection, before.case, saved)


def _source(indicator: Indicator) -> str:
    listed = f"listed by {indicator.who}"
    return f"{listed}: {indicator.comment}" if indicator.comment else listed


def _in_other_cases(connection: Connection, zone: str, case_id: str) -> set[str]:
    found = cases.find(connection, cases.Filter(domain=zone), _CASES_OF_DOMAIN, order="latest")
    others = [one.case for one in found if one.case.id != case_id and one.verdict != "benign"]
    return {client for case in others if case.origin.has_tunnel for client in case.clients}
