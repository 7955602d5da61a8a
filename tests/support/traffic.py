"""Small streams of queries, and a pipeline to put them through."""

import base64
import random
from functools import cache

from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch, Query

START, HOUR, DAY = 1_700_000_000.0, 3600, 86_400
HOST, RESOLVER, UPSTREAM = "10.0.0.5", "10.0.0.53", "192.0.2.53"

starter = cache(Model.load)


def data(rng, length):
    """Random Base32, in labels of up to 60 characters."""
    text = base64.b32encode(rng.randbytes(length)).decode().lower()[:length]
    return ".".join(text[at : at + 60] for at in range(0, length, 60))


def tunnel(*domains, count=30, client=HOST, start=START, gap=1.0, length=110, server=RESOLVER):
    """Over these domains in turn, or under none."""
    rng, zones = random.Random(repr((domains, client, start))), domains or [""]
    names = (f"{data(rng, length)}.{zones[number % len(zones)]}" for number in range(count))
    return [Query(start + number * gap, client, name, 16, server) for number, name in enumerate(names)]


def ordinary(ts, count=1):
    return [Query(ts + number, "10.0.9.9", "www.example.org") for number in range(count)]


def batch_of(queries):
    return Batch.from_queries(sorted(queries, key=lambda query: query.ts))


def feed(pipeline, *batches):
    """The notices that batches, or lists of queries, give."""
    stream = (batch if isinstance(batch, Batch) else batch_of(batch) for batch in batches)
    return [notice for scored in pipeline.run(stream) for notice in scored.notices]


def cases_of(*batches, policy=None):
    pipeline = Pipeline(starter(), policy)
    feed(pipeline, *batches)
    return pipeline.cases.all()


def write_table(path, queries):
    rows = (f"{query.ts:.6f}\t{query.client}\t{query.qname}\t{query.qtype}\n" for query in queries)
    path.write_text("ts\tclient\tqname\tqtype\n" + "".join(rows))
    return path
