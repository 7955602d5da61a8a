import io

import numpy as np
import pytest

from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.scenarios.mixed import attacked_days
from exfilwatch.detector.model.forest import NODE, Forest
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch
from support.traffic import START, UPSTREAM, batch_of, cases_of, feed, ordinary, starter, tunnel


@pytest.fixture(scope="module")
def stream():
    """Two days with all kinds of attack, a wild timestamp, and a leap in time between them."""
    network = Network(10, 3)
    days = [day for day, _ in attacked_days(network, 2, "mixed", 0.2)]
    start = network.midnight(0) + 40_000
    extra = tunnel("a.com", "b.com", "c.com", "d.com", start=start, client="laptop")
    extra += tunnel("com", length=20, start=start, count=60, server=UPSTREAM)
    days[0] = Batch.join([days[0], batch_of(extra)]).in_time_order()
    days[1].ts[:] += 30 * 86_400
    days[0].ts[500] = 4e9
    return Batch.join(days), len(days[0])


def outcome(pipeline, scored):
    """A case that falls idle is noticed at the end of a batch, so those notices may change places."""
    notices = [notice for part in scored for notice in part.notices]
    return (
        np.concatenate([part.features for part in scored]).tobytes(),
        np.concatenate([part.scores for part in scored]).tobytes(),
        [notice for notice in notices if notice.kind != "closed"],
        sorted((notice.ts, notice.case.id) for notice in notices if notice.kind == "closed"),
        pipeline.cases.all(),
        pipeline.counts(),
    )


@pytest.fixture(scope="module")
def expected(stream):
    pipeline = Pipeline(starter())
    found = outcome(pipeline, list(pipeline.run([stream[0]])))
    assert len(pipeline.cases.all()) >= 4 and pipeline.counts()["scored"] == len(stream[0])
    return found


@pytest.mark.parametrize("size", [3, 64, 1001])
def test_results_do_not_depend_on_the_size_of_batches(stream, expected, size):
    whole, pipeline = stream[0], Pipeline(starter())
    batches = (whole.slice(start, start + size) for start in range(0, len(whole), size))
    assert outcome(pipeline, list(pipeline.run(batches))) == expected


@pytest.mark.parametrize("place", ["in a tunnel", "while queries are held"])
def test_results_do_not_depend_on_saving_and_restoring(stream, expected, place):
    whole, leap = stream
    cut = leap + 2 if place == "while queries are held" else np.flatnonzero(whole.client[:, 0])[2]
    first, file = Pipeline(starter()), io.BytesIO()
    before = first.process(whole.slice(0, cut))
    np.savez(file, **first.save())
    file.seek(0)
    second = Pipeline.restore(np.load(file, allow_pickle=False), starter())
    assert outcome(second, [before, *second.run([whole.slice(cut, len(whole))])]) == expected


def test_state_in_another_format_is_refused():
    with pytest.raises(ValueError, match="format 0"):
        Pipeline.restore({"rest": np.frombuffer(b'{"format": 0}', np.uint8)}, starter())


@pytest.mark.parametrize("wild", [0, 4e9])
def test_one_wild_timestamp_harms_nothing(wild):
    queries = tunnel("leak.com")
    assert cases_of(Batch.from_queries(queries[:9] + ordinary(wild) + queries[9:])) == cases_of(queries) != []


def test_a_mirror_ports_second_copies_change_no_case():
    queries = tunnel("leak.com")
    copies = [query._replace(ts=query.ts + 1e-5) for query in queries]
    assert cases_of(queries + copies) == cases_of(queries) != []


def test_a_better_model_finds_what_the_last_one_missed():
    blind = Forest(np.zeros(1, NODE), np.zeros(1, np.uint32))
    pipeline = Pipeline(starter().refitted(blind))
    assert feed(pipeline, tunnel("leak.com") + ordinary(START, 50)) == []
    pipeline.swap(starter())
    [notice] = pipeline.take_notices()
    assert (notice.kind, notice.case.domains, notice.case.queries) == ("opened", ["leak.com"], 30)
    assert "new model" in notice.case.reasons[0]
