"""The study's days: benign traffic and each day's fresh attackers, simulated or from real files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from exfilwatch.datasets.exfil.campaigns import Kind, Obfuscation, daily_campaigns, fresh_domain
from exfilwatch.datasets.network.days import DAY, Network
from exfilwatch.sensor import domains, names
from exfilwatch.sensor.batch import EXFIL, Batch

_QUERIES_PER_HOST = 100_000 / 300  # a day
# After the drift: names as short as ordinary ones, a word for each character, and random delays.
HIDING = Obfuscation(length=24, words=True, gap=120, domains=1)
_TRAINING_ATTACKS, _TRAINING_QUERIES = 8, 150  # a day, and in each
_MOST_OF_ONE = 500  # queries of one simulated attacker in a day
_TRAINING_SHARE = 1 / 3  # of real benign traffic, by time


class Day(NamedTuple):
    number: int  # from 1
    midnight: float
    benign: Batch
    attacks: Batch


@dataclass(frozen=True)
class Traffic:
    """Each of `benign`, `before` and `after` holds real queries that stand in for simulated ones."""

    seed: int = 0
    days: int = 80
    drift_day: int = 41
    spread: int = 1  # days over which the attackers take to hiding, an equal part of them each day
    training_days: int = 14
    hosts: int = 300
    benign: Batch | None = None
    before: Sequence[Batch] = ()
    after: Sequence[Batch] = ()
    volume: Callable[[int], float] = field(default=lambda day: 1.0)

    @cached_property
    def network(self) -> Network:
        return Network(self.hosts, self.seed, round(self.hosts * _QUERIES_PER_HOST))

    def training(self) -> Batch:
        """The days before the first, with loud exfiltration only."""
        parts = []
        for number in range(1 - self.training_days, 1):
            rng = self._rng(number)
            parts += [self._attacks(rng, number, None, _TRAINING_QUERIES) for _ in range(_TRAINING_ATTACKS)]
            if self.benign is None:
                parts.append(self.network.day(self._index(number)))
        if self.benign is not None:
            first = self.benign.slice(0, int(len(self.benign) * _TRAINING_SHARE))
            parts.append(replace(first, ts=first.ts - first.ts[0] + self.network.midnight(0)))
        return Batch.join(parts).in_time_order()

    def benign_day(self, number: int) -> Batch:
        if self.benign is None:
            return self.network.day(self._index(number), self.volume(number))
        day = self._real_days[(number - 1) % len(self._real_days)]
        return replace(day, ts=day.ts + self.network.midnight(self._index(number)))

    def day(self, number: int, benign: Batch, share: float, hiding: Obfuscation = HIDING) -> Day:
        queries = max(round(len(benign) * share / (1 - share)), 1)
        hidden = round(queries * np.clip((number + 1 - self.drift_day) / self.spread, 0, 1))
        rng = self._rng(number)
        parts = ((None, queries - hidden), (hiding, hidden))
        attacks = Batch.join([self._attacks(rng, number, how, size) for how, size in parts if size])
        midnight = self.network.midnight(self._index(number))
        return Day(number, midnight, benign, attacks.take(attacks.ts < midnight + DAY))

    def _index(self, number: int) -> int:
        return number - 1 + self.training_days

    def _rng(self, number: int) -> Generator:
        return np.random.default_rng([self.seed, 41, self._index(number)])

    @cached_property
    def _real_days(self) -> list[Batch]:
        """What training left of the real traffic, in days that start at 0. They come round again."""
        assert self.benign is not None
        rest = self.benign.slice(int(len(self.benign) * _TRAINING_SHARE), len(self.benign))
        day, time = np.divmod(rest.ts - rest.ts[0], DAY)
        return [replace(rest, ts=time).take(day == number) for number in np.unique(day)]

    def _attacks(self, rng: Generator, number: int, hiding: Obfuscation | None, queries: int) -> Batch:
        index, captures = self._index(number), self.after if hiding else self.before
        if not captures:
            kind: Kind = "obfuscated" if hiding else "loud"
            shares = np.array_split(np.arange(queries), -(-queries // _MOST_OF_ONE))
            campaigns = [
                campaign
                for share in shares
                for campaign in daily_campaigns(rng, self.network, index, kind, len(share), hiding)
            ]
            return Batch.join([campaign.traffic(int(rng.integers(1 << 62))) for campaign in campaigns])
        parts: list[Batch] = []
        # Whole captures, or a stretch of one that is too long: no scrap is added to reach the exact share.
        while 2 * sum(map(len, parts)) < queries:
            capture = captures[int(rng.integers(len(captures)))]
            start = int(rng.integers(max(len(capture) - queries, 0) + 1))
            stretch = capture.slice(start, min(start + queries, len(capture)))
            parts.append(self.disguised(rng, stretch, index))
        return Batch.join(parts)

    def disguised(self, rng: Generator, capture: Batch, index: int) -> Batch:
        """From one of this network's hosts, at some time of this day, to domains never seen before."""
        client, fresh = self.network.clients[rng.integers(self.hosts)], dict[bytes, bytes]()
        shift = self.network.midnight(index) + rng.random() * max(DAY - np.ptp(capture.ts), 0) - capture.ts[0]
        queries = []
        for row, query in enumerate(capture.to_queries()):
            name = capture.name(row)
            if domain := domains.domain_of(name):
                if domain not in fresh:
                    fresh[domain] = names.from_text(fresh_domain(rng))
                labels = names.to_labels(name[: -len(domain)])
                while len(name := names.from_labels(labels) + fresh[domain]) > names.MAX_NAME:
                    labels[0] = labels[0][1:]
                    labels = [label for label in labels if label]
            queries.append(
                query._replace(ts=query.ts + shift, client=client, qname=names.to_text(name), label=EXFIL)
            )
        return Batch.from_queries(queries)
