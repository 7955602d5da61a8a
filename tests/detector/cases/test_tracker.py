"""The life of a case, and its notices."""

import numpy as np
import pytest

from exfilwatch.detector.cases import lifecycle
from exfilwatch.detector.cases.case import Case, Origin, severity
from exfilwatch.detector.cases.tracked import TrackedCase
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.evidence.suppression import Behaviour
from exfilwatch.detector.evidence.tables import CASES_KEPT, EVIDENCE_KEPT
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.rules.flood import Flood
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import Batch
from support.traffic import DAY, HOST, HOUR, START, feed, ordinary, starter, tunnel


@pytest.fixture
def pipeline():
    """With one open case, of 30 queries to leak.com."""
    pipeline = Pipeline(starter())
    assert kinds(pipeline, tunnel("leak.com")) == ["opened", "rose in severity"]
    return pipeline


def kinds(pipeline, *batches):
    return [notice.kind for notice in feed(pipeline, *batches)]


def hours_of_traffic(start):
    return [query for minute in range(120) for query in ordinary(start + 60 * minute)]


def only(pipeline):
    [case] = pipeline.cases.all()
    return case


def test_a_case_keeps_its_id_as_it_grows_spreads_closes_and_reopens(pipeline):
    first = only(pipeline)
    assert kinds(pipeline, tunnel("leak.com", start=START + 100, count=1000)) == ["grew tenfold"] * 2
    assert kinds(pipeline, tunnel("leak.com", start=START + HOUR, client="10.0.0.6")) == ["gained a client"]
    assert kinds(pipeline, ordinary(START + 6 * DAY, 5)) == []
    [closed] = feed(pipeline, hours_of_traffic(START + 8 * DAY))
    assert (closed.kind, closed.ts, closed.case.state) == (
        "closed",
        START + HOUR + 29 + THRESHOLDS.idle,
        "closed",
    )
    assert kinds(pipeline, tunnel("leak.com", start=START + 9 * DAY)) == ["reopened"]
    last = only(pipeline)
    assert (last.id, last.opened, last.state, last.queries) == (first.id, first.opened, "open", 1090)


def test_a_case_closed_by_a_clock_that_was_wrong_for_a_while_reopens(pipeline):
    assert kinds(pipeline, hours_of_traffic(START + 400 * DAY)) == ["closed"]
    assert kinds(pipeline, tunnel("leak.com", start=START + 100)) == ["reopened"]
    assert (only(pipeline).state, only(pipeline).queries) == ("open", 60)


@pytest.mark.parametrize(("pause", "before"), [(100, []), (9 * DAY, ["reopened"])])
def test_a_blocked_case_says_once_that_it_goes_on(pipeline, pause, before):
    pipeline.cases.mark_blocked({only(pipeline).id: pipeline.now})
    found = kinds(pipeline, tunnel("leak.com", start=START + pause))
    assert [kind for kind in found if kind != "closed"] == [*before, "went on after a block"]


def test_a_case_whose_block_has_ended_does_not_go_on_after_it(pipeline):
    pipeline.cases.mark_blocked({only(pipeline).id: pipeline.now})
    pipeline.cases.mark_blocked({})
    assert kinds(pipeline, tunnel("leak.com", start=START + 100)) == []


def test_only_a_query_after_the_block_goes_on_after_it_and_only_once(pipeline):
    found = []
    for start in (100, 1100, 1200):
        pipeline.cases.mark_blocked({only(pipeline).id: START + 1000})
        found.append(kinds(pipeline, tunnel("leak.com", start=START + start)))
    assert found == [[], ["went on after a block"], []]


def test_cases_merge_into_the_oldest_when_they_turn_out_to_be_a_rotation(pipeline):
    first = only(pipeline)
    [second, _] = feed(pipeline, tunnel("two.com", start=START + 100))
    notices = feed(pipeline, tunnel("leak.com", "two.com", "three.com", start=START + 200))
    merged = [(one.case.id, one.case.merged_into) for one in notices if one.kind == "merged"]
    assert merged == [(second.case.id, first.id)]
    case = only(pipeline)
    assert (case.id, case.queries, sorted(case.domains)) == (
        first.id,
        90,
        ["leak.com", "three.com", "two.com"],
    )


def test_merging_lists_only_so_many():
    entry, other = (
        TrackedCase("id", 1, 0, "", domains=dict.fromkeys(letters)) for letters in ("abc", "cdef")
    )
    entry.absorb(other, 4)
    assert list(entry.domains) == list("abcd")


def test_after_benign_the_same_behaviour_is_quiet_and_other_behaviour_is_a_new_case(pipeline):
    first = only(pipeline)
    [evidence] = pipeline.cases.evidence_of(first.id)
    sent = [name_of(sample) for sample in evidence.samples]
    pipeline.cases.dismiss({first.id: 1})
    pipeline.configure(quiet=[Behaviour.of(sent, evidence.features, names.from_text("leak.com"), None)])
    assert kinds(pipeline, tunnel("leak.com", start=START + 100)) == []
    assert pipeline.counts()["flagged but like a benign label"] == 30
    assert kinds(pipeline, tunnel("leak.com", start=START + 200, length=200)) == [
        "opened",
        "rose in severity",
    ]
    assert only(pipeline).id != first.id


def test_a_dismissal_can_be_undone(pipeline):
    first = only(pipeline)
    pipeline.cases.dismiss({first.id: 1})
    assert pipeline.cases.all() == []
    pipeline.cases.dismiss({})
    assert kinds(pipeline, tunnel("leak.com", start=START + 100)) == []
    assert (only(pipeline).id, only(pipeline).queries) == (first.id, 60)


