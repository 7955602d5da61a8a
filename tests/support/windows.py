"""Windows of simulated traffic, for tests of drift and its charts."""

from dataclasses import replace
from functools import cache

import numpy as np

from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.scenarios.shifts import two_days
from exfilwatch.detector.drift.diagnosis.compare import diagnose
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import UNLABELLED

HOSTS = 30
model = cache(Model.load)


@cache
def network(seed=0):
    return Network(HOSTS, seed)


def window(batch, tally=None):
    return Window.of(Pipeline(model()), [batch], tally)


def unlabelled(batch):
    return replace(batch, label=np.full(len(batch), UNLABELLED, np.int8))


@cache
def scenario(kind, seed=0):
    return diagnose(*(window(*day) for day in two_days(kind, network(seed))))
