"""Examining a replay's case, with the queries that were recorded."""

from functools import partial

import numpy as np

from exfilwatch.appliance.incident import contents, famous_zones, sightings, zones
from exfilwatch.appliance.incident.findings import Findings, Sighting
from exfilwatch.appliance.incident.recorder import Keys, Recorder
from exfilwatch.detector.cases.case import Case
from exfilwatch.detector.payload.payload import Payload
from exfilwatch.detector.payload.recovery import MOST_QUERIES, CaseQuery
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.features.extractor import read_keys


def examine(case: Case, recorder: Recorder, pipeline: Pipeline) -> tuple[Case, list[Payload]]:
    """The case with its findings, and its payloads."""
    recorded = recorder.under(_domain_keys(case, pipeline))
    batch = recorded.batch
    addresses, host_of = np.unique(batch.client, axis=0, return_inverse=True)
    clients = [hosts.to_text(address, pipeline.evidence.aliases) for address in addresses]

    def is_of(chosen: list[str]) -> np.typing.NDArray[np.bool_]:
        return np.isin(clients, chosen)[host_of]

    def suspect_names() -> set[bytes]:
        rows = np.flatnonzero(is_of(case.clients) & recorded.is_suspect)[:MOST_QUERIES]
        return sightings.names_not_allowed(batch.take(rows), pipeline.policy.allowed)

    def other_hosts(under: list[str]) -> list[Sighting]:
        rows = np.flatnonzero(~is_of(case.clients) & ~recorded.is_relayed)[:MOST_QUERIES].tolist()
        lookups = (
            sightings.Lookup(float(batch.ts[row]), clients[host_of[row]], batch.name(row)) for row in rows
        )
        return sightings.sightings_in(lookups, under, pipeline.policy.allowed)

    evidence = pipeline.cases.evidence_of(case.id)
    hosts_under = partial(famous_zones.with_users_as_visitors, other_hosts, famous_zones.among(evidence))
    tunnel_zones = zones.zones_of(case.domains, evidence, suspect_names, hosts_under)
    findings = Findings(tunnel_zones, sightings.joined([], hosts_under(tunnel_zones)))

    own = np.flatnonzero(is_of(case.clients + findings.fellows))[: MOST_QUERIES + 1].tolist()
    queries = [
        CaseQuery(float(batch.ts[row]), clients[host_of[row]], batch.name(row), int(batch.qtype[row]))
        for row in own
    ]
    findings, payloads = contents.examine(findings, case, queries, is_whole=len(queries) >= case.queries)
    return findings.applied_to(case), payloads


def _domain_keys(case: Case, pipeline: Pipeline) -> Keys:
    """By name, since channels may have been evicted; and by channel, since names may have no domain."""
    named = Batch.from_queries(Query(0, "::1", domain) for domain in case.domains)
    channels = pipeline.evidence.channels(pipeline.cases.slots_of(case.id))
    return np.union1d(read_keys(named, pipeline.seed)["domain"], channels.domain)
