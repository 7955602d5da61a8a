"""What is in To do."""

from dataclasses import replace

import pytest

from exfilwatch.appliance.store import cases, events, labels, queue
from exfilwatch.detector.cases.case import CaseEvent, Notice
from support.stored import START, case_and_evidence

NEWS = [CaseEvent.REOPENED, CaseEvent.GAINED_CLIENT, CaseEvent.GREW, CaseEvent.WENT_ON_AFTER_BLOCK]


@pytest.fixture
def case(connection):
    found, evidence = case_and_evidence()
    return cases.save(connection, found, evidence)


def to_do(connection):
    found = [item.id for item in queue.find(connection, "todo", cases.Filter(), 10)]
    assert queue.waiting(connection) == (len(found), 0)
    return found


def test_only_a_label_takes_a_case_out_of_to_do(connection, case):
    cases.save(connection, replace(case, state="closed"))
    assert to_do(connection) == [case.id]
    labels.add(connection, case.id, "unsure", "ana")
    assert to_do(connection) == []


@pytest.mark.parametrize("kind", NEWS)
def test_news_brings_an_unsure_case_back_until_it_is_labelled_again(connection, case, kind):
    first = labels.add(connection, case.id, "unsure", "ana")
    events.add_notice(connection, Notice(CaseEvent.CLOSED, START, case))
    assert to_do(connection) == []
    events.add_notice(connection, Notice(kind, START, case))
    assert to_do(connection) == [case.id]
    assert cases.returned(connection, [case.id]) == {case.id: kind}
    labels.add(connection, case.id, "unsure", "ana", replaces=first)
    events.add_notice(connection, Notice(kind, START, case))  # the same one, scored again after a crash
    assert to_do(connection) == []


def test_an_unread_case_does_not_vanish_into_an_unsure_one(connection, case):
    labels.add(connection, case.id, "unsure", "ana")
    merged = cases.save(connection, replace(case, id="unread", state="merged", merged_into=case.id))
    events.add_notice(connection, Notice(CaseEvent.MERGED, START, merged))
    assert to_do(connection) == [case.id]


def test_an_exfil_case_stays_out(connection, case):
    labels.add(connection, case.id, "exfil", "ana")
    events.add_notice(connection, Notice(CaseEvent.GREW, START, case))
    assert to_do(connection) == []


def test_open_closed_and_returned_cases_are_paged_in_one_order_of_urgency(connection, case):
    labels.add(connection, case.id, "exfil", "ana")
    for size in range(9):
        state = "closed" if size % 3 == 1 else "open"
        saved = cases.save(connection, replace(case, id=f"case{size}", bytes=size, state=state))
        if size % 3 == 2:
            labels.add(connection, saved.id, "unsure", "ana")
            events.add_notice(connection, Notice(CaseEvent.GREW, START, saved))
    pages = [queue.find(connection, "todo", cases.Filter(), 2, offset) for offset in range(0, 10, 2)]
    assert [item.bytes for page in pages for item in page] == [8, 7, 6, 5, 4, 3, 2, 1, 0]
