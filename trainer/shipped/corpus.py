"""What the shipped model learns from: real captures, real popular names, and simulated networks."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from exfilwatch.datasets.exfil.campaigns import Campaign, random_campaign
from exfilwatch.datasets.network.days import DAY, START, Network
from exfilwatch.datasets.patterns.draws import log_uniform
from exfilwatch.detector.model import known_shapes
from exfilwatch.detector.model.known_shapes import KnownShapes
from exfilwatch.detector.thresholds import HOUR
from exfilwatch.sensor.batch import BENIGN, EXFIL, UNLABELLED, Batch
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features import trigrams
from exfilwatch.sensor.features.extractor import Extracted, read_keys
from exfilwatch.sensor.features.history import MOST_CLIENTS, OLDEST
from exfilwatch.sensor.features.trigrams import Trigrams
from exfilwatch.sensor.features.world import UNKNOWN
from exfilwatch.sensor.hosts import IPV4_MAPPED
from exfilwatch.sensor.sources import files
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.shipped import world
from exfilwatch.trainer.training.bags import Names
from exfilwatch.trainer.training.dataset import TrainingSet, extracted, sample_rows, without_reputation
from exfilwatch.trainer.training.models import names_of

FOLDERS = ("train", "check", "more")

# Hosts, queries a day, days, and whether all come from one forwarder. A detector meets every size.
_NETWORKS = [
    *[(1, 4000, 3, False)] * 24,
    *[(1, 15_000, 2, False)] * 10,
    *[(6, 20_000, 2, False)] * 12,
    *[(40, 100_000, 2, False)] * 4,
    *[(300, 100_000, 4, False)] * 4,
    *[(1000, 330_000, 2, False)] * 12,
    *[(30, 30_000, 2, True)] * 4,
    *[(300, 100_000, 2, True)] * 2,
    *[(120, 35_000, 18, False)] * 4,
]
_FOREST_SEEDS, _SECOND_STAGE_SEEDS = 1000, 2000  # the first of each
_CAMPAIGNS = 50  # in each network
_SLOW_DAYS = 10  # in a network watched this long, campaigns are slow
_SLOW_GAPS = (HOUR, 20 * HOUR)  # seconds
_UNTYPED_NETWORKS = 10  # one in so many shows no record types, as some logs don't
_POPULAR_HOSTS = [(1, 1000), (1, 4000)] * 12 + [(1, 30_000), (5, 20_000), (50, 60_000)]  # and their queries
_POPULAR_PER_SITE = 4  # popular names that are looked up for each one of the web's million sites
_VARIANTS = 3  # of each real tunnel: from its start, and from later on
# A made-up or lab domain has no renown of its own, so it is drawn: unknown, known or famous.
_BENIGN_RENOWN = (0.4, 0.25, 0.35)
_TUNNEL_RENOWN = (0.68, 0.14, 0.18)
_LOCAL_TUNNELS = 0.04  # the share whose names can't leave the network by the usual way
_IN_COMPANY = 0.4  # the share of tunnels whose domain other clients have asked for
_MOST_SHARED = 40  # of those clients' names that the tunnel's host asks for too
_REAL_BENIGN_WEIGHT = 3.0  # of a bag, against a simulated one
_FAMILY_WEIGHT = 40.0  # of all the bags of one real family, against one simulated tunnel


class Origin(Enum):
    REAL = auto()
    POPULAR = auto()  # real names at made-up times
    SIMULATED = auto()


@dataclass(frozen=True, eq=False)
class Stream:
    origin: Origin
    rows: TrainingSet | None  # for the forest
    names: Names | None  # for the second stage
    repository: str = ""
    family: str = ""


class Corpus:
    def __init__(self, traffic: Path) -> None:
        popular = world.popular_names(traffic)
        self.trigrams: Trigrams = trigrams.fit(popular)
        listed = without_reputation(_benign(popular))
        self.known_shapes: KnownShapes = known_shapes.fit(listed, self.trigrams)
        sites = world.public_list("google-chrome-crux-1million")
        self.streams = [*self._real(traffic), *self._popular(listed, _benign(sites))]
        for seed, shape in enumerate(_NETWORKS, _FOREST_SEEDS):
            self.streams.append(replace(self._simulated(seed, *shape), names=None))
        for seed, shape in enumerate(_NETWORKS, _SECOND_STAGE_SEEDS):
            self.streams.append(replace(self._simulated(seed, *shape), rows=None))
        for stream in self.streams:
            give_company(stream)

    def _real(self, traffic: Path) -> Iterator[Stream]:
        entries = manifest(traffic)
        captures = Counter(entry["family"] for entry in entries)
        for number, entry in enumerate(entries):
            whole = without_reputation(Batch.join(list(files.read(traffic / entry["file"], Tally()))))
            is_tunnel = bool(np.any(whole.label == EXFIL))
            for variant in range(_VARIANTS if is_tunnel else 1):
                seed = number * _VARIANTS + variant
                batch = whole.slice(len(whole) * variant // (_VARIANTS + 1), len(whole))
                if variant:
                    batch = batch.take(batch.label == EXFIL)
                rows, names = self._learnable(batch, seed, entry["family"], is_real=True)
                tunnel_weight = min(_FAMILY_WEIGHT / (_VARIANTS * captures[entry["family"]]), 2.0)
                weight = np.where(names.is_exfil, tunnel_weight, _REAL_BENIGN_WEIGHT).astype(np.float32)
                names = replace(
                    names, weight=weight, is_spread=names.is_exfil & ("," in entry["tunnel_domains"])
                )
                # Lab captures share one tunnel domain, so their tunnels are grouped by capture.
                rows = replace(rows, group=np.where(rows.label == EXFIL, number * 37, rows.group))
                yield Stream(Origin.REAL, rows, names, entry["repo"], entry["family"])

    def _popular(self, listed: Batch, sites: Batch) -> Iterator[Stream]:
        rng = np.random.default_rng(0)
        for seed, (hosts, queries) in enumerate(_POPULAR_HOSTS):
            ranks = (len(listed) ** rng.random(queries) ** 0.5).astype(np.intp) - 1
            visited = sites.take(rng.integers(0, len(sites), queries // _POPULAR_PER_SITE))
            batch = _browse(Batch.join([listed.take(ranks), visited]), hosts, rng)
            yield Stream(Origin.POPULAR, self._learnable(batch, seed, "", is_real=True)[0], None)

    def _simulated(self, seed: int, hosts: int, queries: int, days: int, is_forwarded: bool) -> Stream:
        network = Network(hosts, seed, queries)
        rng = np.random.default_rng(seed)
        campaigns = _apart(
            [random_campaign(rng, network, int(day)) for day in rng.integers(0, days, _CAMPAIGNS)]
        )
        if days >= _SLOW_DAYS:
            campaigns = [_slowed(campaign, network.midnight(0), days, rng) for campaign in campaigns]
        attacks = []
        for number, campaign in enumerate(campaigns):
            attack, carries_data = campaign.marked_traffic(seed * _CAMPAIGNS + number)
            attack.label[~carries_data] = UNLABELLED
            attacks.append(attack)
        stream = Batch.join([*(without_reputation(network.day(day)) for day in range(days)), *attacks])
        if is_forwarded:
            stream.client[:] = stream.client[0]
        if seed % _UNTYPED_NETWORKS == 0:
            stream.qtype[:] = 0
        rows, names = self._learnable(stream.in_time_order(), seed, "", is_real=False)
        by_domain = {
            key: campaign
            for campaign, attack in zip(campaigns, attacks, strict=True)
            for key in set(read_keys(attack)["domain"].tolist())
        }
        families = {
            key & np.iinfo(np.int64).max: campaign.dialect.family for key, campaign in by_domain.items()
        }
        family = [
            families[group] if label == EXFIL else ""
            for group, label in zip(rows.group, rows.label, strict=True)
        ]
        spread = [
            key ^ seed
            for key, campaign in by_domain.items()
            if len(campaign.domains) * len(campaign.clients) > 1
        ]
        names = replace(names, is_spread=names.is_exfil & np.isin(names.domain, spread))
        if is_forwarded:  # a forwarder's names are hardly pooled, so here each domain has a client of its own
            names = replace(names, client=names.domain * 5)
        return Stream(Origin.SIMULATED, replace(rows, family=np.array(family)), names)

    def _learnable(self, batch: Batch, seed: int, family: str, is_real: bool) -> tuple[TrainingSet, Names]:
        rng = np.random.default_rng(seed)
        rows, names = [], []
        for settled, found in extracted([batch], self.trigrams):
            _draw_renown(settled, found, seed, is_real)
            rows.append(sample_rows(settled, found, family, seed, rng))
            names.append(self._names(settled, found, seed))
        return TrainingSet.join(rows), Names.join(names)

    def _names(self, batch: Batch, found: Extracted, seed: int) -> Names:
        features, facts = found
        # Most benign names are a word or two that others have sent, which no forest suspects.
        is_plain = (
            (features[:, c.WORD_SHARE] == 1)
            & (features[:, c.RECORD_KIND] == 0)
            & (facts["novelty"] == c.SHARED)
        )
        wanted = (batch.label != UNLABELLED) & ~(is_plain & (batch.label == BENIGN))
        return names_of(batch, found, self.known_shapes, seed, wanted)


def manifest(traffic: Path) -> list[dict[str, str]]:
    """Every real file, with its path under the traffic folder."""
    entries = []
    for folder in FOLDERS:
        with (traffic / folder / "MANIFEST.tsv").open() as lines:
            entries += [
                entry | {"file": f"{folder}/{entry['file']}"}
                for entry in csv.DictReader(lines, delimiter="\t")
            ]
    return entries


def _draw_renown(batch: Batch, found: Extracted, seed: int, is_real: bool) -> None:
    """A lab's tunnel is often under a local name or example.com, and neither may be learned."""
    features, facts = found
    has_domain = facts["domain_start"] < np.diff(batch.offsets)
    draws = _uniform(facts["domain"], seed)
    is_tunnel = (batch.label != BENIGN) & has_domain
    is_made_up = has_domain & (features[:, c.RENOWN] == UNKNOWN) & (features[:, c.LOCAL] == 0) & (not is_real)
    for chosen, shares in (
        (is_made_up & ~is_tunnel, _BENIGN_RENOWN),
        (is_tunnel if is_real else is_made_up & is_tunnel, _TUNNEL_RENOWN),
    ):
        features[chosen, c.RENOWN] = np.searchsorted(np.cumsum(shares)[:-1], draws[chosen])
    features[is_tunnel, c.LOCAL] = (draws[is_tunnel] < _LOCAL_TUNNELS) & (
        features[is_tunnel, c.RENOWN] == UNKNOWN
    )


