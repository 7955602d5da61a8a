import numpy as np

from exfilwatch.sensor.batch import STRAY, Batch, Query
from exfilwatch.sensor.formats.logs.order import in_time_order
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.tally import Tally


def batches(times, size=100):
    whole = Batch.from_queries(Query(ts, "10.0.0.1", f"n{row}") for row, ts in enumerate(times))
    return [whole.slice(start, min(start + size, len(whole))) for start in range(0, len(whole), size)]


def ordered(source, window):
    report = SourceReport("in.log", Tally())
    return Batch.join(list(in_time_order(source, report, window))), report.tally.warnings


def test_disorder_within_the_window_is_undone_and_ties_keep_their_order():
    times = (np.arange(5000) + np.random.default_rng(1).integers(0, 400, 5000)) // 3
    batch, warnings = ordered(batches(times.tolist()), 500)
    assert [query.qname for query in batch.to_queries()] == [
        f"n{n}" for n in np.argsort(times, kind="stable")
    ]
    assert not warnings


def test_disorder_beyond_the_window_loses_nothing_and_warns():
    batch, warnings = ordered(batches(range(3000, 0, -1)), 500)
    assert sorted(batch.ts) == list(range(1, 3001))
    assert len(warnings) == 1
    assert "sort the file" in warnings[0]


def test_little_more_than_the_window_is_held():
    source = iter(batches(range(3000, 0, -1)))
    next(in_time_order(source, SourceReport("in.log", Tally()), 500))
    assert len(list(source)) >= 23


def test_strays_and_aliases_survive_sorting():
    late = Batch.from_queries([Query(9, "laptop", "a")]).with_strays(
        np.array([(5, (0, 1), (0, 0), 100)], STRAY)
    )
    batch, _ = ordered([late, Batch.from_queries([Query(1, "phone", "b")])], 500)
    assert [query.client for query in batch.to_queries()] == ["phone", "laptop"]
    assert batch.strays["ts"].tolist() == [5]


def test_small_batches_are_joined():
    source = batches(range(3000), size=10)
    sizes = [len(batch) for batch in in_time_order(source, SourceReport("in.log", Tally()), 32_000)]
    assert sizes == [1000, 1000, 1000]
