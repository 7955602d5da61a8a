from exfilwatch.appliance.store import cases, events, labels
from exfilwatch.detector.cases.case import CaseEvent
from exfilwatch.trainer.loop.events import LoopEvent
from support.stored import case_and_evidence


def test_each_kind_is_read_back_as_the_member_that_was_stored(connection):
    kinds = [*CaseEvent, *events.LabelEvent, *LoopEvent]
    for kind in kinds:
        events.add(connection, kind, 0, "")
    for kind, event in zip(kinds, events.after(connection, 0, 100), strict=True):
        assert event.kind is kind


def test_a_verdict_and_its_withdrawal_are_events_that_the_cases_history_does_not_repeat(connection):
    case, evidence = case_and_evidence()
    cases.save(connection, case, evidence)
    first = labels.add(connection, case.id, "exfil", "ana")
    labels.add(connection, case.id, "withdrawn", "bo", replaces=first)
    given, withdrawn = events.after(connection, 0, 10)
    assert given.message == f"case {case.id} labelled exfil by ana"
    assert given.case.id == case.id
    assert given.label == {
        "id": first,
        "subject": case.id,
        "verdict": "exfil",
        "who": "ana",
        "clients": [],
        "zone": "",
    }
    assert withdrawn.kind == "label withdrawn"
    assert events.of_case(connection, case.id, 10) == []
