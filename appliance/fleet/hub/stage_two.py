"""Stage two in a fleet: merged reports go through the service's own pipeline and records."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.fleet.hub.merge import Merged
from exfilwatch.appliance.fleet.transport import reports
from exfilwatch.appliance.fleet.worker import report_filter
from exfilwatch.appliance.service.state import TrafficState, by_hour
from exfilwatch.detector.drift.diagnosis.window import Thinned
from exfilwatch.detector.first_stage import Scores
from exfilwatch.detector.pipeline import Addresses, Pipeline, Scored
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.features.extractor import DOMAINS_KEPT, read_keys, read_names
from exfilwatch.sensor.features.registry import NAME_FEATURES

Hosts = NDArray[np.uint64]

_FURTHER_USERS = "further clients"  # in no case, so a zone that this client uses can't be blocked
_LONGEST_HOST = hosts.MAX_ALIAS - 16  # leaves room for the site


class StageTwo:
    """Gives each client its site, and passes reported queries through the pipeline's second stage."""

    def __init__(self, traffic: TrafficState, sites: Iterable[str]) -> None:
        self.sites = list(sites)  # every one seen
        self._traffic = traffic
        traffic.pipeline.configure(sites=self.sites)

    def process(self, merged: Merged) -> Iterator[Scored]:
        """An hour of traffic at a time."""
        pipeline = self._traffic.pipeline
        batch = _with_sites(merged)
        self._note_sites(merged, batch)
        pipeline.count(merged.counts)
        start = 0
        for part in by_hour(batch):
            span = slice(start, start + len(part))
            rows = merged.rows[span]
            addresses = Addresses(
                merged.batch.client[span], merged.batch.strays["client"][: len(part.strays)]
            )
            scored = pipeline.process_scored(part, _scores(pipeline, part, rows), addresses)
            self._traffic.note(scored, _thinned(rows))
            for row in np.flatnonzero(rows["roles"] & report_filter.USERS_OMITTED).tolist():
                self._traffic.survey.note_gap(scored, row)
            yield scored
            start += len(part)

    def _note_sites(self, merged: Merged, batch: Batch) -> None:
        """Learn of new sites, and count each one's sampled queries by client."""
        pipeline = self._traffic.pipeline
        sites = [site.decode() for site in _runs(merged.sites)[1].tolist()]
        if new := [site for site in sites if site not in self.sites]:
            self.sites = self.sites + new
            pipeline.configure(sites=self.sites)
        sampled = np.flatnonzero(merged.rows["roles"] & report_filter.QUERY_SAMPLE)
        clients = read_keys(batch.take(sampled), pipeline.seed)["client"]
        for site in sites:
            self._traffic.survey.majorities.count(clients[merged.sites[sampled] == site.encode()], site)


def _scores(pipeline: Pipeline, batch: Batch, rows: NDArray[Any]) -> Scores:
    """Keys and offsets are worked out here, since the kernels trust them."""
    features, facts = read_names(batch, pipeline.model.trigrams, pipeline.seed)
    features[:, len(NAME_FEATURES) :] = rows["history"]
    for name in reports.FACTS:
        facts[name] = rows[name]
    facts["channel_slot"] = 0
    facts["domain_slot"] = facts["domain"] % DOMAINS_KEPT
    return Scores(features, facts, rows["score"].copy())


def _thinned(rows: NDArray[Any]) -> Thinned:
    of_channels = rows["roles"] & report_filter.CHANNEL_SAMPLE != 0
    of_queries = rows["roles"] & report_filter.QUERY_SAMPLE != 0
    return Thinned(rows["weight"].astype(np.int64), rows["rank"].copy(), of_channels, of_queries)


def _with_sites(merged: Merged) -> Batch:
    batch = merged.batch
    aliases = dict(merged.batch.aliases)
    client = _at_sites(batch.client, merged.sites, aliases)
    strays = batch.strays.copy()
    strays["client"] = _at_sites(strays["client"], merged.stray_sites, aliases)
    client[merged.rows["roles"] & report_filter.FURTHER_USERS != 0] = hosts.from_text(_FURTHER_USERS, aliases)
    return replace(batch, client=client, strays=strays, aliases=aliases)


def _at_sites(column: Hosts, sites: NDArray[np.bytes_], aliases: dict[int, str]) -> Hosts:
    """IPv4 hosts all at once, and others one by one."""
    starts, names, index = _runs(sites)
    firsts = np.array([hosts.first_at(name.decode()) for name in names.tolist()], np.uint64).reshape(-1, 2)
    found = firsts.take(index.repeat(np.diff(starts, append=len(sites))), axis=0)
    found[:, 1] |= column[:, 1] & np.uint64(0xFFFFFFFF)
    others = np.flatnonzero((column[:, 0] != 0) | (column[:, 1] >> np.uint64(32) != 0xFFFF))
    named = [
        _named(high, low, aliases.get(low, "") if high == hosts.ALIAS_PREFIX else "", site)
        for (high, low), site in zip(column[others].tolist(), sites[others].tolist(), strict=True)
    ]
    aliases.update(named)
    found[others, 0] = hosts.ALIAS_PREFIX
    found[others, 1] = np.array([one for one, _ in named], np.uint64)
    return found


def _runs(sites: NDArray[np.bytes_]) -> tuple[NDArray[np.intp], NDArray[np.bytes_], NDArray[np.intp]]:
    """Where each run of one site starts; the sites; and each run's among them."""
    starts = np.flatnonzero(np.append(True, sites[1:] != sites[:-1]))[: len(sites)]
    names, index = np.unique(sites[starts], return_inverse=True)
    return starts, names, index


@lru_cache(1 << 17)
def _named(high: int, low: int, alias: str, site: bytes) -> tuple[int, str]:
    text = f"{(alias or hosts.to_text((high, low), {}))[:_LONGEST_HOST]}@{site.decode()}"
    return hosts.alias_number(text), text
