"""The fixtures' traffic, and the small model that first scores it."""

import base64
import random
from dataclasses import replace

import numpy as np

from exfilwatch.datasets.network import Network
from exfilwatch.detector import familiar
from exfilwatch.detector.model import Model
from exfilwatch.sensor import hosts, trigrams
from exfilwatch.sensor.batch import BENIGN, EXFIL, STRAY, Batch, Query
from exfilwatch.trainer.fitting import Recipe, fit
from exfilwatch.trainer.rows import Rows, rows_of

RESOLVER = "10.0.0.53"
OUTSIDE = "203.0.113.53"
HOUR = 3600.0  # seconds
TXT = 16

HIDDEN = [f"hidden{number}.com" for number in range(6)]

network = Network(4, 0, 260)


def at(day, hour):
    return network.midnight(day) + hour * HOUR


def base32(rng, length):
    return base64.b32encode(rng.randbytes(length)).decode().lower()[:length]


def loud(zone, client, start, count=12):
    """A tunnel that the first model flags."""
    rng = random.Random(f"{zone} {client} {start}")
    names = [f"{base32(rng, 60)}.{base32(rng, 50)}.{zone}" for _ in range(count)]
    return [Query(start + 2 * turn, client, name, TXT, RESOLVER, EXFIL) for turn, name in enumerate(names)]


def hidden(day):
    """Tunnels that the first model is unsure of. Each host has two, and the last is very short."""
    rng = random.Random(day)
    queries = []
    for number, domain in enumerate(HIDDEN):
        client = f"10.0.7.{number // 2 + 1}"
        for turn in range(4 if domain == HIDDEN[-1] else 30):
            name = f"{rng.randbytes(26 - 4 * number).hex()}.{rng.randbytes(12).hex()}.{domain}"
            ts = at(day, 12 + 2 * number) + 60 * turn + rng.random()
            queries.append(Query(ts, client, name, 1, RESOLVER, EXFIL))
    return queries


def strays(client, start, count):
    found = np.zeros(count, STRAY)
    found["ts"] = start + np.arange(count)
    found["client"] = hosts.from_text(client, {})
    found["server"] = hosts.from_text(OUTSIDE, {})
    found["size"] = 400
    return found


def day_with(day, queries):
    return Batch.join([network.day(day), Batch.from_queries(queries)]).in_time_order()


def first_model():
    """A small model, and the base set for its retraining. Hidden tunnels are taught as exfil once and as
    benign twice, which puts them in the margin."""
    ordinary = Batch.join([Network(30, 0, 8000).day(day) for day in range(2)]).in_time_order()
    costs = trigrams.fit(map(ordinary.name, range(len(ordinary))))
    tunnels = []
    for number in range(60):
        count = 30 if number % 2 else 2
        tunnels += loud(f"taught{number}.com", f"10.0.8.{number % 8}", at(0, number / 2), count)
    base = rows_of([Batch.join([ordinary, Batch.from_queries(tunnels)]).in_time_order()], costs, "loud")
    unsure = rows_of([Batch.from_queries(hidden(0))], costs, "hidden")
    unsure = unsure[np.repeat(np.arange(len(unsure)), 8)]
    doubted = replace(unsure, label=np.full_like(unsure.label, BENIGN), weight=unsure.weight * 2)
    forest = fit(Rows.join([base, unsure, doubted]), Recipe(trees=10, leaves=8))
    return Model(forest, costs, familiar.fit(ordinary, costs), {"name": "fixture"}), base


def story():
    """A day, a week's silence that closes that day's case, and three more days."""
    rng = random.Random(0)
    yield Batch.from_queries(loud("closed.com", "10.0.5.1", at(0, 9)))
    queries = loud("leak.com", "10.0.5.2", at(8, 9))
    queries += loud("telemetry.com", "10.0.5.3", at(8, 10))
    queries += loud("doubtful.com", "2001:db8::5", at(8, 11))
    queries += loud("withdrawn.com", "laptop-7", at(8, 12))
    queries += loud("up.shared.com", "10.0.5.4", at(8, 13))
    queries += loud("stats.shared.com", "10.0.5.5", at(8, 13.1))
    queries += loud("first.com", "10.0.5.6", at(8, 14))
    queries += loud("second.com", "10.0.5.6", at(8, 14.1))
    rotation = ["first.com", "second.com", "third.com", "fourth.com"]  # merges the host's two cases
    for turn in range(16):
        queries += loud(rotation[turn % len(rotation)], "10.0.5.6", at(8, 14.2) + turn, 1)
    for number in range(40):
        queries.append(Query(at(8, 15) + number, "10.0.5.7", f"{base32(rng, 30)}.com", 1, OUTSIDE))
    yield day_with(8, queries).with_strays(strays("10.0.5.8", at(8, 16), 60))
    yield day_with(9, hidden(9))
    yield network.day(10).slice(0, 20)
