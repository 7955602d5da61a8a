"""One look at a stored case: who else asked under its zones, what left, and the events that follow."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sqlalchemy import Connection

from exfilwatch.appliance.archive.searching.hunt import Hunt
from exfilwatch.appliance.archive.searching.search import Search, spelled
from exfilwatch.appliance.incident import contents, famous_zones, sightings, wording, zones
from exfilwatch.appliance.incident.findings import Findings, Sighting
from exfilwatch.appliance.store import allowed, cases, events, findings
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.cases.case import SEVERITIES, Case, CaseEvent, Notice, severity
from exfilwatch.detector.evidence.allowlist import Allow
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.payload.payload import Payload
from exfilwatch.detector.payload.recovery import MOST_QUERIES, CaseQuery
from exfilwatch.detector.thresholds import MARGIN, THRESHOLDS
from exfilwatch.sensor import hosts, names

_LOOKUPS = 2000  # queries of other hosts that are read at a time
_ROUNDS = 5  # of such reading, since a busy host hides the quiet ones
_NOTICED = THRESHOLDS.noticed_clients  # hosts or domains of a case, after which more give no event
_FIRST_EVENTS = 100  # among which a new case's opening is looked for


class Examination:
    def __init__(self, database: Database, state: Path, case_id: str) -> None:
        self.findings = Findings()
        self.domains: list[str] = []
        self._database = database
        self._state = state
        self._case_id = case_id
        self._payloads: list[Payload] | None = None  # unless they are as before

    def run(self, has_waited: bool) -> bool:
        """Returns False if the archive may yet get more of the case's queries; never if it `has_waited`."""
        with self._database.reading() as connection:
            stored = cases.get(connection, self._case_id)
            if not stored:
                return True
            case = stored.case
            self.domains = case.domains
            if not case.origin.has_tunnel:
                return True
            before = findings.get(connection, case.id) or Findings(domains=_first_domains(connection, case))
            evidence = cases.evidence(connection, case.id)
            entries = allow_list(connection)
        own = set(case.clients) - set(before.fellows)
        archived = partial(other_hosts, self._state, own=own, entries=entries)
        hosts_under = partial(famous_zones.with_users_as_visitors, archived, famous_zones.among(evidence))
        suspect_names = partial(_suspect_names, self._state, case, entries)
        tunnel_zones = zones.zones_of(case.domains, evidence, suspect_names, hosts_under)
        others = hosts_under(tunnel_zones)
        self.findings = replace(
            before,
            zones=tunnel_zones,
            sightings=sightings.joined(before.sightings, others),
            domains=len(case.domains),
        )
        is_done = self._recover(self.findings.applied_to(case), evidence, has_waited)
        if is_done:
            self.findings = replace(self.findings, last=case.last)
        if self.findings != before:
            with self._database.writing() as connection:
                self._store(connection, before)
        return is_done

    def _recover(self, case: Case, evidence: Sequence[Evidence], has_waited: bool) -> bool:
        found = self.findings
        fellows = [one for one in found.sightings if one.is_fellow]
        count = case.queries + sum(one.queries for one in fellows)
        if count == found.queries or found.names_read > MOST_QUERIES:
            return True
        first = min([case.first, *(one.first for one in fellows)])
        last = max([case.last, *(one.last for one in fellows)])
        queries = _archived(self._state, Search.of_case(replace(case, first=first, last=last)))
        is_whole = len(queries) >= min(case.queries, MOST_QUERIES)
        if not is_whole and not has_waited:
            return False
        if not is_whole:
            queries = max(queries, _sampled(evidence), key=len)
        if len(queries) >= found.names_read:  # or else the archive has lost some since
            found, self._payloads = contents.examine(found, case, queries, len(queries) >= case.queries)
        self.findings = replace(found, queries=count)
        return True

    def _store(self, connection: Connection, before: Findings) -> None:
        stored = cases.get(connection, self._case_id)  # again, since the pipeline may have saved it meanwhile
        if not stored:
            return
        old = stored.case
        findings.put(connection, old.id, self.findings)
        if self._payloads is not None:
            findings.replace_payloads(connection, old.id, self._payloads)
        unlowered = old.severity
        if before.most != SEVERITIES[-1]:
            unlowered = max(old.severity, severity(old.score, old.bytes), key=SEVERITIES.index)
        new = cases.save(connection, replace(old, severity=unlowered))
        announce_clients(connection, old, new)
        last_seen = {one.host: one.last for one in self.findings.sightings}
        for host in new.visitors[:_NOTICED]:
            if host not in old.visitors:
                _announce(connection, CaseEvent.GAINED_VISITOR, max(last_seen[host], new.last), new, host)
        if before.domains < min(self.findings.domains, _NOTICED):
            gained = new.domains[before.domains : self.findings.domains]
            _announce(connection, CaseEvent.GAINED_DOMAIN, new.last, new, ", ".join(gained[:_NOTICED]))
        if SEVERITIES.index(self.findings.least) > SEVERITIES.index(old.severity):
            key = events.key_of(Notice(CaseEvent.SEVERITY_ROSE, new.last, new))
            _announce(
                connection,
                CaseEvent.SEVERITY_ROSE,
                new.last,
                new,
                f"{new.severity}, for {wording.left(new)}",
                key,
            )


