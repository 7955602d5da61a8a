"""The trials of `loop.py`. Each takes a seed and gives its figures. docs/loop.md has the method."""

import multiprocessing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from exfilwatch.datasets.exfil.campaigns import Campaign, fresh_domain
from exfilwatch.datasets.exfil.dialects import Dialect
from exfilwatch.datasets.network.days import DAY
from exfilwatch.detector.drift import reviews
from exfilwatch.detector.drift.review import ReviewKind
from exfilwatch.detector.model.file import Model, shipped
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch
from exfilwatch.sensor.features.extractor import Extractor
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.loop.events import Phase
from exfilwatch.trainer.loop.machine import Loop
from exfilwatch.trainer.loop.ports import MemoryStore
from exfilwatch.trainer.shipped.corpus import manifest
from exfilwatch.trainer.study import published, recordings
from exfilwatch.trainer.study.analyst import Analyst, Question
from exfilwatch.trainer.study.design import recall_of
from exfilwatch.trainer.study.experiment import Ours
from exfilwatch.trainer.study.first_models import full_model, loud_model
from exfilwatch.trainer.study.result import Run
from exfilwatch.trainer.study.traffic import Traffic
from exfilwatch.trainer.training.dataset import TrainingSet, without_reputation

Figures = dict[str, Any]

REAL = Path(__file__).resolve().parents[2] / "shared" / "traffic"
NEVER = 1000  # a day
RECALL_LOSS, FALSE_RISE = 0.02, 1e-4  # beyond which a model is worse than its parent
CAUGHT = 0.9  # recall, under which a family counts as missed
SHARES = (0.001, 0.002, 0.003, 0.005, 0.01)  # at which the alarm is tried
# One tool under two names is left out under both.
RELATIVES = ({"iodine", "andiodine"}, {"symbiote", "symbiote-dnscat"})

# Families that carry a few bits in each name, and the seconds between their names.
WORDS = ("mail", "shop", "news", "blog", "wiki", "docs", "chat", "play")
QUIET = {
    "word and digits": (Dialect("word and digits", "{data}{10-99}", WORDS), 120),
    "dotted words": (Dialect("dotted words", "{data}.{data}.{data}.{data}", WORDS), 60),
    "addresses": (Dialect("addresses", "ip-10-{0-255}-{0-255}-{0-255}"), 120),
    "numbered hosts": (Dialect("numbered hosts", "node{1-999}"), 120),
}
UNLIKE = ("word and digits", "dotted words")  # they join the study's family in `three_families`
MISSED_BY_SHIPPED = ("dotted words", "addresses", "numbered hosts")


class Absent(Analyst):
    def waiting(self, pipeline: Pipeline, store: MemoryStore) -> list[Question]:
        return []


@dataclass
class Delaying(Analyst):
    """Leaves one family's reviews until a model is being fitted, and never answers them otherwise."""

    loop: Loop | None = None
    late: Analyst | None = None  # knows that family's names
    has_seen_training: bool = False

    def waiting(self, pipeline: Pipeline, store: MemoryStore) -> list[Question]:
        assert self.loop
        assert self.late
        self.has_seen_training |= self.loop.phase is Phase.TRAINING
        questions = super().waiting(pipeline, store)
        is_late = self.late.is_exfil
        if self.has_seen_training:
            return sorted(questions, key=lambda question: not is_late(question.evidence[0]))
        return [question for question in questions if not is_late(question.evidence[0])]


def begin(traffic: Traffic, share: float, analyst: Analyst, daily_reviews: int = 10) -> Ours:
    model, base = _loud(traffic.seed)
    return Ours(model, base, Run("ours", share, traffic.drift_day), analyst, daily_reviews)


def live(design: Ours, traffic: Traffic, share: float, until: int) -> Ours:
    for number in range(len(design.run.days) + 1, until + 1):
        design.live(traffic.day(number, traffic.benign_day(number), share))
    return design


def judged(design: Ours, traffic: Traffic, recovered: float = 0.95) -> Figures:
    return design.run.summary(recovered) | {"worse_models": worse_models(design, traffic)}


