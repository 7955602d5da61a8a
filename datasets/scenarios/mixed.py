"""A network's days with exfiltration mixed in."""

from collections.abc import Iterator

import numpy as np

from exfilwatch.datasets.exfil.campaigns import Campaign, Kind, Obfuscation, daily_campaigns
from exfilwatch.datasets.network.days import Network
from exfilwatch.sensor.batch import Batch

_ATTACKS = 1000  # a stream of random numbers that the network does not use


def attacked_days(
    network: Network, days: int, kind: Kind, share: float, hiding: Obfuscation | None = None
) -> Iterator[tuple[Batch, list[Campaign]]]:
    """Each day's queries in time order, and the campaigns that began on it.

    `share` is exfiltration's part of all queries. What a campaign sends after midnight comes with
    the next day, and the last day runs on until every campaign has ended.
    """
    late = Batch.empty()
    for day in range(days):
        rng = np.random.default_rng([network.seed, _ATTACKS, day])
        benign = network.day(day)
        queries = round(len(benign) * share / (1 - share))
        campaigns = daily_campaigns(rng, network, day, kind, queries, hiding)
        sent = [campaign.traffic(int(rng.integers(1 << 63))) for campaign in campaigns]
        attacks = Batch.join([late, *sent])
        end = network.midnight(day + 1) if day + 1 < days else np.inf
        is_due = attacks.ts < end
        late = attacks.take(~is_due)
        if is_due.any():
            yield Batch.join([benign, attacks.take(is_due)]).in_time_order(), campaigns
        else:
            yield benign, campaigns
