"""Rebuilds what ships: the trigram table, the base set and the starter model.

    python -m exfilwatch.trainer.starter TRAFFIC_FOLDER OUT_FOLDER

It reads `train/` and `names/umbrella-top-100k.txt.gz` of the traffic folder, and nothing else.
"""

import csv
import gzip
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from exfilwatch.datasets.exfil.campaigns import random_campaign
from exfilwatch.datasets.network.days import DAY, START, Network
from exfilwatch.detector.model import known_shapes
from exfilwatch.detector.model.file import STARTER, Model
from exfilwatch.detector.model.forest import Forest
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch, Query
from exfilwatch.sensor.features import trigrams
from exfilwatch.sensor.features.extractor import read_names
from exfilwatch.sensor.features.registry import LENGTH
from exfilwatch.sensor.features.trigrams import Trigrams
from exfilwatch.sensor.hosts import IPV4_MAPPED
from exfilwatch.sensor.sources import files
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.training.dataset import BASE, TrainingSet, rows_of, without_reputation
from exfilwatch.trainer.training.fitting import Recipe, fit

# Hosts, queries a day, days, and whether all come from one forwarder. A detector meets every size.
_NETWORKS = [
    *[(1, 4000, 3, False)] * 20,
    *[(1, 15_000, 2, False)] * 10,
    *[(6, 20_000, 2, False)] * 12,
    *[(40, 100_000, 2, False)] * 4,
    *[(300, 100_000, 4, False)] * 4,
    *[(1000, 330_000, 2, False)] * 14,
    *[(30, 30_000, 2, True)] * 4,
    *[(300, 100_000, 2, True)] * 2,
]
_EASY, _CORRECTION = 0.02, 0.5  # easy rows make up for only part of their thinning
_USUAL_LENGTH, _COSTS = 30, (0.5, 1.25)
_CAMPAIGNS = 50  # in each network
_POPULAR_HOSTS = [(1, 1000), (1, 4000)] * 12 + [(1, 30_000), (5, 20_000), (50, 60_000)]  # and their queries
# Rows kept from each source, and what they weigh together.
_SHARES = {"real benign": (30_000, 1.0), "popular": (30_000, 1.0), "simulated benign": (100_000, 3.6),
           "real exfil": (6000, 0.1), "simulated exfil": (80_000, 1.7)}  # fmt: skip


def sources(traffic: Path) -> tuple[Trigrams, known_shapes.KnownShapes, dict[str, TrainingSet]]:
    with gzip.open(traffic / "names" / "umbrella-top-100k.txt.gz", "rt") as lines:
        popular = Batch.from_queries(Query(0, "::1", line.strip(), label=BENIGN) for line in lines)
    table = trigrams.fit(map(popular.name, range(len(popular))))
    popular = without_reputation(popular)
    rng = np.random.default_rng(0)
    real = TrainingSet.join(list(_real(traffic / "train", table)))
    simulated = TrainingSet.join(
        [_simulated(seed, *shape, table) for seed, shape in enumerate(_NETWORKS, 1000)]
    )
    return (
        table,
        known_shapes.fit(popular, table),
        {
            "real benign": real[real.label == BENIGN],
            "popular": TrainingSet.join(
                [
                    rows_of([_browse(popular, *size, rng)], table, seed=seed)
                    for seed, size in enumerate(_POPULAR_HOSTS)
                ]
            ),
            "simulated benign": simulated[simulated.label == BENIGN],
            "real exfil": real[real.label == EXFIL],
            "simulated exfil": simulated[simulated.label == EXFIL],
        },
    )


def base_set(found: dict[str, TrainingSet]) -> TrainingSet:
    """Rows are drawn twice: at random, and then favouring the benign ones that a forest of the first
    draw finds hard. Those are a tiny share of any network, and the source of every false case."""
    first = fit(_draw(found, None), Recipe(trees=12))
    return _draw(found, first).rounded()