def worse_models(design: Ours, traffic: Traffic) -> int:
    """Swaps to a model that does worse than its parent on a day that neither has seen."""
    number, store = traffic.days + 1, design.store
    kinds = [replace(traffic, drift_day=day) for day in (NEVER, min(traffic.drift_day, NEVER))]
    benign = without_reputation(traffic.benign_day(number))
    extractor, losses = Extractor(design.pipeline.model.trigrams), 0
    attacks = [kind.day(number, benign, 0.05).attacks.in_time_order() for kind in kinds]
    extractor.extract(traffic.benign_day(number - 1))
    stream = Batch.join([benign, attacks[0]]).in_time_order()
    features = extractor.extract(stream)[0]
    tunnels = [features[stream.label == EXFIL], Extractor(extractor.trigrams).extract(attacks[1])[0]]

    def flagged(version: int, rows: Any) -> float:
        return float(np.mean(store.model(version).forest.score(rows) >= FLAGGED))

    for version in store.versions():
        if version.parent and not version.objections:
            old, new, ordinary = version.parent, version.number, features[stream.label == BENIGN]
            misses = any(flagged(new, rows) < flagged(old, rows) - RECALL_LOSS for rows in tunnels)
            losses += misses or flagged(new, ordinary) > flagged(old, ordinary) + FALSE_RISE
    return losses


# From a model of loud tunnels.


def plain(seed: int, share: float, days: int, drift_day: int = 41, **analyst: Any) -> Figures:
    traffic = Traffic(seed, days, drift_day)
    return judged(live(begin(traffic, share, Analyst(seed=seed, **analyst)), traffic, share, days), traffic)


def as_published(seed: int) -> Figures:
    traffic = Traffic(seed, days=45)
    theirs = published.Published(shipped(), traffic)
    for number in range(1, traffic.days + 1):
        theirs.live(traffic.day(number, traffic.benign_day(number), published.SHARE, published.HIDING))
    return theirs.run.summary()


def harmless(seed: int) -> Figures:
    """A new CDN from day 8, twice the traffic from day 15, and three weekends."""
    traffic = Traffic(seed, days=22, drift_day=NEVER, volume=lambda day: 2 if day >= 15 else 1)
    traffic.network.add_service(traffic.training_days + 7)
    return judged(live(begin(traffic, 0.001, Analyst()), traffic, 0.001, traffic.days), traffic)


def density(seed: int) -> Figures:
    """No daily reviews. The same 40 quiet days lead to each drift."""
    traffic = Traffic(seed, days=45)
    design = live(begin(traffic, 0.01, Analyst(), daily_reviews=0), traffic, 0.01, traffic.drift_day - 1)

    def alarm_day(drifting: Traffic, share: float, last: int) -> int | None:
        design.analyst = Absent()
        for until in range(traffic.drift_day, last + 1):
            if day := live(design, drifting, share, until).run.summary()["first_density_alarm_day"]:
                return int(day)
        return None

    def place_in_margin() -> int | None:
        design.analyst = Absent()
        chosen = reviews.choose(live(design, traffic, 0.001, traffic.drift_day).pipeline, 20, ())
        found = [design.analyst.is_exfil(one.evidence) for one in chosen if one.why is ReviewKind.MARGINAL]
        return found.index(True) + 1 if any(found) else None

    alarming = (share for share in SHARES if _apart(partial(alarm_day, traffic, share, 42)))
    others = {
        "lowest_share": next(alarming, None),
        "gradual_alarm_day": _apart(partial(alarm_day, replace(traffic, spread=14), 0.01, 60)),
        "place_in_margin": _apart(place_in_margin),
    }
    return judged(live(design, traffic, 0.01, traffic.days), traffic) | others


def three_families(seed: int) -> Figures:
    """They begin on one day, with as many queries each. The third is first labelled during training."""
    traffic = Traffic(seed, days=10, drift_day=6)
    late = Analyst()
    analyst = Delaying(late=late)
    design = begin(traffic, 0.009, analyst)
    analyst.loop = design.loop
    for number in range(1, traffic.days + 1):
        day = traffic.day(number, traffic.benign_day(number), 0.003)
        if number >= traffic.drift_day:
            rng = np.random.default_rng([seed, number])
            others = [_quiet(rng, traffic, family, day.midnight, len(day.attacks)) for family in UNLIKE]
            late.learn_truth(others[-1])
            day = day._replace(attacks=Batch.join([day.attacks, *others]))
        design.live(day)
    return judged(design, traffic)


