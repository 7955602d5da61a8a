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

from exfilwatch.datasets.exfil import random_campaign
from exfilwatch.datasets.network import DAY, START, Network
from exfilwatch.detector.allowlist import reputation_services
from exfilwatch.detector.model import STARTER, Model
from exfilwatch.sensor import files, names, trigrams
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch, Query
from exfilwatch.sensor.features import read_names
from exfilwatch.sensor.hosts import IPV4_MAPPED
from exfilwatch.sensor.tally import Tally
from exfilwatch.sensor.trigrams import Trigrams
from exfilwatch.trainer.fitting import fit
from exfilwatch.trainer.rows import BASE, Rows, rows_of

# Hosts, queries a day, days, and whether all come from one forwarder. A detector meets every size.
_NETWORKS = [
    *[(1, 4000, 4, False)] * 16,
    *[(6, 20_000, 3, False)] * 6,
    *[(40, 100_000, 3, False)] * 2,
    (300, 100_000, 5, False),
    (1000, 330_000, 3, False),
    (30, 30_000, 3, True),
    (300, 100_000, 3, True),
]
_CAMPAIGNS = 110  # in each network
_POPULAR_HOSTS = [(1, 3000)] * 12 + [(1, 30_000), (5, 20_000), (50, 60_000)]  # and their queries
# Rows kept from each source, and what they weigh together.
_SHARES = {"real benign": (30_000, 1.2), "popular": (30_000, 1.0), "simulated benign": (80_000, 3.0),
           "real exfil": (6000, 0.1), "simulated exfil": (90_000, 1.6)}  # fmt: skip


def sources(traffic: Path) -> tuple[Trigrams, dict[str, Rows]]:
    with gzip.open(traffic / "names" / "umbrella-top-100k.txt.gz", "rt") as lines:
        popular = Batch.from_queries(Query(0, "::1", line.strip(), label=BENIGN) for line in lines)
    table = trigrams.fit(map(popular.name, range(len(popular))))
    popular = _without_reputation(popular)
    rng = np.random.default_rng(0)
    real = Rows.join(list(_real(traffic / "train", table)))
    simulated = Rows.join([_simulated(seed, *shape, table) for seed, shape in enumerate(_NETWORKS, 1000)])
    return table, {
        "real benign": real[real.label == BENIGN],
        "popular": Rows.join([rows_of([_browse(popular, *size, rng)], table) for size in _POPULAR_HOSTS]),
        "simulated benign": simulated[simulated.label == BENIGN],
        "real exfil": real[real.label == EXFIL],
        "simulated exfil": simulated[simulated.label == EXFIL],
    }


def base_set(found: dict[str, Rows]) -> Rows:
    rng, parts = np.random.default_rng(0), []
    for source, (count, share) in _SHARES.items():
        rows = found[source]
        parts.append(rows[np.sort(rng.permutation(len(rows))[:count])].weighing(share * 30_000))
    return Rows.join(parts).rounded()


def _real(folder: Path, table: Trigrams) -> Iterator[Rows]:
    with (folder / "MANIFEST.tsv").open() as manifest:
        for number, entry in enumerate(csv.DictReader(manifest, delimiter="\t")):
            batches = map(_without_reputation, files.read(folder / entry["file"], Tally()))
            rows = rows_of(batches, table, entry["family"], number)
            # Lab captures share one tunnel domain, so their tunnels are grouped by capture.
            yield replace(rows, group=np.where(rows.label == EXFIL, number * 37, rows.group))


def _simulated(seed: int, hosts: int, queries: int, days: int, forwarded: bool, table: Trigrams) -> Rows:
    network, rng = Network(hosts, seed, queries), np.random.default_rng(seed)
    campaigns = [random_campaign(rng, network, int(day)) for day in rng.integers(0, days, _CAMPAIGNS)]
    # Campaigns on one host would share a channel if they shared a popular domain or had none.
    campaigns = list(
        {(c.clients, c.placement in ("no domain", "popular domain") or c): c for c in campaigns}.values()
    )
    attacks = [campaign.traffic(seed * _CAMPAIGNS + number) for number, campaign in enumerate(campaigns)]
    stream = Batch.join([*(_without_reputation(network.day(day)) for day in range(days)), *attacks])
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


def _without_reputation(batch: Batch) -> Batch:
    """Those lookups are tunnels in all but intent. The allow-list covers them; a forest that had to
    call them benign would miss real ones."""
    kept, data = np.ones(len(batch), bool), batch.names.tobytes().lower()
    ends = batch.offsets[1:]
    for entry in reputation_services():
        at = data.find(entry.zone)
        while at >= 0:
            row = int(np.searchsorted(ends, at, side="right"))
            kept[row] &= batch.label[row] == EXFIL or not names.is_under(batch.name(row), entry.zone)
            at = data.find(entry.zone, at + 1)
    return batch.take(kept)


def main(traffic: Path, out: Path) -> None:
    table, found = sources(traffic)
    base = base_set(found)
    fitted = base.split()[0]
    model = Model(fit(fitted), table, {"name": "starter", "rows": len(fitted)})
    (out / "trainer" / "data" / BASE.name).write_bytes(base.to_bytes())
    (out / "detector" / "data" / STARTER.name).write_bytes(model.to_bytes())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
