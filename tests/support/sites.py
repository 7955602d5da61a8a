"""A small simulated site whose model knows only loud exfiltration, with the loop running on it."""

import json
import random
from dataclasses import replace
from functools import cache

from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.trainer.loop.labels import Label
from exfilwatch.trainer.loop.learning.gate import Ruling
from exfilwatch.trainer.loop.learning.retraining import Outcome, retrain
from exfilwatch.trainer.loop.machine import Loop
from exfilwatch.trainer.loop.ports import MemoryStore
from exfilwatch.trainer.loop.state import State
from exfilwatch.trainer.study.analyst import Analyst
from exfilwatch.trainer.study.first_models import loud_model
from exfilwatch.trainer.study.traffic import Traffic
from exfilwatch.trainer.training.fitting import Recipe
from support.traffic import START, feed, starter

TRAFFIC = Traffic(days=9, drift_day=2, training_days=5, hosts=60)
_PARTS = 24
_WORDS = ("red", "old", "oak", "sun", "tea", "fog", "map", "ink", "bay", "elm", "gum", "owl")


@cache
def loud_only():
    return loud_model(TRAFFIC, starter(), Recipe(trees=16))


@cache
def day(number, share=0.01):
    return TRAFFIC.day(number, TRAFFIC.benign_day(number), share)


def wordy(domain, client, start=START, count=12):
    """A channel that is evidence, but in which the shipped model sees no tunnel."""
    rng = random.Random(domain)
    names = (f"{'-'.join(rng.sample(_WORDS, 2))}.{domain}" for _ in range(count))
    return [Query(start + 5 * at, client, name) for at, name in enumerate(names)]


def review_of(pipeline, domain, why=ReviewKind.RANDOM):
    found = map(pipeline.evidence.get, pipeline.evidence.channels().slot)
    return Review.of(next(one for one in found if one.domain == domain), pipeline.now, why)


class Site:
    def __init__(self, model=None, daily_reviews=10):
        self.pipeline = Pipeline(model or loud_only()[0])
        self.store, self.analyst = MemoryStore(self.pipeline.model), Analyst()
        self.loop = Loop(self.pipeline, self.store, daily_reviews=daily_reviews)

    def live(self, number, attacked=True, extra=()):
        attacks = [day(number).attacks] * attacked + list(extra)
        self.analyst.learn_truth(Batch.join(attacks))
        stream = Batch.join([day(number).benign, *attacks]).in_time_order()
        for part in range(_PARTS):
            self.pipeline.process(
                stream.slice(len(stream) * part // _PARTS, len(stream) * (part + 1) // _PARTS)
            )
            self.loop.tick()

    def answer(self):
        self.analyst.work(self.pipeline, self.store)
        self.loop.tick()

    def label(self, subject, verdict, **scope):
        reviews = [review.evidence for review in self.store.reviews if review.id == subject]
        evidence = tuple(reviews or self.pipeline.cases.evidence_of(subject))
        number = len(self.store.labels) + 1
        self.store.labels.append(Label(number, subject, not reviews, verdict, "test", 0, evidence, **scope))
        self.loop.tick()

    def retrain(self):
        self.loop.finish(retrain(self.loop.job(), loud_only()[1]))

    def review(self, domain, client="10.0.0.9", why=ReviewKind.RANDOM):
        """Send a `wordy` channel, and ask about it. Returns the review's id."""
        feed(self.pipeline, wordy(domain, client, max(self.loop.now, START)))
        review = review_of(self.pipeline, domain, why)
        self.store.add_reviews([review])
        return review.id

    def label_harmless(self, count):
        for _ in range(count):
            number = len(self.store.labels)
            self.label(self.review(f"harmless{number}.com", f"10.0.8.{number}"), "benign")

    def conclude(self, job, objections=(), model=None, **fields):
        """End a job as the gate might, with nothing fitted: by default the same model has learned all."""
        fitted = [label.id for label in job.labels if label.id not in fields.get("doubted", ())]
        outcome = Outcome(model or replace(job.model), Ruling(list(objections)), fitted, [], [], False)
        self.loop.finish(outcome._replace(**fields))

    def restart(self):
        state = State.from_dict(json.loads(json.dumps(self.loop.state.to_dict())))
        self.loop = Loop(self.pipeline, self.store, state)
        self.loop.tick()

    def kinds(self):
        return [event.kind for event in self.store.events]

    def domains_in_cases(self):
        return {domain for case in self.pipeline.cases.all() for domain in case.domains}


def missing_a_tunnel():
    """Day 2's obfuscated tunnel got past the model, and day 3's reviews are waiting."""
    site = Site()
    site.live(2)
    site.answer()
    site.pipeline.process(day(3).benign.slice(0, 400))
    site.loop.tick()
    return site