# From a full model.


def control(seed: int) -> Figures:
    """The shipped model, 40 days with no drift, and no daily reviews. The analyst answers each alarm,
    since one that stays open would hide all later ones."""
    traffic = Traffic(seed, days=40, drift_day=NEVER)
    design = Ours(shipped(), TrainingSet.load(), Run("ours", 0.001, NEVER), Analyst(), daily_reviews=0)
    return live(design, traffic, 0.001, traffic.days).run.summary()


def real_families() -> list[str]:
    return sorted({entry["family"] for entry in manifest(REAL) if entry["kind"] == "exfil"})


def recall_when_left_out(family: str) -> float:
    """Over the family's captures, each on a day of its own."""
    traffic = Traffic()
    rng = np.random.default_rng(0)
    pipeline = Pipeline(_without(family)[0])
    starts = (capture.slice(0, min(len(capture), 1000)) for capture in _captures(family))
    days = (traffic.disguised(rng, start, 2 * number) for number, start in enumerate(starts))
    return float(np.mean([recall_of(pipeline, list(pipeline.run([day])), set()) for day in days]))


def left_out(seed: int, family: str) -> Figures:
    """It attacks from day 5 of 12, from new hosts and to new domains each day."""
    traffic = Traffic(seed, days=12, drift_day=5)
    if family in QUIET:
        rng = np.random.default_rng(seed)
        after: Sequence[Batch] = [_quiet(rng, traffic, family, 0, 330) for _ in range(100)]
    else:
        after = _captures(family)
    traffic = replace(traffic, after=after)
    model, base = _without(family)
    design = live(Ours(model, base, Run(family, 0.01, 5), Analyst()), traffic, 0.01, traffic.days)
    figures = judged(design, traffic, CAUGHT)
    versions = [one for one in design.store.versions() if one.parent and not one.objections]
    back = traffic.network.midnight(traffic.training_days + (figures["recovered_day"] or NEVER))
    taught = [one.labels for one in versions if one.ts < back][-1:]
    began = traffic.network.midnight(traffic.training_days + traffic.drift_day - 1)
    given = [one for one in design.store.labels if one.ts >= began and any(one.id in ids for ids in taught)]
    # The first morning's queue holds only the day before, when there was no attack to find.
    since_attack = [one for one in given if one.evidence[0].last >= began]
    return figures | {
        "labels_until_swap": len(given),
        "labels_of_new_traffic": len(since_attack),
        "labels_of_family": sum(one.verdict == "exfil" for one in since_attack),
    }


@cache
def _loud(seed: int) -> tuple[Model, TrainingSet]:
    return loud_model(Traffic(seed), shipped())


@cache
def _without(family: str) -> tuple[Model, TrainingSet]:
    """No base set holds the simulated families of `QUIET`, so they meet the shipped model itself."""
    if family in QUIET:
        return shipped(), TrainingSet.load()
    return full_model(shipped(), next((some for some in RELATIVES if family in some), {family}))


@cache
def _captures(family: str) -> list[Batch]:
    files = [REAL / entry["file"] for entry in manifest(REAL) if entry["family"] == family]
    return recordings.attacks(files, [], Tally(), TextOptions())


def _quiet(rng: np.random.Generator, traffic: Traffic, family: str, midnight: float, queries: int) -> Batch:
    dialect, gap = QUIET[family]
    client = traffic.network.clients[rng.integers(traffic.hosts)]
    start = midnight + rng.random() * (DAY - 1.2 * queries * gap)
    campaign = Campaign(dialect, (fresh_domain(rng),), (client,), start, queries, gap, jitter=1)
    return campaign.traffic(int(rng.integers(1 << 62)))


def _apart(measure: Callable[[], Any]) -> Any:
    """In a copy of this process, so that the days so far can go on in several ways."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=lambda: writer.send(measure()))
    child.start()
    writer.close()
    found = reader.recv()
    child.join()
    return found