def give_company(stream: Stream) -> None:
    """A made-up tunnel has its domain to itself. If that were learned, a second infected host, or one
    lookup of the domain's web site, would hide a tunnel."""
    tunnels = []
    if stream.rows:
        tunnels.append((stream.rows.features, stream.rows.label == EXFIL, stream.rows.group))
    if stream.names:
        tunnels.append((stream.names.features, stream.names.is_exfil, stream.names.domain))
    for features, is_exfil, keys in tunnels:
        found, tunnel = np.unique(keys[is_exfil], return_inverse=True)
        draws = np.random.default_rng(len(keys)).random((len(found), 5))[tunnel]
        chosen = draws[:, 0] < _IN_COMPANY
        rows = np.flatnonzero(is_exfil)[chosen]
        _, clients, age, share, shared = draws[chosen].T
        others = np.floor(MOST_CLIENTS**clients**2)
        features[rows, c.DOMAIN_CLIENTS] = np.minimum(features[rows, c.DOMAIN_CLIENTS] + others, MOST_CLIENTS)
        features[rows, c.DOMAIN_AGE] = np.minimum(10 ** (5 * age - 4), OLDEST)
        features[rows, c.SHARED_NAMES] += _MOST_SHARED**shared - 1
        # Half of the time, the others have sent as many new names as up to a few hundred of the tunnel's.
        earlier = np.where(share < 0.5, others, 300 ** (2 * share - 1))
        own = features[rows, c.DISTINCT_NAMES]
        features[rows, c.DOMAIN_NAMES] += earlier
        features[rows, c.OWN_SHARE] *= own / (own + np.where(share < 0.5, 0.1, 1) * earlier + 1e-6)


