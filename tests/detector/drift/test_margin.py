import numpy as np
import pytest

from exfilwatch.detector.drift.margin import Margin, candidates, margin_of
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Query
from support.traffic import START, feed, starter


def addresses(client, count, gap):
    """Plain names, which open no case."""
    host = client.rpartition(".")[2]
    return [
        Query(START + at * gap, client, f"ip-10-{host}-{at * 7 % 256}-{at * 31 % 251}.example.com")
        for at in range(count)
    ]


@pytest.mark.parametrize(
    ("hosts", "names", "gap", "is_routine"),
    [
        pytest.param(1, 60, 1, True, id="a short burst"),
        pytest.param(1, 60, 120, False, id="the same names over two hours"),
        pytest.param(1, 550, 1, False, id="a large burst"),
        pytest.param(20, 8, 120, False, id="a few hosts"),
        pytest.param(40, 8, 120, True, id="a service that many hosts use"),
    ],
)
def test_which_channels_are_routine(hosts, names, gap, is_routine):
    pipeline = Pipeline(starter())
    feed(pipeline, [query for host in range(hosts) for query in addresses(f"10.0.0.{host}", names, gap)])
    margin = margin_of(pipeline.model, pipeline.evidence, candidates(pipeline.evidence, START))
    assert margin.is_routine.tolist() == [is_routine] * hosts


def test_a_routine_channel_counts_a_tenth_and_one_outside_the_margin_not_at_all():
    margin = Margin(
        is_inside=np.array([True, True, False]),
        doubt=np.ones(3, np.float32),
        bits=np.array([1000.0, 200.0, 5000.0]),
        is_routine=np.array([False, True, False]),
    )
    assert margin.bits_inside == pytest.approx(1020)
