import io

import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields

from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.scenarios.mixed import attacked_days
from exfilwatch.detector.drift.margin_monitor import census
from exfilwatch.detector.evidence.allowlist import Allow
from exfilwatch.detector.model.forest import NODE, Forest
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor.batch import Batch
from exfilwatch.trainer.loop.labels import Label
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


def test_results_do_not_depend_on_threads(stream, expected):
    whole = stream[0]
    pipeline = Pipeline(starter())
    batches = (whole.slice(start, start + 200) for start in range(0, len(whole), 200))
    assert outcome(pipeline, list(pipeline.run_in_threads(batches))) == expected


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


def hashes(domain, **options):
    """A tunnel that only a score gives away, and not its size or type."""
    return [query._replace(qtype=1) for query in tunnel(domain, length=50, **options)]


def test_forgetting_history_keeps_the_cases():
    pipeline = Pipeline(starter())
    feed(pipeline, tunnel("leak.com"))
    before = pipeline.cases.all()
    assert pipeline.save()["channels"].any()
    pipeline.forget_history()
    assert not pipeline.save()["channels"].any()
    assert pipeline.cases.all() == before != []


def test_a_better_model_finds_what_the_last_one_missed():
    blind = Forest(np.zeros(1, NODE), np.zeros(1, np.uint32))
    pipeline = Pipeline(starter().refitted(blind))
    assert feed(pipeline, hashes("leak.com") + ordinary(START, 50)) == []
    pipeline.swap(starter())
    [notice] = pipeline.cases.take_notices()
    assert (notice.kind, notice.case.domains, notice.case.queries) == ("opened", ["leak.com"], 30)
    assert "new model" in notice.case.reasons[0]


@pytest.mark.parametrize("silenced", ["by the allow-list", "by a benign label"])
def test_a_swap_opens_no_case_on_what_was_silenced_meanwhile(silenced):
    pipeline = Pipeline(starter().refitted(Forest(np.zeros(1, NODE), np.zeros(1, np.uint32))))
    feed(pipeline, hashes("vendor.com") + hashes("leak.com", client="10.0.0.6"))
    if silenced == "by the allow-list":
        pipeline.configure(Policy([Allow.from_text("vendor.com")]))
    else:
        found = map(pipeline.evidence.get, pipeline.evidence.channels().slot)
        [evidence] = [one for one in found if one.domain == "vendor.com"]
        label = Label(1, "r1", False, "benign", "test", 0, (evidence,))
        pipeline.configure(quiet=label.behaviours())
    pipeline.swap(starter())
    assert [case.domains for case in pipeline.cases.all()] == [["leak.com"]]


def test_a_swap_to_the_same_model_leaves_the_census_as_it_was():
    unsure = np.zeros(1, NODE)
    unsure["value"] = 0.4
    model = starter().refitted(Forest(unsure, np.zeros(1, np.uint32)))
    pipeline = Pipeline(model)
    channels = [tunnel(f"d{at}.com", count=100, gap=10, length=12, client=f"10.0.1.{at}") for at in range(20)]
    feed(pipeline, [query._replace(qtype=1) for channel in channels for query in channel])
    before = census(pipeline)
    assert (before.density, before.channels) == (1, 20)
    pipeline.swap(model)
    assert census(pipeline) == before


def without_field(array, name):
    return repack_fields(array[[other for other in array.dtype.names if other != name]])


@pytest.mark.parametrize(
    "earlier",
    [
        lambda saved: {"evidence": without_field(saved["evidence"], "shapes")},
        lambda saved: {"totals": without_field(saved["totals"], "shown")},
        lambda saved: {"channel_counters": without_field(saved["channel_counters"], "burst")},
        lambda saved: {"evidence": saved["evidence"][:1024]},
        lambda saved: {"seen": saved["seen"][:1024]},
        lambda saved: {"feature_names": np.array(["gone", *saved["feature_names"][1:]])},
    ],
    ids=["evidence", "totals", "counters", "less evidence", "fewer names", "other features"],
)
def test_an_open_case_survives_a_change_of_the_tables(earlier):
    first = Pipeline(starter())
    [opened, _] = feed(first, tunnel("leak.com"))
    saved = first.save()
    second = Pipeline.restore(saved | earlier(saved), starter())
    assert feed(second, tunnel("leak.com", start=START + 100)) == []
    [case] = second.cases.all()
    assert (case.id, case.queries) == (opened.case.id, 60)
