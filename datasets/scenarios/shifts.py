"""Pairs of simulated days: one with each kind of drift, and one with none."""

from collections import Counter
from dataclasses import replace
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from exfilwatch.datasets.exfil.campaigns import Campaign, fresh_domain
from exfilwatch.datasets.exfil.dialects import Dialect, loud
from exfilwatch.datasets.network.days import DAY, Network
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.tally import Tally

SCENARIOS = ("covariate", "label", "concept", "data quality", None)

_TUNNELS = 12  # on an ordinary day
_QUERIES = 40  # of each tunnel
_GAP = 30  # mean seconds between those queries
_OUTBREAK = 8  # times as many tunnels
_UPDATED = 0.5  # of queries
_SNAP = 24  # bytes of a name that a too short snap length leaves room for
_NAMES = 1500  # that `random_names` gives
_CHANNELS = 150  # over which those names are spread
_STREAM = 2000  # of random numbers that the network does not use
_PLAIN_NAMES = Dialect("host words", "{www|mail|api|cdn|img|app|login|static}")


class Day(NamedTuple):
    batch: Batch
    tally: Tally  # as a reader would have filled it


def two_days(kind: str | None, network: Network, days: tuple[int, int] = (1, 2)) -> tuple[Day, Day]:
    """Both days have a few loud tunnels. On the second:

    - covariate: half of all benign names gain a region's label, as after an update;
    - label: there are eight times as many of the same tunnels;
    - concept: the tunnels signal by their choice among common host names, which used to be benign;
    - data quality: the snap length is too short, so long names are lost.
    """
    rng = np.random.default_rng([network.seed, _STREAM])
    reference = _attacked(rng, network, days[0], network.day(days[0]), _TUNNELS)
    benign = network.day(days[1])
    tally = Tally()
    if kind == "covariate":
        benign = prefixed(benign, b"edge-eu-west", rng.random(len(benign)) < _UPDATED)
    tunnels = _TUNNELS * _OUTBREAK if kind == "label" else _TUNNELS
    current = _attacked(rng, network, days[1], benign, tunnels, _PLAIN_NAMES if kind == "concept" else None)
    if kind == "data quality":
        cut = np.diff(current.offsets) > _SNAP
        current = current.take(~cut)
        tally = Tally(skipped=Counter({"cut by the snap length": int(cut.sum())}))
    return Day(reference, Tally()), Day(current, tally)


def random_names(seed: int, lengths: tuple[int, int], gap: float = 20) -> Batch:
    """Random letters, `gap` seconds apart, on 150 channels. The upper length is left out."""
    rng = np.random.default_rng(seed)
    letters = list(ascii_lowercase)
    queries = []
    for number, channel in enumerate(rng.integers(0, _CHANNELS, _NAMES)):
        label = "".join(rng.choice(letters, rng.integers(*lengths)))
        queries.append(Query(1e9 + number * gap, f"10.0.0.{channel % 7}", f"{label}.site{channel}.com"))
    return Batch.from_queries(queries)


def prefixed(batch: Batch, label: bytes, chosen: np.typing.NDArray[np.bool_]) -> Batch:
    """With one more label before each chosen name that has room for it."""
    prefix = np.frombuffer(names.from_labels([label]), np.uint8)
    sizes = np.diff(batch.offsets)
    chosen = chosen & (sizes + len(prefix) <= names.MAX_NAME)
    places = batch.offsets[:-1][chosen]
    buffer = np.insert(batch.names, places.repeat(len(prefix)), np.tile(prefix, len(places)))
    sizes[chosen] += len(prefix)
    return replace(batch, names=buffer, offsets=np.append(0, np.cumsum(sizes)))


def _attacked(
    rng: Generator, network: Network, day: int, benign: Batch, tunnels: int, dialect: Dialect | None = None
) -> Batch:
    batches = [benign]
    for _ in range(tunnels):
        client = str(rng.choice(network.clients))
        start = network.midnight(day) + rng.random() * DAY / 2
        spelling = dialect or loud(rng)
        campaign = Campaign(spelling, (fresh_domain(rng),), (client,), start, _QUERIES, _GAP, jitter=1)
        batches.append(campaign.traffic(int(rng.integers(1 << 63))))
    return Batch.join(batches).in_time_order()