def _draw(found: dict[str, TrainingSet], judge: Forest | None) -> TrainingSet:
    rng, parts = np.random.default_rng(0), []
    for source, (count, share) in _SHARES.items():
        rows, hardness = found[source], np.ones(len(found[source]), np.float32)
        if judge and rows.label[0] == BENIGN:
            hardness = judge.score(rows.features) + _EASY
        chosen = np.sort(np.argsort(rng.exponential(size=len(rows)) / hardness)[:count])
        chance = 1 - np.exp(-hardness * _rate(hardness, len(chosen)))
        # A miss costs more the more a name can carry.
        cost = np.clip(rows.features[:, LENGTH] / _USUAL_LENGTH, *_COSTS) if rows.label[0] == EXFIL else 1
        drawn = replace(rows, weight=(rows.weight * cost / chance**_CORRECTION).astype(np.float32))[chosen]
        parts.append(drawn.scaled_to(share * 30_000))
    return TrainingSet.join(parts)


def _rate(hardness: NDArray[np.float32], count: int) -> float:
    """The r at which rows drawn with the chance 1 - exp(-r * hardness) number about `count`."""
    rate = 1.0
    for _ in range(20):
        rate *= count / float(np.sum(1 - np.exp(-hardness * rate)))
    return rate


def _real(folder: Path, table: Trigrams) -> Iterator[TrainingSet]:
    with (folder / "MANIFEST.tsv").open() as manifest:
        for number, entry in enumerate(csv.DictReader(manifest, delimiter="\t")):
            batches = map(without_reputation, files.read(folder / entry["file"], Tally()))
            rows = rows_of(batches, table, entry["family"], number)
            # Lab captures share one tunnel domain, so their tunnels are grouped by capture.
            yield replace(rows, group=np.where(rows.label == EXFIL, number * 37, rows.group))


def _simulated(
    seed: int, hosts: int, queries: int, days: int, forwarded: bool, table: Trigrams
) -> TrainingSet:
    network, rng = Network(hosts, seed, queries), np.random.default_rng(seed)
    campaigns = [random_campaign(rng, network, int(day)) for day in rng.integers(0, days, _CAMPAIGNS)]
    # Campaigns on one host would share a channel if they shared a popular domain or had none.
    campaigns = list(
        {(c.clients, c.placement in ("no domain", "popular domain") or c): c for c in campaigns}.values()
    )
    attacks = [campaign.traffic(seed * _CAMPAIGNS + number) for number, campaign in enumerate(campaigns)]
    stream = Batch.join([*(without_reputation(network.day(day)) for day in range(days)), *attacks])
    if forwarded:
        stream.client[:] = stream.client[0]
    rows = rows_of([stream.in_time_order()], table, seed=seed)
    family_of = {
        key & np.iinfo(np.int64).max: campaign.dialect.family
        for campaign, attack in zip(campaigns, attacks, strict=True)
        for key in set(read_names(attack, table).facts["domain"].tolist())
    }
    family = [
        family_of[group] if label == EXFIL else ""
        for group, label in zip(rows.group, rows.label, strict=True)
    ]
    return replace(rows, family=np.array(family))


def _browse(popular: Batch, hosts: int, queries: int, rng: Generator) -> Batch:
    """Real popular names at made-up times: the likelier the higher they rank, in bursts by domain."""
    batch = popular.take((len(popular) ** rng.random(queries) ** 0.5).astype(np.intp) - 1)
    domain = np.unique(
        read_names(batch, np.zeros(trigrams.SYMBOLS**3, np.uint8)).facts["domain"], return_inverse=True
    )[1]
    visits, span = rng.integers(1, 6, domain.max() + 1), DAY * 10 ** rng.uniform(-1.5, 0.5)
    visit = domain * 6 + rng.integers(0, visits[domain])
    pace = 10 ** rng.uniform(-1, 3.5, visit.max() + 1)
    batch.ts[:] = START + rng.random(len(pace))[visit] * span + rng.exponential(pace[visit])
    batch.client[:, 1] = IPV4_MAPPED + rng.integers(0, hosts, len(pace))[visit]
    return batch.in_time_order()


def main(traffic: Path, out: Path) -> None:
    table, shapes, found = sources(traffic)
    base = base_set(found)
    fitted = base.split()[0]
    model = Model(fit(fitted), table, shapes, {"name": "starter", "rows": len(fitted)})
    for package, name, data in (
        ("trainer/training", BASE.name, base),
        ("detector/model", STARTER.name, model),
    ):
        (out / package / "data").mkdir(parents=True, exist_ok=True)
        (out / package / "data" / name).write_bytes(data.to_bytes())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