def _uniform(keys: NDArray[np.int64], seed: int) -> NDArray[np.float64]:
    """A draw that is the same for one key within a stream."""
    return ((keys * (2 * seed + 1)) >> 40 & 0xFFFF) / 0x10000


def _apart(campaigns: list[Campaign]) -> list[Campaign]:
    """Campaigns on one host would share a channel if they shared a popular domain or had none."""
    shared = ("no domain", "popular domain", "shared suffix")
    return list({(one.clients, one.placement in shared or one): one for one in campaigns}.values())


def _slowed(campaign: Campaign, start: float, days: int, rng: Generator) -> Campaign:
    gap = log_uniform(rng, *_SLOW_GAPS)
    queries = min(campaign.queries, int(days * DAY / gap))
    return replace(campaign, start=start + rng.random() * DAY, gap=gap, queries=queries)


def _benign(wires: list[bytes]) -> Batch:
    offsets = np.cumsum([0, *map(len, wires)], dtype=np.int64)
    names = np.frombuffer(bytearray().join(wires), np.uint8)
    return Batch(names=names, offsets=offsets, label=np.full(len(wires), BENIGN, np.int8))


def _browse(batch: Batch, hosts: int, rng: Generator) -> Batch:
    """The same names at made-up times, in bursts by domain."""
    domain = np.unique(read_keys(batch)["domain"], return_inverse=True)[1]
    visits = rng.integers(1, 6, domain.max() + 1)
    span = DAY * 10 ** rng.uniform(-1.5, 0.5)
    visit = domain * 6 + rng.integers(0, visits[domain])
    pace = 10 ** rng.uniform(-1, 3.5, visit.max() + 1)
    batch.ts[:] = START + rng.random(len(pace))[visit] * span + rng.exponential(pace[visit])
    batch.client[:, 1] = IPV4_MAPPED + rng.integers(0, hosts, len(pace))[visit]
    return batch.in_time_order()
