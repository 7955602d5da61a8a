"""A real case and its evidence, to put in a store."""

from functools import cache

from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch, Query
from support.service import tunnel_names

START = 1_800_000_000.0


def tunnel(domain, client="10.0.0.1", start=START, count=30):
    return Batch.from_queries(
        Query(start + at, client, name) for at, name in enumerate(tunnel_names(domain, count))
    )


@cache
def case_and_evidence():
    """10.0.0.1 sends to a.leak.com, and 10.0.0.2 to b.leak.com."""
    pipeline = Pipeline(Model.load())
    list(pipeline.run([tunnel("a.leak.com"), tunnel("b.leak.com", "10.0.0.2", START + 30)]))
    (case,) = pipeline.cases.all()
    return case, pipeline.cases.evidence_of(case.id)
