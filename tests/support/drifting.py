"""Five simulated days, on the last of which tunnels appear that a purpose-made first model is unsure of."""

import random
from dataclasses import replace
from functools import cache

import numpy as np

from exfilwatch.appliance.store import models
from exfilwatch.appliance.store.database import Database
from exfilwatch.datasets.network.days import DAY, Network
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch, Query
from exfilwatch.trainer.loop.ports import Version
from exfilwatch.trainer.training.dataset import TrainingSet
from exfilwatch.trainer.training.fitting import Recipe, fit
from exfilwatch.trainer.training.models import material_of

QUIET_DAYS = 4
TUNNELS = [f"hidden{number}.com" for number in range(16)]
TUNNEL_QUERIES = 40


@cache
def network():
    return Network(40, 0, 8000)


def tunnels(day, domains=TUNNELS):
    rng, queries = random.Random(day), []
    for number, domain in enumerate(domains):
        start, client = network().midnight(day) + rng.uniform(0.05, 0.3) * DAY, network().clients[number]
        for at in range(TUNNEL_QUERIES):
            name = f"{rng.randbytes(12 + number).hex()}.{rng.randbytes(12).hex()}.{domain}"
            queries.append(Query(start + at * 60 + rng.random(), client, name, label=EXFIL))
    return Batch.from_queries(queries)


def day(number):
    hidden = [tunnels(number)] if number >= QUIET_DAYS else []
    return Batch.join([network().day(number), *hidden]).in_time_order()


@cache
def unsure_model():
    """Fitted on part of the base set, and on such tunnels called benign twice as often as exfil.
    With more leaves, its trees would split that contradiction into noise."""
    shipped, base = Model.load(), TrainingSet.load().split()[0]
    base = base[np.arange(0, len(base), len(base) // 8000 + 1)]
    stream = Batch.join([*map(network().day, range(QUIET_DAYS)), tunnels(1)]).in_time_order()
    rows = material_of([stream], shipped, "hidden").rows
    hidden = rows[np.repeat(np.flatnonzero(rows.label == EXFIL), 8)].scaled_to(base.weight.sum())
    doubted = replace(hidden, label=np.full_like(hidden.label, BENIGN), weight=hidden.weight * 2)
    ordinary = rows[rows.label == BENIGN].scaled_to(5 * base.weight.sum())
    return shipped.refitted(
        fit(TrainingSet.join([base, ordinary, hidden, doubted]), Recipe(trees=12, leaves=48))
    )


def prepare(state):
    """Make a state folder whose first model is that one."""
    state.mkdir(0o700, parents=True)
    database = Database.create(state)
    with database.writing() as connection:
        models.add(connection, Version(1, None, 0, "the first model"), unsure_model())
    database.close()