def test_ten_lines_dated_years_ahead_close_nothing(pipeline):
    assert kinds(pipeline, ordinary(START + 3650 * DAY, 10)) == []
    assert pipeline.trusted_time == START + 29
    assert kinds(pipeline, tunnel("leak.com", start=START + 100)) == []
    assert (only(pipeline).state, only(pipeline).queries) == ("open", 60)


def flood(channels, gap):
    return [
        query
        for at in range(channels)
        for query in tunnel(
            f"d{at}x.com", count=2, client=f"10.1.{at >> 8}.{at & 255}", start=START + 50 + at * gap
        )
    ]


@pytest.mark.parametrize("gap", [0.1, 100], ids=["at once", "over days"])
def test_a_flood_displaces_no_case_and_gives_each_domain_one(pipeline, gap):
    first = only(pipeline)
    notices = feed(pipeline, flood(CASES_KEPT + 500, gap))
    cases = pipeline.cases.all()
    assert first in cases
    assert "retired" not in {notice.kind for notice in notices}
    assert [case.origin for case in cases].count(Origin.FLOOD) == 1
    listed = [domain for case in cases for domain in case.domains]
    assert len(listed) == len(set(listed)) == CASES_KEPT + 501


def test_a_full_flood_only_counts_further_channels_and_leaves_other_cases_theirs(pipeline, monkeypatch):
    monkeypatch.setattr(lifecycle, "_LISTED_IN_FLOOD", 50)
    sent = flood(1000, 0.1)
    feed(pipeline, sorted(sent[:400]))
    stops = []
    act = pipeline.cases.act
    monkeypatch.setattr(pipeline.cases, "act", lambda *signal: [stops.append(signal), act(*signal)])
    feed(pipeline, sorted(sent[400:]), tunnel("leak.com", client="10.0.0.6", start=START + 200))
    feed(pipeline, tunnel("hidden.com", count=400, client="10.0.0.7", start=START + 300))
    leak, *others, flooded, hidden = pipeline.cases.all()
    assert len(stops) < 20
    assert leak.clients == [HOST, "10.0.0.6"]
    assert len(others) + flooded.channels == 1000
    assert len(flooded.domains) < 50
    assert (hidden.domains, hidden.queries) == (["hidden.com"], 400)


def through_a_full_flood(pipeline, is_restarted=False):
    """The notices and cases, when an old case's domain comes back in a flood and a channel leaves that."""
    later = START + 10 * DAY
    crowd = Batch.from_queries(tunnel("x.com", count=1, length=8, start=later)).take(np.zeros(60_000, int))
    crowd.client[:, 1] += np.arange(len(crowd), dtype=np.uint64) + 256
    crowd.names.reshape(len(crowd), -1)[:, 1:7] = np.random.default_rng(0).integers(97, 122, (len(crowd), 6))
    pipeline.process(crowd)
    [old] = [case for case in pipeline.cases.all() if case.domains == ["leak.com"]]
    assert not pipeline.cases.slots_of(old.id)
    sent = sorted(query._replace(ts=query.ts + 10 * DAY) for query in flood(600, 0.1))
    notices = feed(pipeline, sent[:600])
    if is_restarted:
        pipeline = Pipeline.restore(pipeline.save(), starter())
    notices += feed(
        pipeline,
        sent[600:900],
        tunnel("leak.com", client="10.0.0.6", start=sent[900].ts, gap=0),
        tunnel("d120x.com", count=400, client="10.1.0.120", start=sent[900].ts, gap=0),
        sent[900:],
    )
    return notices, pipeline.cases.all()


def test_a_full_flood_gives_the_same_in_the_kernel_in_the_tracker_and_over_a_restart(pipeline, monkeypatch):
    monkeypatch.setattr(lifecycle, "_LISTED_IN_FLOOD", 50)
    first, second, third = (Pipeline.restore(pipeline.save(), starter()) for _ in range(3))
    in_kernel = through_a_full_flood(first)
    assert in_kernel[1][0].clients == [HOST, "10.0.0.6"]
    assert through_a_full_flood(second, is_restarted=True) == in_kernel
    monkeypatch.setattr(Flood, "note_full", lambda *_: None)
    assert through_a_full_flood(third) == in_kernel


def test_a_tunnel_that_hides_in_a_flood_leaves_it_for_a_case_of_its_own(pipeline):
    feed(pipeline, flood(300, 0.1) + tunnel("hidden.com", count=400, client="10.0.0.6", start=START + 70))
    [case] = [case for case in pipeline.cases.all() if "hidden.com" in case.domains]
    assert (case.domains, case.queries) == (["hidden.com"], 400)


def test_a_cases_evidence_outlasts_a_flood_of_suspect_channels(pipeline):
    flood = Batch.from_queries(tunnel("x.com", count=1, start=START + 50)).take(
        np.zeros(8 * EVIDENCE_KEPT, int)
    )
    flood.client[:, 1] += np.arange(len(flood), dtype=np.uint64) + 256
    rows = flood.names.reshape(len(flood), -1)
    rows[:, 1:20] = np.random.default_rng(0).integers(ord("a"), ord("z"), (len(flood), 19))
    rows[:, -5] = ord("a") + np.arange(len(flood)) % 26
    case_id = only(pipeline).id
    feed(pipeline, flood)
    assert [(one.client, one.queries) for one in pipeline.cases.evidence_of(case_id)] == [(HOST, 30)]


def test_a_case_comes_back_from_json(pipeline):
    assert Case.from_dict(only(pipeline).to_dict()) == only(pipeline)


def test_severity_rises_with_the_score_and_the_bytes():
    steps = [(0.6, 999), (0.75, 999), (0.75, 1000), (0.75, 100_000)]
    assert [severity(*step) for step in steps] == ["low", "medium", "high", "critical"]
