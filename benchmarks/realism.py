"""Is simulated traffic easier than life? Compares the product's features with real traffic's.

    python benchmarks/realism.py ../shared/traffic

Prints the Markdown tables of docs/simulator.md. Reads only `train/` and the Umbrella list.
"""

import argparse
import gzip
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from exfilwatch.datasets.exfil.campaigns import random_campaign
from exfilwatch.datasets.network.days import REPUTATION_ZONES, Network
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import EXFIL, Batch
from exfilwatch.sensor.features import trigrams
from exfilwatch.sensor.features.extractor import Extractor
from exfilwatch.sensor.features.registry import FEATURES
from exfilwatch.sensor.sources import files
from exfilwatch.sensor.tally import Tally

NETWORKS = (
    (1, 5000),
    (1, 20_000),
    (1, 2000),
    (3, 3000),
    (20, 30_000),
    (300, 100_000),
    (100, 100_000),
)  # hosts, queries a day
CAMPAIGNS = 150  # in each network
QUANTILES = (0.1, 0.5, 0.9, 0.999)
FITTED_ROWS = 120_000
ALLOWED = tuple(map(names.from_text, REPUTATION_ZONES))


class Rows(NamedTuple):
    features: NDArray[np.float32]
    exfil: NDArray[np.bool_]
    weight: NDArray[np.float64]  # 1 / sqrt(size of the channel), so that no one tunnel sets the norm


def ordinary_trigrams(traffic: Path) -> trigrams.Trigrams:
    with gzip.open(traffic / "names/umbrella-top-100k.txt.gz") as lines:
        return trigrams.fit(names.from_labels(line.strip().split(b".")) for line in lines)


def real(traffic: Path) -> Iterator[Batch]:
    for path in sorted(traffic.glob("train/*/*.tsv.gz")):
        yield Batch.join(list(files.read(path, Tally()))).in_time_order()


def simulated() -> Iterator[Batch]:
    """Without reputation lookups, which the product allow-lists."""
    for seed, (hosts, queries) in enumerate(NETWORKS):
        network, rng = Network(hosts, seed, queries), np.random.default_rng(seed)
        attacks = [
            random_campaign(rng, network, n % 2).traffic(seed * CAMPAIGNS + n) for n in range(CAMPAIGNS)
        ]
        batch = Batch.join([network.day(0), network.day(1), *attacks]).in_time_order()
        yield batch.take(
            np.array([not batch.name(row).lower().endswith(ALLOWED) for row in range(len(batch))])
        )


def rows_of(batches: Iterable[Batch], table: trigrams.Trigrams) -> Rows:
    parts = []
    for batch in batches:
        features, facts = Extractor(table).extract(batch)
        _, channel, size = np.unique(facts["channel"] + batch.label, return_inverse=True, return_counts=True)
        parts.append((features, batch.label == EXFIL, size[channel] ** -0.5))
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def quantiles(rows: Rows, column: int, exfil: bool) -> str:
    chosen = rows.exfil == exfil
    wanted = QUANTILES[:-1] if exfil else QUANTILES
    found = np.quantile(
        rows.features[chosen, column], wanted, weights=rows.weight[chosen], method="inverted_cdf"
    )
    return " / ".join(f"{value:.0f}" if abs(value) >= 10 else f"{value:.2g}" for value in found.round(2))


def separation(rows: Rows, column: int) -> float:
    return float(roc_auc_score(rows.exfil, rows.features[:, column], sample_weight=rows.weight))


def forest(rows: Rows) -> RandomForestClassifier:
    chosen = np.random.default_rng(0).choice(len(rows.exfil), FITTED_ROWS, p=rows.weight / rows.weight.sum())
    model = RandomForestClassifier(24, max_depth=12, min_samples_leaf=3, random_state=0)
    return model.fit(rows.features[chosen], rows.exfil[chosen])


def transfer(fitted: Rows, scored: Rows) -> str:
    flagged = forest(fitted).predict(scored.features)
    shares = (
        np.average(flagged[side], weights=scored.weight[side]) for side in (scored.exfil, ~scored.exfil)
    )
    return " | ".join(f"{share:.2%}" for share in shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traffic", type=Path, help="the folder that holds train/ and names/")
    traffic = parser.parse_args().traffic
    table = ordinary_trigrams(traffic)
    life, made_up = rows_of(real(traffic), table), rows_of(simulated(), table)
    titles = [f"{what}, {kind}" for what in ("Benign", "Exfil", "AUC") for kind in ("real", "simulated")]
    print("| Feature |", " | ".join(titles), "|")
    print("|---" * 7 + "|")
    for column, feature in enumerate(FEATURES):
        spread = [quantiles(rows, column, exfil) for exfil in (False, True) for rows in (life, made_up)]
        areas = [f"{separation(rows, column):.2f}" for rows in (life, made_up)]
        print(f"| `{feature}` |", " | ".join(spread + areas), "|")
    print("\n| Forest fitted on | Scored on | Exfil flagged | Benign flagged |\n|---|---|---|---|")
    print(f"| Simulated | Real | {transfer(made_up, life)} |")
    print(f"| Real | Simulated | {transfer(life, made_up)} |")


if __name__ == "__main__":
    main()