def other_hosts(
    state: Path, under: Sequence[str], own: Collection[str], entries: Collection[Allow]
) -> list[Sighting]:
    """The archive's hosts under these zones, but for the `own`, the allow-listed, and forwarders' copies."""
    if not under:
        return []
    spellings = tuple(map(spelled, under))
    everyone = Hunt(state, Search(spellings)).hosts(len(own) + sightings.MOST_SIGHTINGS).found
    unread = {host.name: host for host in everyone if host.name not in own}
    found = []
    for _ in range(_ROUNDS):
        if not unread:
            break
        answer = Hunt(state, Search(spellings, tuple(unread))).queries(_LOOKUPS)
        # With no server to go by, a relayed query is a guess, and may be a second victim's.
        originals = [one for one in answer.found if not (one.relayed and one.server) and one.client in unread]
        lookups = [
            sightings.Lookup(query.ts, query.client, names.from_text(query.qname)) for query in originals
        ]
        for one in sightings.sightings_in(lookups, under, entries):
            totals = unread[one.host]
            found.append(one._replace(queries=totals.queries, first=totals.first, last=totals.last))
        read = {query.client for query in answer.found}
        unread = {name: host for name, host in unread.items() if answer.is_cut and name not in read}
    return found


def allow_list(connection: Connection) -> list[Allow]:
    return [Allow.from_text(one.entry) for one in allowed.listed(connection)]


def announce_clients(connection: Connection, old: Case, new: Case) -> None:
    """Under the keys of the pipeline's notices, so that the pipeline doesn't tell of the same host again."""
    found = findings.get(connection, new.id) or Findings()
    last_seen = {one.host: one.last for one in found.sightings}
    for client in new.clients[len(old.clients) : _NOTICED]:
        ts = max(last_seen.get(client, new.last), new.last)
        key = events.key_of(Notice(CaseEvent.GAINED_CLIENT, ts, replace(new, clients=[client])))
        _announce(connection, CaseEvent.GAINED_CLIENT, ts, new, f"{client}, which asked under its zones", key)


def _announce(
    connection: Connection, kind: CaseEvent, ts: float, case: Case, what: str, key: str = ""
) -> None:
    message = f"case {case.id} {kind}: {what}"
    if events.add(connection, kind, ts, message, key=key or message, case=case):
        cases.note_news(connection, Notice(kind, ts, case))


def _first_domains(connection: Connection, case: Case) -> int:
    """How many domains the outputs have been told of."""
    told = [event.case for event in events.of_case(connection, case.id, _FIRST_EVENTS) if event.case]
    return max((len(one.domains) for one in told), default=len(case.domains))


def _suspect_names(state: Path, case: Case, entries: Collection[Allow]) -> set[bytes]:
    batch, scores = Hunt(state, Search.of_case(case)).batch(MOST_QUERIES).found
    return sightings.names_not_allowed(batch.take(np.flatnonzero(scores >= MARGIN[0])), entries)


def _archived(state: Path, search: Search) -> list[CaseQuery]:
    batch = Hunt(state, search).batch(MOST_QUERIES + 1).found.batch
    addresses = [tuple(address) for address in batch.client.tolist()]
    clients = {address: hosts.to_text(address, batch.aliases) for address in set(addresses)}
    columns = zip(batch.ts.tolist(), addresses, batch.qtype.tolist(), strict=True)
    return [
        CaseQuery(ts, clients[address], batch.name(row), qtype)
        for row, (ts, address, qtype) in enumerate(columns)
    ]


def _sampled(channels: Sequence[Evidence]) -> list[CaseQuery]:
    return [
        CaseQuery(float(sample["ts"]), evidence.client, name_of(sample), int(sample["qtype"]))
        for evidence in channels
        for sample in evidence.samples
    ]
