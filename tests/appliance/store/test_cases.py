from dataclasses import replace

import pytest

from exfilwatch.appliance.store import cases, events
from exfilwatch.appliance.store.cases import Filter
from exfilwatch.detector.cases.case import Notice
from support.stored import START, case_and_evidence


def test_a_case_comes_back_as_it_was_saved(connection):
    case, evidence = case_and_evidence()
    cases.save(connection, case, evidence)
    assert cases.get(connection, case.id) == (case, None)
    assert [one.to_dict() for one in cases.evidence(connection, case.id)] == [
        one.to_dict() for one in evidence
    ]


def test_a_pipeline_that_knows_less_takes_nothing_away(connection):
    case, evidence = case_and_evidence()
    cases.save(connection, case, evidence)
    cases.save(connection, replace(case, queries=3, bytes=9, clients=["10.0.0.3"], opened=case.opened + 99))
    assert cases.get(connection, case.id).case == replace(case, clients=[*case.clients, "10.0.0.3"])
    assert len(cases.evidence(connection, case.id)) == 2


@pytest.mark.parametrize(
    ("wanted", "count"),
    [
        (Filter(domain="A.leak.com."), 1),
        (Filter(domain="badleak.com"), 0),
        (Filter(client="10.0.0.2", state="open", verdict=cases.UNLABELLED), 1),
        (Filter(verdict="exfil"), 0),
        (Filter(text="EAK"), 1),
        (Filter(text="%"), 0),
        (Filter(since=START + 59), 1),
        (Filter(since=START + 60), 0),
        (Filter(until=START), 1),
        (Filter(until=START - 1), 0),
    ],
)
def test_filters(connection, wanted, count):
    cases.save(connection, *case_and_evidence())
    assert len(cases.find(connection, wanted)) == cases.count(connection, wanted) == count


def test_a_timeline_is_bounded_and_keeps_its_ends(connection):
    case = case_and_evidence()[0]
    for step in range(2 * cases.TIMELINE_POINTS):
        cases.save(connection, replace(case, last=case.last + step, queries=case.queries + step))
    points = cases.timeline(connection, case.id)
    assert len(points) == cases.TIMELINE_POINTS
    assert points == sorted(points)
    assert (points[0].queries, points[-1].queries) == (0, case.queries + step)


def test_a_notice_that_comes_again_is_one_event(connection):
    case = case_and_evidence()[0]
    for kind, ts in ("opened", 1), ("opened", 2), ("closed", 3), ("closed", 3), ("closed", 4):
        events.add_notice(connection, Notice(kind, ts, case))
    found = events.after(connection, 0, 10)
    assert [(event.kind, event.ts) for event in found] == [("opened", 1), ("closed", 3), ("closed", 4)]
    assert found[0].case == case
