"""The release's checkpoint."""

import pytest

from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.features.registry import FEATURES
from exfilwatch.sensor.sources.follow import Follower


@pytest.fixture
def traffic(released, current_model):
    return TrafficState.restore(released / "state", current_model, Policy())


def test_a_followed_log_is_read_on_from_its_position(traffic, released, expected, assert_holds):
    assert_holds(traffic.bookmarks, expected["checkpoint"]["bookmarks"])
    with (released / "dns.log").open("a") as log:
        log.write(f"{expected['checkpoint']['now'] + 1},10.0.5.9,new.example.org,1\n")
    follower = Follower(released / "dns.log", position=traffic.bookmarks[expected["log"]].position)
    batch = follower.poll(1)
    follower.close()
    assert [query.qname for query in batch.to_queries()] == ["new.example.org"]
    assert follower.tally.warnings == []


def test_cases_counts_and_the_clock_survive(traffic, expected, assert_holds):
    assert_holds(traffic.pipeline.cases.all(), expected["checkpoint"]["cases"])
    assert_holds(traffic.pipeline.counts(), expected["checkpoint"]["counts"])
    assert traffic.pipeline.now == expected["checkpoint"]["now"]


def test_open_cases_keep_their_evidence(traffic, expected):
    for case in expected["checkpoint"]["cases"]:
        evidence = traffic.pipeline.cases.evidence_of(case["id"])
        assert {channel.domain for channel in evidence} == set(case["domains"])


def test_a_channel_keeps_its_history(traffic, expected):
    scored = traffic.score(Batch.from_queries([Query(**expected["checkpoint"]["further"])]))
    features = dict(zip(FEATURES, scored.features[0].tolist(), strict=True))
    recorded = expected["checkpoint"]["features"]
    assert {name: features[name] for name in recorded} == pytest.approx(recorded, rel=1e-4)


def test_a_further_query_joins_its_case(traffic, expected):
    [before] = [case for case in expected["checkpoint"]["cases"] if case["domains"] == ["ongoing.com"]]
    scored = traffic.score(Batch.from_queries([Query(**expected["checkpoint"]["further"])]))
    [after] = [case for case in traffic.pipeline.cases.all() if case.domains == ["ongoing.com"]]
    assert after.id == before["id"]
    assert after.queries == before["queries"] + 1
    assert scored.notices == []


def test_the_days_keep_their_drift_samples(traffic, expected, assert_holds):
    assert_holds(traffic.days, expected["checkpoint"]["days"])
    for day, recorded in zip(traffic.days, expected["checkpoint"]["samples"], strict=True):
        drawn = day.by_channel.drawn()
        assert drawn.channels == recorded["channels"]
        assert len(drawn.rows) == recorded["rows"]
        sums = dict(zip(FEATURES, drawn.rows["features"].sum(axis=0, dtype=float).tolist(), strict=True))
        assert {name: sums[name] for name in recorded["sums"]} == pytest.approx(recorded["sums"])
