import io
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from exfilwatch.datasets.network.days import Network
from exfilwatch.detector.drift.diagnosis import quality, timeline
from exfilwatch.detector.drift.diagnosis.window import CHANNELS, Window
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor import batch as batch_module
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.features.registry import ENTROPY
from support.traffic import batch_of, starter, tunnel
from support.windows import model, network, window


@pytest.fixture(scope="module", params=[5, 100], ids=["few channels", "many channels"])
def day(request):
    batch = Network(request.param, 1).day(0)
    batch.label[::7] = batch_module.EXFIL
    return batch


def assert_same(one, other):
    saved = other.save()
    for name, array in one.save().items():
        assert np.array_equal(array, saved[name]), name


def test_a_window_does_not_depend_on_where_batches_are_cut(day):
    cuts = [0, *sorted(np.random.default_rng(0).integers(0, len(day), 300)), len(day)]
    assert_same(window(day), Window.of(Pipeline(model()), [day.slice(*ends) for ends in pairwise(cuts)]))


def test_a_restored_window_goes_on_as_if_it_had_never_stopped(day):
    pipeline, whole, file = Pipeline(model()), Window(0), io.BytesIO()
    whole.add(pipeline.process(day.slice(0, len(day) // 2)))
    np.savez(file, allow_pickle=False, **whole.save())
    restored = Window.restore(np.load(io.BytesIO(file.getvalue())))
    rest = pipeline.process(day.slice(len(day) // 2, len(day)))
    whole.add(rest)
    restored.add(rest)
    assert_same(whole, restored)


def test_a_window_opens_with_a_feature_that_it_lacked_left_empty():
    window = Window.of(Pipeline(starter()), [batch_of(tunnel("leak.com"))])
    saved = window.save()
    saved["rest"] = np.frombuffer(saved["rest"].tobytes().replace(b"entropy", b"other"), np.uint8)
    expected = window.by_query.drawn().rows["features"].copy()
    assert expected[:, ENTROPY].all()
    expected[:, ENTROPY] = 0
    assert np.array_equal(Window.restore(saved).by_query.drawn().rows["features"], expected)


def test_a_flood_of_channels_and_years_leaves_a_window_small():
    flood = Batch.from_queries(Query(1e9 + 3000 * n, f"host{n}", f"a.d{n}.com") for n in range(3 * CHANNELS))
    filled = window(flood)
    drawn = filled.by_channel.drawn()
    assert drawn.channels == len(drawn.rows) == len(drawn.batch.aliases) == CHANNELS
    assert len(filled.timeline.counts) <= timeline.MOST_BUCKETS
    assert filled.timeline.queries().sum() == len(flood)
    assert Window.restore(filled.save()).by_channel.drawn().clients()[0].startswith("host")


def test_a_loud_channel_counts_as_much_as_a_quiet_one():
    loud = [Query(n, "10.0.0.1", f"n{n}.loud.com") for n in range(1000)]
    drawn = window(Batch.from_queries([*loud, Query(1000, "10.0.0.1", "quiet.com")])).by_channel.drawn()
    domains = drawn.balanced().domains()
    assert domains.count("loud.com") == domains.count("quiet.com")


def test_silence_counts_between_queries_and_up_to_a_tick():
    filled = window(Batch.from_queries(Query(ts, "10.0.0.1", "a.com") for ts in (100, 110, 400)))
    assert filled.silence == 290
    filled.tick(1400)
    assert (filled.silence, filled.end) == (1000, 1400)


def test_late_and_wild_times_are_clock_trouble():
    batch = network().day(0)
    ts = batch.ts.copy()
    ts[5000:5010] -= 1800
    ts[6000] += 1e8
    filled = window(replace(batch, ts=ts))
    assert quality.shares(filled.faults, filled.queries)["mistimed"] == 11 / len(batch)


def test_every_fault_is_a_reason_that_a_reader_gives():
    source = "".join(path.read_text() for path in Path(batch_module.__file__).parent.rglob("*.py"))
    quoted, of_a_spool = set(re.findall(r'"([^"\n]+)"', source)), {quality.NO_ROOM, quality.UNREADABLE}
    assert {reason for reasons in quality.FAULTS.values() for reason in reasons} <= quoted | of_a_spool
