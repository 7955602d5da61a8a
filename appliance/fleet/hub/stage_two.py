"""Stage two in a fleet: merged reports go through the service's own pipeline and records."""

from collections import Counter
from collections.abc import Iterator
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
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.features.extractor import DOMAINS_KEPT, read_names
from exfilwatch.sensor.features.registry import NAME_FEATURES

Hosts = NDArray[np.uint64]

_CROWD = "further clients"  # in no case, so a zone that it witnesses can't be blocked
_VOTES = 1000  # about the last so many sampled queries decide whether one client makes most of a site's
_VOTES_AT_ONCE = 64
_LONGEST_HOST = hosts.MAX_ALIAS - 16  # leaves room for the site


class Pooling:
    def __init__(self, traffic: TrafficState, votes: dict[str, dict[str, int]]) -> None:
        self.votes = {site: Counter(clients) for site, clients in votes.items()}  # of every site seen
        self._traffic = traffic
        self._count_votes({})

    def weigh(self, merged: Merged) -> Iterator[Scored]:
        """An hour of traffic at a time."""
        batch, start = _with_sites(merged), 0
        self._count_votes(_sampled_clients(merged, batch))
        self._traffic.pipeline.count(merged.counts)
        for part in by_hour(batch):
            rows = np.s_[start : start + len(part)]
            addresses = merged.batch.client[rows], merged.batch.strays["client"][: len(part.strays)]
            scored = _weighed(self._traffic.pipeline, part, merged.rows[rows], *addresses)
            self._traffic.note(scored, _thinned(merged.rows[rows]))
            for row in np.flatnonzero(merged.rows["roles"][rows] & report_filter.UNTOLD).tolist():
                self._traffic.survey.note_gap(scored, row)
            yield scored
            start += len(part)

    def _count_votes(self, clients: dict[str, list[str]]) -> None:
        """A client that makes most of its site's queries is presumed to ask for other hosts."""
        for site, sampled in clients.items():
            votes = self.votes.setdefault(site, Counter())
            votes.update(sampled)
            if votes.total() > 2 * _VOTES:
                self.votes[site] = +Counter({client: count // 2 for client, count in votes.items()})
        self._traffic.survey.presumed = [
            client
            for votes in self.votes.values()
            for client, count in votes.most_common(1)
            if 2 * count > votes.total()
        ]
        if self._traffic.pipeline.sites != (sites := list(self.votes)):
            self._traffic.pipeline.sites = sites
            self._traffic.pipeline.configure()


def _weighed(
    pipeline: Pipeline, batch: Batch, rows: NDArray[Any], addresses: Hosts, of_strays: Hosts
) -> Scored:
    """Keys and offsets are worked out here, since the kernels trust them."""
    features, facts = read_names(batch, pipeline.model.trigrams, pipeline.seed)
    features[:, len(NAME_FEATURES) :] = rows["history"]
    for name in reports.FACTS:
        facts[name] = rows[name]
    facts["channel_slot"], facts["domain_slot"] = 0, facts["domain"] % DOMAINS_KEPT
    return pipeline.weigh(batch, features, facts, rows["score"].copy(), addresses, of_strays)


def _thinned(rows: NDArray[Any]) -> Thinned:
    of_channels, of_queries = (
        rows["roles"] & role != 0 for role in (report_filter.OF_CHANNELS, report_filter.OF_QUERIES)
    )
    return Thinned(rows["weight"].astype(np.int64), rows["rank"].copy(), of_channels, of_queries)


def _with_sites(merged: Merged) -> Batch:
    batch, aliases = merged.batch, dict(merged.batch.aliases)
    client, strays = _at_sites(batch.client, merged.sites, aliases), batch.strays.copy()
    strays["client"] = _at_sites(strays["client"], merged.stray_sites, aliases)
    client[merged.rows["roles"] & report_filter.CROWD != 0] = hosts.from_text(_CROWD, aliases)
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
    found[others, 0], found[others, 1] = hosts.ALIAS_PREFIX, np.array([one for one, _ in named], np.uint64)
    return found


def _runs(sites: NDArray[np.bytes_]) -> tuple[NDArray[np.intp], NDArray[np.bytes_], NDArray[np.intp]]:
    """Where each run of one site starts; the sites; and each run's among them."""
    starts = np.flatnonzero(np.append(True, sites[1:] != sites[:-1]))[: len(sites)]
    return starts, *np.unique(sites[starts], return_inverse=True)


@lru_cache(1 << 17)
def _named(high: int, low: int, alias: str, site: bytes) -> tuple[int, str]:
    text = f"{(alias or hosts.to_text((high, low), {}))[:_LONGEST_HOST]}@{site.decode()}"
    return hosts.alias_number(text), text


def _sampled_clients(merged: Merged, batch: Batch) -> dict[str, list[str]]:
    rows = np.flatnonzero(merged.rows["roles"] & report_filter.OF_QUERIES)
    rows = rows[:: len(rows) // _VOTES_AT_ONCE + 1]
    found: dict[str, list[str]] = {site.decode(): [] for site in _runs(merged.sites)[1].tolist()}
    for site, client in zip(merged.sites[rows].tolist(), batch.client[rows].tolist(), strict=True):
        found[site.decode()].append(hosts.to_text(client, batch.aliases))
    return found
