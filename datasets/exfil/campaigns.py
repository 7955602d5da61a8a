"""Simulated exfiltration: who sends names of which dialect, where and when."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from dns.rdatatype import AAAA
from numpy.random import Generator
from numpy.typing import NDArray

from exfilwatch.datasets.exfil.dialects import (
    BOOKS,
    OBFUSCATED_LENGTH,
    Dialect,
    any_dialect,
    domainless,
    loud,
    obfuscated,
    one_label,
)
from exfilwatch.datasets.exfil.tactics import any_tactic
from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.network.grammar import SHARED_SUFFIXES
from exfilwatch.datasets.network.population import DAY, HOUR, Floats, resolvers
from exfilwatch.datasets.network.visits import positions
from exfilwatch.datasets.patterns.draws import between, log_uniform, pick, weighted
from exfilwatch.datasets.patterns.pattern import NOTHING, Numbers, Patterns, derive, example, random_keys
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import EXFIL, Batch

Rhythm = Literal["steady", "poisson", "bursty"]
Kind = Literal["loud", "obfuscated", "mixed"]

# Random campaigns
_TACTIC_SHARE = 0.5  # of campaigns
_FEWEST_QUERIES = 5
_FEWEST_BOOK_QUERIES = 40  # a book's names carry a few bits each, so fewer would say nothing
_MOST_SMALL_QUERIES = 300
_MOST_QUERIES = 4000
_LARGE_SHARE = 0.4  # of campaigns, whose size is drawn up to the larger limit
_SHORTEST_GAP = 0.001  # seconds
_LONGEST_GAP = 2 * HOUR  # seconds
_MOST_DOMAINS = 30  # in a rotation
_MOST_CLIENTS = 200

_LONGEST_DURATION = 0.8 * DAY  # seconds that a drawn campaign is expected to take
_OVERRUN = 1.2  # times its expected duration that a campaign is given before midnight
_MOST_HOST_QUERIES = 5000  # from one host of the study
_BURST = 12  # mean queries in a burst
_PAUSE = 200  # a burst's gaps that make the pause after it
_LONGEST_STREAK = 8  # names for which a tunnel keeps polling, or keeps uploading
_MAX_TRIES = 6  # of one name
_RETRY_WAIT = (0.02, 60)  # seconds, least and most
_PAIR_WAIT = (1e-4, 2e-3)  # seconds from an A query to its AAAA, least and most


@dataclass(frozen=True)
class Campaign:
    """One tunnel's plan. With no domains, the data runs up to the last label of the name."""

    dialect: Dialect
    domains: tuple[str, ...]
    clients: tuple[str, ...]
    start: float
    queries: int  # with retries and pairs
    gap: float  # mean seconds from one new name to the next, over all clients and domains
    jitter: float = 0  # each gap is longer or shorter by up to this share
    rhythm: Rhythm = "steady"
    in_turn: bool = True  # or else each name's domain is drawn at random
    placement: str = ""  # for reports: what is unusual about the domains or clients

    @property
    def family(self) -> str:
        return "/".join(filter(None, [self.dialect.family, self.placement]))

    def traffic(self, seed: int = 0) -> Batch:
        """The queries, in time order."""
        return self.marked_traffic(seed)[0]

    def data_traffic(self, seed: int = 0) -> Batch:
        """The queries of `traffic` that are neither polls between data names nor padding."""
        batch, carries_data = self.marked_traffic(seed)
        return batch.take(carries_data)

    def marked_traffic(self, seed: int = 0) -> tuple[Batch, NDArray[np.bool_]]:
        """The queries of `traffic`, and for each whether it belongs to `data_traffic`."""
        rng = np.random.default_rng(seed)
        sent, idle = self._names(rng)
        if self.dialect.repeats > 1:
            original = np.arange(len(sent)) // self.dialect.repeats
            sent = replace(sent.take(original), ts=sent.ts)
            idle = idle[original]
        types = 2 if self.dialect.paired else 1
        tries = np.minimum(rng.geometric(1 - self.dialect.retry_share, len(sent)), _MAX_TRIES)
        row, place = positions(tries * types)
        attempt, type_index = np.divmod(place[: self.queries], types)
        is_aaaa = type_index == 1
        batch = sent.take(row[: self.queries])
        retry_wait = attempt * log_uniform(rng, *_RETRY_WAIT)
        pair_wait = np.where(is_aaaa, rng.uniform(*_PAIR_WAIT, len(batch)), 0)
        batch.ts[:] += retry_wait + pair_wait
        batch.ts[:] = batch.ts.round(6)
        batch.qtype[is_aaaa] = AAAA
        order = np.argsort(batch.ts, kind="stable")
        return batch.take(order), ~idle[row[order]]

    def _idle(self, rng: Generator) -> NDArray[np.bool_]:
        """For each name, whether it is a poll or padding."""
        dialect = self.dialect
        size = self.queries
        if dialect.data_run is None:
            is_idle_streak = rng.random(size) < dialect.idle_share
            return is_idle_streak[np.arange(size) // between(rng, 1, _LONGEST_STREAK)]
        is_idle_run = np.arange(size) % 2 == (0 if dialect.burst_gap else 1)
        idle_runs = rng.integers(*dialect.idle_run, size, endpoint=True)
        data_runs = rng.integers(*dialect.data_run, size, endpoint=True)
        idle: NDArray[np.bool_] = is_idle_run.repeat(np.where(is_idle_run, idle_runs, data_runs))
        return idle[:size]

    def _names(self, rng: Generator) -> tuple[Batch, NDArray[np.bool_]]:
        """As many names as there are queries, each asked for once, and which of them are idle."""
        dialect = self.dialect
        size = self.queries
        patterns = Patterns({"data": dialect.symbols})
        forms = np.array([patterns.add(dialect.pattern), patterns.add(dialect.idle_pattern)])
        zones = np.array([patterns.add(domain) for domain in self.domains] or [NOTHING])
        idle = self._idle(rng)
        zone = np.arange(size) % len(zones) if self.in_turn else rng.integers(0, len(zones), size)
        client = rng.permutation(np.arange(size) % len(self.clients))
        campaign = random_keys(rng, 1).repeat(size)
        session = derive(campaign, client)
        # Idle names that take turns have a counter of their own, so that no chunk of a payload is skipped.
        stream = 2 * client + idle if dialect.data_run else client
        if dialect.shared_count:
            stream = np.zeros_like(client)
        transfer, count = np.divmod(_counts(stream), dialect.transfer or size + 1)
        item = random_keys(rng, size)
        once = random_keys(rng, size)
        keys = np.stack([campaign, item, session, derive(session, transfer), once], axis=1)
        parts = np.stack([forms[idle.astype(np.intp)], zones[zone]], axis=1)
        names, offsets = patterns.spell(parts, keys, dialect.first_count + count)
        aliases: dict[int, str] = {}
        addresses = np.array([hosts.from_text(text, aliases) for text in self.clients], np.uint64)[client]
        qtype = rng.choice(np.array(dialect.qtypes, np.uint16), size)
        label = np.full(size, EXFIL, np.int8)
        batch = Batch(
            ts=self._times(rng, idle),
            client=addresses,
            server=resolvers(addresses),
            qtype=qtype,
            label=label,
            names=names,
            offsets=offsets,
            aliases=aliases,
        )
        return batch, idle

    def _times(self, rng: Generator, idle: NDArray[np.bool_]) -> Floats:
        gaps = self.gap * (1 + self.jitter * rng.uniform(-1, 1, self.queries))
        if self.rhythm == "poisson":
            gaps *= rng.exponential(1, self.queries)
        elif self.rhythm == "bursty":
            stretch = np.where(rng.random(self.queries) < 1 / _BURST, _PAUSE, 1)
            gaps *= stretch * _BURST / (_PAUSE + _BURST - 1)  # scaled to keep the mean gap
        if self.dialect.burst_gap:
            gaps[~idle] *= self.dialect.burst_gap / self.gap
        gaps[:1] = 0
        return self.start + np.cumsum(gaps)


def _counts(client: Numbers) -> Numbers:
    """For each name, how many its client sent before."""
    counts = np.empty_like(client)
    counts[np.argsort(client, kind="stable")] = positions(np.bincount(client))[1]
    return counts


@dataclass(frozen=True)
class Obfuscation:
    """How the malware of the case study hides."""

    length: int = OBFUSCATED_LENGTH  # most characters of data in a name
    words: bool = True
    gap: float = 120  # mean seconds; each is drawn from zero to twice this
    domains: int = 3


def fresh_domain(rng: Generator) -> str:
    """One of 10**13 or so. Its digits keep it apart from every benign domain."""
    return example("{brand}{0-99}{brand}{letter}.{tld}", rng)


def random_campaign(rng: Generator, network: Network, day: int) -> Campaign:
    """Any dialect, size, pace and placement. It starts on that day, and seldom runs into the next."""
    if rng.random() < _TACTIC_SHARE:
        return _tactical_campaign(rng, network, day)
    dialect = any_dialect(rng)
    gap = log_uniform(rng, _SHORTEST_GAP, _LONGEST_GAP)
    fewest = _FEWEST_BOOK_QUERIES if dialect.family in BOOKS else _FEWEST_QUERIES
    most = _MOST_QUERIES if rng.random() < _LARGE_SHARE else _MOST_SMALL_QUERIES
    queries = round(log_uniform(rng, fewest, most))
    queries = max(min(queries, int(_LONGEST_DURATION / gap)), fewest)
    gap = min(gap, _LONGEST_DURATION / queries)
    campaign = Campaign(
        dialect,
        domains=(fresh_domain(rng),),
        clients=(pick(rng, network.clients),),
        start=_start(rng, network, day, queries * gap),
        queries=queries,
        gap=gap,
        jitter=pick(rng, [0.002, 0.02, 0.1, 0.3, 0.5, 1]),
        rhythm=weighted(rng, {"steady": 5, "poisson": 2, "bursty": 2}),
        in_turn=rng.random() < 0.5,
    )
    return _placed(rng, network, campaign)


def _tactical_campaign(rng: Generator, network: Network, day: int) -> Campaign:
    tactic = any_tactic(rng)
    gap = min(tactic.gap, _LONGEST_DURATION / tactic.queries)
    campaign = Campaign(
        tactic.dialect,
        domains=tuple(fresh_domain(rng) for _ in range(tactic.domains)),
        clients=(pick(rng, network.clients),),
        start=_start(rng, network, day, tactic.queries * gap),
        queries=tactic.queries,
        gap=gap,
        jitter=pick(rng, [0.002, 0.02, 0.1, 0.3, 0.5, 1]),
        rhythm=weighted(rng, {"steady": 3, "poisson": 1}),
        placement=tactic.placement or weighted(rng, {"": 82, "shared suffix": 10, "popular domain": 8}),
    )
    return _moved(rng, network, campaign)


def _placed(rng: Generator, network: Network, campaign: Campaign) -> Campaign:
    """The campaign as it is, or moved to unusual domains or clients."""
    dialect = campaign.dialect
    if dialect.family == "ip6.arpa":
        return replace(campaign, domains=(example("{hex:8~.}.{1.0.0.2|0.0.6.2|1.0.a.2}.ip6.arpa", rng),))
    shares = {"": 62, "rotation": 17, "no domain": 7, "popular domain": 8, "many clients": 6}
    if dialect.family in BOOKS:  # which needs a domain that the attacker has to itself
        shares = {"": 4, "rotation": 1}
    campaign = replace(campaign, placement=weighted(rng, shares))
    if campaign.placement == "rotation":
        count = min(round(log_uniform(rng, 2, _MOST_DOMAINS)), campaign.queries // 2)
        return replace(campaign, domains=tuple(fresh_domain(rng) for _ in range(count)))
    if campaign.placement == "no domain":
        if rng.random() < 0.25:
            return replace(campaign, dialect=one_label(rng), domains=(example("{tld}", rng),))
        return replace(campaign, dialect=domainless(rng), domains=())
    return _moved(rng, network, campaign)


def _moved(rng: Generator, network: Network, campaign: Campaign) -> Campaign:
    """The campaign under somebody else's domain or on many hosts, if its placement says so."""
    if campaign.placement == "shared suffix":
        owner = example(pick(rng, ["{brand:2}", "{brand}{1-999}", "{word}-{host}", "{base36:6-12}"]), rng)
        return replace(campaign, domains=(f"{owner}.{pick(rng, SHARED_SUFFIXES)}",))
    if campaign.placement == "popular domain":
        account = example(pick(rng, ["", "{brand:1-2}", "{brand}-{term}", "d{base36:13}"]), rng)
        return replace(campaign, domains=(f"{account}.{pick(rng, network.popular_domains)}".lstrip("."),))
    if campaign.placement == "many clients":
        count = min(max(campaign.queries // between(rng, 2, 8), 2), len(network.clients), _MOST_CLIENTS)
        chosen = rng.choice(len(network.clients), count, replace=False)
        return replace(campaign, clients=tuple(network.clients[index] for index in chosen))
    return campaign


def daily_campaigns(
    rng: Generator, network: Network, day: int, kind: Kind, queries: int, hiding: Obfuscation | None = None
) -> list[Campaign]:
    """Campaigns on fresh domains and hosts that send this many queries between them."""
    campaigns = []
    while queries > 0:
        if kind == "mixed":
            campaign = random_campaign(rng, network, day)
        elif kind == "loud":
            dialect = loud(rng)
            gap = log_uniform(rng, 0.02, 1)
            campaign = _study_campaign(rng, network, day, dialect, queries, gap, jitter=0.2, domains=1)
        else:
            hiding = hiding or Obfuscation()
            dialect = obfuscated(rng, hiding.length, hiding.words)
            campaign = _study_campaign(
                rng, network, day, dialect, queries, hiding.gap, jitter=1, domains=hiding.domains
            )
        campaigns.append(replace(campaign, queries=min(campaign.queries, queries)))
        queries -= campaign.queries
    return campaigns


def _study_campaign(
    rng: Generator,
    network: Network,
    day: int,
    dialect: Dialect,
    left: int,
    gap: float,
    jitter: float,
    domains: int,
) -> Campaign:
    """One host's even part of the queries that are left."""
    most_per_host = max(1, min(_MOST_HOST_QUERIES, int(_LONGEST_DURATION / gap)))
    hosts_needed = math.ceil(left / most_per_host)
    queries = math.ceil(left / hosts_needed)
    names = tuple(fresh_domain(rng) for _ in range(domains))
    start = _start(rng, network, day, queries * gap)
    return Campaign(dialect, names, (pick(rng, network.clients),), start, queries, gap, jitter)


def _start(rng: Generator, network: Network, day: int, duration: float) -> float:
    return network.midnight(day) + rng.random() * max(DAY - _OVERRUN * duration, 0)
