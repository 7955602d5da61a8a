"""A small simulated site whose model knows only loud exfiltration, with the loop running on it."""

from functools import cache

from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch
from exfilwatch.trainer.loop.labels import Label
from exfilwatch.trainer.loop.machine import Loop
from exfilwatch.trainer.loop.ports import MemoryStore
from exfilwatch.trainer.loop.retraining import retrain
from exfilwatch.trainer.study.analyst import Analyst
from exfilwatch.trainer.study.first_models import loud_model
from exfilwatch.trainer.study.traffic import Traffic
from exfilwatch.trainer.training.fitting import Recipe
from support.traffic import starter

TRAFFIC = Traffic(days=9, drift_day=2, training_days=5, hosts=60)
_PARTS = 24


@cache
def loud_only():
    return loud_model(TRAFFIC, starter(), Recipe(trees=16))


@cache
def day(number, share=0.01):
    return TRAFFIC.day(number, TRAFFIC.benign_day(number), share)


class Site:
    def __init__(self, model=None):
        self.pipeline = Pipeline(model or loud_only()[0])
        self.store, self.analyst = MemoryStore(self.pipeline.model), Analyst()
        self.loop = Loop(self.pipeline, self.store)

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
