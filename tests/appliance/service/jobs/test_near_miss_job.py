import time

from exfilwatch.appliance.service.jobs.near_miss_job import recent
from exfilwatch.appliance.store import near_misses
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.batch import Batch, Query
from support.console import Console
from support.service import append, stepped
from support.stored import tunnel


def test_a_tunnel_is_a_near_miss_until_it_is_a_case():
    pipeline = Pipeline(Model.load())
    assert recent(pipeline) == []
    batch = tunnel("leak.com")
    listed = []
    for row in range(len(batch)):
        list(pipeline.run([batch.slice(row, row + 1)]))
        listed += recent(pipeline)
    assert {(one.client, one.domain) for one in listed} == {("10.0.0.1", "leak.com")}
    assert pipeline.cases.all()
    assert recent(pipeline) == []


def nearly_a_case():
    """A pipeline that has had just enough of a tunnel for a near miss, and those queries."""
    pipeline = Pipeline(Model.load())
    sent = []
    for query in tunnel("leak.com", start=time.time() - 60).to_queries():
        if not recent(pipeline):
            sent.append(query)
            list(pipeline.run([Batch.from_queries([query])]))
    return pipeline, sent


def test_one_that_has_fallen_silent_is_forgotten():
    pipeline, _ = nearly_a_case()
    assert recent(pipeline)
    list(pipeline.run([Batch.from_queries([Query(pipeline.now + 2 * THRESHOLDS.idle, "10.0.0.2", "a.com")])]))
    assert recent(pipeline) == []


def test_the_service_lists_one_until_it_is_labelled(tmp_path):
    log = tmp_path / "dns.csv"
    for query in nearly_a_case()[1]:
        append(log, [query.qname], start=query.ts)
    with stepped(tmp_path, follow=[log]) as service:
        service.wait(lambda: service.read(near_misses.read))
        api = Console(service.database, service.url).token("analyst")
        [miss] = api.get("/api/near-misses").json()
        assert 0 < miss["progress"] < 1
        service.wait(lambda: api.get("/api/hunt/queries?domain=leak.com").json()["found"])
        review = api.post("/api/reviews", json={"client": miss["client"], "domain": miss["domain"]}).json()
        api.post("/api/labels", json=[{"subject": review["id"], "verdict": "benign"}])
        assert api.get("/api/near-misses").json() == []
